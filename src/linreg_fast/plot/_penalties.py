"""The plots against the strength of a penalty."""

from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast.plot._canvas import (
    DATA,
    GUIDE,
    MAX_COLOURS,
    axes,
    legend_beside,
    literal,
)


def path(
    fit: PenalisedFit, ax: Any = None, *, target: str | int | None = None, alphas: Any = None
) -> Any:
    """The slopes against the strength of the penalty, with the fit's own alpha marked.

    Slopes are on the scale that was penalised: per standard deviation after ``standardize=True``.

    Parameters
    ----------
    fit : PenalisedFit
    ax : matplotlib Axes, optional
    target : name or position, optional
        Required if there are several.
    alphas : int or array, optional
        The alphas to draw, or how many. By default those that cross-validation tried, or else
        100 over a range that includes the fit's own.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from linreg_fast import plot
    >>> plot.path(lf.lasso([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8]))
    <Axes: xlabel='alpha', ylabel='coefficient'>
    """
    if isinstance(fit, TargetFits):
        fit, target = fit._holding(target)
    if not isinstance(fit, PenalisedFit):
        raise TypeError(
            f"plot.path takes a ridge, lasso or elastic-net fit, not a {type(fit).__name__}"
        )
    t, features = fit._schema.target_index(target), fit._schema.features
    deviations = fit._raw_moments.deviations
    grid, slopes = _alphas_and_slopes(fit, t, alphas)
    # Those that matter most at the chosen alpha get a colour and a name; then the first to enter.
    sizes = abs(slopes).sum(axis=0) * deviations, abs(fit._of_target(fit.coef, t)) * deviations
    named = np.sort(np.lexsort(sizes)[::-1][:MAX_COLOURS])
    per_deviation = fit._penalty.standardize
    slopes = slopes * deviations if per_deviation else slopes

    ax = axes(ax)
    ax.plot(grid, np.delete(slopes, named, axis=1), color=GUIDE, alpha=0.3, lw=0.6)
    for j, name in zip(named, literal([features[j] for j in named]), strict=True):
        ax.plot(grid, slopes[:, j], label=name, marker="o" if len(grid) == 1 else None)
    _mark_alpha(ax, fit, t, grid)
    ax.axhline(0, color=GUIDE, lw=0.6, zorder=1)
    ax.set(ylabel="coefficient" + " per standard deviation" * per_deviation)
    legend_beside(ax, f"{len(named)} of {len(features):,}" if len(named) < len(features) else None)
    return ax


def cross_validation(fit: PenalisedFit, ax: Any = None, *, target: str | int | None = None) -> Any:
    """The held-out error against the strength of the penalty, with the chosen alpha marked.

    The line is the mean over the folds, each by its weight, and the band is one standard error.

    Parameters
    ----------
    fit : PenalisedFit
        One that was made with ``alpha="cv"``.
    ax : matplotlib Axes, optional
    target : name or position, optional
        Required if there are several.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from linreg_fast import plot
    >>> plot.cross_validation(lf.ridge(np.arange(20), np.arange(20) ** 2, alpha="cv"))
    <Axes: xlabel='alpha', ylabel='held-out mean squared error of y'>
    """
    if isinstance(fit, TargetFits):
        fit, target = fit._holding(target)
    if not isinstance(fit, PenalisedFit) or fit.alphas is None:
        raise TypeError(
            'plot.cross_validation takes a ridge, lasso or elastic-net fit with alpha="cv"'
        )
    t = fit._schema.target_index(target)
    grid, errors = fit._of_target(fit.alphas, t), fit._of_target(fit.mse_path, t)
    n_folds, mean = errors.shape[1], fit._held_out(t)
    # A fold's error varies inversely with its weight.
    width = np.sqrt((errors - mean[:, None]) ** 2 @ fit.fold_weights / (n_folds - 1))

    ax = axes(ax)
    line = {"marker": "o", "markersize": 4, "markevery": [int(np.argmin(mean))]}
    ax.plot(grid, mean, color=DATA, label=f"mean of {n_folds} folds", **line)
    band = {"color": DATA, "alpha": 0.2, "lw": 0}
    ax.fill_between(grid, mean - width, mean + width, label="± 1 standard error", **band)
    _mark_alpha(ax, fit, t, grid)
    ax.set(ylabel=f"held-out mean squared error of {literal([fit.targets[t]])[0]}")
    ax.legend(fontsize="small", frameon=False)
    return ax


def _mark_alpha(ax: Any, fit: PenalisedFit, t: int, grid: Floats) -> None:
    """Mark the fit's own alpha, on an axis that suits it and the grid."""
    chosen = float(fit._alpha[t])
    how = "" if fit.alphas is None else "\nby cross-validation"
    ax.axvline(chosen, color=GUIDE, ls="--", label=f"alpha {chosen:.3g}{how}")
    reach = np.append(grid, chosen)
    if reach.all():
        ax.set_xscale("log")
    elif reach.any():  # zero has no place on a logarithmic axis
        least = reach[reach > 0].min()
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        ax.set_xlim(-least / 10, 1.5 * reach.max())
    ax.set(xlabel="alpha")


def _alphas_and_slopes(fit: PenalisedFit, t: int, alphas: Any) -> tuple[Floats, Floats]:
    """One target's alphas and slopes."""
    if alphas is None and fit.alphas is not None:
        return fit._of_target(fit.alphas, t), fit._of_target(fit.coef_path, t)
    if alphas is None:
        # The chosen alpha is a point of the grid, so the lines pass through the fit's own slopes.
        grid, chosen = fit._grid(t, 100), fit._alpha[t]
        ends = max(grid[0], chosen), min(grid[-1], chosen or np.inf)
        alphas = np.unique(np.append(np.geomspace(*ends, 100), chosen))
    (grid,), (slopes,) = fit._paths_of([t], alphas)
    return grid, slopes

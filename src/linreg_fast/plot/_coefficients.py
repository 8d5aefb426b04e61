"""The plots that need only a fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._solvers import penalised
from linreg_fast.plot._canvas import (
    DATA,
    GUIDE,
    MAX_COLOURS,
    axes,
    legend_beside,
    literal,
    positions,
)

MAX_COEFFICIENTS = 30  # shown unless they are chosen by name


def coefficients(
    fit: Fit,
    names: Sequence[str] | str | None = None,
    ax: Any = None,
    *,
    target: str | int | None = None,
    alpha: float = 0.05,
    standardize: bool = False,
) -> Any:
    """The coefficients, with their confidence intervals unless the fit is penalised.

    Parameters
    ----------
    fit : Fit
    names : names from ``fit.names``, optional
        By default the slopes; of more than 30, those that are largest per standard deviation.
    ax : matplotlib Axes, optional
    target : name or position, optional
        Required if there are several.
    alpha : float
        The intervals have level ``1 - alpha``.
    standardize : bool
        Whether to show each slope per standard deviation of its feature.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument must be a fit, not a {type(fit).__name__}")
    t, first, every = fit._schema.target_index(target), int(fit._solution.fit_intercept), fit.names
    params, deviations = fit._params[:, t], fit._raw_moments.deviations
    if names is None:
        largest = np.argsort(-abs(params[first:] * deviations), kind="stable")[:MAX_COEFFICIENTS]
        shown = sorted(first + largest) or list(range(first))
    else:
        shown = positions(every, names)
    unit = np.concatenate([np.ones(first), deviations])[shown] if standardize else 1
    values, rows = params[shown] * unit, np.arange(len(shown))
    ticks = literal([every[j] for j in shown])
    label, limits = "coefficient" + " per standard deviation" * standardize, None
    if isinstance(fit, OLSFit):
        limits = fit._of_target(fit.conf_int(alpha), t)[shown].T * unit
        label += f", with {100 - 100 * alpha:.10g}% interval"
        for row in np.flatnonzero(~fit._kept[shown]):
            values[row], ticks[row] = np.nan, f"{ticks[row]} (aliased)"
    if names is None and len(shown) < len(deviations):
        label += f"\n(the {len(shown)} of {len(deviations):,} largest per standard deviation)"

    ax = axes(ax, height=1.4 + 0.22 * len(shown))
    ax.axvline(0, color=GUIDE, lw=1)
    if limits is not None:
        ax.hlines(rows, *limits, color=DATA)
    ax.plot(values, rows, "o", color=DATA, markersize=5)
    ax.set_yticks(rows, ticks)
    ax.set(xlabel=label, ylim=(max(len(shown), 1) - 0.5, -0.5))
    return ax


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
    """
    if not isinstance(fit, PenalisedFit):
        raise TypeError(
            f"plot.path takes a ridge, lasso or elastic-net fit, not a {type(fit).__name__}"
        )
    t, features = fit._schema.target_index(target), fit._schema.features
    chosen, deviations = float(fit._alpha[t]), fit._raw_moments.deviations
    grid, slopes = _path(fit, t, alphas)
    # Those that matter most at the chosen alpha get a colour and a name; then the first to enter.
    sizes = abs(slopes).sum(axis=0) * deviations, abs(fit._of_target(fit.coef, t)) * deviations
    named = np.sort(np.lexsort(sizes)[::-1][:MAX_COLOURS])
    per_deviation = fit._penalty.standardize
    slopes = slopes * deviations if per_deviation else slopes

    ax = axes(ax)
    ax.plot(grid, np.delete(slopes, named, axis=1), color=GUIDE, alpha=0.3, lw=0.6)
    for j, name in zip(named, literal([features[j] for j in named]), strict=True):
        ax.plot(grid, slopes[:, j], label=name, marker="o" if len(grid) == 1 else None)
    how = "" if fit.alphas is None else "\nby cross-validation"
    ax.axvline(chosen, color=GUIDE, ls="--", label=f"alpha {chosen:.3g}{how}")
    ax.axhline(0, color=GUIDE, lw=0.6, zorder=1)
    reach = np.append(grid, chosen)
    if reach.all():
        ax.set_xscale("log")
    elif reach.any():  # zero has no place on a logarithmic axis
        least = reach[reach > 0].min()
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(least)))
        ax.set_xlim(-least / 10, 1.5 * reach.max())
    ax.set(xlabel="alpha", ylabel="coefficient" + " per standard deviation" * per_deviation)
    legend_beside(ax, f"{len(named)} of {len(features):,}" if len(named) < len(features) else None)
    return ax


def _path(fit: PenalisedFit, t: int, alphas: Any) -> tuple[Floats, Floats]:
    """One target's alphas and slopes."""
    if alphas is None and fit.alphas is not None:
        return fit._of_target(fit.alphas, t), fit._of_target(fit.coef_path, t)
    moments = fit._moments.of_target(t)
    grid = fit._grid(t, 100 if alphas is None else alphas)
    if alphas is None:
        # The chosen alpha is a point of the grid, so the lines pass through the fit's own slopes.
        chosen = fit._alpha[t]
        ends = max(grid[0], chosen), min(grid[-1], chosen or np.inf)
        grid = np.unique(np.append(np.geomspace(*ends, 100), chosen))[::-1]
    return grid, penalised.path(moments, fit._penalty, grid)

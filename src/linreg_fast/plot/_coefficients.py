"""The plot of a fit's coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast.plot._canvas import DATA, GUIDE, axes, checked_target, level_of, literal, positions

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

    Examples
    --------
    >>> from linreg_fast import plot
    >>> plot.coefficients(lf.ols([0, 0, 1, 1], [0, 2, 2, 4]))
    <Axes: xlabel='coefficient, with 95% interval'>
    """
    fit, t = checked_target(fit, target)
    first, every = int(fit._solution.fit_intercept), fit.names
    params, deviations = fit._params[:, t], fit._per_slope(fit._raw_moments.deviations)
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
        label += f", with {level_of(alpha)} interval"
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

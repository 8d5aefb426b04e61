"""The plots of residuals."""

from typing import Any, Unpack

import numpy as np
from scipy import special

from linreg_fast._core.types import Floats
from linreg_fast._passes.density import Observations, as_points
from linreg_fast._results.fit import Fit
from linreg_fast._sources.request import Options
from linreg_fast.plot._canvas import (
    DATA,
    GUIDE,
    MODEL,
    Limits,
    Plane,
    axes,
    checked_target,
    draw_cloud,
    legend_above,
    literal,
)
from linreg_fast.plot._reading import Centred, GivenRows
from linreg_fast.plot._scales import Scale
from linreg_fast.plot._trend import local_means

# A Q-Q plot of many rows shows each of the most extreme, and a selection of those between.
QQ_TAIL, QQ_MIDDLE = 200, 1000


def residuals(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    absorb: Any = None,
    target: str | int | None = None,
    xlim: Limits = None,
    ylim: Limits = None,
    **options: Unpack[Options],
) -> Any:
    """Residuals against fitted values, with their local mean if there are enough rows.

    Residuals are scaled by the roots of analytic weights. The arguments are those of :func:`fit`.

    Examples
    --------
    >>> from linreg_fast import plot
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
    >>> plot.residuals(lf.ols(x, y), x, y)
    <Axes: xlabel='fitted y', ylabel='residual'>
    """
    fit, t = checked_target(fit, target)
    model, rows = Centred.of(fit, t), GivenRows(X, y, absorb, options)
    of_y = Scale.of(fit._schema, fit.targets[t])
    plane = Plane.of(of_y, of_y.of_differences, xlim, ylim)
    cloud = rows.read(fit, t, lambda some: plane.clipped(model.fitted(some), _scaled(some)))
    ax = axes(ax)
    draw_cloud(ax, cloud, plane)
    ax.axhline(0, color=GUIDE, lw=1)
    x, trend = local_means(as_points(cloud))
    if plane.zoomed:  # a mean of rows that were moved would mislead
        plane.draw_limits(ax)
        legend_above(ax)
    elif len(x):
        ax.plot(*plane.drawn(x, trend), color=MODEL, lw=1.8, label="local mean", zorder=3)
        legend_above(ax)
    ax.set(xlabel=f"fitted {literal([fit.targets[t]])[0]}", ylabel=_residual_label(fit, options))
    plane.mark(ax)
    return ax


def qq(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    absorb: Any = None,
    target: str | int | None = None,
    **options: Unpack[Options],
) -> Any:
    """The residuals' quantiles against a normal distribution's, and the line through the quartiles.

    Residuals are scaled by the roots of analytic weights. The arguments are those of :func:`fit`.

    Examples
    --------
    >>> from linreg_fast import plot
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
    >>> plot.qq(lf.ols(x, y), x, y)
    <Axes: xlabel='normal quantile', ylabel='residual'>
    """
    fit, t = checked_target(fit, target)
    points = as_points(GivenRows(X, y, absorb, options).read(fit, t, lambda some: (_scaled(some),)))
    order = np.argsort(points.places[0])
    values, reached = points.places[0, order], np.cumsum(points.counts[order])
    n = reached[-1]

    def at(ranks: Floats) -> Floats:
        return values[np.searchsorted(reached, ranks)]

    ranks = _ranks_to_show(n)
    normal = special.ndtri((ranks - 0.375) / (n + 0.25))  # Blom's positions
    between, below = np.modf(1 + np.array([0.25, 0.75]) * (n - 1))
    lower, upper = (1 - between) * at(below) + between * at(np.minimum(below + 1, n))
    ax = axes(ax)
    ax.scatter(normal, at(ranks), s=30 if n <= 50 else 12, color=DATA, linewidths=0)
    ends = normal[[0, -1]]
    line = (lower + upper) / 2 + ends * (upper - lower) / (2 * special.ndtri(0.75))
    ax.plot(ends, line, color=MODEL, lw=1.2)
    ax.set(xlabel="normal quantile", ylabel=_residual_label(fit, options))
    Scale.of(fit._schema, fit.targets[t]).of_differences.mark(ax.yaxis)
    return ax


def _scaled(rows: Observations) -> Floats:
    return rows.residual * np.sqrt(rows.precision)


def _residual_label(fit: Fit, options: Options) -> str:
    schema = fit._schema
    weighted = options.get("weights") is not None or schema.weights
    analytic = (options.get("weights_type") or schema.weights_type) != "frequency"
    return "residual × √weight" if weighted and analytic else "residual"


def _ranks_to_show(n: float) -> Floats:
    if n <= 2 * QQ_TAIL + QQ_MIDDLE:
        return np.arange(1, n + 1, dtype=float)
    tail, edge = np.arange(1.0, QQ_TAIL + 1), special.ndtri(QQ_TAIL / n)
    middle = np.round(n * special.ndtr(np.linspace(edge, -edge, QQ_MIDDLE)))
    return np.unique(np.concatenate([tail, middle, n + 1 - tail]))

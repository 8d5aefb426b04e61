"""The plots that read rows."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np
from scipy import special

from linreg_fast._core.errors import listing
from linreg_fast._core.types import Floats
from linreg_fast._passes.density import Cloud, Grid, Observations, Points, gather
from linreg_fast._results.absorbed import WithEffects
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request
from linreg_fast.plot._canvas import (
    DATA,
    GUIDE,
    MODEL,
    Limits,
    Zoom,
    axes,
    draw_cloud,
    legend_above,
    literal,
)

MAX_STEMS = 200  # more would merge into a smear

# The residuals' mean is taken in up to so many ranges, where they hold enough rows to steady it.
TREND_RANGES, TREND_ROWS = 30, 30

# A Q-Q plot of many rows shows each of the most extreme, and a selection of those between.
QQ_TAIL, QQ_MIDDLE = 200, 1000


def fit(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    feature: str | int | None = None,
    target: str | int | None = None,
    alpha: float = 0.05,
    xlim: Limits = None,
    ylim: Limits = None,
    **options: Unpack[Options],
) -> Any:
    """The rows and the fitted line, with residual stems, the mean point and a confidence band.

    With several features, this is y against the fitted values, unless one feature is chosen.

    Parameters
    ----------
    fit : Fit
    X, y, data, weights, weights_type, missing, n_threads
        The rows, as for :meth:`Fit.score`. They need not be those that were fitted.
    ax : matplotlib Axes, optional
    feature : name or position, optional
        The feature to draw along x. The fitted effects of the others, about their means, are
        taken out of y (a partial residual plot).
    target : name or position, optional
        Required if there are several.
    alpha : float
        The band has level ``1 - alpha``, and the fit's kind of errors. A penalised fit has none.
    xlim, ylim : (low, high), optional
        The ranges to show at full resolution, for when outliers squash the rest. Rows beyond
        them are drawn on their edges.

    Returns
    -------
    matplotlib Axes
    """
    t, features = _checked_target(fit, target), fit._schema.features
    (name,), zoom = literal([fit.targets[t]]), Zoom(xlim, ylim)
    mean, slopes, level = _centred_model(fit, t)
    mean_y = fit._moments.mean[len(features) + t]
    if feature is None and len(features) != 1:

        def observed(rows: Observations) -> list[Floats]:
            return zoom.clipped(_fitted(rows, mean, slopes, level), rows.y)

        cloud = _read(fit, X, y, options, t, observed)
        ax = axes(ax)
        _draw_line(ax, cloud, zoom, (level, mean_y), level, 1, "observed = fitted")
        ax.set(xlabel=f"fitted {name}", ylabel=f"observed {name}")
        legend_above(ax)
        return ax

    j, *more = fit._schema.positions([0 if feature is None else feature])
    if more:
        columns = listing([features[k] for k in (j, *more)])
        raise ValueError(f"{feature!r} has several columns; pick one of {columns}")
    if isinstance(fit, OLSFit) and features[j] in fit.aliased:
        raise ValueError(f"{features[j]!r} is aliased, so the fit has no slope for it")
    critical = fit._covariance.critical_value(alpha) if isinstance(fit, OLSFit) else np.nan

    def adjusted(rows: Observations) -> list[Floats]:
        x = rows.x[:, j]
        partial = level + slopes[j] * (x - mean[j]) + rows.residual if len(slopes) > 1 else rows.y
        return zoom.clipped(x, partial)

    cloud = _read(fit, X, y, options, t, adjusted)
    ax = axes(ax)
    x, line = _draw_line(ax, cloud, zoom, (mean[j], mean_y), level, slopes[j], "fit")
    if isinstance(fit, OLSFit) and not np.isnan(critical):
        width = critical * _errors_of_line(fit, j, x - mean[j])[:, t]
        label = f"{100 - 100 * alpha:.10g}% confidence band"
        ax.fill_between(x, line - width, line + width, color=MODEL, alpha=0.25, lw=0, label=label)
    others = ", other features at their means" * (len(features) > 1)
    ax.set(xlabel=literal([features[j]])[0], ylabel=name + others)
    legend_above(ax)
    return ax


def residuals(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    target: str | int | None = None,
    xlim: Limits = None,
    ylim: Limits = None,
    **options: Unpack[Options],
) -> Any:
    """Residuals against fitted values, with their local mean if there are enough rows.

    Residuals are scaled by the roots of analytic weights. The arguments are those of :func:`fit`.
    """
    t = _checked_target(fit, target)
    model, zoom = _centred_model(fit, t), Zoom(xlim, ylim)
    cloud = _read(fit, X, y, options, t, lambda r: zoom.clipped(_fitted(r, *model), _scaled(r)))
    ax = axes(ax)
    draw_cloud(ax, cloud)
    ax.axhline(0, color=GUIDE, lw=1)
    x, trend = _local_means(_points(cloud))
    if zoom:  # a mean of rows that were moved would mislead
        zoom.draw(ax)
        legend_above(ax)
    elif len(x) > 2:
        ax.plot(x, trend, color=MODEL, label="local mean", zorder=3)
        legend_above(ax)
    ax.set(xlabel=f"fitted {literal([fit.targets[t]])[0]}", ylabel=_residual_label(fit, options))
    return ax


def qq(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    target: str | int | None = None,
    **options: Unpack[Options],
) -> Any:
    """The residuals' quantiles against a normal distribution's, and the line through the quartiles.

    Residuals are scaled by the roots of analytic weights. The arguments are those of :func:`fit`.
    """
    t = _checked_target(fit, target)
    points = _points(_read(fit, X, y, options, t, lambda rows: (_scaled(rows),)))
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
    return ax


def _checked_target(fit: Fit, target: str | int | None) -> int:
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument must be a fit, not a {type(fit).__name__}")
    if isinstance(fit, WithEffects):
        raise ValueError(
            "the rows of a fit with absorb= cannot be plotted; plot.coefficients works, and "
            "the fit's predict and residuals give the values to draw"
        )
    return fit._schema.target_index(target)


def _read(
    fit: Fit,
    X: Any,
    y: Any,
    options: Options,
    t: int,
    place: Callable[[Observations], Sequence[Floats]],
) -> Cloud:
    if X is None and options.get("data") is None:
        raise TypeError("a fit holds no rows, so pass those to draw: X and y, or data=")
    source = open_source(Request.of(X, y, options, known=fit._schema))
    return gather(source, fit._solution.model, t, place)


def _centred_model(fit: Fit, t: int) -> tuple[Floats, Floats, float]:
    """The features' means, the slopes, and the prediction at those means."""
    means, slopes = fit._moments.mean, fit._solution.model.coef[0, t]
    p = len(slopes)
    level = means[p + t] if fit._solution.fit_intercept else means[:p] @ slopes
    return means[:p], slopes, float(level)


def _fitted(rows: Observations, mean: Floats, slopes: Floats, level: float) -> Floats:
    """Not y less the residual, which would add y's rounding errors to values that are equal."""
    return level + np.einsum("ij,j", rows.x - mean, slopes)


def _scaled(rows: Observations) -> Floats:
    return rows.residual * np.sqrt(rows.precision)


def _residual_label(fit: Fit, options: Options) -> str:
    schema = fit._schema
    weighted = options.get("weights") is not None or schema.weights
    analytic = (options.get("weights_type") or schema.weights_type) != "frequency"
    return "residual × √weight" if weighted and analytic else "residual"


def _points(cloud: Cloud) -> Points:
    return cloud.cells() if isinstance(cloud, Grid) else cloud


def _draw_line(
    ax: Any,
    cloud: Cloud,
    zoom: Zoom,
    mean: tuple[float, float],
    level: float,
    slope: float,
    label: str,
) -> tuple[Floats, Floats]:
    """Draw the rows, the mean point, and a line of height ``level`` there. Returns the line."""
    draw_cloud(ax, cloud)
    x, y = _points(cloud).places
    if isinstance(cloud, Points) and len(x) <= MAX_STEMS and not zoom:
        feet = level + slope * (x - mean[0])
        ax.vlines(x, feet, y, color=GUIDE, lw=0.8, zorder=1.5, label="residual")
    ends = (min(x.min(), mean[0]), max(x.max(), mean[0])) if zoom.xlim is None else zoom.xlim
    x = np.linspace(*ends, 101)
    line = level + slope * (x - mean[0])
    ax.plot(x, line, color=MODEL, label=label, zorder=3)
    ax.plot(*mean, "D", color="C3", markeredgecolor="white", label="mean", zorder=4)
    zoom.draw(ax)
    return x, line


def _errors_of_line(fit: OLSFit, j: int, offsets: Floats) -> Floats:
    """The standard errors of the prediction as feature j alone moves away from the means."""
    whitening = fit._whitening
    z = whitening.centre + np.outer(offsets, whitening.matrix[:, j])
    return fit._covariance.deviations(np.column_stack([np.full(len(z), whitening.constant), z]))


def _local_means(points: Points) -> tuple[Floats, Floats]:
    x, counts = points.places[0], points.counts
    n_ranges = int(np.clip(counts.sum() / (2 * TREND_ROWS), 1, TREND_RANGES))
    index = np.minimum((x - x.min()) / (np.ptp(x) or 1) * n_ranges, n_ranges - 1).astype(np.intp)
    totals = np.bincount(index, counts)
    steady = totals >= TREND_ROWS
    x, y = (np.bincount(index, counts * v)[steady] / totals[steady] for v in points.places)
    return x, y


def _ranks_to_show(n: float) -> Floats:
    if n <= 2 * QQ_TAIL + QQ_MIDDLE:
        return np.arange(1, n + 1, dtype=float)
    tail, edge = np.arange(1.0, QQ_TAIL + 1), special.ndtri(QQ_TAIL / n)
    middle = np.round(n * special.ndtr(np.linspace(edge, -edge, QQ_MIDDLE)))
    return np.unique(np.concatenate([tail, middle, n + 1 - tail]))

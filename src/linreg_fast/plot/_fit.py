"""The plot of a fit among its rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._kernels import LEVELS_AND_NUMBERS
from linreg_fast._passes.density import Cloud, Observations, Points, as_points
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.covariance import critical_values
from linreg_fast._sources.request import Options
from linreg_fast.plot._canvas import (
    GUIDE,
    MODEL,
    Limits,
    Plane,
    axes,
    checked_target,
    draw_cloud,
    legend_above,
    level_of,
    literal,
)
from linreg_fast.plot._curves import Curve, by_level, choose
from linreg_fast.plot._reading import Centred, GivenRows
from linreg_fast.plot._scales import Scale

MAX_STEMS = 200  # more would merge into a smear
CURVE_POINTS = 401  # so that a step looks upright


def fit(
    fit: Fit,
    X: Any = None,
    y: Any = None,
    ax: Any = None,
    *,
    absorb: Any = None,
    feature: str | int | None = None,
    by: str | None = None,
    target: str | int | None = None,
    alpha: float = 0.05,
    xlim: Limits = None,
    ylim: Limits = None,
    **options: Unpack[Options],
) -> Any:
    """The rows and the fitted line, with residual stems, the mean point and a confidence band.

    If the model uses several columns, this is y against the fitted values, unless one is chosen.

    Parameters
    ----------
    fit : Fit
    X, y, data, absorb, weights, weights_type, missing, n_threads
        The rows, as for :meth:`Fit.score`. They need not be those that were fitted.
    ax : matplotlib Axes, optional
    feature : name or position, optional
        The column or feature to draw along x. Every term of a formula that uses the column moves
        with it. The other features and any absorbed effects, about their means, are taken out of
        y (a partial residual plot).
    by : column name, optional
        A category of the formula, with up to ten levels: each gets a line. That is the default
        for a model of one column of numbers and one such category.
    target : name or position, optional
        Required if there are several.
    alpha : float
        The band has level ``1 - alpha``, and the fit's kind of errors. A penalised fit has none.
    xlim, ylim : (low, high), optional
        The ranges to show at full resolution, for when outliers squash the rest. Rows beyond
        them are drawn on their edges. An axis of times or durations takes those.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from linreg_fast import plot
    >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
    >>> plot.fit(lf.ols(x, y), x, y)
    <Axes: xlabel='x0', ylabel='y'>
    """
    (fit, t), rows = checked_target(fit, target), GivenRows(X, y, absorb, options)
    (name,), model = literal([fit.targets[t]]), Centred.of(fit, t)
    curves = by_level(fit._schema, model.means, feature, by)
    curve = curves[0] if curves else choose(fit._schema, model.means, feature)
    of_y = Scale.of(fit._schema, fit.targets[t])
    plane = Plane.of(Scale.of(fit._schema, curve.name) if curve else of_y, of_y, xlim, ylim)
    if curve is None:
        cloud = rows.read(fit, t, lambda some: plane.clipped(model.fitted(some), some.y))
        draw_cloud(ax := axes(ax), cloud, plane)
        _draw_line(ax, cloud, plane, lambda x: x, "observed = fitted", (model.level, model.mean_y))
        ax.set(xlabel=f"fitted {name}", ylabel=f"observed {name}")
        plane.draw_limits(ax)
        legend_above(ax)
        plane.mark(ax)
        return ax

    if isinstance(fit, OLSFit) and not fit._whitening.kept[curve.moving].any():
        raise ValueError(f"{curve.name!r} is aliased, so the fit has no slope for it")
    critical = critical_values(alpha, fit._covariance.df) if isinstance(fit, OLSFit) else np.nan
    means, slopes = model.means[curve.moving], model.slopes[curve.moving]
    held = ["other features"] * (len(slopes) < len(model.slopes)) + ["effects"] * model.has_effects
    curves = curves or [curve]

    def height(own: Curve, x: Floats) -> Floats:
        return model.level + np.einsum("ij,j", own.values(x) - means, slopes)

    def told_height(own: Curve, x: Floats) -> Floats:
        """As in ``predict``, it is NaN where a level's rows are too few to tell it."""
        if not (own.level and fit._aliasing):
            return height(own, x)
        probe = fit._aliasing.probes.coef[0, LEVELS_AND_NUMBERS, curve.moving]
        return np.where(abs((own.values(x) - means) @ probe) > 1, np.nan, height(own, x))

    def adjusted(some: Observations) -> list[Floats]:
        x = some.x[:, curve.position]
        marks = [np.full(len(x), 0.5) if c.dummy is None else some.x[:, c.dummy] for c in curves]
        level = np.argmax(marks, axis=0)  # the reference has the rows that no dummy marks
        y = np.choose(level, [height(c, x) for c in curves]) + some.residual if held else some.y
        return plane.clipped(x, y) + [level] * (len(curves) > 1)

    cloud = rows.read(fit, t, adjusted, curve.schema)
    draw_cloud(ax := axes(ax), cloud, plane)
    mean = (means[0], model.mean_y) if curve.straight else None  # a curve does not pass through it
    band = f"{level_of(alpha)} confidence band" + ", given the mean" * model.has_effects
    for k in (shown := sorted(map(int, cloud.reach)) or [0]):
        own, level = curves[k], k if curves[1:] else None
        label = literal([own.level or "fit"])[0]
        x, line = _draw_line(ax, cloud, plane, partial(told_height, own), label, mean, level)
        if isinstance(fit, OLSFit) and not np.isnan(critical):
            whiten = fit._whitening.from_centred
            loadings = whiten[0] + (own.values(x) - means) @ whiten[1:][curve.moving]
            width = fit._covariance.half_widths(loadings, alpha)[:, t]
            limits = plane.drawn(x, line - width, line + width)
            label = band * (k == shown[-1])
            ax.fill_between(*limits, color=_colour(level), alpha=0.25, lw=0, label=label)
    others = f", {' and '.join(held)} at their means" * bool(held)
    ax.set(xlabel=literal([curve.name])[0], ylabel=name + others)
    plane.draw_limits(ax)
    legend_above(ax)
    plane.mark(ax)
    return ax


def _colour(level: int | None) -> str:
    return MODEL if level is None else f"C{level}"


def _draw_line(
    ax: Any,
    cloud: Cloud,
    plane: Plane,
    height: Callable[[Floats], Floats],
    label: str,
    mean: tuple[float, float] | None,
    level: int | None = None,
) -> tuple[Floats, Floats]:
    """Draw the line, any stems and any mean point. Returns the line."""
    x, y, *levels = as_points(cloud).places
    if isinstance(cloud, Points) and len(x) <= MAX_STEMS and not (plane.zoomed or levels):
        ax.vlines(*plane.drawn(x, height(x), y), color=GUIDE, lw=0.8, zorder=1.5, label="residual")
    # The centres of a grid's cells may lie where a logarithm or a spline has no value.
    reach = [x.min(), x.max()] if isinstance(cloud, Points) else [cloud.least[0], cloud.most[0]]
    reach = (reach if level is None else cloud.reach[level]) + ([mean[0]] if mean else [])
    low, high = (min(reach), max(reach)) if plane.xlim is None else plane.xlim
    x = np.linspace(low, high, CURVE_POINTS)
    with np.errstate(invalid="ignore"):
        line = height(x)
    x, line = np.where(np.isfinite(line), [x, line], np.nan)
    if level is not None and not isinstance(cloud, Points):  # or it would be lost in the shading
        ax.plot(*plane.drawn(x, line), color="white", lw=4, zorder=2.5)
    ax.plot(*plane.drawn(x, line), color=_colour(level), lw=1.8, label=label, zorder=3)
    if mean:
        ax.plot(
            *plane.drawn(*mean), "D", color="C3", markeredgecolor="white", label="mean", zorder=4
        )
    return x, line

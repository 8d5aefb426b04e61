"""The plot of coefficients through time."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linreg_fast._core.errors import listing
from linreg_fast._core.labels import label_list
from linreg_fast._core.time.zones import zone_of
from linreg_fast._core.types import Array, Floats
from linreg_fast._core.values import KINDS
from linreg_fast._results.many import ManyFits, RollingFits
from linreg_fast._sums.small_fits import Estimates
from linreg_fast.plot._canvas import (
    GUIDE,
    MAX_COLOURS,
    axes,
    legend_beside,
    level_of,
    literal,
    positions,
)
from linreg_fast.plot._scales import Scale

# A long series is cut into this many stretches, each about a pixel wide or less, and drawn by
# their least and greatest values. Taking every k-th row instead would lose the spikes.
STRETCHES = 2000


def rolling(
    result: RollingFits,
    names: Sequence[str] | str | None = None,
    group: Any = None,
    target: str | int | None = None,
    ax: Any = None,
    *,
    alpha: float = 0.05,
) -> Any:
    """The coefficients of :func:`rolling_ols` against time or row, with their confidence bands.

    Parameters
    ----------
    result : RollingFits
    names : names from ``result.names``, optional
        By default the slopes. Required if there are more than ten.
    group : label, or a tuple of labels, optional
        Required if the windows were taken within several groups.
    target : name or position, optional
        Required if there are several.
    ax : matplotlib Axes, optional
    alpha : float
        The bands have level ``1 - alpha``.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from linreg_fast import plot
    >>> plot.rolling(lf.rolling_ols([0, 1, 2, 3, 4], [0, 1, 4, 9, 16], window=3))
    <Axes: xlabel='row', ylabel='coefficient, with 95% band'>
    """
    if not isinstance(result, RollingFits):
        raise TypeError(
            f"plot.rolling takes the result of rolling_ols, not a {type(result).__name__}"
        )
    every, t = result.names, result._schema.target_index(target)
    shown = _default_lines(every) if names is None else positions(every, names)
    rows, times = _rows_of(result, group), result._times
    if times is not None:
        rows = rows[~np.ma.getmaskarray(times)[rows]]
    x: Array = rows if times is None else np.asarray(times)[rows]
    scale = Scale(KINDS[x.dtype.kind], None if times is None else zone_of(times))
    if x.dtype.kind == "m":
        x = x / np.timedelta64(1, "s")
    starts, params = _stretches(x), result._estimates.params[t]
    picks = [_extremes(params[rows, j], starts) for j in shown]
    bands = [_band(result, t, rows[pick], j, alpha) for j, pick in zip(shown, picks, strict=True)]
    if all(np.isnan(values).all() for values, _, _ in bands):
        raise ValueError("no window has these coefficients: they are aliased, or rows are too few")

    ax = axes(ax)
    labels = literal([every[j] for j in shown])
    for name, pick, (values, lower, upper) in zip(labels, picks, bands, strict=True):
        marker = "." if len(x) <= 50 else None
        (line,) = ax.plot(x[pick.ravel()], values, label=name, lw=1, marker=marker)
        ax.fill_between(x[starts], lower, upper, color=line.get_color(), alpha=0.25, lw=0)
    ax.axhline(0, color=GUIDE, lw=0.6, zorder=1)
    _limit_view(ax, bands)
    scale.mark(ax.xaxis)
    if x.dtype.kind in "iu":
        ax.locator_params(axis="x", integer=True)
    label = "coefficient" + f", with {level_of(alpha)} band" * (not result._fit.alpha)
    ax.set(xlabel="row" if times is None else "time", ylabel=label)
    legend_beside(ax, None if group is None else literal([str(group)])[0])
    return ax


def _default_lines(names: list[str]) -> list[int]:
    slopes = list(range(names[0] == "Intercept", len(names))) or [0]
    if len(slopes) > MAX_COLOURS:
        raise ValueError(f"too many lines for one plot; pick among {listing(names)} with names=")
    return slopes


def _rows_of(result: RollingFits, group: Any) -> Array:
    groups = result._groups
    if groups is None:
        if group is not None:
            raise ValueError("group= applies only to windows that were taken with by=")
        return np.arange(len(result))
    width, examples = len(groups.columns), label_list([column[:1] for column in groups.columns])
    hint = f"such as {listing(examples)}"
    if group is None and len(groups) > 1:
        raise ValueError(f"there are several groups; pick one with group=, {hint}")
    labels = group if isinstance(group, tuple) else (group,)
    if group is not None and len(labels) != width:
        raise ValueError(f"group= must have {width} label(s), {hint}")
    code = 0 if group is None else groups.code_of(labels if width > 1 else labels[0])
    if code < 0:
        raise ValueError(f"no such group: {group!r}; there are labels {hint}")
    return np.flatnonzero(result._codes == code)


def _stretches(x: Array) -> Array:
    """The first row of each stretch of equal length along the sorted ``x``."""
    if len(x) <= 2 * STRETCHES:
        return np.arange(len(x))
    edges = x[0] + (x[-1] - x[0]) * (np.arange(STRETCHES) / STRETCHES)
    return np.unique(np.append(np.searchsorted(x, edges), [0, len(x) - 1]))


def _extremes(values: Floats, starts: Array) -> Array:
    """A row for each stretch: where its least and its greatest value are, in their order."""
    if len(starts) == len(values):
        return starts[:, None]
    found = []
    for part in np.split(values, starts[1:]):
        found.append(sorted(np.argmax(part == end.reduce(part)) for end in (np.fmin, np.fmax)))
    return starts[:, None] + np.array(found)


def _band(
    result: RollingFits, t: int, rows: Array, j: int, alpha: float
) -> tuple[Floats, Floats, Floats]:
    """One coefficient at ``rows``, and each stretch's limits.

    Intervals for all rows and targets would take longer than the fit, and more memory.
    """
    arrays: list[Any] = [
        a if a is None else a[[[t]], rows.ravel()] for a in result._estimates.arrays
    ]
    few = ManyFits(result._schema, result._fit, Estimates(*arrays))
    lower, upper = few.conf_int(alpha)[:, j].reshape(*rows.shape, 2).T
    return few.params[:, j].ravel(), np.fmin.reduce(lower), np.fmax.reduce(upper)


def _limit_view(ax: Any, series: list[tuple[Floats, Floats, Floats]]) -> None:
    """Show all of each line, but not the widest twentieth of its band.

    The first windows have few spare rows, and their bands would flatten everything else.
    """
    ends = []
    for values, lower, upper in series:
        for part, shares in (values, [0, 1]), (lower, [0.05]), (upper, [0.95]):
            finite = part[np.isfinite(part)]
            ends += list(np.quantile(finite, shares)) if len(finite) else []
    if ends and max(ends) - min(ends) > 1e-9 * max(map(abs, ends)):
        margin = 0.1 * (max(ends) - min(ends))
        ax.set_ylim(min(ends) - margin, max(ends) + margin)

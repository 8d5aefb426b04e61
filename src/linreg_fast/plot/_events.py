"""The plot of an event study: the coefficients of ``i()`` or ``sunab()`` against time."""

import contextlib
from typing import Any

import numpy as np

from linreg_fast._core.errors import listing
from linreg_fast._core.spelling import LOCAL_TIME
from linreg_fast._core.types import Array
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.levels import Levels
from linreg_fast._formula.parsing.tokens import spaced, split
from linreg_fast._results.cohorts import CohortFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast.plot._canvas import DATA, GUIDE, axes, checked_target, level_of, literal
from linreg_fast.plot._scales import Scale

MAX_CAPPED = 30  # with more periods, large dots and the caps of their bars would touch


def event_study(
    fit: Fit,
    term: str | None = None,
    ax: Any = None,
    *,
    target: str | int | None = None,
    alpha: float = 0.05,
) -> Any:
    """The coefficients of ``i(time, treated, ref=)`` against time, with the reference at zero.

    Those of ``sunab(start, time)`` are drawn against the time since the start.
    A period whose coefficient is aliased has no point.

    Parameters
    ----------
    fit : Fit
    term : str, optional
        The call of ``i()`` or ``sunab()``, as in the formula. Required if there are several.
    ax : matplotlib Axes, optional
    target : name or position, optional
        Required if there are several.
    alpha : float
        The intervals have level ``1 - alpha``, and the fit's kind of errors. A penalised fit has
        none.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from linreg_fast import plot
    >>> data = {"t": [1, 2, 3] * 2, "treated": [1, 1, 1, 0, 0, 0], "y": [1, 3, 5, 0, 1, 2]}
    >>> plot.event_study(lf.ols("y ~ i(t, treated, ref=1)", data=data))
    <Axes: xlabel='t', ylabel='effect on y, with 95% interval'>
    """
    fit, t = checked_target(fit, target)
    layout, factor = _event_term(fit, term)
    levels, columns = layout.categories[factor.name], set(layout.names_of(factor.name))
    level_by_name = {
        name: dict(product)[factor.name]
        for product, name in layout.columns.items()
        if name in columns
    }
    if isinstance(fit, CohortFit) and factor.start:
        level_by_name, columns = dict(fit._periods), set(fit._periods)
        levels = Levels.of([*fit._periods.values(), factor.reference or 0], factor.name)
    told = fit._kept if isinstance(fit, OLSFit) else np.ones(len(fit.names), bool)
    shown = [j for j, name in enumerate(fit.names) if name in columns and told[j]]
    if not shown:
        raise ValueError(f"the fit has no coefficient of {factor.name} that is not aliased")
    if factor.drops_reference:
        _check_reference_holds(fit, columns, factor)
    places, by_position = _places(levels)
    place = dict(zip(levels.values, places, strict=True))
    x, values = [place[level_by_name[fit.names[j]]] for j in shown], fit._params[shown, t]
    label, errors = f"effect on {literal([fit.targets[t]])[0]}", None
    if isinstance(fit, OLSFit):
        errors = abs(fit._of_target(fit.conf_int(alpha), t)[shown].T - values)
        label += f", with {level_of(alpha)} interval"

    ax = axes(ax, height=4)
    ax.axhline(0, color=GUIDE, lw=0.8)
    few = len(places) <= MAX_CAPPED
    dots = {"marker": "o", "markersize": 5.5 if few else 4, "color": DATA, "ls": "none"}
    ax.errorbar(x, values, errors, lw=1.3, capsize=3 * few, label="estimate", zorder=3, **dots)
    for level in set(levels.values).difference(level_by_name.values()):
        ax.axvline(place[level], color=GUIDE, lw=0.8, ls="--")
        ax.plot([place[level]], [0], markerfacecolor="white", label="reference", zorder=3, **dots)
    if by_position:
        ax.set_xticks(places, literal([str(level) for level in levels.values]))
    else:
        _tick_periods(ax, places, Scale.of(fit._schema, factor.name))
    Scale.of(fit._schema, fit.targets[t]).of_differences.mark(ax.yaxis)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(
        xlabel=literal([f"{factor.label}" + f" − {factor.start}" * bool(factor.start)])[0],
        ylabel=label,
    )
    return ax


def _event_term(fit: Fit, term: str | None) -> tuple[Layout, Factor]:
    layout = fit._schema.layout
    factors = layout.formula.factors if layout else ()
    fitted = set(fit._schema.features)
    calls = {f.name: f for f in factors if f.category and f.label is not None}
    calls = {name: f for name, f in calls.items() if layout and fitted & {*layout.names_of(name)}}
    if not (layout and calls):
        raise ValueError("plot.event_study needs a term such as i(year, treated, ref=2007)")
    if term is None and len(calls) == 1:
        return layout, next(iter(calls.values()))
    if not isinstance(term, str) or spaced(split(term)) not in calls:
        raise ValueError(f"term= must be one of {listing(list(calls))}, not {term!r}")
    return layout, calls[spaced(split(term))]


def _check_reference_holds(fit: Fit, columns: set[str], factor: Factor) -> None:
    """Refuse a period that is aliased with others: it would silently become their reference."""
    names, aliasing = fit._schema.features, fit._aliasing
    for k, j in enumerate(aliasing.columns if aliasing else ()):
        if aliasing and names[j] in columns and columns & {names[i] for i in aliasing.causes(k)}:
            raise ValueError(
                f"{names[j]!r} is aliased with other periods of {factor.name}, so those are not "
                "measured against its reference; choose as ref= a period that has treated rows"
            )


def _places(levels: Levels) -> tuple[Array, bool]:
    """Each level's x, and whether that is only its position, as for text and booleans."""
    dated = all(isinstance(v, str) and LOCAL_TIME.fullmatch(v) for v in levels.values)
    if levels.kind != "boolean":
        with contextlib.suppress(ValueError):
            return np.array(levels.values, "M8[us]" if dated else float), False
    return np.arange(len(levels.values)), True


def _tick_periods(ax: Any, places: Array, scale: Scale) -> None:
    """As many ticks as there is room for, and none between whole periods."""
    if places.dtype.kind == "M":  # which the column may hold as text
        Scale("times", scale.zone).mark(ax.xaxis)
    elif scale.kind == "durations":
        scale.mark(ax.xaxis)
    else:
        room = max(ax.xaxis.get_tick_space(), 7)
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=room, integer=not (places % 1).any(), steps=[1, 2, 5, 10])

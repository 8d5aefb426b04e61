"""Dates that a formula writes without an offset, which are in the zone of their column.

Before any row is used, each is replaced by the same instant in UTC. The formula then means the
same for rows in any zone, and statistics for which it named different instants do not add up.
Against a column of periods, text such as "2020Q2" is replaced by the start of that period.
"""

import dataclasses
import datetime
import functools
import operator
import re
import zoneinfo
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Read, Wanted
from linreg_fast._core.coded import Coded, missing_labels
from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import LOCAL_TIME
from linreg_fast._core.time.periods import PERIOD, as_periods, period_starts, period_type
from linreg_fast._core.time.zones import MIXED, tzinfo_of, zone_name, zone_of
from linreg_fast._formula.formula import Factor, Formula, Tree
from linreg_fast._formula.levels import as_level
from linreg_fast._formula.operations import COMPARISONS

# Pairs of a column's name and a time zone, or type of periods, that was seen in that column.
# Values with neither count as UTC.
Zones = frozenset[tuple[str, str]]

QUARTER = re.compile(r"\d{4}Q[1-4]")

# Given a column's name and a date that is compared with it, the text to put in the date's place.
Rewrite = Callable[[str, str], str]


def awaiting_zones(formula: Formula) -> Formula:
    """A newly parsed formula, with a mark on each factor that has a date without an offset."""
    return formula.with_each(lambda f: dataclasses.replace(f, awaits_zone=True) if _dated(f) else f)


def dated_columns(formula: Formula) -> list[str]:
    """The columns whose zones the formula still needs."""
    waiting = (factor for factor in formula.targets + formula.factors if factor.awaits_zone)
    return sorted({name for factor in waiting for name in _dated(factor)})


def find_zones(names: Iterable[str], wanted: Wanted, read: Read) -> Zones:
    """One pass over these columns, since files and chunks may each have a zone of their own."""
    # A set of levels as the role would make a CSV reader take the times for text.
    roles: Wanted = {n: "label" if isinstance(wanted[n], frozenset) else wanted[n] for n in names}
    return read(roles).reduce(functools.partial(zones_in, list(roles)), operator.or_)


def pinned(formula: Formula, zones: Zones) -> Formula:
    """The formula with its dates in UTC. A factor stays marked until its columns show a zone."""

    def of_factor(factor: Factor) -> Factor:
        if not factor.awaits_zone or not _dated(factor) <= {name for name, _ in zones}:
            return factor
        rewritten = _with_dates(factor, functools.partial(_in_utc, factor.name, zones))
        return dataclasses.replace(rewritten, awaits_zone=False)

    return formula.with_each(of_factor)


def zones_in(names: list[str], chunk: Chunk) -> Zones:
    return frozenset((name, zone) for name in names for zone in _zones_of(chunk.columns[name]))


def _zones_of(column: Any) -> set[str]:
    values = column.levels if isinstance(column, Coded) else column
    if zone := zone_of(values) or period_type(values):
        return {zone}
    if (missing := missing_labels(values)) is not None:
        values = values[~missing]
    examples = values if values.dtype == object else values[:1]
    return {zone_name(getattr(value, "tzinfo", None) or datetime.UTC) for value in examples}


def _dated(factor: Factor) -> set[str]:
    """The columns that the factor compares with a date that has no offset."""
    names = set()

    def note(name: str, text: str) -> str:
        names.add(name)
        return text

    _with_dates(factor, note)
    return names


def _with_dates(factor: Factor, rewrite: Rewrite) -> Factor:
    levels = factor.levels
    if factor.column and not levels and factor.reference is None:
        return factor

    def value(constant: Any, column: str | None) -> Any:
        if isinstance(constant, tuple):
            return tuple(value(item, column) for item in constant)
        if column is None or not isinstance(constant, str):
            return constant
        dated = LOCAL_TIME.fullmatch(constant) or QUARTER.fullmatch(constant)
        return rewrite(column, constant) if dated else constant

    def tree(node: Tree, column: str | None) -> Tree:
        operation, *operands = node
        if operation == "column":
            return node
        if operation == "constant":
            return operation, value(operands[0], column)
        if operation in COMPARISONS:
            column = next((side[1] for side in operands if side[0] == "column"), None)
        return operation, *(tree(operand, column) for operand in operands)

    return dataclasses.replace(
        factor,
        tree=tree(factor.tree, None),
        levels=levels and dataclasses.replace(levels, values=value(levels.values, factor.column)),
        reference=value(factor.reference, factor.column),
    )


def _in_utc(factor: str, zones: Zones, column: str, text: str) -> str:
    own = sorted(zone for name, zone in zones if name == column)
    periods = [kind for kind in own if kind.startswith(PERIOD)]
    if periods and (start := _start_of_printed_period(factor, text, periods)):
        return start
    own = sorted({"UTC" if zone in periods else zone for zone in own})
    if own == ["UTC"] or QUARTER.fullmatch(text):
        return text
    try:
        time = np.datetime64(text)
        offsets = {_offset(time.astype("M8[us]").item(), zone) for zone in own}
        if len(offsets) > 1:
            raise ValueError(f"the column has the zones {' and '.join(own)}")
    except ValueError as error:
        raise DataError(
            f"{factor} must read {text!r} in the time zone of column {column!r}, but {error}; "
            "state the offset, as in '2024-03-01T00:00+09:00'"
        ) from None
    offset = offsets.pop()
    return str(as_level(time - np.timedelta64(offset))) if offset else text


def _start_of_printed_period(factor: str, text: str, kinds: list[str]) -> str | None:
    """The start of the period that prints as this text, if there is one."""
    starts = set()
    for kind in kinds:
        with suppress(ValueError):
            if str((periods := as_periods([text], kind))[0]) == text:
                starts.add(str(as_level(period_starts(periods)[0])))
    if len(starts) > 1:
        raise DataError(
            f"{factor} cannot tell when {text!r} starts, as its column has the types "
            f"{' and '.join(kinds)}; write the date"
        )
    return next(iter(starts), None)


def _offset(local: datetime.datetime, name: str) -> datetime.timedelta | None:
    if name == MIXED:
        raise ValueError("its cells have different offsets")
    try:
        zone = tzinfo_of(name)
    except zoneinfo.ZoneInfoNotFoundError:
        raise ValueError(f"Python's zoneinfo does not know {name}") from None
    before, after = (local.replace(tzinfo=zone, fold=fold).utcoffset() for fold in (0, 1))
    if before != after:
        raise ValueError(f"the clocks of {name} skip or repeat that time")
    return before

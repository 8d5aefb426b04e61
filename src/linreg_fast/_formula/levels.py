"""The levels of a category: what counts as one, their order, and their spelling."""

import datetime
import numbers
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, listing, warn
from linreg_fast._core.labels import Coded, Codes, Groups, Key, as_coded, unknown_labels
from linreg_fast._core.spelling import composed, label_finder, match_labels
from linreg_fast._core.types import Array
from linreg_fast._core.values import spells_a_number
from linreg_fast._core.zones import as_instant
from linreg_fast._native.numbering import looked_up

Level = bool | int | float | str

# A number as people write it: signed, grouped, with a decimal comma, a currency or a percent.
_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")

# So many levels that spell numbers are a damaged numeric column, whatever the others are.
MANY_NUMBERS = 100


@dataclass(frozen=True)
class Levels:
    """In the order of the formula or of the column's type, else sorted; never in the rows'."""

    values: tuple[Level, ...]
    kind: str  # "text", "integer", "float" or "boolean"; empty if there are no values
    declared: bool = False  # no others can appear
    order: tuple[Level, ...] = ()  # the type's categories, used or not, unless they are sorted

    @classmethod
    def of(
        cls,
        values: Iterable[Level],
        factor: str,
        *,
        declared: bool = False,
        order: tuple[Level, ...] = (),
    ) -> "Levels":
        distinct = list(values)
        examples = {_KINDS[type(value)]: value for value in distinct}
        if len(examples) > 1 and examples.keys() != {"integer", "float"}:
            raise _mixed(factor, list(examples.values()))
        kind = min(examples, default="")
        if kind == "boolean" and not declared:
            return BOOLEAN
        distinct = list(dict.fromkeys(distinct))
        if order and distinct:
            rank = {level: k for k, level in enumerate(order)}
            return cls(tuple(sorted(distinct, key=rank.__getitem__)), kind, declared, order)
        return cls(tuple(distinct if declared else sorted(distinct)), kind, declared)

    def union(self, other: "Levels", factor: str) -> "Levels":
        """Two orders that differ cancel, as in ``pandas.concat``, whichever is merged first."""
        if self == other:
            return self
        self._check_same_accents(other, factor)
        orders = {levels.order for levels in (self, other) if levels.values}
        order = orders.pop() if len(orders) == 1 else ()
        both = Levels.of(self.values + other.values, factor, order=order)
        return replace(both, kind="float") if "float" in (self.kind, other.kind) else both

    def _check_same_accents(self, other: "Levels", factor: str) -> None:
        """Only statistics of version 0.1 can have levels whose accents are not composed."""
        for own, theirs in (self.values, other.values), (other.values, self.values):
            new_forms = set(map(composed, own)).difference(own)
            if split := new_forms.intersection(theirs):
                raise DataError(
                    f"cannot combine these statistics: the level {min(split)!r} of {factor} has "
                    "its accents in another Unicode form in each; add the rows with update()"
                )

    def respelled(self, labels: Iterable[Level]) -> list[Level]:
        """New labels with composed accents, unless these levels have them in another form."""
        texts = [level for level in self.values if isinstance(level, str)]
        own: dict[Level, Level] = {composed(text): text for text in texts}
        own |= {text: text for text in texts}
        return [own.get(label) or own.get(composed(label), composed(label)) for label in labels]

    def spelled(self, value: Level) -> str:
        whole = self.kind == "float" and isinstance(value, int) and float(value) == value
        return str(float(value) if whole and not self.declared else value)

    def reference(self, wanted: Level | None, *, positions: bool = True) -> Level | None:
        """The level that the others are compared with. A whole number may be a position."""
        if wanted is None or wanted in self.values:
            return self.values[0] if wanted is None and self.values else wanted
        by_position = positions and type(wanted) is int and self.kind == "text"
        if by_position and -len(self.values) <= int(wanted) < len(self.values):
            return self.values[int(wanted)]
        (position,) = match_labels([wanted], self.values, "Treatment()")
        return wanted if position < 0 else self.values[position]

    def warn_of_lookalikes(self, factor: str) -> None:
        """Name the levels that differ only in letter case or spaces, unless they were listed."""
        if self.kind != "text" or self.declared:
            return
        first: dict[str, str] = {}
        pairs = []
        for level in map(str, self.values):
            other = first.setdefault("".join(composed(level).casefold().split()), level)
            if other != level:
                pairs.append(f"{other!r} and {level!r}")
        if pairs:
            more = f", and {len(pairs) - 3:,} more pairs" if len(pairs) > 3 else ""
            warn(
                f"{factor} has levels that may be one label typed two ways: {'; '.join(pairs[:3])}"
                f"{more}. Each has its own coefficient; spell them alike, or list them in levels= "
                "if they do differ",
                UserWarning,
            )

    def check_not_numbers(self, factor: str, *, complete: bool) -> None:
        """Refuse a numeric column that was read as text. Unless ``complete``, more may come."""
        if self.kind != "text" or self.declared:
            return
        texts = list(map(str, self.values))
        numeric = [text for text in texts if _NUMBER.fullmatch(text)]
        if len(numeric) > MANY_NUMBERS or (complete and 2 * len(numeric) > len(texts)):
            odd = [text for text in texts if not spells_a_number(text)]
            because = f", beside {listing(odd, 3)}" if odd and odd != numeric else ""
            raise DataError(
                f"column {factor!r} is text, but holds numbers such as {listing(numeric[:3])}"
                f"{because}; convert it to numbers, or write C({factor}) if they are categories"
            )


NO_LEVELS = Levels((), "")
BOOLEAN = Levels((False, True), "boolean", declared=True)
_KINDS = {bool: "boolean", int: "integer", float: "float", str: "text"}


def as_level(label: Any) -> Level:
    """A label as a plain value that does not depend on its library, dtype or unit of time."""
    if isinstance(label, str):
        return str(label)
    if isinstance(label, bool | np.bool_):
        return bool(label)
    if isinstance(label, np.timedelta64 | datetime.timedelta):
        return float(np.timedelta64(label) / np.timedelta64(1, "s"))
    if isinstance(label, numbers.Integral):
        return int(label)
    if isinstance(label, numbers.Number):
        return float(label) + 0.0  # type: ignore[arg-type]
    if isinstance(label, np.datetime64 | datetime.date):
        return str(np.datetime_as_string(as_instant(label), unit="auto"))
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def own_order(categories: Iterable[Any]) -> tuple[Level, ...]:
    """The categories of a column's type as levels; none if sorting gives the same order."""
    order = list(map(as_level, categories))
    mixed = len({isinstance(level, str) for level in order}) > 1
    return tuple(order) if mixed or order != sorted(order) else ()


def _mixed(factor: str, examples: list[Level]) -> DataError:
    return DataError(
        f"the levels of {factor} are of different types, such as {listing(examples)}; "
        "give the column one type in all rows"
    )


def codes_as_spelled(groups: Groups, keys: Sequence[Key], name: str) -> Codes:
    """Each row's group, or -1. Labels match as the levels of a category do, so "3" finds 3."""
    codes = groups.encode(keys, add=False)
    if not (rows := np.flatnonzero(unknown_labels(keys, codes))).size:
        return codes
    if groups not in _FINDERS:
        _FINDERS[groups] = [
            (own, label_finder(list(map(as_level, own)), name)) for own in groups.labels
        ]
    respelled = []
    for key, (known, find) in zip(keys, _FINDERS[groups], strict=True):
        coded = as_coded(key[rows])
        found = [find(as_level(label)) for label in coded.levels]
        respelled.append(Coded(looked_up(coded.codes, found), known))
    codes[rows] = groups.encode(respelled, add=False)
    return codes


# A service that is sent new labels must not go through all of a fit's for each.
_FINDERS = weakref.WeakKeyDictionary[Groups, list[tuple[Array, Callable[[Any], int]]]]()

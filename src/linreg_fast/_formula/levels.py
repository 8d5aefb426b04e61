"""The levels of a category: what counts as one, their order, and their spelling."""

import datetime
import numbers
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linreg_fast._core.coded import Coded, Key
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.forms import lookalikes, usual_form, warn_of_lookalikes
from linreg_fast._core.labels import Codes, LabelIndex, as_coded, unknown_labels
from linreg_fast._core.spelling import label_finder
from linreg_fast._core.time.periods import as_periods, is_period, period_type
from linreg_fast._core.time.zones import as_instant
from linreg_fast._core.types import Array
from linreg_fast._core.values import spells_a_number
from linreg_fast._native.labels.numbering import looked_up

Level = bool | int | float | str

# A number as people write it: signed, grouped, with a decimal comma, a currency or a percent.
_NUMERAL = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")

# If more levels than this look like numbers, the column is numeric and was misread as text.
MANY_NUMBERS = 100


@dataclass(frozen=True)
class Levels:
    """A category's levels, ordered as the formula or the column's type lists them, or sorted."""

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
        examples = {_KIND_OF_TYPE[type(value)]: value for value in distinct}
        if len(examples) > 1 and examples.keys() != {"integer", "float"}:
            raise DataError(
                f"the levels of {factor} are of different types, such as "
                f"{listing(list(examples.values()))}; give the column one type in all rows"
            )
        kind = min(examples, default="")
        if kind == "boolean" and not declared:
            return BOOLEAN
        distinct = list(dict.fromkeys(distinct))
        if order and distinct:
            rank = {level: k for k, level in enumerate(order)}
            return cls(tuple(sorted(distinct, key=rank.__getitem__)), kind, declared, order)
        return cls(tuple(distinct if declared else sorted(distinct)), kind, declared)

    def union(self, other: "Levels", factor: str) -> "Levels":
        """The levels of both. If their orders differ they are sorted, as in ``pandas.concat``."""
        if self == other:
            return self
        orders = {levels.order for levels in (self, other) if levels.values}
        order = orders.pop() if len(orders) == 1 else ()
        both = Levels.of(self.values + other.values, factor, order=order)
        return replace(both, kind="float") if "float" in (self.kind, other.kind) else both

    def respelled(self, labels: Iterable[Level]) -> list[Level]:
        """Each label in the form that these levels have it in, or else in its usual form.

        Only levels that an earlier version saved can be in any other form than the usual one.
        """
        own = set(self.values)
        others = {form: level for level in self.values if (form := usual_form(level)) not in own}
        usual = (label if label in own else usual_form(label) for label in labels)
        return [others.get(form, form) for form in usual]

    def spelled_like(self, other: "Levels") -> "Levels":
        """These levels in the same order, in the forms that ``other`` has them in."""
        if self.declared or set(self.values) <= set(other.values):
            return self
        own = dict.fromkeys(self.values + self.order)
        forms = dict(zip(own, other.respelled(own), strict=True))
        if len(set(forms.values())) < len(own):  # two forms of one label stay apart
            return self
        values, order = (tuple(map(forms.__getitem__, own)) for own in (self.values, self.order))
        return replace(self, values=values, order=order)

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
        position = label_finder(self.values, "Treatment()")(wanted)
        return wanted if position < 0 else self.values[position]

    def warn_of_lookalikes(self, factor: str) -> None:
        """Name the levels that differ only in letter case or spaces, unless they were listed."""
        if self.kind == "text" and not self.declared:
            advice = (
                "Each has its own coefficient; spell them alike, or list them in levels= if they "
                "do differ"
            )
            warn_of_lookalikes(lookalikes(list(self.values)), factor, advice)

    def may_be_alone(self, n_rows: int) -> bool:
        """Whether these levels are text, and so many that most rows could each have their own."""
        return self.kind == "text" and not self.declared and 2 * len(self.values) > max(n_rows, 2)

    def check_repeated(self, factor: str, n_rows: int, counts: Iterable[float] | None) -> None:
        """Refuse text in which most rows are alone in their level: its dummies would fit anything.

        Without the levels' ``counts`` of rows, only their number tells how many must be alone.
        """
        least = 2 * len(self.values) - n_rows
        alone = least if counts is None else sum(round(count) == 1 for count in counts)
        if self.may_be_alone(n_rows) and 2 * alone > n_rows:
            raise DataError(
                f"column {factor!r} is text, and most of its {n_rows:,} rows have a value that no "
                f"other has, such as {listing(self.values[:3])}; convert it to numbers or dates, "
                f"leave it out if it is an ID, or write {as_category(factor)} if they are "
                "categories"
            )

    def check_not_numbers(self, factor: str, *, complete: bool) -> None:
        """Refuse a numeric column that was read as text. Unless ``complete``, more may come."""
        if self.kind != "text" or self.declared:
            return
        texts = list(map(str, self.values))
        numeric = [text for text in texts if _NUMERAL.fullmatch(text)]
        if len(numeric) > MANY_NUMBERS or (complete and 2 * len(numeric) > len(texts)):
            odd = [text for text in texts if not spells_a_number(text)]
            because = f", beside {listing(odd, 3)}" if odd and odd != numeric else ""
            raise DataError(
                f"column {factor!r} is text, but holds numbers such as {listing(numeric[:3])}"
                f"{because}; convert it to numbers, or write {as_category(factor)} if they are "
                "categories"
            )


def as_category(name: str) -> str:
    """How to write this column as a category in a formula."""
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"


NO_LEVELS = Levels((), "")
BOOLEAN = Levels((False, True), "boolean", declared=True)
_KIND_OF_TYPE = {bool: "boolean", int: "integer", float: "float", str: "text"}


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
    if isinstance(label, np.datetime64 | datetime.date) or is_period(label):
        return str(np.datetime_as_string(as_instant(label), unit="auto"))
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def as_levels(coded: Coded, column: Key, find: Callable[[Level], int] | None) -> list[Level]:
    """The levels of ``coded``, which was made of ``column``.

    A period stays the text that it prints as, such as "2020Q1", if ``find`` knows that text.
    """
    given = coded.levels
    if type(given) is np.ndarray and given.dtype.kind in "Miub":
        times = given.dtype.kind == "M"
        levels: list[Level] = (
            np.datetime_as_string(given, unit="auto") if times else given
        ).tolist()
    else:
        levels = list(map(as_level, given))
    if not (find and (kind := period_type(column.levels if isinstance(column, Coded) else column))):
        return levels
    printed = map(str, as_periods(levels, kind))
    return [text if find(text) >= 0 else own for text, own in zip(printed, levels, strict=True)]


def codes_as_spelled(groups: LabelIndex, keys: Sequence[Key], name: str) -> Codes:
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
        found = list(map(find, as_levels(coded, key, find)))
        respelled.append(Coded(looked_up(coded.codes, found), known))
    codes[rows] = groups.encode(respelled, add=False)
    return codes


# Kept for each index, so that predicting an unknown label does not go through all the known ones.
_FINDERS = weakref.WeakKeyDictionary[LabelIndex, list[tuple[Array, Callable[[Any], int]]]]()

"""What the cells of a CSV column mean: numbers in either notation, times, booleans or labels."""

import bisect
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._sources import arrow, csv_times
from linreg_fast._sources.csv_cells import Layout
from linreg_fast._sources.csv_times import DayFirst
from linreg_fast._sources.tables import Column, Role
from linreg_fast._sources.values import Where, all_missing, masked

Kind = Literal["integers", "numbers", "times", "booleans", "text"]

NULLS = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"])

# Among labels these could be names, such as "Na".
NO_NUMBER = r"^(?i:na|#?n/a|null|[-+]?nan)$"

# What may stand between thousands, by the decimal mark.
SEPARATORS = {mark: f"[{other} '’\u00a0\u202f]" for mark, other in (".,", ",.")}
NOTATIONS = {
    mark: rf"^[-+−]?([1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}|\d*)"
    rf"([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, separator in SEPARATORS.items()
}

# A column that mostly looks like one of these must be that, and is never taken for categories.
LOOKS: dict[Kind, str] = {
    "times": csv_times.LOOK,
    "numbers": r"^[-+−(\p{Sc} ]*[.,]?\d[\d.,'’\pZ]*([eE][-+]?\d+)?[-)%\p{Sc}\pZ]*$",
    "booleans": r"^(?i:true|false)$",
}
PLACEHOLDER = r"^(#.*|[^\pL\pN]*)$"

# Labels are numbers only if that keeps them all apart: not 007, nor digits that float64 lacks.
LABEL_NUMBERS: dict[Kind, str] = {
    "integers": r"^(0|-?[1-9]\d*)$",
    "numbers": r"^-?(0|[1-9]\d{0,14})(\.\d+)?$",
}
LABEL_KINDS: tuple[Kind, ...] = ("integers", "numbers", "times", "booleans", "text")

# Cells that are looked at before a whole column is.
PROBE = 256


@dataclass(frozen=True)
class Nulls:
    """What stands for a missing value."""

    texts: frozenset[str]
    numbers: tuple[float, ...]  # so that -999 covers -999.0

    @classmethod
    def of(cls, na_values: Any) -> "Nulls":
        several = isinstance(na_values, Iterable) and not isinstance(na_values, str)
        if isinstance(na_values, Mapping):
            raise TypeError("na_values must be a list of values, which holds for all columns")
        given = na_values if several else [] if na_values is None else [na_values]
        texts = [str(value).strip() for value in given]
        numbers = tuple(float(text) for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text))
        return cls(NULLS.union(texts), numbers)

    def cleaned(self, cells: Any) -> Any:
        """The cells without padding, and null where they are missing."""
        import pyarrow as pa
        from pyarrow import compute

        cells = compute.utf8_trim_whitespace(cells)
        return compute.if_else(compute.is_in(cells, pa.array(list(self.texts))), None, cells)


def label_kinds(cells: Any, nulls: Nulls, day_first: DayFirst) -> set[Kind]:
    """The kinds that can hold all of these labels."""
    labels = nulls.cleaned(cells.unique()).drop_null()
    patterns = {**LOOKS, **LABEL_NUMBERS}
    kinds = {kind for kind, pattern in patterns.items() if _matching(labels, pattern).all()}
    return {"text", *(kind for kind in kinds if _as_kind(kind, day_first, labels) is not None)}


@dataclass
class ColumnReader:
    """Reads one column's cells, block after block, and holds it to its first kind."""

    name: str
    role: Role
    nulls: Nulls
    decimal: str | None  # as the user gave it
    day_first: DayFirst
    kind: Kind | None = None
    mark: str | None = None  # the decimal mark, once the file in hand has shown it

    def start_file(self) -> None:
        self.mark = self.decimal

    def read(self, cells: Any, layout: Layout, where: Where) -> Column:
        if isinstance(self.role, frozenset):
            self.kind = "text"
        elif self.kind is None:
            present = self.nulls.cleaned(cells).drop_null()
            if not len(present):
                return all_missing(len(cells))
            # Typing by the first block is safe: every later cell is either of that kind or refused.
            self.kind = _apparent_kind(present if self.role == "any" else present[:PROBE])
            if self.kind == "text" and self.role == "number":
                self.kind = "numbers"
        if self.kind == "numbers" and self.role != "label":
            column = arrow.to_column(self._numbers(cells, layout, where), "number", self.name)
            assert isinstance(column, np.ndarray)
            if self.nulls.numbers:
                column = masked(column, np.isin(column, self.nulls.numbers))
            return column
        cells = self.nulls.cleaned(cells)
        if self.kind == "text" and self.role == "any":
            self._check_still_text(cells, where)
        cast = functools.partial(_as_kind, self.kind, self.day_first)
        return arrow.to_column(self._cast(cells, cast, cells, where), "any", self.name)

    def _check_still_text(self, cells: Any, where: Where) -> None:
        kind = _apparent_kind(cells.drop_null())
        if kind != "text":
            row = int(np.argmax(_matching(cells, LOOKS[kind], null=False)))
            raise DataError(
                f"column {self.name!r} starts as text, but holds {kind} such as "
                f"{cells[row].as_py()!r} from {where(row)}; if the text stands for missing "
                "values, pass it in na_values="
            )

    def _numbers(self, cells: Any, layout: Layout, where: Where) -> Any:
        plain = _as_numbers if self.mark == "." else _as_integers
        if (values := plain(cells)) is not None:
            return values
        from pyarrow import compute

        cells = self.nulls.cleaned(cells)
        cells = compute.if_else(compute.match_substring_regex(cells, NO_NUMBER), None, cells)
        self.mark = self.mark or self._find_mark(cells, layout, where)
        if self.mark != "," and (values := _as_numbers(cells)) is not None:
            return values
        mark = self.mark or "."
        fitting = _matching(cells, NOTATIONS[mark])
        if not fitting.all():
            raise self._refusal(cells, int(np.argmin(fitting)), where)
        bare = compute.replace_substring_regex(cells, rf"^\+|{SEPARATORS[mark]}", "")
        bare = compute.replace_substring(compute.replace_substring(bare, ",", "."), "−", "-")
        return self._cast(bare, _as_numbers, cells, where)

    def _find_mark(self, cells: Any, layout: Layout, where: Where) -> str | None:
        """By the column's own numbers, or else the file's. None while it makes no difference."""
        for some in cells[:PROBE], cells:
            point, comma = _votes(some)
            if point or comma:
                return "." if point >= comma else ","
        marked = _matching(cells, "[.,]", null=False) & _matching(cells, NOTATIONS["."])
        if not marked.any():
            return None
        import pyarrow as pa

        point, comma = _votes(pa.array([c.strip() for row in layout.sample for c in row], "string"))
        row = int(np.argmax(marked))
        text = cells[row].as_py()
        if bool(point) != bool(comma):
            return "." if point else ","
        # A writer that pads 1.2 to 1.200 would not leave 950 bare.
        grouped = all(_matching(cells, p, null=False).any() for p in (r"\.\d\d0$", r"^[1-9]\d*$"))
        if "." in text and layout.delimiter != ";" and not comma and not grouped:
            return "."
        raise DataError(
            f"column {self.name!r} has {text!r} in {where(row)}, which could be a fraction or a "
            'number of thousands; pass the decimal mark as decimal="." or decimal=","'
        )

    def _cast(self, cells: Any, cast: Callable[[Any], Any], shown: Any, where: Where) -> Any:
        values = cast(cells)
        if values is None:
            ends = range(1, len(cells) + 1)
            row = bisect.bisect(ends, False, key=lambda end: cast(cells[:end]) is None)
            raise self._refusal(shown, row, where)
        return values

    def _refusal(self, cells: Any, row: int, where: Where) -> DataError:
        text = cells[row].as_py()
        times = (
            "dates with a year of four digits, such as 2024-01-31 09:30, all with a zone or none"
        )
        if self.kind == "times" and csv_times.EITHER_ORDER.match(text):
            if self.day_first() is None:
                return DataError(
                    f"column {self.name!r} has {text!r} in {where(row)}, and none of its dates "
                    'shows which number is the day; pass date_order="dmy" or date_order="mdy"'
                )
            times = f"dates with the {'day' if self.day_first() else 'month'} first throughout"
        expected = {
            "times": times,
            "booleans": "true or false",
        }.get(
            self.kind or "", "numbers" + f" with the decimal mark {self.mark!r}" * bool(self.mark)
        )
        return DataError(
            f"column {self.name!r} must hold {expected}, but {where(row)} has {text!r}; "
            f"correct it, or pass na_values=[{text!r}] if it stands for a missing value"
        )


def _matching(cells: Any, pattern: str, *, null: bool = True) -> Any:
    from pyarrow import compute

    matches = compute.match_substring_regex(cells, pattern).fill_null(null)
    return arrow.to_column(matches, "any", "")


def _votes(cells: Any) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a comma."""
    point, comma = (_matching(cells, NOTATIONS[mark]) for mark in ".,")
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def _apparent_kind(cells: Any) -> Kind:
    """The kind of at least half of the cells, or of the distinct ones, placeholders aside."""
    texts, counts = cells.value_counts().flatten()
    telling = ~_matching(texts, PLACEHOLDER)
    weights = np.asarray(counts)[telling]
    for kind, pattern in LOOKS.items():
        alike = _matching(texts, pattern)[telling]
        if alike.any() and (alike.mean() >= 0.5 or 2 * weights[alike].sum() >= weights.sum()):
            return kind
    return "text"


def _first_cast(cells: Any, *types: Any) -> Any:
    for type in types:
        # A cast that fails is slow, since it words an error for every cell.
        if arrow.cast(cells[:PROBE], type) is not None:
            values = arrow.cast(cells, type)
            if values is not None:
                return values
    return None


def _as_integers(cells: Any) -> Any:
    return _first_cast(cells, "int64", "uint64")


def _as_numbers(cells: Any) -> Any:
    """Integers where all are, since float64 holds only 16 of their digits."""
    return _first_cast(cells, "int64", "uint64", "float64")


def _as_times(cells: Any) -> Any:
    import pyarrow as pa

    return _first_cast(cells, *(pa.timestamp(u, z) for u in ("us", "ns") for z in (None, "UTC")))


def _as_kind(kind: Kind, day_first: DayFirst, cells: Any) -> Any:
    """None unless all the cells are of that kind."""
    if kind == "times":
        times = _as_times(cells)
        return _as_times(csv_times.as_iso(cells, day_first)) if times is None else times
    types = {"integers": "int64", "numbers": "float64", "booleans": "bool"}
    return cells if kind == "text" else _first_cast(cells, types[kind])

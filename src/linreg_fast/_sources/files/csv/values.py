"""What the cells of a CSV column mean: numbers, times, booleans, labels or missing values."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pyarrow import compute

from linreg_fast._core.chunks import Column, Role
from linreg_fast._core.errors import DataError, check_choice
from linreg_fast._core.time.zones import common_zone, with_zone
from linreg_fast._core.values import masked, spells_a_number
from linreg_fast._sources.files import texts
from linreg_fast._sources.files.csv import numbers, times
from linreg_fast._sources.files.csv.blocks import Lines
from linreg_fast._sources.files.csv.header import Header
from linreg_fast._sources.files.texts import PROBE, first_cast, matching
from linreg_fast._sources.frames import arrow

Kind = Literal["integers", "numbers", "times", "booleans", "text"]

NULLS = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "null", "NULL", "\\N"])

# Missing in any letter case among numbers. Among labels these could be names, such as "Na".
NO_NUMBER = r"^(?i:na|#?n/a|null|[-+]?nan)$"

# A column that mostly looks like one of these must be that, and is never taken for categories.
LOOKS: dict[Kind, str] = {
    "times": times.LOOK,
    "numbers": r"^[-+−(\p{Sc} ]*[.,]?\d[\d.,'’\pZ]*([eE][-+]?\d+)?[-)%\p{Sc}\pZ]*$",
    "booleans": r"^(?i:true|false)$",
}
PLACEHOLDER = r"^(#.*|[^\pL\pN]*)$"

# A fit keeps times as levels of text that start so, however the file spelled them.
LEVEL_OF_TIME = re.compile(r"\d{4}-\d\d-\d\d")

# What labels may be besides text, best first. Numbers would lose the zeros of 007, or digits.
LABELS: dict[Kind, str] = {
    "integers": r"^(0|-?[1-9]\d*)$",
    "numbers": r"^-?(0|[1-9]\d{0,14})(\.\d+)?$",
    "times": LOOKS["times"],
    "booleans": LOOKS["booleans"],
}


@dataclass
class CsvOptions:
    drops_missing: bool
    encoding: str = "utf-8"
    decimal: str | None = None
    date_order: str | None = None
    na_values: Any = ()
    keep_default_na: bool = True

    def __post_init__(self) -> None:
        check_choice("keep_default_na", self.keep_default_na, (True, False))
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("date_order", self.date_order, (None, "dmy", "mdy"))
        if isinstance(given := self.na_values, Mapping):
            raise TypeError("na_values must be a list of values, which holds for all columns")
        several = isinstance(given, Iterable) and not isinstance(given, str)
        self.na_values = frozenset(str(value).strip() for value in (given if several else [given]))
        self.nulls = NULLS | self.na_values | {""}  # what is missing in a column that is not text


@dataclass
class ColumnReader:
    """Reads one column's cells, block after block, and holds it to its first kind."""

    name: str
    role: Role
    options: CsvOptions
    all_cells: Callable[[], Iterator[Any]]  # reads the files again, for what one block cannot tell
    words: frozenset[str] = frozenset()  # that where= names: gaps among numbers, or else labels
    kind: Kind | None = None
    mark: str | None = None  # the decimal mark, once the file in hand has shown it
    offsets: set[str] = field(default_factory=set)  # of the times so far

    @property
    def is_quantity(self) -> bool:
        return self.kind == "numbers" and self.role != "label"

    def start(self, header: Header, position: int) -> list[Any]:
        """Begin a file. Gives the Arrow types, if any, that pyarrow may make of the cells."""
        self.mark = self.options.decimal
        sample = {cell for row in header.sample for cell in row[position : position + 1]}
        cells = sample - self.options.nulls
        if self.role not in ("number", "any") or not all(map(numbers.PLAIN.fullmatch, cells)):
            return []
        if not self.mark and any(map(numbers.needs_point, cells)):
            self.mark = "."
        return [pa.int64(), pa.float64()] if self.mark == "." else [pa.int64()]

    def read(self, cells: Any, block: Lines) -> Column:
        if cells.type != pa.string() and self.kind in (None, "numbers"):
            self.kind = "numbers"
            return self._quantity(cells)
        cells = cells.cast(pa.string())
        self.kind = self.kind or self._find_kind(cells)
        if self.is_quantity:
            return self._quantity(self._numbers(cells, block))
        if self.kind == "text":
            return arrow.to_column(self._text(cells, block), "any", self.name)
        cast = functools.partial(self._as_kind, self.kind)
        values = self._cast(self._cleaned(cells), cast, block)
        column: Any = arrow.to_column(values, "any", self.name)
        return with_zone(column, common_zone(self.offsets)) if self.offsets else column

    def _cleaned(self, cells: Any) -> Any:
        return nulled(compute.utf8_trim_whitespace(cells), self.options.nulls)

    def _present(self, cells: Any) -> Any:
        return self._cleaned(cells).drop_null()

    def _find_kind(self, first: Any) -> Kind:
        if isinstance(self.role, frozenset):
            named_as_times = all(map(LEVEL_OF_TIME.match, self.role))
            return "times" if named_as_times and self._label_kind() == "times" else "text"
        if self.role == "label":
            return self._label_kind()
        # The first values may decide, since every later cell is either of their kind or refused.
        present = map(self._present, itertools.chain([first], self.all_cells()))
        cells = next(filter(len, present), first[:0])
        kind = _apparent_kind(cells if self.role == "any" else cells[:PROBE])
        return "numbers" if kind == "text" and self.role == "number" else kind

    def _label_kind(self) -> Kind:
        """One label such as A17 makes text of them all, so they are read through beforehand."""
        possible: list[Kind] | None = None
        for labels in filter(len, (self._present(cells.unique()) for cells in self.all_cells())):
            possible = [
                kind
                for kind in possible or LABELS
                if matching(labels, LABELS[kind]).all() and self._as_kind(kind, labels) is not None
            ]
            if not possible:
                break
        if not possible or (possible[0] == "numbers" and self._numbers_merge_labels()):
            return "text"
        return possible[0]

    def _numbers_merge_labels(self) -> bool:
        """1.1 and 1.10 are two codes. But programs write 7 as 7.0, and a rounded 0 as -0."""
        spellings: set[str] = set()
        for cells in self.all_cells():
            labels = self._present(cells.unique()).to_pylist()
            spellings.update(label.removesuffix(".0") for label in labels)
        values = [float(text) for text in spellings if not re.fullmatch(r"-[0.]+", text)]
        return len(set(values)) < len(values)

    def _as_kind(self, kind: Kind, cells: Any) -> Any:
        """None unless all the cells are of that kind."""
        if kind != "times":
            types = {"integers": "int64", "numbers": "float64", "booleans": "bool"}
            return first_cast(cells, types[kind])
        if (values := texts.parse_times(cells)) is None:
            cells = times.as_iso(cells, lambda: self._day_first)
            values = texts.parse_times(cells)
        if values is not None and values.type.tz:
            self.offsets |= texts.offsets(cells)
        return values

    @functools.cached_property
    def _day_first(self) -> bool | None:
        if self.options.date_order:
            return self.options.date_order == "dmy"
        return times.find_day_first(map(self._present, self.all_cells()))

    def _text(self, cells: Any, block: Lines) -> Any:
        options = self.options
        labels = self.words | (self.role if isinstance(self.role, frozenset) else frozenset())
        defaults = NULLS - labels - options.na_values if options.keep_default_na else frozenset()
        cells = nulled(compute.utf8_trim_whitespace(cells), options.na_values | {""})
        kept = nulled(cells, defaults)
        if kept.null_count > cells.null_count and not options.drops_missing:
            row = compute.index(compute.and_(kept.is_null(), cells.is_valid()), True).as_py()
            raise DataError(
                f"missing value ({cells[row].as_py()!r}) in column {self.name!r}, "
                f"{block.where(row)}; pass keep_default_na=False if it is a label, or "
                'missing="drop" to leave out such rows'
            )
        if self.role == "any" and (kind := _apparent_kind(self._present(cells))) != "text":
            row = int(matching(cells, LOOKS[kind], null=False).argmax())
            raise DataError(
                f"column {self.name!r} starts as text, but holds {kind} such as "
                f"{cells[row].as_py()!r} from {block.where(row)}; if the text stands for missing "
                "values, pass it in na_values="
            )
        return kept

    def _quantity(self, values: Any) -> Column:
        """A number in ``na_values`` is missing in any spelling, so that -999 covers -999.0."""
        column: Any = arrow.to_column(values, "number", self.name)
        codes = [float(v) for v in self.options.na_values if re.fullmatch(r"-?\d+(\.\d+)?", v)]
        return masked(column, np.isin(column, codes)) if codes else column

    def _numbers(self, cells: Any, block: Lines) -> Any:
        cells = self._cleaned(cells)
        if gaps := frozenset(itertools.filterfalse(spells_a_number, self.words)):
            cells = nulled(cells, gaps)
        plain = ("int64", "uint64", "float64") if self.mark == "." else ("int64", "uint64")
        if (values := first_cast(cells, *plain)) is not None:
            return values
        cells = compute.if_else(compute.match_substring_regex(cells, NO_NUMBER), None, cells)
        self.mark = self.mark or numbers.find_mark(self.name, cells, block)
        return self._cast(cells, functools.partial(numbers.parse_numbers, self.mark), block)

    def _cast(self, cells: Any, cast: Callable[[Any], Any], block: Lines) -> Any:
        if (values := cast(cells)) is not None:
            return values
        ends = range(1, len(cells) + 1)
        row = bisect.bisect(ends, False, key=lambda end: cast(cells[:end]) is None)
        text, where = cells[row].as_py(), block.where(row)
        if self.kind == "booleans":
            expected = "true or false"
        elif self.kind != "times":
            expected = f"numbers with the decimal mark {self.mark!r}" if self.mark else "numbers"
        elif not times.EITHER_ORDER.match(text):
            expected = (
                "dates with a year of four digits, such as 2024-01-31 09:30, "
                "all with a zone or none"
            )
        elif self._day_first is not None:
            expected = f"dates with the {'day' if self._day_first else 'month'} first throughout"
        else:
            raise DataError(
                f"column {self.name!r} has {text!r} in {where}, and none of its dates "
                'shows which number is the day; pass date_order="dmy" or date_order="mdy"'
            )
        raise DataError(
            f"column {self.name!r} must hold {expected}, but {where} has {text!r}; "
            f"correct it, or pass na_values=[{text!r}] if it stands for a missing value"
        )


def nulled(cells: Any, nulls: frozenset[str]) -> Any:
    return compute.if_else(compute.is_in(cells, pa.array(nulls, pa.string())), None, cells)


def _apparent_kind(cells: Any) -> Kind:
    """The kind of at least half of the cells, or of the distinct ones, placeholders aside."""
    distinct, counts = cells.value_counts().flatten()
    telling = ~matching(distinct, PLACEHOLDER)
    weights = np.asarray(counts)[telling]
    for kind, pattern in LOOKS.items():
        alike = matching(distinct, pattern)[telling]
        if alike.any() and (alike.mean() >= 0.5 or 2 * weights[alike].sum() >= weights.sum()):
            return kind
    return "text"

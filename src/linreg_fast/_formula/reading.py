"""The values of a formula's factors in some rows, and which of those rows count."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Role, Wanted, roles_of
from linreg_fast._core.coded import Coded, Key, missing_labels
from linreg_fast._core.errors import DataError, listing, missing_value
from linreg_fast._core.labels import as_coded
from linreg_fast._core.remembering import remembered
from linreg_fast._core.spelling import label_finder
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.cohorts import read_cells
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.layout import MAX_FEATURES, Layout
from linreg_fast._formula.levels import NO_LEVELS, Level, Levels, as_levels
from linreg_fast._formula.operations import BASES, Evaluation, inputs, uses
from linreg_fast._formula.slices import Flags, Slice
from linreg_fast._native.labels import numbering

# Values computed at a time, and the most and fewest rows to do that for. Fewer would save
# memory, but each slice costs some Python and a merge.
SLICE_VALUES, MOST_ROWS, FEWEST_ROWS = 1 << 20, 1 << 19, 1 << 14

# Each slice also has sums for each of its labels, whose merge can cost as much as its rows.
LONGER_WITH_LABELS = 4


@dataclass(frozen=True)
class Screen:
    """Which rows count. A missing value drops a row; an undefined one, as log(-1), does not."""

    absent: Flags  # it lacks a feature or a label
    dropped: Flags  # it lacks those, a weight or every target
    counted: Flags  # it is not dropped, and has weight


@dataclass(frozen=True)
class Category:
    codes: Array  # positions in the levels; perhaps -1 in rows that do not count
    levels: Levels


# By factor: its columns, or its levels.
Values = Mapping[str, list[Array] | Category]


def in_rows(values: Values, span: slice) -> Values:
    return {
        name: Category(own.codes[span], own.levels)
        if isinstance(own, Category)
        else [column[span] for column in own]
        for name, own in values.items()
    }


@dataclass(frozen=True)
class Reader:
    """Evaluates factors. It holds no rows, and never changes."""

    factors: tuple[Factor, ...]
    targets: tuple[Factor, ...]
    weights: str | None
    frequency: bool  # the weights are counts
    drops_missing: bool
    keys: Mapping[str, list[str]]
    plain: frozenset[str]  # columns that, if they are numbers, go to the kernels as they stand
    known: Mapping[str, Levels | None] = field(default_factory=dict)  # None for a number
    frozen: bool = False  # a level that is not known is an error
    unread: bool = False  # ``known`` is an assumption, since the rows could not be read ahead
    forecasts: bool = False  # rows of no weight get values too, so mark those that have none
    takes_unseen: bool = False  # an unknown level is no error, and has 0 in all the dummies

    @property
    @remembered
    def wanted(self) -> Wanted:
        roles: dict[str, Any] = dict(roles_of(self.keys))
        numbers = [name for name, role in roles.items() if role == "number"]
        numbers += [self.weights] if self.weights else []
        targets = {target.name for target in self.targets}
        for factor in self.factors + self.targets:
            levels = self.known.get(factor.name, factor.levels)
            number = factor.name in self.known and levels is None and not self.unread
            role: Role = "label" if factor.column and factor.category else "any"
            if factor.column and levels and levels.kind == "text":
                role = frozenset(map(str, levels.values))
            for name, must_be_number in uses(factor.tree, number or factor.name in targets):
                roles[name] = role
                numbers += [name] * must_be_number
        return {**roles, **dict.fromkeys(numbers, "number")}

    @property
    @remembered
    def _finders(self) -> dict[str, Callable[[Level], int]]:
        """For each category that has known levels, the position of a label among them."""
        known = {f.name: self.known.get(f.name, f.levels) for f in self.factors}
        return {name: label_finder(own.values, name) for name, own in known.items() if own}

    def for_only(self, factors: Iterable[Factor]) -> "Reader":
        """The reader with the fewest columns that finds these factors in the rows that count."""
        if self.drops_missing:
            return self
        return dataclasses.replace(self, factors=tuple(factors), targets=(), keys={})

    def for_final(self, layout: Layout, features: tuple[str, ...]) -> "Reader":
        """The reader that knows the final levels, and reads only the factors of ``features``."""
        factors = layout.formula.factors
        known = {factor.name: levels for factor, levels in zip(factors, layout.levels, strict=True)}
        if len(features) < len(layout.columns):
            chosen = set(features)
            used = {f for key, name in layout.columns.items() if name in chosen for f, _ in key}
            factors = tuple(factor for factor in factors if factor.name in used)
        return dataclasses.replace(self, factors=factors, known=known, frozen=True)

    def slices(self, chunk: Chunk) -> Iterator[Slice]:
        return (Slice(chunk, start, stop) for start, stop in self.spans(chunk))

    def spans(self, chunk: Chunk) -> Iterable[tuple[int, int]]:
        if chunk.n_rows <= FEWEST_ROWS:
            return [(0, chunk.n_rows)]
        columns = chunk.columns
        in_place = {name for name in self.plain & columns.keys() if is_number(columns[name])}
        width = sum(len(f.suffixes) for f in self.factors + self.targets if f.name not in in_place)
        most = min(max(SLICE_VALUES // max(width, 1), FEWEST_ROWS), MOST_ROWS)
        most *= LONGER_WITH_LABELS if self.keys else 1
        if chunk.n_rows > most and self.targets:
            # Each slice has sums of its own. If many levels make those large, it may be longer too.
            first = Slice(chunk, 0, FEWEST_ROWS).chunk.columns
            n_levels = sum(
                len(as_coded(first[factor.column]).levels)
                for factor in self.factors
                if factor.column and (factor.category or isinstance(first[factor.column], Coded))
            )
            most = max(most, 4 * min(n_levels, MAX_FEATURES) ** 2 // max(width, 1))
        return even_spans(chunk.n_rows, most)

    def screen(self, rows: Slice) -> Screen:
        absent = self.lacking(rows, self.factors)
        for names in self.keys.values():
            for missing in (missing_labels(rows.chunk.columns[name]) for name in names):
                if missing is not None:
                    absent |= missing
        targets = [self.lacking(rows, [target]) for target in self.targets] or [absent]
        dropped = absent | functools.reduce(operator.and_, targets)
        if not self.weights:
            return Screen(absent, dropped, ~dropped)
        weights = np.ma.filled(rows.for_kernels(self.weights).astype(np.float64), np.nan)
        if self.forecasts and not self.drops_missing and (lacking := np.isnan(weights)).any():
            raise missing_value("the weights", rows.where(int(np.argmax(lacking))))
        dropped |= np.isnan(weights) | (self.forecasts & (weights == 0))
        return Screen(absent, dropped, ~dropped & (weights > 0))

    def lacking(self, rows: Slice, factors: Iterable[Factor]) -> Flags:
        """The rows that lack a value for these factors; an error unless they are dropped."""
        flags, drop = np.zeros(len(rows), bool), self.drops_missing

        def add(missing: Flags, place: str) -> None:
            if not missing.any():
                return
            if not drop:
                raise missing_value(place, rows.where(int(np.argmax(missing))))
            np.logical_or(flags, missing, out=flags)

        for factor in factors:
            for name in inputs(factor):
                # The kernels refuse a missing value in a plain number, unless they drop rows.
                plain = name in self.plain and not self.known.get(name)
                if plain and not (drop or self.forecasts) and is_number(rows.column(name)):
                    continue
                if name != factor.start and (missing := rows.missing(name)) is not None:
                    add(missing, f"column {name!r}")
            if not factor.column and not flags.all():  # else the columns' types mean nothing
                add(Evaluation(rows, factor.name).missing(factor.tree), factor.name)
        return flags

    def values(self, rows: Slice, screen: Screen) -> Values:
        """Each factor's columns or levels. A dropped row that has no value is marked absent."""
        made = [f.name for f in self.factors if not (f.column or f.tree[0] in BASES)]
        room = dict(zip(made, empty_columns(len(made), len(rows)), strict=True)) if made else {}
        return {f.name: self._read(rows, f, screen, room.get(f.name)) for f in self.factors}

    def _read(
        self, rows: Slice, factor: Factor, screen: Screen, out: Floats | None
    ) -> list[Array] | Category:
        name, column = factor.name, factor.column
        levels = self.known.get(name, factor.levels)
        number = levels is None and name in self.known
        # If no row has a value, the columns' types mean nothing.
        if not len(rows) or (self.drops_missing and self.lacking(rows, [factor]).all()):
            if levels or factor.category:
                return Category(np.full(len(rows), -1, np.int32), levels or NO_LEVELS)
            return [np.zeros(len(rows), bool) for _ in factor.suffixes]
        if factor.start:
            cells = read_cells(rows, factor, levels if self.frozen else None)
            return self._category(rows, factor, cells, screen)
        values: list[Any] = (
            [rows.column(column)] if column else computed(rows, factor, screen, screen.absent, out)
        )
        if number and self.unread and not is_number(values[0]):
            raise DataError(
                f"{factor.name} is a category, whose levels this model needs before it starts, "
                "but this source can be read only once; list them, as in C(g, levels=['a', 'b']) "
                "or C(flag, levels=[False, True]), or pass a list, a file or a frame"
            )
        if not number and (levels or factor.category or not is_number(values[0])):
            coded = rows.coded(column) if column else as_coded(values[0])
            return self._category(rows, factor, coded, screen)
        if name in self.plain:
            return [rows.for_kernels(name)]
        return [rows.numbers(column)] if column else _numeric(factor, values)

    def counts(self, rows: Slice, screen: Screen, category: Category) -> dict[Level, int]:
        """How many observations each level has."""
        counted = slice(None) if screen.counted.all() else screen.counted
        repeats = rows.numbers(self.weights)[counted] if self.weights and self.frequency else None
        levels = category.levels.values
        counts = np.bincount(category.codes[counted], repeats, len(levels))
        return dict(zip(levels, np.minimum(counts, 2.0**62).astype(np.int64).tolist(), strict=True))

    def target(self, rows: Slice, factor: Factor, screen: Screen) -> Array:
        if factor.column:
            return rows.for_kernels(factor.column)
        lacking = self.lacking(rows, [factor])
        if lacking.all():
            return np.ma.MaskedArray(np.zeros(len(rows)), lacking)
        (values,) = _numeric(factor, computed(rows, factor, screen, lacking))
        return np.ma.MaskedArray(values, lacking) if lacking.any() else values

    def _category(self, rows: Slice, factor: Factor, coded: Coded, screen: Screen) -> Category:
        levels = self.known.get(factor.name, factor.levels)
        given = rows.column(factor.column) if factor.column else coded
        codes, found = coded.codes, as_levels(coded, given, self._finders.get(factor.name))
        if levels is None or not (self.frozen or levels.declared):
            earlier = levels or NO_LEVELS
            found, used = earlier.respelled(found), np.ones(len(found), bool)
            if not screen.counted.all():
                used = numbering.present(codes[screen.counted], len(found))
            order = tuple(earlier.respelled(rows.order(factor.column))) if factor.column else ()
            levels = Levels.of((found[k] for k in np.flatnonzero(used)), factor.name, order=order)
            position = {level: k for k, level in enumerate(levels.values)}
            matches = [position.get(level, -1) for level in found]
        else:
            matches = list(map(self._finders[factor.name], found))
        if matches != list(range(len(found))):
            codes = numbering.looked_up(codes, matches)
        unseen = min(matches, default=0) < 0
        if unseen and not self.takes_unseen and (stray := (codes < 0) & screen.counted).any():
            row = int(np.argmax(stray))
            level = found[coded.codes[row]]
            raise DataError(
                f"{factor.name} has the level {level!r} in {rows.where(row)}, which "
                f"{'levels= does not list' if factor.levels else 'the fit has not seen'}; "
                f"its levels are {listing(levels.values)}"
            )
        if unseen:
            screen.absent[(codes < 0) & screen.dropped] = True
        return Category(codes, levels)


def computed(
    rows: Slice, factor: Factor, screen: Screen, missing: Flags, out: Floats | None = None
) -> list[Array]:
    """The factor's columns, all finite. A dropped row with no finite value joins ``missing``."""
    evaluation, shape = Evaluation(rows, factor.name), (len(rows),)
    made = evaluation.columns(factor.tree, out)
    columns = [own if own.shape == shape else np.broadcast_to(own, shape) for own in made]
    floats = [column for column in columns if column.dtype.kind == "f"]
    if evaluation.undefined is False and all(np.isfinite(column).all() for column in floats):
        return columns
    bad = np.zeros(shape, bool) | evaluation.undefined
    for column in floats:
        bad |= ~np.isfinite(column)
    if not bad.any():
        return columns
    if (wrong := bad & screen.counted & ~missing).any():
        row = int(np.argmax(wrong))
        given = ", ".join(f"column {name!r} is {rows.shown(name, row)}" for name in inputs(factor))
        raise DataError(
            f"{factor.name} has no finite value in {rows.where(row)}"
            f"{', where ' * bool(given)}{given}; filter out such rows, or change the formula"
        )
    missing |= bad & screen.dropped
    return [np.where(bad, 0, column) if column.dtype.kind == "f" else column for column in columns]


def _numeric(factor: Factor, columns: list[Array]) -> list[Array]:
    if columns[0].dtype.kind not in "fiubmM":
        raise DataError(f"{factor.name} must give numbers, but gives text")
    return columns


def is_number(values: Key) -> bool:
    """Whether a formula takes such values for a number. Booleans are a category."""
    return not isinstance(values, Coded) and values.dtype.kind in "fiumMc"


def empty_columns(n_columns: int, n_rows: int) -> Floats:
    """Room for columns that are about to be computed, one in each row of the result.

    Fresh pages cost more than the arithmetic that fills them. The allocator keeps one large block
    for the next slice, or backs it with huge pages; several small ones it returns to the system.
    """
    return np.empty((n_columns, n_rows))


def even_spans(n_rows: int, most: int) -> Iterator[tuple[int, int]]:
    """At least one range of rows. They are of one size, so none is too short to be quick."""
    count = max(-(-n_rows // most), 1)
    for k in range(count):
        yield n_rows * k // count, n_rows * (k + 1) // count

"""The sufficient statistics of rows that have fixed effects.

The products are taken about the means of the first effect's levels. A level whose rows are split
over two sets merges like any sums: by the spread of the two means. Further effects need only their
levels' totals, and the weight of each cell. Slopes need those totals times their variables too.
"""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.labels import slopes, totals
from linreg_fast._native.sums import Sums
from linreg_fast._sums import indicators
from linreg_fast._sums.by_label import ByLabel, grown
from linreg_fast._sums.cells import Cells, mostly_repeat
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.label_types import in_one_type
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, numbered

# Cells are looked through for repeats whenever their number has doubled, from this many on.
FEW_CELLS = 1 << 16

# A spread under this share of a column's size is the rounding of double-double.
NO_SPREAD = 1e-28


@dataclass(eq=False)
class SlopeTotals:
    """Of one effect's slopes. ``_native/labels/slopes.pyx`` describes the arrays."""

    origins: Floats  # (n_levels, n_slopes), and perhaps more of zeros
    room: Floats

    def select(self, positions: Sequence[int], q: int) -> "SlopeTotals":
        end = q + self.origins.shape[1]
        room = columns_of(self.room, [*positions, *range(q, end)], end)
        return SlopeTotals(self.origins.copy(), room)

    def add(self, other: "SlopeTotals", codes: Codes, q: int) -> None:
        n, theirs = codes.max(initial=-1) + 1, other.origins[: len(codes)]
        self.origins, self.room = grown(self.origins, n), grown(self.room, n)
        new = self.room[codes, 0, 0, q + theirs.shape[1]] == 0
        self.origins[codes[new]] = theirs[new]
        slopes.merge_slopes(self.room, codes, other.room, self.origins, theirs, q)


def columns_of(array: Floats, positions: Sequence[int], q: int) -> Floats:
    """From totals of q columns, new ones of those at these positions; -1 is a column of zeros."""
    n = len(positions)
    places = np.pad([*positions, q, q + 1], (0, totals.pitch_for(n) - n - 2), constant_values=-1)
    array = np.take(array, places, axis=-1)
    array[..., places < 0] = 0
    return array


@dataclass(eq=False)
class LevelTotals(ByLabel):
    """Of one effect. ``_native/labels/totals.pyx`` describes the array."""

    name: str
    n_columns: int
    # What the pass has worked out already, so that the solver need not.
    known_means: Floats | None = None
    known_spread: Sums | None = None
    slopes: SlopeTotals | None = None

    what = "levels"

    @property
    def n_slopes(self) -> int:
        return self.slopes.origins.shape[1] if self.slopes else 0

    @property
    def columns(self) -> Floats:
        """A view of the columns' sums, (2, n_levels, n_columns)."""
        return self.array[:, :, : self.n_columns].swapaxes(0, 1)

    @property
    def weights(self) -> Floats:
        """A view, in double-double: (2, n_levels)."""
        return self.array[:, :, self.n_columns].T

    @property
    def count(self) -> Floats:
        return self.array[:, 0, self.n_columns + 1].copy()

    def means(self, n_threads: int = 1) -> Floats:
        """(2, n_levels, pitch), padded with zeros."""
        if self.known_means is None:
            return totals.level_means(self.array, self.n_columns, n_threads)
        return self.known_means

    def spread(self, n_features: int, n_threads: int = 1) -> Sums:
        """The sums of the levels' means, each with its level's weight."""
        if self.known_spread and self.known_spread.n_features == n_features:
            return self.known_spread.copy()
        means = self.means(n_threads)
        return totals.spread(means, self.weights, n_features, self.n_columns, n_threads)

    def select(self, positions: Sequence[int], n_features: int) -> "LevelTotals":
        """New totals of the columns at these positions, where -1 is a column of zeros."""
        array = columns_of(self.array, positions, self.n_columns)
        more = self.slopes and self.slopes.select(positions, self.n_columns)
        spread = self.known_spread if min(positions) >= 0 else None
        spread = spread and spread.select(positions, n_features)
        return LevelTotals(self.labels, array, self.name, len(positions), None, spread, more)

    def add(self, other: "LevelTotals", within: Sums | None) -> Codes:
        """Like ``merge``. ``within`` gains the spread between the two means of each level."""
        codes, self.known_means, self.known_spread = self.renumber(other), None, None
        totals.merge_totals(self.room, codes, other.array, self.n_columns, within)
        if self.slopes and other.slopes:
            self.slopes.add(other.slopes, codes, self.n_columns)
        return codes

    def check(self, n_labels: int) -> None:
        check_memory(n_labels, level_values(self.n_columns, self.n_slopes), self.what)


def level_values(q: int, n_slopes: int) -> int:
    of_slopes = (n_slopes + 1) * totals.pitch_for(q + n_slopes) if n_slopes else 0
    return 2 * (totals.pitch_for(q) + of_slopes)


@dataclass(frozen=True, eq=False)
class EffectSums:
    within: Moments  # its means are zero, but its ranges are those of the rows as they were
    effects: tuple[LevelTotals, ...]
    named: bool  # the effects' names are those of the data's columns
    cells: tuple[Cells, ...] = ()  # none for one effect
    n_distinct: int = 0  # the cells when they were last looked through

    @property
    def schema(self) -> Schema:
        return self.within.schema

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(effect.labels.width, effect.n_slopes) for effect in self.effects]

    @property
    def counts(self) -> Sums:
        return self.within.sums

    @property
    def n_values(self) -> int:
        return self.within.n_values + sum(effect.room.size for effect in self.effects)

    def of_targets(self, positions: Array) -> "EffectSums":
        p, effects = self.within.n_features, []
        for effect in self.effects:
            own = effect.select([*range(p), *(p + positions)], p)
            effects.append(dataclasses.replace(own, labels=copy.deepcopy(own.labels)))
        within = self.within.of_targets(positions)
        return dataclasses.replace(self, within=within, effects=tuple(effects))

    def merged(self, other: "EffectSums") -> "EffectSums":
        """The sums of these rows and ``other``'s together."""
        within = dataclasses.replace(self.within, sums=self.within.sums.copy())
        other = dataclasses.replace(other, within=other.within.spelled_like(self.schema))
        other = other._in_order_of(self)
        own, theirs = [], []
        for first, second in zip(copy.deepcopy(self.effects), other.effects, strict=True):
            levels, more = in_one_type(first.labels, second.labels, first.name)
            own.append(dataclasses.replace(first, labels=levels))
            theirs.append(dataclasses.replace(second, labels=more))
        other = dataclasses.replace(other, effects=tuple(theirs))
        return dataclasses.replace(self, within=within, effects=tuple(own)).merge(other)

    def merge(self, other: "EffectSums") -> "EffectSums":
        """The same in the memory of these sums, which are not to be used again."""
        within = self.within.merge(other.within)
        effects, codes = self._effects_for(within.schema), []
        for own, theirs in zip(effects, other._effects_for(within.schema), strict=True):
            codes.append(own.add(theirs, within.sums if own is effects[0] else None))
        cells = (*self.cells, *(part.renumbered(codes) for part in other.cells))
        n_distinct = self.n_distinct
        if sum(map(len, cells)) > 2 * n_distinct + FEW_CELLS:
            cells = (Cells.concatenated(cells).distinct(),) if mostly_repeat(cells) else cells
            n_distinct = sum(map(len, cells))
        return EffectSums(within, effects, self.named, cells, n_distinct)

    def _in_order_of(self, first: "EffectSums") -> "EffectSums":
        """Effects are matched by name if they have any, and else by position."""
        own = self
        if self.names != first.names and have_names(self.names) and have_names(first.names):
            if sorted(self.names) != sorted(first.names) or any(e.slopes for e in self.effects):
                raise _other_effects(first, self)
            order = [self.names.index(name) for name in first.names]
            within = dataclasses.replace(self.within, sums=self.products_within(order[0]))
            effects = tuple(self.effects[k] for k in order)
            cells = tuple(dataclasses.replace(part, codes=part.codes[order]) for part in self.cells)
            own = EffectSums(within, effects, self.named, cells)
        if own.shapes != first.shapes:
            raise _other_effects(first, self)
        return own

    def products_within(self, k: int, n_threads: int = 1) -> Sums:
        """The products about the means of the k-th effect's levels."""
        within = self.within.sums.copy()
        for sign, effect in [(1, self.effects[0]), (-1, self.effects[k])] if k else []:
            within.add_products(effect.spread(within.n_features, n_threads), sign)
        return within

    def compact(self) -> "EffectSums":
        """With each cell once, and nothing that can be derived."""
        cells = (Cells.concatenated(self.cells).distinct(),) if self.cells else ()
        effects = tuple(
            dataclasses.replace(own, known_means=None, known_spread=None) for own in self.effects
        )
        return EffectSums(self.within, effects, self.named, cells, sum(map(len, cells)))

    def for_fit(self, *, every_level: bool = False) -> "EffectSums":
        """Of the model's own columns. The effects span a constant, so categories suit one."""
        within = self.within.completed(True, every_level, lambda: self.overall().sums.totals)
        return self.with_columns(within)

    def with_columns(self, within: Moments) -> "EffectSums":
        """The sums of other columns, given what became of ``self.within`` in choosing them."""
        within.sums.zero_means()  # deriving a level's column as 1 less the others gave it a mean
        return dataclasses.replace(self, within=within, effects=self._effects_for(within.schema))

    def _effects_for(self, schema: Schema) -> tuple[LevelTotals, ...]:
        old = self.schema
        chosen = not (old.named or schema.named) and set(schema.columns) <= set(old.columns)
        if schema.columns == old.columns or not (chosen or (old.named and schema.named)):
            return self.effects
        if not (old.layout and schema.layout):
            return self._selected(old.columns, schema.columns)
        if schema.layout.every_level and not old.layout.every_level and old.layout.unstored:
            return self._with_every_level()._effects_for(schema)
        return self._selected([*old.products, *old.targets], [*schema.products, *schema.targets])

    def _selected(self, old: Sequence[object], new: Sequence[object]) -> tuple[LevelTotals, ...]:
        place = {column: j for j, column in enumerate(old)}
        positions = [place.get(column, -1) for column in new]
        return tuple(
            effect.select(positions, len(new) - len(self.schema.targets)) for effect in self.effects
        )

    def _with_every_level(self) -> "EffectSums":
        """A reference level that was known from the start has no columns, so derive them."""
        old, layout = self.schema, self.schema.layout
        assert layout is not None
        within = self.within.laid_out(whole := dataclasses.replace(layout, every_level=True))
        new = [*within.schema.products, *old.targets]
        effects = self._selected([*old.products, *old.targets], new)
        arrays = [(own.array, 0) for own in effects]
        arrays += [(own.slopes.room, own.n_slopes) for own in effects if own.slopes]
        for array, n_slopes in arrays:
            columns = np.moveaxis(array, -2, 0)
            for column, margin, others in indicators.remainders_of(whole, layout.unstored):
                total = columns[..., len(new) + n_slopes if margin is None else margin]
                for other in others:
                    total = arithmetic.add(total, -columns[..., other])
                columns[..., column] = total
        return dataclasses.replace(self, within=within, effects=effects)

    def overall(self, n_threads: int = 1) -> Moments:
        """The moments of the rows as they were."""
        return self.with_spread(self.effects[0].spread(self.within.n_features, n_threads))

    def with_spread(self, sums: Sums) -> Moments:
        """The products within the first effect's levels, added to this spread between them."""
        within = self.within.sums
        sums.add_products(within)
        sums.recount(within.n_obs, within.n_dropped, within.log_weight)
        sums.minimum[:], sums.maximum[:] = within.minimum, within.maximum
        flat = abs(sums.squares) <= NO_SPREAD**2 * sums.raw_squares
        sums.zero_products(flat & (sums.minimum == sums.maximum))
        return dataclasses.replace(self.within, sums=sums).checked()


def have_names(effects: Sequence[str]) -> bool:
    """False if these were made up for arrays."""
    return tuple(effects) != numbered("effect", len(effects))


def _other_effects(first: EffectSums, other: EffectSums) -> DataError:
    return DataError(f"expected the effects {listing(first.names)}, but got {listing(other.names)}")

"""The sufficient statistics of rows that have fixed effects.

The products are taken about the means of the first effect's levels. A level whose rows are split
over two sets merges like any sums: by the spread of the two means. Further effects need only their
levels' totals, and the weight of each cell.
"""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import Groups
from linreg_fast._core.types import Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.sums import Sums
from linreg_fast._native.totals import Totals, spread
from linreg_fast._sums import indicators
from linreg_fast._sums.cells import Cells, mostly_repeat
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.label_types import in_one_type
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, numbered

# Cells are looked through for repeats whenever their number has doubled, from this many on.
FEW_CELLS = 1 << 16

# A spread under this share of a column's size is the rounding of double-double.
NO_SPREAD = 1e-28


@dataclass(frozen=True, eq=False)
class LevelSums:
    """One effect."""

    name: str
    levels: Groups
    totals: Totals


@dataclass(frozen=True, eq=False)
class EffectSums:
    within: Moments  # its means are zero, but its ranges are those of the rows as they were
    effects: tuple[LevelSums, ...]
    named: bool  # the effects' names are those of the data's columns
    cells: tuple[Cells, ...] = ()  # none for one effect
    n_distinct: int = 0  # the cells when they were last looked through

    @property
    def schema(self) -> Schema:
        return self.within.schema

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(effect.name for effect in self.effects)

    def merged(self, other: "EffectSums") -> "EffectSums":
        """The sums of these rows and ``other``'s together."""
        within = dataclasses.replace(self.within, sums=self.within.sums.copy())
        other = dataclasses.replace(other, within=other.within.spelled_like(self.schema))
        other = other._in_order_of(self)
        own, theirs = [], []
        for first, second in zip(copy.deepcopy(self.effects), other.effects, strict=True):
            levels, more = in_one_type(first.levels, second.levels, first.name)
            own.append(dataclasses.replace(first, levels=levels))
            theirs.append(dataclasses.replace(second, levels=more))
        other = dataclasses.replace(other, effects=tuple(theirs))
        return dataclasses.replace(self, within=within, effects=tuple(own)).merge(other)

    def merge(self, other: "EffectSums") -> "EffectSums":
        """The same in the memory of these sums, which are not to be used again."""
        within = self.within.merge(other.within)
        effects, codes = self._effects_for(within.schema), []
        for own, theirs in zip(effects, other._effects_for(within.schema), strict=True):
            codes.append(own.levels.merge(theirs.levels))
            check_levels(own.levels, within.schema)
            own.totals.merge(theirs.totals, codes[-1], within.sums if own is effects[0] else None)
        cells = (*self.cells, *(part.renumbered(codes) for part in other.cells))
        n_distinct = self.n_distinct
        if sum(map(len, cells)) > 2 * n_distinct + FEW_CELLS:
            cells = (Cells.joined(cells).distinct(),) if mostly_repeat(cells) else cells
            n_distinct = sum(map(len, cells))
        return EffectSums(within, effects, self.named, cells, n_distinct)

    def _in_order_of(self, first: "EffectSums") -> "EffectSums":
        """Effects are matched by name if they have any, and else by position."""
        own = self
        if self.names != first.names and have_names(self.names) and have_names(first.names):
            if sorted(self.names) != sorted(first.names):
                raise _other_effects(first, self)
            order = [self.names.index(name) for name in first.names]
            within = dataclasses.replace(self.within, sums=self.products_within(order[0]))
            effects = tuple(self.effects[k] for k in order)
            cells = tuple(dataclasses.replace(part, codes=part.codes[order]) for part in self.cells)
            own = EffectSums(within, effects, self.named, cells)
        if [e.levels.width for e in own.effects] != [e.levels.width for e in first.effects]:
            raise _other_effects(first, self)
        return own

    def products_within(self, k: int) -> Sums:
        """The products about the means of the k-th effect's levels."""
        within = self.within.sums.copy()
        shape = within.n_features, len(self.schema.columns)
        for sign, effect in [(1, self.effects[0]), (-1, self.effects[k])] if k else []:
            within.add_products(spread(effect.totals.means(), effect.totals.weights, *shape), sign)
        return within

    def compact(self) -> "EffectSums":
        """With each cell once."""
        cells = (Cells.joined(self.cells).distinct(),) if self.cells else ()
        return dataclasses.replace(self, cells=cells, n_distinct=sum(map(len, cells)))

    def for_fit(self, *, every_level: bool = False) -> "EffectSums":
        """Of the model's own columns. The effects span a constant, so categories suit one."""
        within = self.within.completed(True, every_level, lambda: self.overall().sums.totals)
        return self.with_columns(within)

    def with_columns(self, within: Moments) -> "EffectSums":
        """The sums of other columns, given what became of ``self.within`` in choosing them."""
        within.sums.zero_means()  # deriving a level's column as 1 less the others gave it a mean
        return dataclasses.replace(self, within=within, effects=self._effects_for(within.schema))

    def _effects_for(self, schema: Schema) -> tuple[LevelSums, ...]:
        old = self.schema
        if schema.columns == old.columns or not (old.named and schema.named):
            return self.effects
        if not (old.layout and schema.layout):
            return self._selected(old.columns, schema.columns)
        if schema.layout.every_level and not old.layout.every_level and old.layout.unstored:
            return self._with_every_level()._effects_for(schema)
        return self._selected([*old.products, *old.targets], [*schema.products, *schema.targets])

    def _selected(self, old: Sequence[object], new: Sequence[object]) -> tuple[LevelSums, ...]:
        place = {column: j for j, column in enumerate(old)}
        positions = [place.get(column, -1) for column in new]
        return tuple(LevelSums(e.name, e.levels, e.totals.select(positions)) for e in self.effects)

    def _with_every_level(self) -> "EffectSums":
        """A reference level that was known from the start has no columns, so derive them."""
        old, layout = self.schema, self.schema.layout
        assert layout is not None
        within = self.within.laid_out(whole := dataclasses.replace(layout, every_level=True))
        new = [*within.schema.products, *old.targets]
        effects = self._selected([*old.products, *old.targets], new)
        for totals in (effect.totals for effect in effects):
            for column, margin, others in indicators.remainders_of(whole, layout.unstored):
                total = totals.weights if margin is None else totals.columns[:, :, margin]
                for other in others:
                    total = arithmetic.add(total, -totals.columns[:, :, other])
                totals.columns[:, :, column] = total
        return dataclasses.replace(self, within=within, effects=effects)

    def overall(self) -> Moments:
        """The moments of the rows as they were."""
        totals = self.effects[0].totals
        return self.joined_with(totals.means(), totals.weights)

    def joined_with(self, rows: Floats, weights: Floats) -> Moments:
        """The products within the first effect's levels, plus the spread of these weighted rows."""
        within = self.within.sums
        sums = spread(rows, weights, within.n_features, len(self.schema.columns))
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


def check_levels(levels: Groups, schema: Schema) -> None:
    check_memory(len(levels), 2 * Totals(0, len(schema.columns)).pitch, "levels")

"""The absorbed effects of a fit, and how later passes match rows to their levels."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linreg_fast._core.chunks import Place
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import Codes, Groups, Key, label_list, missing_labels
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import algebra
from linreg_fast._native.totals import as_offsets, row_weights, summed
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

# Values that are held at a time to take several effects out of rows.
OFFSET_VALUES = 1 << 20


@dataclass(frozen=True, eq=False)
class Effect:
    name: str
    levels: Groups
    observed: Array  # False for a level whose rows were all dropped, or had no weight
    kept: Array  # False also for one whose rows were dropped as singletons


@dataclass(frozen=True, eq=False)
class Link:
    """Two effects whose levels fall into sets that no row connects.

    Within a set, a constant can move from one effect to the other. So a row that had levels from
    two sets could be given any prediction.
    """

    effects: tuple[int, int]
    sets: tuple[Array, Array]  # of each level of either


@dataclass(frozen=True, eq=False)
class Absorbed:
    """A singleton, the only row of some level, is fitted exactly by that level's effect. So it gets
    an effect, but does not count in nobs or the errors.
    """

    effects: tuple[Effect, ...]
    named: bool  # the effects' names are those of the data's columns
    # What each level, of one effect after another, adds to each column's best fit.
    means: Annotated[Floats, "2 n q"]
    overall: Moments  # of the rows as they were, without the singletons
    n_singletons: int
    # For each two effects, the connected sets of their kept levels; for one, those levels.
    n_sets: Annotated[Array, "effects effects", np.int64]
    links: tuple[Link, ...] = ()
    # With three effects or more: values whose sum over a row's levels is beyond ±1 only if the
    # fitted rows leave that row's sum of effects open.
    probe: Annotated[Floats, "n"] | None = None

    @functools.cached_property
    def starts(self) -> Array:
        """Where each effect's levels start in ``means``, and where the last end."""
        return np.cumsum([0, *(len(effect.levels) for effect in self.effects)], dtype=np.int32)

    def rank(self, chosen: Iterable[int] | None = None) -> int:
        """The parameters that these effects are worth, with the constant; by default all.

        Each connected set of two effects has one level too many. Beyond two effects other
        relations are possible, and to overlook one makes the errors slightly larger.
        """
        waiting = list(range(len(self.effects)) if chosen is None else chosen)
        rank, done = 1, list[int]()
        while waiting:  # along the tree that finds the most
            known = [self.n_sets[k, done].max(initial=1) for k in waiting]
            done.append(waiting.pop(int(np.argmax(known))))
            rank += int(self.n_sets[done[-1], done[-1]] - max(known))
        return rank

    def model(self, coef: Floats) -> Linear:
        return Linear(coef, np.zeros(coef.shape[:2]), algebra.intercepts(self.means, coef))

    def numbered(self, batch: Batch) -> list[Batch]:
        """The batch whose rows know their levels, so that the effects apply to them."""
        terms = batch.terms("absorb")
        if list(map(len, terms)) != [effect.levels.width for effect in self.effects]:
            names = [effect.name for effect in self.effects]
            raise DataError(f"absorb= must give the labels of the fit's effects, {listing(names)}")
        pairs = zip(self.effects, terms, strict=True)
        codes = np.array([self._codes(effect, keys, batch.place) for effect, keys in pairs])
        known = (codes >= 0).all(axis=0)
        numbers = np.where(known, codes + self.starts[:-1, None], np.int32(-1))
        unlinked = False if self.probe is None else abs(self.probe[numbers].sum(axis=0)) > 1
        for link in self.links:
            first, second = (own[codes[k]] for k, own in zip(link.effects, link.sets, strict=True))
            unlinked = unlinked | (first != second)
        for row in np.flatnonzero(unlinked & known)[:1].tolist():
            raise DataError(
                f"no chain of fitted rows links the absorbed levels "
                f"{', '.join(_shown(keys, row) for keys in terms)} of {batch.place.name(row)}, "
                "so the fit cannot tell the sum of their effects"
            )
        return [dataclasses.replace(batch, absorbed=numbers)]

    def _codes(self, effect: Effect, keys: Sequence[Key], place: Place) -> Codes:
        codes = effect.levels.encode(keys, add=False)
        unseen = codes < 0
        for missing in map(missing_labels, keys):
            unseen &= True if missing is None else ~missing
        for row in np.flatnonzero(unseen)[:1].tolist():
            of = f" of {effect.name}" * (len(self.effects) > 1)
            level = _shown(keys, row) + of
            raise DataError(f"the absorbed level {level} in {place.name(row)} was not in the fit")
        return codes if effect.observed.all() else np.where(effect.observed[codes], codes, -1)

    def demeaning(self) -> Callable[[Batch], Iterator[Batch]]:
        """Takes the effects out of rows, and drops the singletons, for the second pass."""
        effects, starts, offsets = self.effects, self.starts, as_offsets(self.means)
        kept = np.concatenate([effect.kept for effect in effects])
        all_kept = kept.all()

        def demeaned(batch: Batch) -> Iterator[Batch]:
            pairs = zip(effects, batch.terms("absorb"), strict=True)
            codes = np.array([effect.levels.encode(keys, add=False) for effect, keys in pairs])
            counted = (codes >= 0).all(axis=0)
            codes += starts[:-1, None]
            if not all_kept:
                counted &= kept[codes].all(axis=0)
            if batch.table.weighted or batch.table.drop:
                with batch.naming_bad_values():
                    counted &= row_weights(batch.table) > 0
            codes[:, ~counted] = -1
            batch = dataclasses.replace(batch, absorbed=codes)
            if len(effects) == 1:
                yield dataclasses.replace(
                    batch, table=batch.table.grouped(codes[0], len(kept), offsets)
                )
                return
            for piece in batch.cut(OFFSET_VALUES // offsets.shape[1] + 1):
                assert piece.absorbed is not None
                own, rows = summed(offsets, piece.absorbed)
                yield dataclasses.replace(piece, table=piece.table.grouped(rows, len(rows), own))

        return demeaned


def _shown(keys: Sequence[Key], row: int) -> str:
    return listing(label_list(Groups.of([key[row : row + 1] for key in keys])[0].columns))

"""The absorbed effects of a fit, and how later passes match rows to their levels."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.chunks import Place
from linreg_fast._core.coded import Key
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import Codes, LabelIndex, shown_label, unknown_labels
from linreg_fast._core.types import Array, Floats, Unseen
from linreg_fast._formula.levels import codes_as_spelled
from linreg_fast._native import arithmetic
from linreg_fast._native.labels.totals import padded, row_weights
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

# The code of a new level that is to have its effect's mean.
TYPICAL = -2


@dataclass(frozen=True, eq=False)
class Effect:
    name: str
    levels: LabelIndex
    weights: Array  # of each level's rows
    kept: Array  # False for a level that has no rows but singletons
    sloped: tuple[Array, ...] = ()  # for each slope, False for a level whose rows do not tell it
    centres: tuple[float, ...] = ()  # for each slope, a typical value of its variable

    @functools.cached_property
    def observed(self) -> Array:
        """False for a level whose rows were all dropped, or had no weight."""
        return self.weights > 0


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
    # What each level, of one term after another, adds to each column's best fit.
    means: Annotated[Floats, "2 n q"]
    overall: Moments  # of the rows as they were, without the singletons
    n_singletons: int
    # For each two effects, the connected sets of their kept levels; for one, those levels.
    n_sets: Annotated[Array, "effects effects", np.int64]
    links: tuple[Link, ...] = ()
    # With slopes, or three effects or more: values whose sum over a row's levels is beyond ±1 only
    # if the fitted rows leave that row's sum of effects open. Slopes need the low parts too.
    probe: Annotated[Floats, "n"] | None = None
    probe_low: Annotated[Floats, "n"] | None = None

    @functools.cached_property
    def terms(self) -> list[int]:
        """The effect of each term. The terms are all the effects, and then all their slopes."""
        slopes = [k for k, effect in enumerate(self.effects) for _ in effect.sloped]
        return [*range(len(self.effects)), *slopes]

    @property
    def n_slopes(self) -> int:
        return sum(int(np.sum(told & e.kept)) for e in self.effects for told in e.sloped)

    @functools.cached_property
    def starts(self) -> Array:
        """Where each term's levels start in ``means``, and where the last end."""
        return np.cumsum([0, *(len(self.effects[k].levels) for k in self.terms)], dtype=np.int32)

    def rank(self, chosen: Iterable[int] | None = None) -> int:
        """The parameters that these effects are worth, with the constant; by default all.

        Each connected set of two effects has one level too many. Beyond two effects other
        relations are possible, and to overlook one makes the errors slightly larger. As in
        fixest, the slopes of all effects count, whichever are chosen.
        """
        waiting = list(range(len(self.effects)) if chosen is None else chosen)
        rank, done = 1 + self.n_slopes, list[int]()
        while waiting:  # along a maximum spanning tree of the effects, by their numbers of sets
            known = [self.n_sets[k, done].max(initial=1) for k in waiting]
            done.append(waiting.pop(int(np.argmax(known))))
            rank += int(self.n_sets[done[-1], done[-1]] - max(known))
        return rank

    @functools.cached_property
    def values(self) -> Floats:
        """``means``, followed by each term's mean over the training rows."""
        return self._with_typical(self.means)

    def _with_typical(self, values: Floats) -> Floats:
        parts = zip(np.split(values, self.starts[1:-1], axis=1), self.terms, strict=True)
        return np.hstack([values, *(_mean_level(own, self.effects[k]) for own, k in parts)])

    def model(self, coef: Floats) -> Linear:
        return Linear(coef, np.zeros(coef.shape[:2]), arithmetic.intercepts(self.values, coef))

    def numbered(self, unseen: Unseen, batch: Batch) -> list[Batch]:
        """The batch with the position in ``values`` of each row's level of each effect."""
        terms, slopes = batch.terms("absorb"), slopes_in(batch)
        shapes = [(len(keys), len(own)) for keys, own in zip(terms, slopes, strict=True)]
        if shapes != [(effect.levels.width, len(effect.sloped)) for effect in self.effects]:
            names = [effect.name for effect in self.effects]
            raise DataError(f"absorb= must give the labels of the fit's effects, {listing(names)}")
        pairs = zip(self.effects, terms, strict=True)
        codes = np.array([self._codes(effect, keys, batch.place, unseen) for effect, keys in pairs])
        codes, variables = codes[self.terms], sum(slopes, ())
        typical = self.starts[-1] + np.arange(len(codes), dtype=np.int32)[:, None]
        numbers = np.where(codes == TYPICAL, typical, codes + self.starts[:-1, None])
        known = (codes != -1).all(axis=0)
        unlinked = self._unlinked(codes, numbers, variables) & known
        for row in np.flatnonzero(unlinked)[: unseen == "raise"].tolist():
            levels = ", ".join(shown_label(keys, row) for keys in terms)
            raise DataError(
                f"no chain of fitted rows links the absorbed levels {levels} of "
                f"{batch.place.name(row)}, so the fit cannot tell the sum of their effects"
                + " at that row's values of the slopes' variables"
                * bool(variables)
            )
        numbers[:, unlinked] = typical if unseen == "mean" else -1
        numbers[:, ~known] = -1
        table = batch.table.with_levels(numbers, self.values.shape[1], None, variables)
        return [dataclasses.replace(batch, table=table, absorbed=numbers[: len(terms)])]

    def _unlinked(self, codes: Codes, numbers: Codes, variables: Sequence[Key]) -> Any:
        unlinked: Any = False
        if self.probe is not None:
            sums = np.empty((numbers.shape[1], 1))
            rows = Table([sums[:, :0]], 0).with_levels(
                numbers, self.values.shape[1], None, variables
            )
            _kernels.predict(rows, 0, self._probe, sums)
            unlinked = abs(sums[:, 0]) > 1
        for link in self.links:
            pairs = zip(codes[list(link.effects)], link.sets, strict=True)
            first, second = (
                np.where(own < 0, own, sets[np.maximum(own, 0)]) for own, sets in pairs
            )
            unlinked = unlinked | (first != second)
        return unlinked

    @functools.cached_property
    def _probe(self) -> Linear:
        low = np.zeros_like(self.probe) if self.probe_low is None else self.probe_low
        values = self._with_typical(np.array([self.probe, low])[:, :, None])
        return Linear(np.empty((2, 1, 0)), np.zeros((2, 1)), values.transpose(1, 2, 0).copy())

    def _codes(self, effect: Effect, keys: Sequence[Key], place: Place, unseen: Unseen) -> Codes:
        codes = codes_as_spelled(effect.levels, keys, effect.name)
        new, idle = unknown_labels(keys, codes), ~effect.observed[codes] & (codes >= 0)
        for row in np.flatnonzero(new)[: unseen == "raise"].tolist():
            level = shown_label(keys, row) + f" of {effect.name}" * (len(self.effects) > 1)
            raise DataError(f"the absorbed level {level} in {place.name(row)} was not in the fit")
        codes[new | idle] = TYPICAL if unseen == "mean" else -1
        return codes

    def demeaning(self) -> Callable[[Batch], list[Batch]]:
        """Takes the effects out of rows, and drops the singletons, for the second pass."""
        effects, starts, terms = self.effects, self.starts, self.terms
        offsets = padded(self.means, -(-self.means.shape[2] // 4) * 4)

        def codes_of(batch: Batch) -> Codes:
            table, n_threads = batch.table, batch.n_threads
            codes, lacking = np.empty((len(terms), batch.n_rows), np.int32), []
            for k, (effect, keys) in enumerate(zip(effects, batch.terms("absorb"), strict=True)):
                own = effect.levels.encode(keys, n_threads, add=False)
                for term in np.flatnonzero(np.equal(terms, k)):
                    np.add(own, starts[term], out=codes[term])
                if own.min(initial=0) < 0 or not effect.kept.all():
                    lacking.append(~np.append(effect.kept, False)[own])
            if table.weighted or table.drop:
                with batch.naming_bad_values():
                    lacking.append(row_weights(table, n_threads) <= 0)
            if lacking:
                np.copyto(codes, -1, where=functools.reduce(operator.or_, lacking))
            return codes

        def demeaned(batch: Batch) -> list[Batch]:
            codes = batch.once(effects, functools.partial(codes_of, batch))
            table = batch.table.with_levels(codes, starts[-1], offsets, sum(slopes_in(batch), ()))
            return [dataclasses.replace(batch, table=table, absorbed=codes[: len(effects)])]

        return demeaned


def slopes_in(batch: Batch) -> list[tuple[Key, ...]]:
    """The variables of each effect's slopes."""
    roles = [role for role in batch.keys if role.split()[0] == "absorb"]
    return [batch.keys.get(f"slopes of {role}", ()) for role in roles]


def _mean_level(means: Floats, effect: Effect) -> Floats:
    """Taken about the heaviest level, since the shares do not add up to exactly 1."""
    whole = effect.weights * np.all(effect.sloped, axis=0)  # of the levels that have every slope
    weights = whole if whole.any() else effect.weights
    origin = means[:, np.argmax(weights), None]
    gaps = arithmetic.add(means, -np.broadcast_to(origin, means.shape))
    return arithmetic.add(origin, arithmetic.combined(gaps, weights / weights.sum())[:, None])

"""What a fit does with new rows: open them, and apply its model."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import TooFewRows, check_choice, naming_targets, quietly, warn_once
from linreg_fast._core.frozen import frozen
from linreg_fast._core.parts import Outputs, PerRow, concatenated, reducing
from linreg_fast._core.types import Array, Floats, Unseen
from linreg_fast._native.sums import Sums
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predicting.scope import UNLIMITED, Scope
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import ByPattern, merge, parts_of, patterns_of
from linreg_fast._sums.schema import Schema

# Half an interval, (n_targets, n_rows), around the predictions of some rows of a batch.
HalfWidth = Callable[[Batch, int, int], Floats]

# What gives a batch's values, each (n_rows, n_targets), and what warns after the last batch.
Filling = tuple[Callable[[Batch], PerRow], Callable[[], None]]


@frozen
class Predictor:
    schema: Schema
    model: Linear
    scope: Scope = UNLIMITED
    absorbed: Absorbed | None = None

    def taking(self, unseen: Unseen) -> Self:
        if unseen == "raise":
            return self
        check_choice("unseen", unseen, ("raise", "nan", "mean"))
        return dataclasses.replace(self, scope=dataclasses.replace(self.scope, unseen=unseen))

    def of_targets(self, positions: Any) -> "Predictor":
        coef, intercept = (
            own.take(positions, 1) for own in (self.model.coef, self.model.intercept)
        )
        effects = None if self.model.effects is None else self.model.effects.take(positions, 1)
        schema, model = self.schema.of_targets(positions), Linear(coef, intercept, effects)
        return Predictor(schema, model, self.scope, self.absorbed)

    def open(self, request: Request, absorb: Any = None, keep: Any = None) -> Source:
        if self.scope.unseen != "raise":
            request = dataclasses.replace(request, takes_unseen=True)
        if not self.absorbed:
            if absorb is not None:
                raise TypeError("absorb= applies only to a fit that was made with it")
            return open_source(request, keep=keep)
        names = [effect.name for effect in self.absorbed.effects]
        request = request.with_effects(absorb, names, self.absorbed.named)
        if "absorb" not in request.keys:
            raise TypeError("this fit needs each row's level: pass absorb=")
        return open_source(request, keep=keep).through(self.numbered)

    def numbered(self, batch: Batch) -> list[Batch]:
        return self.absorbed.numbered(self.scope.unseen, batch) if self.absorbed else [batch]

    def predictions(self, source: Source) -> Any:
        return self._per_row(source, ("prediction",))[0]

    def residuals(self, source: Source) -> Any:
        return self._per_row(source, ("residual",))[0]

    def intervals(self, source: Source, half_width: Any) -> tuple[Any, ...]:
        return self._per_row(source, ("lower", "upper"), half_width)

    def _per_row(
        self, source: Source, names: tuple[str, ...], half_width: Any = None
    ) -> tuple[Any, ...]:
        (fill, warn), several = self.filling(names, half_width), self.schema.several_targets
        outputs = Outputs(names, self.schema.targets if several else None, warn)
        results = source.map(
            fill if several else lambda batch: [values[:, 0] for values in fill(batch)], outputs
        )
        if isinstance(results[0], np.ndarray):
            warn()
        return tuple(map(self.schema.with_axes, results)) if self.schema.shape else results

    def filling(self, names: tuple[str, ...], half_width: HalfWidth | None = None) -> Filling:
        """The kernel gives predictions, or residuals if the source has targets."""
        model, scope = self.model, self.scope.silent() if "residual" in names else self.scope
        counts: list[Array] = []

        def of_batch(batch: Batch) -> PerRow:
            results = [np.empty((batch.n_rows, model.n_targets)) for _ in names]

            def fill(start: int, stop: int) -> Array:
                values = results[0][start:stop]
                counted, untold = scope.apply(model, batch, start, values)
                if half_width:
                    width = np.where(untold, np.nan, half_width(batch, start, stop)).T
                    results[1][start:stop] = values + width
                    values -= width
                return counted

            if scope.is_simple(batch) and not half_width:
                counts.append(scope.apply_at_once(model, batch, results[0]))
            else:
                counts.append(
                    batch.reduce_pieces(fill, np.add, model.n_targets, by_code=not half_width)
                )
            if batch.table.n_targets > 1 and np.isnan(results[0][:, 0]).any():
                for positions, own, rows in self._by_pattern(batch):
                    results[0][:, positions] = own.filling(names)[0](rows)[0]
            return results

        return of_batch, functools.partial(scope.warn, counts)

    def _by_pattern(self, batch: Batch) -> list[tuple[Array, "Predictor", Batch]]:
        """Nothing if all targets have the same gaps. Else the kernels would drop rows for all."""
        groups = patterns_of(batch.table)[0] if batch.table.n_targets > 1 else []
        pairs = ((own, self.of_targets(own), batch.of_targets(own)) for own in groups)
        return list(pairs) if len(groups) > 1 else []

    def score(self, source: Source) -> Floats:
        """R² about the mean of the source's own targets."""
        if not isinstance(found := source.reduce(self.outcomes, merge), ByPattern):
            return np.asarray(found.rsquared())
        values = np.full(len(self.schema.targets), np.nan)
        for part in found.parts:
            with suppress(TooFewRows):
                values[self.schema.target_positions(part.schema.targets)] = part.rsquared()
        return values

    def outcomes(self, batch: Batch) -> Any:
        model, scope, k = self.model, self.scope.silent(), self.model.n_targets

        def of_rows(start: int, stop: int) -> Sums:
            residuals, table = np.empty((stop - start, k)), batch.table.rows(start, stop)
            scope.apply(model, batch, start, residuals)
            return _kernels.gram(table.outcomes_with(residuals), True)

        sums = batch.reduce_pieces(of_rows, Sums.merge, by_code=k == 1)
        if sums.n_dropped and (patterns := self._by_pattern(batch)):
            parts = tuple(own.outcomes(rows) for _, own, rows in patterns)
            return ByPattern(self.schema.targets, parts)
        columns = Schema((), 2 * self.schema.targets, weights_type=batch.schema.weights_type)
        return _Outcomes(self.schema, Moments(columns, sums, np.empty(0)).checked())


@frozen
class _Outcomes:
    schema: Schema
    moments: Moments  # of the targets, and then of their residuals

    def merge(self, other: "_Outcomes") -> "_Outcomes":
        return _Outcomes(self.schema, self.moments.merge(other.moments))

    def of_targets(self, positions: Array) -> "_Outcomes":
        both = [*positions, *(positions + len(self.schema.targets))]
        return _Outcomes(self.schema.of_targets(positions), self.moments.select([], both))

    def rsquared(self) -> Floats:
        moments, k = self.moments, len(self.schema.targets)
        moments.check_solvable()
        return 1 - ratio(moments.sums.raw_squares[k:], moments.squares[:k])


@frozen
class Predictors(Predictor):
    """The predictors of targets with different gaps, which share one read of the rows.

    The model is not used. A target that is in none of the parts gets NaN.
    """

    parts: tuple[Predictor, ...] = ()

    def taking(self, unseen: Unseen) -> Self:
        parts = tuple(part.taking(unseen) for part in self.parts)
        return dataclasses.replace(super().taking(unseen), parts=parts)

    def numbered(self, batch: Batch) -> list[Batch]:
        return [batch]  # each part has levels of its own

    def _batches(self, part: Predictor, batch: Batch) -> Iterable[Batch]:
        return (rows for own in batch.batches_for(part.schema) for rows in part.numbered(own))

    def filling(self, names: tuple[str, ...], half_width: Any = None) -> Filling:
        pairs = zip(self.parts, half_width or [None] * len(self.parts), strict=True)
        fillings = [(part, *part.filling(names, own)) for part, own in pairs]

        def of_batch(batch: Batch) -> PerRow:
            results = np.full((len(names), batch.n_rows, len(self.schema.targets)), np.nan)
            for part, fill, _ in fillings:
                positions = self.schema.target_positions(part.schema.targets)
                with naming_targets(part.schema.targets):
                    results[:, :, positions] = concatenated(map(fill, self._batches(part, batch)))
            return list(results)

        def warn() -> None:
            warned = []
            for part, _, own in fillings:
                with quietly() as warnings:
                    own()
                warned += [(part.schema.targets, *warning) for warning in warnings]
            warn_once(warned)

        return of_batch, warn

    def outcomes(self, batch: Batch) -> ByPattern:
        found: list[Any] = []
        for part in self.parts:
            with naming_targets(part.schema.targets):
                found += parts_of(reducing(self._batches, part.outcomes, merge)(part, batch))
        return ByPattern(tuple(t for part in self.parts for t in part.schema.targets), tuple(found))

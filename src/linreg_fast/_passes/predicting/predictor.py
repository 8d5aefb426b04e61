"""What a fit does with new rows: open them, and apply its model."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import check_choice, naming_targets, quietly, warn_once
from linreg_fast._core.frozen import frozen
from linreg_fast._core.parts import Outputs, PerRow, concatenated, reducing
from linreg_fast._core.threads import nothing
from linreg_fast._core.types import Array, Floats, Unseen
from linreg_fast._native.records import grouping
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.gram import batch_sums
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._passes.predicting.scope import UNLIMITED, Scope
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import SmallFit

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

    def of_targets(self, positions: list[int] | Array) -> "Predictor":
        coef, intercept = (a.take(positions, 1) for a in (self.model.coef, self.model.intercept))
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
        return tuple(map(self.schema.with_axes, results))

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
                batch.reduce_pieces(lambda a, b: self._mend(batch, a, results[0][a:b]), nothing)
            return results

        return of_batch, functools.partial(scope.warn, counts)

    def _mend(self, batch: Batch, start: int, residuals: Floats) -> None:
        """The kernel skips a row that lacks any target, so run it again with 0 in the gaps."""
        rows = batch.rows(start, start + len(residuals))
        high, low = np.empty((2, *residuals.shape))
        _kernels.read_into(rows.table.targets_alone(), 0, high, low)
        gaps = np.isnan(high)
        np.putmask(high, gaps & ~gaps.all(axis=1, keepdims=True), 0)
        rows = dataclasses.replace(rows, table=rows.table.with_targets(high))
        self.scope.silent().apply(self.model, rows, 0, residuals)
        residuals += low
        np.putmask(residuals, gaps, np.nan)

    def score(self, source: Source) -> Floats:
        """R² about the mean of the source's own targets."""
        records = source.reduce(self.outcomes, TargetRecords.merge)
        means = records.solved(SmallFit.of(records.schema, records.roundoff, True, None), 1)
        # A mean's variance is its column's centred squares, over the weight and over n - 1.
        (of_y, of_residuals), (_, bias) = means.bse.reshape(2, -1), means.params.reshape(2, -1)
        bias = ratio(bias, np.sqrt(np.maximum(means.nobs[: len(bias), 0] - 1, 0)))
        return 1 - ratio(np.hypot(of_residuals, bias), of_y) ** 2

    def outcomes(self, batch: Batch) -> TargetRecords:
        """The sums of the targets, and then of their residuals."""
        scope, k = self.scope.for_sums(), self.model.n_targets
        columns = Schema((), 2 * self.schema.targets, weights_type=batch.schema.weights_type)

        def of_rows(start: int, stop: int) -> TargetRecords:
            residuals = np.empty((stop - start, k))
            scope.apply(self.model, batch, start, residuals)
            table = batch.table.rows(start, stop).outcomes_with(residuals)
            if not np.isnan(residuals[:, 0]).any():  # the quicker kernel will do
                rows = dataclasses.replace(batch, table=table, n_threads=1)
                records = grouping.as_records(batch_sums(rows, exact=True))
                return TargetRecords(columns, np.empty(0), records)
            if k > 1:
                self._mend(batch, start, residuals)
            lacking = np.asarray(np.isnan(residuals).all(axis=1), np.uint8)
            return TargetRecords.of(columns, table.without(lacking), 1)

        return batch.reduce_pieces(of_rows, TargetRecords.merge, by_code=k == 1)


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

    def outcomes(self, batch: Batch) -> TargetRecords:
        records = np.zeros((2, len(self.schema.targets), size := grouping.record_size(0)))
        for part in self.parts:
            with naming_targets(part.schema.targets):
                own = reducing(self._batches, part.outcomes, TargetRecords.merge)(part, batch)
            positions = self.schema.target_positions(part.schema.targets)
            records[:, positions] = own.records.reshape(2, -1, size)
        columns = dataclasses.replace(own.schema, targets=2 * self.schema.targets)
        return TargetRecords(columns, np.empty(0), records.reshape(-1, size))

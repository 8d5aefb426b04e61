"""What a fit does with new rows: open them, and apply its model."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import check_choice
from linreg_fast._core.frozen import frozen
from linreg_fast._core.parts import Outputs, PerRow
from linreg_fast._core.types import Array, Floats, Unseen
from linreg_fast._native.sums import Sums
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predicting.scope import UNLIMITED, Scope
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import warn_of_lost_targets
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

# Half an interval, (n_targets, n_rows), around the predictions of some rows of a batch.
HalfWidth = Callable[[Batch, int, int], Floats]


@frozen
class Predictor:
    schema: Schema
    model: Linear
    scope: Scope = UNLIMITED
    absorbed: Absorbed | None = None

    def taking(self, unseen: Unseen) -> "Predictor":
        if unseen == "raise":
            return self
        check_choice("unseen", unseen, ("raise", "nan", "mean"))
        return dataclasses.replace(self, scope=dataclasses.replace(self.scope, unseen=unseen))

    def open(self, request: Request, absorb: Any = None, keep: Any = None) -> Source:
        if (unseen := self.scope.unseen) != "raise":
            request = dataclasses.replace(request, takes_unseen=True)
        if not self.absorbed:
            if absorb is not None:
                raise TypeError("absorb= applies only to a fit that was made with it")
            return open_source(request, keep=keep)
        names = [effect.name for effect in self.absorbed.effects]
        request = request.with_effects(absorb, names, self.absorbed.named)
        if "absorb" not in request.keys:
            raise TypeError("this fit needs each row's level: pass absorb=")
        source = open_source(request, keep=keep)
        return source.through(functools.partial(self.absorbed.numbered, unseen))

    def predictions(self, source: Source) -> Any:
        return self._per_row(source, self.scope, "prediction")[0]

    def residuals(self, source: Source) -> Any:
        return self._per_row(source, self.scope.silent(), "residual")[0]

    def intervals(self, source: Source, half_width: HalfWidth) -> tuple[Any, ...]:
        return self._per_row(source, self.scope, "lower", "upper", half_width=half_width)

    def _per_row(
        self, source: Source, scope: Scope, *names: str, half_width: HalfWidth | None = None
    ) -> tuple[Any, ...]:
        """The kernel gives predictions, or residuals if the source has targets."""
        model, several = self.model, self.schema.several_targets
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
            return [result if several else result[:, 0] for result in results]

        warn = functools.partial(scope.warn, counts)
        outputs = Outputs(names, self.schema.targets if several else None, warn)
        results = source.map(of_batch, outputs)
        if isinstance(results[0], np.ndarray):
            warn()
        return results

    def score(self, source: Source) -> Floats:
        """R² about the mean of the source's own targets."""
        model, scope, k = self.model, self.scope.silent(), self.model.n_targets

        def of_batch(batch: Batch) -> Moments:
            def of_rows(start: int, stop: int) -> Sums:
                residuals, table = np.empty((stop - start, k)), batch.table.rows(start, stop)
                scope.apply(model, batch, start, residuals)
                sums = _kernels.gram(table.outcomes_with(residuals), True)
                if k > 1 and sums.n_dropped:
                    present = ~np.isnan(_kernels.read(table))
                    lost = present[:, : table.n_features].all(axis=1) & np.isnan(residuals[:, 0])
                    targets = present[:, table.n_features :][:, :k]
                    lost &= targets.any(axis=1) & ~targets.all(axis=1)
                    sums.recount(sums.n_obs, sums.n_dropped, sums.log_weight, int(lost.sum()))
                return sums

            schema = Schema((), 2 * batch.schema.targets, weights_type=batch.schema.weights_type)
            sums = batch.reduce_pieces(of_rows, Sums.merge, by_code=k == 1)
            return Moments(schema, sums, np.empty(0)).checked()

        moments = source.reduce(of_batch, Moments.merge)
        moments.check_solvable()
        warn_of_lost_targets(moments.sums.n_lost if k > 1 else 0)
        return 1 - ratio(moments.sums.raw_squares[k:], moments.squares[:k])

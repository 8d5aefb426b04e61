"""Passes that apply a fitted model to rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.parts import Outputs
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.sums import Sums
from linreg_fast._passes.projection import project
from linreg_fast._passes.scope import UNLIMITED, Scope
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import warn_of_lost_targets
from linreg_fast._sums.model import Linear, Whitening, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

# Half an interval, (n_targets, n_rows), from the rows' whitened features, leverages and weights.
# The weights are NaN if the source has none.
HalfWidth = Callable[[Floats, Floats, Floats], Floats]


def evaluate(
    source: Source, model: Linear, schema: Schema, name: str, scope: Scope = UNLIMITED
) -> Any:
    """Predictions, or residuals if the source has targets."""
    counts: list[Array] = []  # stays empty for a lazy source, which has not run yet

    def of_batch(batch: Batch) -> tuple[Floats]:
        out = np.empty((batch.n_rows, model.n_targets))

        def fill(start: int, stop: int) -> Array:
            return scope.apply(model, batch, start, out[start:stop])[0]

        counts.append(batch.reduce_pieces(fill, np.add, model.n_targets))
        return (_shaped(out, schema),)

    (values,) = source.map(of_batch, _outputs(schema, name))
    scope.warn(counts)
    return values


def intervals(
    source: Source,
    model: Linear,
    whitening: Whitening,
    schema: Schema,
    scope: Scope,
    half_width: HalfWidth,
) -> tuple[Any, ...]:
    """The predictions less and plus the half width."""
    counts: list[Array] = []

    def of_batch(batch: Batch) -> tuple[Floats, Floats]:
        lower, upper = (np.empty((batch.n_rows, model.n_targets)) for _ in range(2))

        def fill(start: int, stop: int) -> Array:
            counted, untold = scope.apply(model, batch, start, lower[start:stop])
            rows = project(batch, start, stop, model, whitening)
            weight = rows.weight if batch.table.weighted else np.full(stop - start, np.nan)
            width = half_width(rows.z, rows.leverage, weight).T
            width[untold | (rows.weight == 0)] = np.nan
            upper[start:stop] = lower[start:stop] + width
            lower[start:stop] -= width
            return counted

        counts.append(batch.reduce_pieces(fill, np.add, model.n_targets))
        return _shaped(lower, schema), _shaped(upper, schema)

    result = source.map(of_batch, _outputs(schema, "lower", "upper"))
    scope.warn(counts)
    return result


def score(source: Source, model: Linear, scope: Scope) -> Floats:
    """R² about the mean of the source's own targets."""
    k = model.n_targets

    def of_batch(batch: Batch) -> Moments:
        def of_rows(start: int, stop: int) -> Sums:
            residuals, table = np.empty((stop - start, k)), batch.table.rows(start, stop)
            scope.apply(model, batch, start, residuals)
            both = table.outcomes_with(residuals)
            sums = _kernels.gram(both, 0, stop - start, True)
            if k == 1 or not sums.n_dropped:
                return sums
            present = ~np.isnan(_kernels.read(table))
            lost = present[:, : table.n_features].all(axis=1) & np.isnan(residuals[:, 0])
            lost &= present[:, table.n_features :][:, :k].any(axis=1)
            sums.recount(sums.n_obs, sums.n_dropped, sums.log_weight, int(lost.sum()))
            return sums

        schema = Schema((), 2 * batch.schema.targets, weights_type=batch.schema.weights_type)
        return Moments(schema, batch.reduce_pieces(of_rows, Sums.merge), np.empty(0)).checked()

    moments = source.reduce(of_batch, Moments.merge)
    moments.check_solvable()
    warn_of_lost_targets(moments.sums.n_lost if k > 1 else 0)
    return 1 - ratio(moments.sums.raw_squares[k:], moments.squares[:k])


def _outputs(schema: Schema, *names: str) -> Outputs:
    return Outputs(names, schema.targets if schema.several_targets else None)


def _shaped(values: Floats, schema: Schema) -> Floats:
    return values if schema.several_targets else values[:, 0]

"""Passes that apply a fitted model to rows."""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.batch import Batch
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import Schema
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._sources import Source

# Values in a scratch array: small enough to stay in cache.
PIECE_VALUES = 1 << 16


@dataclass(frozen=True, eq=False)
class Linear:
    """y = intercept + x . coef, in double-double."""

    coef: Floats  # (2, n_targets, n_features)
    intercept: Floats  # (2, n_targets)

    @property
    def n_targets(self) -> int:
        return int(self.intercept.shape[1])

    def pieces(self, start: int, stop: int) -> list[tuple[int, int]]:
        step = max(PIECE_VALUES // self.n_targets // 256, 1) * 256
        return [(first, min(first + step, stop)) for first in range(start, stop, step)]


def evaluate(source: Source, model: Linear) -> Floats:
    """Predictions, or residuals if the source has targets: (n_rows, n_targets)."""

    def of_batch(batch: Batch) -> Floats:
        out = np.empty((batch.table.n_rows, model.n_targets))

        def fill(start: int, stop: int, checkpoint: Checkpoint) -> None:
            for first, last in model.pieces(start, stop):
                _kernels.predict(batch.table, first, model.coef, model.intercept, out[first:last])
                checkpoint()

        batch.reduce(fill, lambda *_: None)
        return out

    return source.map(of_batch)


def score(source: Source, model: Linear) -> Floats:
    """R² about the mean of the source's own targets."""
    k = model.n_targets

    def of_batch(batch: Batch) -> Moments:
        table = batch.table

        def of_rows(start: int, stop: int, checkpoint: Checkpoint) -> Sums:
            total = Sums(0, 2 * k)
            for first, last in model.pieces(start, stop):
                residuals = np.empty((last - first, k))
                _kernels.predict(table, first, model.coef, model.intercept, residuals)
                both = table.rows(first, last).outcomes_with(residuals)
                total.absorb(_kernels.gram(both, 0, last - first, True, [], checkpoint))
                checkpoint()
            return total

        schema = Schema((), 2 * batch.schema.targets, weights_type=batch.schema.weights_type)
        return Moments(schema, batch.reduce(of_rows, Sums.absorb), np.empty(0)).checked()

    moments = source.reduce(of_batch, Moments.merged)
    moments.check_solvable()
    squares = moments.squares
    ssr = squares[k:] + moments.sums.weight * moments.mean[k:] ** 2
    return 1 - ratio(ssr, squares[:k])


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    return numerator / np.where(denominator > 0, denominator, np.nan)

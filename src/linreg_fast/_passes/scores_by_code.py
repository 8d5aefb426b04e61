"""The outer products of the rows' scores, for a table that goes by code.

They are the sums of the same rows under other weights, the squared scores. So they are summed as
in the first pass, and whitened once, at the end.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from linreg_fast import _kernels
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._native import scoring
from linreg_fast._native.sums import Sums
from linreg_fast._passes import by_code, gram
from linreg_fast._passes.scores import centring_only
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.model import Linear, Whitening

# A leverage is taken as looked up if its terms are at most this many times its gap to 1.
MAX_CANCELLATION = 1e4


@dataclass(frozen=True, eq=False)
class Leverages:
    """What it takes to look a row's leverage up; see ``c/per_row/leverage.h``."""

    whitening: Whitening
    far: Array  # the features that are centred, and so need columns
    inverse: Floats

    @classmethod
    def of(cls, whitening: Whitening, far: Array) -> "Leverages":
        to_z = from_sparse_rows(whitening, far)
        return cls(whitening, far, lapack.dlauum(to_z, lower=1, overwrite_c=1)[0].T)

    def slack_and_weights(
        self, batch: Batch, start: int, stop: int, model: Linear
    ) -> tuple[Floats, Floats]:
        """Of rows ``start:stop``: 1 less the leverage, and the weight."""
        table, whitening, p = batch.table, self.whitening, len(self.far)
        narrow, about_origin = table.narrow(self.far), centring_only(self.far, whitening)
        leverage, size, weight = scoring.leverages(
            narrow, start, stop, about_origin, self.inverse
        ).T
        precision = np.sign(weight) if table.frequency else weight
        (doubtful,) = np.nonzero(precision * size > MAX_CANCELLATION * (1 - precision * leverage))
        step = max(PIECE_VALUES // p, _kernels.BLOCK_ROWS)
        for first in range(0, len(doubtful), step):
            rows = doubtful[first : first + step]
            some = table.take(start + rows)
            leverage[rows] = scoring.project(some, 0, len(rows), model, whitening)[-2]
        return 1 - precision * leverage, weight


def from_sparse_rows(whitening: Whitening, centred: Array) -> Floats:
    """The triangle that turns (1, x), with only the marked features centred, into (constant, z)."""
    to_z = whitening.from_centred.T
    uncentred = np.where(centred, 0, whitening.mean[0, : len(centred)])
    to_z[1:, 0] -= np.einsum("ij,j->i", whitening.matrix, uncentred)
    return to_z


def score_sums(
    batch: Batch, model: Linear, scale: Floats, leverages: Leverages, leverage_power: int
) -> list[Sums]:
    """For each target, the sums of the rows weighted by their squared scores over ``scale``.

    The rules are those of ``weigh_rows`` in ``c/per_row/scores.h``.
    """
    table, squares = batch.table, np.empty((batch.n_rows, len(scale)))

    def fill(start: int, stop: int) -> None:
        residuals = squares[start:stop]
        _kernels.predict(table, start, model, residuals)
        slack, weight = (a[:, None] for a in leverages.slack_and_weights(batch, start, stop, model))
        free = (slack > MIN_SLACK) & (weight > 0)
        scores = residuals / np.sqrt(scale) * (np.sqrt(weight) if table.frequency else weight)
        inflated = scores**2 / np.where(free, slack, 1) ** leverage_power
        squares[start:stop] = np.where(free, inflated, weight)

    return _weighted_sums(batch, squares, fill)


def lone_score_sums(
    batch: Batch, model: Linear, scale: Floats, alone: Array
) -> tuple[list[Sums], int]:
    """The same for the rows marked in ``alone``, each as a cluster of its own, and their count."""
    table, squares = batch.table, np.empty((batch.n_rows, len(scale)))
    counted = alone.astype(bool)

    def fill(start: int, stop: int) -> None:
        scores = squares[start:stop]
        _kernels.predict(table, start, model, scores)
        if table.weighted:
            weight = _kernels.read(table.rows(start, stop).outcomes_with(scores))[:, -1:]
            scores *= np.where(weight > 0, weight, np.nan)
        counted[start:stop] &= ~np.isnan(scores[:, 0])
        scores[...] = np.where(counted[start:stop, None], scores / np.sqrt(scale), 0) ** 2

    return _weighted_sums(batch, squares, fill), int(np.count_nonzero(counted))


def _weighted_sums(batch: Batch, weights: Floats, fill: Callable[[int, int], None]) -> list[Sums]:
    """The sums under each column of ``weights``, once ``fill`` has written all their rows."""
    batch.reduce_pieces(fill, lambda *_: None, 8 * weights.shape[1], by_code=True)
    weighted = (dataclasses.replace(batch, table=batch.table.with_weights(w)) for w in weights.T)
    return [by_code.sums_by_code(each, gram.exact_sums)[0] for each in weighted]

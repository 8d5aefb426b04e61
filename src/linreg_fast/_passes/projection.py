"""The rows as a fitted model sees them: residuals, and features made orthonormal."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import scoring
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.model import Linear, Whitening

# A leverage is taken as looked up if its terms are at most this many times its gap to 1.
MAX_CANCELLATION = 1e4


@dataclass(frozen=True, eq=False)
class Projection:
    """Arrays with an entry per row along their last axis. Rows that do not count have weight 0."""

    z: Floats  # (n_features, n_rows): the whitened features
    values: Floats  # (n_targets, n_rows): residuals, or predictions if there is no y
    leverage: Floats  # per unit of weight
    weight: Floats
    frequency: bool

    @property
    def precision(self) -> Floats:
        """The weight of one observation: a row of frequency 3 is three of weight 1."""
        return np.sign(self.weight) if self.frequency else self.weight

    @property
    def count(self) -> Floats:
        """How many observations each row stands for."""
        return self.weight if self.frequency else np.sign(self.weight)

    def counted(self) -> "Projection":
        """Without the rows of weight 0."""
        if self.weight.all():
            return self
        arrays, kept = (self.z, self.values, self.leverage, self.weight), self.weight > 0
        z, values, leverage, weight = (array[..., kept] for array in arrays)
        return Projection(z, values, leverage, weight, self.frequency)


def project(batch: Batch, start: int, stop: int, model: Linear, whitening: Whitening) -> Projection:
    rows, p = scoring.project(batch.table, start, stop, model, whitening), batch.table.n_features
    return Projection(rows[:p], rows[p:-2], rows[-2], rows[-1], batch.table.frequency)


@dataclass(frozen=True, eq=False)
class Leverages:
    """What it takes to look a row's leverage up; see ``c/per_row/leverage.h``."""

    whitening: Whitening
    far: Array  # the features that are centred, and so need columns
    inverse: Floats

    @classmethod
    def of(cls, whitening: Whitening, far: Array) -> "Leverages":
        to_z = whitening.from_partly_centred(far)
        return cls(whitening, far, lapack.dlauum(to_z, lower=1, overwrite_c=1)[0].T)

    def project(self, batch: Batch, start: int, stop: int, model: Linear) -> Projection:
        """The projection of a table that goes by code. It has no z."""
        table, centring = batch.table, self.whitening.centring_only(self.far)
        found = scoring.project(table.narrow(self.far), start, stop, model, centring, self.inverse)
        values, leverage, weight = found[-2 - model.n_targets : -2], found[-2], found[-1]
        rows = Projection(found[:0], values, leverage, weight, table.frequency)
        slack = 1 - rows.precision * leverage
        doubtful = np.flatnonzero(rows.precision * found[0] > MAX_CANCELLATION * slack)
        step = PIECE_VALUES // len(self.far) + 64
        for own in (doubtful[first : first + step] for first in range(0, len(doubtful), step)):
            some = table.take(start + own)
            leverage[own] = scoring.project(some, 0, len(own), model, self.whitening)[-2]
        return rows

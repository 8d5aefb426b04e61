"""The rows as a fitted model sees them: residuals, and features made orthonormal."""

from dataclasses import dataclass

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._native import scoring
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear, Whitening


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

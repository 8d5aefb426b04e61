"""A piece of rows as the second pass sees it."""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.batch import Batch
from linreg_fast._core.labels import Codes
from linreg_fast._core.model import Linear, Whitening
from linreg_fast._core.moments import symmetric
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._table import Table


@dataclass(frozen=True, eq=False)
class Projection:
    """Arrays with an entry per row along their last axis. Rows that do not count have weight 0."""

    z: Floats  # (n_features, n_rows): the whitened features
    values: Floats  # (n_targets, n_rows): residuals, or predictions if there is no y
    norms: Floats  # the squared norms of (constant, z)
    weight: Floats
    frequency: bool
    whole: Floats  # all of the above, as the kernel wrote them
    levels: Codes | None = None  # with absorbed effects, each row's level,
    level_weights: Floats | None = None  # and each level's total weight

    @property
    def leverage(self) -> Floats:
        """Per unit of weight."""
        if self.level_weights is None:
            return self.norms
        return self.norms + 1 / self.level_weights[self.levels]

    @property
    def precision(self) -> Floats:
        """The weight of one observation: a row of frequency 3 is three of weight 1."""
        return np.sign(self.weight) if self.frequency else self.weight

    @property
    def count(self) -> Floats:
        """How many observations each row stands for."""
        return self.weight if self.frequency else np.sign(self.weight)

    def sums(self, weights: Floats, target: Floats | None = None) -> Sums:
        """The weighted sums of z, and of a target. The fast kernel will do: z is orthonormal."""
        last = self.norms if target is None else target  # the kernel wants some target
        table = Table([self.z.T, last, weights], 1, weighted=True)
        return _kernels.gram(table, 0, table.n_rows, False, [], lambda: None)


def project(batch: Batch, start: int, stop: int, model: Linear, whitening: Whitening) -> Projection:
    rows = _kernels.project(
        batch.table, start, stop, model, whitening.matrix, whitening.mean, whitening.centre
    )
    p = batch.table.n_features
    used = rows[1 : p + model.n_targets + 3, : stop - start]
    used[-2] += whitening.constant**2
    weight = np.fmax(used[-1], 0, out=used[-1]) if batch.table.drop else used[-1]
    return Projection(used[:p], used[p:-2], used[-2], weight, batch.table.frequency, rows)


def outer_sum(sums: Sums, constant: float) -> Floats:
    """The sum of w u u' over u = (constant, z), from :meth:`Projection.sums`."""
    p = sums.n_features
    mean = np.concatenate([[constant], sums.columns[:3, :p].sum(axis=0)])
    total = sums.weight * np.outer(mean, mean)
    total[1:, 1:] += symmetric(sums.products[0, :p, :p])
    return total

"""The rows as a fitted model sees them: residuals, and features made orthonormal."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic, scoring
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import symmetric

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
    by_cell: dict[bytes, Any] = field(default_factory=dict)  # what `_of_cells` gave

    @classmethod
    def of(cls, whitening: Whitening, far: Array) -> "Leverages":
        to_z = whitening.from_partly_centred(far)
        if len(to_z) ** 3 <= arithmetic.QUIET_PRODUCTS:
            return cls(whitening, far, np.triu(arithmetic.quiet_product(to_z.T, to_z)))
        return cls(whitening, far, lapack.dlauum(to_z, lower=1, overwrite_c=1)[0].T)

    def project(self, batch: Batch, start: int, stop: int, model: Linear) -> Projection:
        """The projection of a table that goes by code. It has no z."""
        table, centring = batch.table, self.whitening.centring_only(self.far)
        narrow, own, size = table.narrow(self.far), (model, centring, self.inverse), 0.0
        if table.entries and (of_cell := table.entries.of_cell) is not None:
            key = b"".join([part.tobytes() for part in (of_cell, narrow.features, model.coef)])
            if key not in self.by_cell:
                self.by_cell[key] = _of_cells(narrow, of_cell, *own)
            narrow, (own, size) = narrow.by_cell(), self.by_cell[key]
        found = scoring.project(narrow, start, stop, *own)
        values, leverage, weight = found[-2 - model.n_targets : -2], found[-2], found[-1]
        rows = Projection(found[:0], values, leverage, weight, table.frequency)
        slack = 1 - rows.precision * leverage
        doubtful = np.flatnonzero(rows.precision * (found[0] + size) > MAX_CANCELLATION * slack)
        step = PIECE_VALUES // len(self.far) + 64
        for some in (doubtful[first : first + step] for first in range(0, len(doubtful), step)):
            taken = table.take(start + some)
            leverage[some] = scoring.project(taken, 0, len(some), model, self.whitening)[-2]
        return rows


def _of_cells(
    narrow: Table, of_cell: Array, model: Linear, centring: Whitening, inverse: Floats
) -> tuple[tuple[Linear, Whitening, Floats], float]:
    """The same for ``narrow.by_cell()``, and a bound on the terms that a cell's leverage sums."""
    columns, p, n_cells = narrow.features, len(inverse) - 1, len(of_cell)
    head, n = np.pad(columns + 1, (1, 0)), len(columns) + n_cells
    places = np.where((of_cell < 0) | np.isin(of_cell, columns), p, of_cell) + 1  # p + 1 is zero
    whole, joined = np.pad(symmetric(inverse), (0, 1)), np.zeros((n + 1, n + 1))
    joined[: len(head)] = np.hstack([whole[head][:, head], whole[head][:, places].sum(axis=2)])
    within = whole[places[:, :, None], places[:, None]].sum(axis=(1, 2))
    np.fill_diagonal(joined[len(head) :, len(head) :], within)
    coef = np.pad(model.coef, [(0, 0), (0, 0), (1, 1)])
    summed = functools.reduce(arithmetic.add, (coef[:, :, own] for own in places.T))
    coef = np.concatenate([coef[:, :, columns + 1], summed], axis=2)
    mean = np.pad(centring.mean[:, columns], [(0, 0), (0, n_cells)])
    coordinates = Whitening(np.zeros((n, n)), np.ascontiguousarray(mean), np.zeros(n), 0)
    size = whole.diagonal()[places].sum(axis=1).max() * (len(head) + places.shape[1])
    return (replace(model, coef=np.ascontiguousarray(coef)), coordinates, joined), float(size)


def squares(stack: Floats, of_large: Callable[[Floats], Floats]) -> Floats:
    """Each matrix times its transpose: at once, if they are too small to wake BLAS's threads."""
    if stack.shape[1] ** 2 * stack.shape[2] <= arithmetic.SMALL_PRODUCT:
        return np.asarray(stack @ stack.swapaxes(1, 2))
    return symmetric(np.stack(list(map(of_large, stack))))

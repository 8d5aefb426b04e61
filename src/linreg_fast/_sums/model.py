"""A fitted model as plain arrays: what the solvers give, and the passes over rows take."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.types import Floats


@dataclass(frozen=True, eq=False)
class Linear:
    """y = intercept + x . coef, in double-double."""

    coef: Floats  # (2, n_targets, n_features)
    intercept: Floats  # (2, n_targets)
    effects: Floats | None = None  # (n_groups, n_targets, 2): intercepts by the table's groups

    @property
    def n_targets(self) -> int:
        return int(self.intercept.shape[1])


@dataclass(frozen=True, eq=False)
class Whitening:
    """Coordinates (constant, z) in which the model's columns are orthonormal.

    With an intercept, z = matrix (x - mean). Without, z = matrix x and the constant is 0.
    ``matrix.T @ matrix`` is the slopes' block of the inverse of X'X.
    """

    matrix: Floats  # lower triangular; zero in the rows and columns of aliased features
    mean: Floats  # double-double
    of_mean: Floats  # matrix @ mean, free of cancellation
    constant: float  # 1 / sqrt(total weight), or 0
    level_weights: Floats | None = None  # of absorbed levels, whose effects add to the leverage
    null: Floats | None = None  # of the aliased features; see `Aliasing`

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.matrix.diagonal() != 0

    @property
    def centre(self) -> Floats:
        """z at the mean."""
        return np.zeros_like(self.of_mean) if self.constant else self.of_mean

    @property
    def to_params(self) -> Floats:
        """The matrix that turns coefficients of (constant, z) into the model's parameters."""
        slopes = np.hstack([np.zeros((len(self.matrix), 1)), self.matrix.T])
        return np.vstack([[self.constant, *-self.of_mean], slopes]) if self.constant else slopes


def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    return numerator / np.where(np.greater(denominator, 0), denominator, np.nan)

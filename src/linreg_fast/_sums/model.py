"""A fitted model as plain arrays: what the solvers give, and the passes over rows take.

In shapes, p counts the features, k the targets, q both, m the parameters, and n the levels, groups
or rows. A first axis of 2 has the high and the low parts of double-double numbers.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats


@frozen
class Linear:
    """y = intercept + x . coef, in double-double."""

    coef: Annotated[Floats, "2 k p"]
    intercept: Annotated[Floats, "2 k"]
    effects: Annotated[Floats, "n k 2"] | None = None  # intercepts by the table's groups

    @property
    def n_targets(self) -> int:
        return int(self.intercept.shape[1])


@frozen
class Whitening:
    """Coordinates (constant, z) in which the model's columns are orthonormal.

    With an intercept, z = matrix (x - mean). Without, z = matrix x and the constant is 0.
    ``matrix.T @ matrix`` is the slopes' block of the inverse of X'X.
    """

    matrix: Annotated[Floats, "p p"]  # lower triangular; zero for aliased features
    mean: Annotated[Floats, "2 q"]
    of_mean: Annotated[Floats, "p"]  # matrix @ mean, free of cancellation
    constant: float  # 1 / sqrt(total weight), or 0
    level_weights: Annotated[Floats, "n"] | None = None  # of absorbed levels, for the leverage
    null: Annotated[Floats, "2 aliased p"] | None = None  # see `Aliasing`

    @property
    def kept(self) -> NDArray[np.bool_]:
        return self.matrix.diagonal() != 0

    @property
    def centre(self) -> Floats:
        """z at the mean."""
        return np.zeros_like(self.of_mean) if self.constant else self.of_mean

    @property
    def from_centred(self) -> Floats:
        """The matrix that turns rows of (1, x - mean) into rows of (constant, z)."""
        matrix = np.zeros((len(self.matrix) + 1,) * 2)
        matrix[0], matrix[1:, 1:] = (self.constant, *self.centre), self.matrix.T
        return matrix

    def from_partly_centred(self, centred: Array) -> Floats:
        """The triangle that turns (1, x), centred only where marked, into (constant, z)."""
        to_z = self.from_centred.T
        uncentred = np.where(centred, 0, self.mean[0, : len(centred)])
        to_z[1:, 0] -= np.einsum("ij,j->i", self.matrix, uncentred)
        return to_z

    def centring_only(self, features: Array) -> "Whitening":
        """The whitening by which the kernels centre the marked features, and leave the others."""
        return replace(self, mean=np.where(features, self.mean[:, : len(features)], 0))

    @property
    def to_params(self) -> Floats:
        """The matrix that turns coefficients of (constant, z) into the model's parameters."""
        transposed = np.zeros((len(self.matrix) + 1,) * 2)
        transposed[:, 0], transposed[1:, 1:] = (self.constant, *-self.of_mean), self.matrix
        return transposed.T if self.constant else transposed.T[1:]

    def of_slopes(self, slopes: Floats) -> Floats:
        """The coefficients of z that have these slopes, (p, k), without the aliased features."""
        kept = self.kept
        return linalg.solve_triangular(self.matrix[kept][:, kept], slopes[kept], "T", lower=True)

    def loadings(self, combinations: Floats) -> Floats:
        """``combinations @ to_params``. One that is near the means, as a prediction is, is taken
        about them, since its intercept and slopes would cancel.
        """
        loadings = combinations @ self.to_params
        if self.constant:
            share, slopes = combinations[:, :1], combinations[:, 1:]
            high, low = self.mean[:, : len(self.matrix)]
            gaps, units = slopes - share * high - share * low, self.matrix.diagonal()
            near = abs(gaps) @ units < abs(slopes) @ units
            loadings[near, 1:] = gaps[near] @ self.matrix.T
        return loadings


def ratio(numerator: Floats | float, denominator: Floats | float) -> Floats:
    """The quotient, or NaN where the denominator is not positive."""
    if isinstance(denominator, int | float):
        return np.divide(numerator, denominator if denominator > 0 else np.nan)
    return numerator / np.where(np.greater(denominator, 0), denominator, np.nan)

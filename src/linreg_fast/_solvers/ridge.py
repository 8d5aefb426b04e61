"""Ridge for many alphas and targets at once: one eigendecomposition, then matrix products."""

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra
from linreg_fast._native.sums import Sums

# Slopes from an eigendecomposition lose as many digits as the condition number has. Up to the first
# they keep eleven, and up to the second, one step of refinement restores them all.
MILD_CONDITION, MAX_CONDITION = 1e5, 1e9


def within(limit: float, values: Floats, alphas: Floats) -> Array:
    """Whether each alpha leaves a matrix with these rising eigenvalues so well conditioned."""
    return values[0] + alphas > (values[-1] + alphas) / limit


class Spectrum:
    """The inverse of X'X + alpha diag(ridge) is vectors diag(1 / (values + alpha)) vectors'."""

    def __init__(self, sums: Sums, fit_intercept: bool, ridge: Floats) -> None:
        self.sums, self.fit_intercept, self.ridge, p = sums, fit_intercept, ridge, len(ridge)
        gram = sums.gram(fit_intercept)
        unit = np.divide(1, np.sqrt(ridge), out=np.zeros_like(ridge), where=ridge > 0)
        scaled = gram[:p, :p] * unit * unit[:, None]
        self.values, vectors = np.linalg.eigh(scaled.T)  # which reads the lower triangle alone
        self.vectors = vectors * unit[:, None]
        self.along = gram[:p, p:].T @ self.vectors

    def slopes(self, alphas: Floats, targets: Array) -> Floats:
        """A row for each pair of an alpha and a target."""
        return (self.along[targets] / (self.values + alphas[:, None])) @ self.vectors.T

    def refined(self, alphas: Floats, targets: Array) -> Floats:
        """The same after a step of refinement, in double-double."""
        rough, p = arithmetic.double_double(self.slopes(alphas, targets)), len(self.ridge)
        sums = self.sums.select([*range(p), *p + targets], p)
        pull = algebra.gradient(sums, self.fit_intercept, rough)[0]
        pull -= alphas[:, None] * self.ridge * rough[0]
        step = (pull @ self.vectors / (self.values + alphas[:, None])) @ self.vectors.T
        return arithmetic.add(rough, arithmetic.double_double(step))

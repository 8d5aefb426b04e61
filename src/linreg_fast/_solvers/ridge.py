"""Ridge for many alphas and targets at once: one eigendecomposition, then matrix products."""

import functools

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.sums import Sums
from linreg_fast._sums.moments import symmetric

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
        rough = self.slopes(alphas, targets)
        pull = self._gradients(rough, targets) - alphas[:, None] * self.ridge * rough
        step = (pull @ self.vectors / (self.values + alphas[:, None])) @ self.vectors.T
        return arithmetic.add(arithmetic.double_double(rough), arithmetic.double_double(step))

    def _gradients(self, slopes: Floats, targets: Array) -> Floats:
        """X'y - X'X b, whose terms cancel.

        The leading bits of X'X and b multiply and add up with no rounding, even in BLAS. What is
        left of either is a million times smaller, and so is its rounding.
        """
        unit, head, tail, (high, low) = self._split
        slopes = slopes * unit
        leading = _leading(slopes, abs(slopes).max(axis=1, keepdims=True))
        rest = (slopes - leading) @ head + slopes @ tail
        return (high[targets] - leading @ head * unit) + (low[targets] - rest * unit)

    @functools.cached_property
    def _split(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Powers of two near the columns' norms, two parts of X'X in those units, and X'y."""
        sums, p = self.sums, len(self.ridge)
        # With their mirror images, the rows have no mean, and twice their products about zero.
        products = sums.products if self.fit_intercept else sums.mirrored().merge(sums).products / 2
        unit = np.ldexp(1.0, np.frexp(np.sqrt(abs(products[0].diagonal()[:p])))[1])
        high, low = (symmetric(part[:p, :p]) / unit / unit[:, None] for part in products)
        head = _leading(high, np.ones(1))
        return unit, head, high - head + low, products[:, :p, p:].transpose(0, 2, 1)


def _leading(rows: Floats, largest: Floats) -> Floats:
    """The rows, rounded to so few bits that the dot product of two is exact."""
    bits = (52 - rows.shape[1].bit_length()) // 2
    bias = np.ldexp(1.5, np.frexp(largest)[1] + 52 - bits)
    return rows + bias - bias

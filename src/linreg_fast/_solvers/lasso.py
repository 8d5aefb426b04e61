"""The optimum of a least-squares problem with an L1 penalty, from its moments.

``Descent`` finds it in float64, which is enough for a point on a path. For a fit, and wherever
float64 fails, Newton steps in double-double follow until the conditions for an optimum hold.
"""

import functools
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra
from linreg_fast._native.solving.descent import Descent
from linreg_fast._solvers.ols import factor
from linreg_fast._sums.moments import Moments

# How far the gradient may be from the penalty's, against the norms of y and the column.
TOLERANCE = 1e-15

# A coefficient that moves the fitted values by less than this share of y may be float64's rounding.
NEGLIGIBLE = 1e-11

# If two columns have penalties under this share of their products, a path uses double-double. In
# float64 it could miss that the difference of two nearly equal columns explains part of y.
FAINT = 1e-9


@dataclass(frozen=True, eq=False)
class LassoProblem:
    """Minimise ssr / 2 + ridge . coef² / 2 + lasso . |coef| for the one target of ``moments``."""

    moments: Moments
    fit_intercept: bool
    positive: bool

    @functools.cached_property
    def products(self) -> Floats:
        return self.moments.sums.gram(self.fit_intercept)

    @functools.cached_property
    def descent(self) -> Descent:
        return Descent(self.products, self.positive)

    @functools.cached_property
    def y_norm(self) -> float:
        return float(np.sqrt(self.products[-1, -1]))

    def path(self, ridges: Floats, lassos: Floats, start: Floats | None = None) -> Floats:
        """The optimum for each row of penalties, to about float64's precision in the fit."""
        norms, slopes = self._norms(ridges), np.empty(lassos.shape)
        faint = (lassos < FAINT * norms * self.y_norm) & (ridges < FAINT * norms**2)
        steady = faint.sum(axis=1) < 2
        coef = np.zeros(lassos.shape[1]) if start is None else start.copy()
        for k, (ridge, lasso) in enumerate(zip(ridges, lassos, strict=True)):
            if not (self.descent.approach(ridge, lasso, coef) and steady[k]):
                coef = self.optimum(ridge, lasso, coef)[0][0]
            slopes[k] = coef
        return slopes

    def optimum(
        self, ridge: Floats, lasso: Floats, start: Floats | None = None
    ) -> tuple[Floats, int]:
        """The optimum in double-double, (2, n_features), and the number of rounds it took."""
        moments = self.moments.with_ridge(ridge) if ridge.any() else self.moments
        norms = self._norms(ridge)
        slack = TOLERANCE * norms * self.y_norm
        coef = arithmetic.double_double(np.zeros(len(lasso)) if start is None else start)
        self.descent.approach(ridge, lasso, coef[0])
        coef[0, abs(coef[0]) * norms < NEGLIGIBLE * self.y_norm] = 0
        signs, n_active = np.sign(coef[0]), len(lasso)
        for rounds in range(1, 100 + 50 * len(lasso)):
            self._settle(moments, lasso, coef, signs, slack)
            pull = algebra.gradient(moments.sums, self.fit_intercept, coef)[0]
            excess = (pull if self.positive else abs(pull)) - lasso
            excess = np.where(signs == 0, excess, abs(pull - signs * lasso))
            if (excess <= 4 * slack).all():
                return coef, rounds
            # As in `Descent`, columns are let in by twice as many as the last round gained.
            wanted, n_active = max(2 * (np.count_nonzero(signs) - n_active), 1), np.sum(signs != 0)
            outside = np.flatnonzero((signs == 0) & (excess > 4 * slack))
            new = outside[np.argsort(-excess[outside] / norms[outside], kind="stable")[:wanted]]
            signs[new] = np.sign(pull[new])
        raise ArithmeticError("the lasso did not reach its optimum; please report this")

    def _norms(self, ridge: Floats) -> Floats:
        return np.sqrt(self.products.diagonal()[:-1] + ridge)

    def _settle(
        self, moments: Moments, lasso: Floats, coef: Floats, signs: Floats, slack: Floats
    ) -> None:
        """Minimise in place over the coefficients that have signs. Some may lose them."""
        full_steps = 0
        while full_steps < 4 and len(active := np.flatnonzero(signs)):
            gradient = algebra.gradient(moments.sums, self.fit_intercept, coef)[:, active]
            pull = gradient[0] - signs[active] * lasso[active] + gradient[1]
            if full_steps and (abs(pull) <= 1e-9 * slack[active]).all():
                break
            step = self._newton(moments.select(active.tolist()), pull, slack[active])
            bounded = self.positive | (lasso[active] > 0)
            crossing = bounded & (signs[active] * (coef[0, active] + step[0]) < 0)
            lengths = -coef[0, active][crossing] / step[0, crossing]
            coef[:, active] = arithmetic.add(coef[:, active], step * lengths.min(initial=1))
            gone = bounded & (signs[active] * coef[0, active] < 0)
            gone[crossing] |= lengths == lengths.min(initial=1)
            coef[:, active[gone]] = signs[active[gone]] = 0
            full_steps = 0 if gone.any() else full_steps + 1
        signs[coef[0] == 0] = 0

    def _newton(self, moments: Moments, pull: Floats, slack: Floats) -> Floats:
        """Solve X'X step = pull, by making ``pull`` the products with a target of mean zero."""
        sums = moments.sums
        if not self.fit_intercept:
            # `factor` assumes that centred products with a target vanish on a constant, and
            # `pull` need not. With their mirror images, the rows have X'X doubled and no mean.
            sums, pull, slack = sums.mirrored().merge(sums), 2 * pull, 2 * slack
        sums = sums.with_target(pull)
        system = Moments(moments.schema, sums, np.zeros_like(moments.roundoff))
        step, whitening, _ = factor(system, True)
        if not whitening.kept.all():
            left = algebra.gradient(sums, True, np.ascontiguousarray(step[:, 0]))
            if (abs(left[0]) > slack).any():
                # The penalty falls along a direction that leaves the fit as it is. A touch of
                # ridge gives a long step that way, which stops where a coefficient is zero.
                step = factor(system.with_ridge(1e-20 * sums.squares[:-1]), True)[0]
        return step[:, 0]

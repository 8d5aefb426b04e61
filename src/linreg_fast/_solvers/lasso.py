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

# A weak penalty is reached in stages, each with this share of the last one's strength.
EASING, MAX_STAGES = 0.25, 15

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

    def start(self, ridge: Floats, lasso: Floats) -> Floats:
        """Where to look for the optimum from.

        On wide or correlated data, descent from zero under a weak penalty takes in nearly every
        column, and each costs a Newton step to drop. Easing the penalty keeps them few.
        """
        coef, pull = np.zeros(len(lasso)), abs(self.products[:-1, -1])
        penalised = lasso > 1e-100 * pull  # or else the ratio could overflow
        top = np.max(pull[penalised] / lasso[penalised], initial=0)
        strengths = top * EASING ** np.arange(1, MAX_STAGES)
        for strength in *strengths[strengths > 1], 1:
            self.descent.approach(strength * ridge, strength * lasso, coef)
        coef[abs(coef) * self._norms(ridge) < NEGLIGIBLE * self.y_norm] = 0
        return coef

    def path(self, ridges: Floats, lassos: Floats) -> Floats:
        """The optimum for each row of penalties, to about float64's precision in the fit."""
        norms, slopes = self._norms(ridges), np.empty(lassos.shape)
        faint = (lassos < FAINT * norms * self.y_norm) & (ridges < FAINT * norms**2)
        steady, coef = faint.sum(axis=1) < 2, self.start(ridges[0], lassos[0])
        for k, (ridge, lasso) in enumerate(zip(ridges, lassos, strict=True)):
            if not (self.descent.approach(ridge, lasso, coef) and steady[k]):
                coef = self.optimum(ridge, lasso, coef)[0][0]
            slopes[k] = coef
        return slopes

    def optimum(self, ridge: Floats, lasso: Floats, start: Floats) -> tuple[Floats, int]:
        """The optimum in double-double, (2, n_features), and the number of rounds it took."""
        moments = self.moments.with_ridge(ridge) if ridge.any() else self.moments
        norms = self._norms(ridge)
        slack = TOLERANCE * norms * self.y_norm
        coef = arithmetic.double_double(start)
        for rounds in range(1, 100 + 10 * len(start)):
            coef = self._settle(moments, lasso, coef, slack)
            pull = algebra.gradient(moments.sums, self.fit_intercept, coef)[0]
            excess = (pull if self.positive else abs(pull)) - lasso
            excess = np.where(coef[0] == 0, excess, abs(pull - np.sign(coef[0]) * lasso))
            if (excess <= 4 * slack).all():
                return coef, rounds
            moved = coef[0].copy()
            self.descent.descend(ridge, lasso, moved, pull, TOLERANCE * self.y_norm)
            coef = np.array([moved, np.where(moved == coef[0], coef[1], 0)])
            # A column that only ties with its penalty stays at exactly zero.
            coef[:, abs(moved) * norms**2 <= slack] = 0
        raise ArithmeticError("the lasso did not reach its optimum; please report this")

    def _norms(self, ridge: Floats) -> Floats:
        return np.sqrt(self.products.diagonal()[:-1] + ridge)

    def _settle(self, moments: Moments, lasso: Floats, coef: Floats, slack: Floats) -> Floats:
        """Minimise over the non-zero coefficients, keeping their signs; some may become zero."""
        full_steps = 0
        while full_steps < 4 and len(active := np.flatnonzero(coef[0])):
            signs = np.sign(coef[0, active])
            gradient = algebra.gradient(moments.sums, self.fit_intercept, coef)[:, active]
            pull = gradient[0] - signs * lasso[active] + gradient[1]
            if full_steps and (abs(pull) <= 1e-9 * slack[active]).all():
                break
            step = self._newton(moments.select(active.tolist()), pull, slack[active])
            bounded = self.positive | (lasso[active] > 0)
            crossing = bounded & (signs * (coef[0, active] + step[0]) <= 0)
            if crossing.any():
                lengths = -coef[0, active][crossing] / step[0, crossing]
                coef[:, active] = arithmetic.add(coef[:, active], step * lengths.min())
                coef[:, active[crossing][np.argmin(lengths)]] = 0
                coef[:, active[bounded & (signs * coef[0, active] < 0)]] = 0
                full_steps = 0
            else:
                coef[:, active] = arithmetic.add(coef[:, active], step)
                full_steps += 1
        return coef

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

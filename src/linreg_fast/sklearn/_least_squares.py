"""``LinearRegression`` and ``Ridge``."""

import dataclasses
from typing import Self

import numpy as np
from sklearn import linear_model

from linreg_fast._core.types import Floats
from linreg_fast._passes.gram import accumulate
from linreg_fast._solvers import ols, penalised
from linreg_fast._solvers.many_features import Dual
from linreg_fast._solvers.penalised import ALWAYS_NARROW, Penalty
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._base import Incremental, Seen
from linreg_fast.sklearn._minimum_norm import minimum_norm
from linreg_fast.sklearn._rank import without_rounding
from linreg_fast.sklearn._rows import Samples


class LinearRegression(Incremental, linear_model.LinearRegression):
    """Ordinary least squares in one pass over the rows, with an exact ``partial_fit``.

    Parameters and attributes are those of :class:`sklearn.linear_model.LinearRegression`.
    Collinear columns get the solution of minimum norm. So do columns that are collinear but for
    rounding, unless their small difference explains y far beyond chance. ``tol``, ``copy_X``
    and ``n_jobs`` apply only to wide input, which goes to scikit-learn's solver.

    Examples
    --------
    >>> from linreg_fast.sklearn import LinearRegression
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
    [2.0]
    """

    def _hands_over(self, rows: Samples) -> bool:
        return rows.n_features > max(len(rows), ALWAYS_NARROW) or not rows.sums_fit

    def _solve(self, seen: Seen) -> None:
        moments = seen.moments
        if self.positive:
            penalty = Penalty(None, self.fit_intercept, positive=True)
            model = penalised.solve(moments, penalty, penalised.per_target(0, moments))[0].model
        else:
            solution = minimum_norm(moments, self.fit_intercept)
            coef, rank = without_rounding(moments, self.fit_intercept, solution)
            model = ols.with_intercepts(moments.sums.means, coef, self.fit_intercept)
            if not seen.is_sparse:
                self.rank_ = rank
                self.singular_ = solution.singular_values()[: seen.n_rows].astype(seen.dtype)
        self._set_model(model, seen, keep_axis=True)


class Ridge(Incremental, linear_model.Ridge):
    """Ridge regression in one pass over the rows, with an exact ``partial_fit``.

    Parameters and attributes are those of :class:`sklearn.linear_model.Ridge`. The result is
    the optimum whatever ``solver``, ``tol`` and ``max_iter`` say. They apply only to the rare
    input that goes to scikit-learn's solver.

    Examples
    --------
    >>> from linreg_fast.sklearn import Ridge
    >>> Ridge(alpha=2).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.0]
    """

    def _fit_wide(self, rows: Samples) -> bool:
        penalty = Penalty(None, self.fit_intercept, positive=self.positive)
        return rows.without_sums(penalty, lambda dual: self._adopt_dual(rows, dual))

    def _adopt_dual(self, rows: Samples, dual: Dual) -> Self:
        seen = Seen.of(rows, dual.matrix.margins)
        self._set(dual.fit(self._alphas(seen)).solution.model, seen)
        return self

    def _seen_in_fit(self, rows: Samples) -> Seen:
        penalty = Penalty(None, self.fit_intercept)
        source, allowance = penalised.allowed(rows.source(), penalty, self.alpha)
        with rows.naming_bad_values():
            seen = Seen.of(rows, accumulate(source))
        return dataclasses.replace(seen, least_alpha=allowance.least_alpha)

    def _solve(self, seen: Seen) -> None:
        if seen.least_alpha and not (self.fit_intercept and np.min(self.alpha) >= seen.least_alpha):
            raise ValueError(
                f"partial_fit can continue this fit only with an intercept and an alpha of "
                f"{seen.least_alpha:.6g} or more. Pass the first rows to partial_fit too, on a "
                "clone of this estimator."
            )
        if self.positive:
            penalty = Penalty(None, self.fit_intercept, positive=True)
            solution, rounds = penalised.solve(seen.moments, penalty, self._alphas(seen))
            self._set(solution.model, seen, rounds)
        else:
            self._set(ridge_model(seen.moments, self.fit_intercept, self._alphas(seen)), seen)

    def _alphas(self, seen: Seen) -> Floats:
        if self.solver != "auto" and self.positive != (self.solver == "lbfgs"):
            raise ValueError(
                f"solver={self.solver!r} does not go with positive={self.positive}: "
                "'lbfgs' is for positive=True, the others are not, and 'auto' is for both"
            )
        return penalised.per_target(np.ravel(self.alpha), seen.moments)

    def _set(self, model: Linear, seen: Seen, rounds: list[int] | None = None) -> None:
        self._set_model(model, seen)
        self.n_iter_ = np.array(rounds or [1] * model.n_targets, np.int32)
        automatic = "lbfgs" if self.positive else "sparse_cg" if seen.is_sparse else "cholesky"
        self.solver_ = automatic if self.solver == "auto" else self.solver


def ridge_model(moments: Moments, fit_intercept: bool, alphas: Floats | float) -> Linear:
    """With one alpha, or one per target. A vanishing alpha leaves the solution of minimum norm."""
    each, penalty = np.resize(alphas, len(moments.schema.targets)), Penalty(None, fit_intercept)
    coef = penalised.ridge_slopes(moments, penalty, each, lambda *given: minimum_norm(*given).coef)
    return ols.with_intercepts(moments.sums.means, coef, fit_intercept)

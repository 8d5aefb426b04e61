"""``ElasticNet`` and ``Lasso``, and their cross-validated forms."""

import functools
import numbers
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.utils import column_or_1d

from linreg_fast._core.libraries import is_older
from linreg_fast._core.types import Floats
from linreg_fast._native.solving import algebra
from linreg_fast._solvers import cv, many_features, penalised
from linreg_fast._solvers.many_features import Route
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._base import Incremental, Regressor, Seen
from linreg_fast.sklearn._rows import Samples, computing_dask
from linreg_fast.sklearn._splits import routed, split_counts, split_moments

# scikit-learn's whole grid, where the slopes are zero at any alpha.
NO_ALPHA = 1e-15

# The length of its grid, where 1.7 and 1.8 have placeholders as their defaults.
DEFAULT_COUNT = 100


class ElasticNet(Incremental, linear_model.ElasticNet):
    """The elastic net in one pass over the rows, with an exact ``partial_fit``.

    Parameters and attributes are those of :class:`sklearn.linear_model.ElasticNet`. The result
    is the optimum whatever ``tol``, ``max_iter``, ``precompute``, ``selection`` and
    ``warm_start`` say. They apply only to the rare input that goes to scikit-learn's solver.

    Examples
    --------
    >>> from linreg_fast.sklearn import ElasticNet
    >>> ElasticNet(alpha=1).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.0]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit on these rows alone. Checking them costs nothing, so it is always done."""
        return super().fit(X, y, sample_weight)

    def _fit_wide(self, rows: Samples) -> bool:
        penalty = Penalty(self.l1_ratio, self.fit_intercept, positive=self.positive)
        return rows.without_sums(penalty, lambda route: _set_wide(self, rows, route, self.alpha))

    def _solve(self, seen: Seen) -> None:
        penalty = Penalty(self.l1_ratio, self.fit_intercept, positive=self.positive)
        _set_optimum(self, seen, penalty, self.alpha)


class Lasso(ElasticNet, linear_model.Lasso):
    """The lasso: :class:`ElasticNet` with an L1 penalty alone.

    Parameters and attributes are those of :class:`sklearn.linear_model.Lasso`.

    Examples
    --------
    >>> from linreg_fast.sklearn import Lasso
    >>> Lasso(alpha=0.5).fit([[-1], [1]], [-2, 2]).coef_.round(6).tolist()
    [1.5]
    """


class _AlongPaths(Regressor):
    @computing_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty by cross-validation, and fit on all rows.

        ``params`` go to the splitter, if metadata routing is on.
        """
        with self._fitting():
            rows = Samples.to_fit(self, X, y, sample_weight)
            if rows.targets.shape[1] > 1:
                name = "ElasticNetCV" if hasattr(self, "l1_ratio") else "LassoCV"
                raise ValueError(f"y has several targets: use scikit-learn's MultiTask{name}")
            if not rows.flat:
                rows = Samples(rows.X, rows.blocks, column_or_1d(rows.y, warn=True), rows.weights)
            routes = routed(self, sample_weight, params)
            if rows.is_costly_to_search or not self._cross_validate(rows, routes):
                return super().fit(X, rows.y, sample_weight=sample_weight, **params)
            return self

    def _cross_validate(self, rows: Samples, routes: Any) -> bool:
        """Says whether any of our routes could."""
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        if not len(ratios):
            raise ValueError("l1_ratio is empty")
        penalties = [Penalty(ratio, self.fit_intercept, positive=self.positive) for ratio in ratios]

        def best(pulls: Floats, moments: Moments, splits: Iterable[Any], tried: Any) -> Penalty:
            grids = np.array([self._grid(pulls, moments, penalty) for penalty in penalties])
            each = list(zip(penalties, grids[:, None], strict=True))
            errors = [np.vstack([tried(*split, *own) for own in each]) for split in splits]
            return penalties[self._choose(rows, ratios, grids, np.stack(errors, axis=-1))]

        def wide(whole: Route) -> None:
            tried, matrix = functools.partial(many_features.held_out_errors, whole), whole.matrix
            penalty = best(whole.pulls, matrix.margins, split_counts(rows, self.cv, routes), tried)
            _set_wide(self, rows, many_features.route_for(matrix, penalty, whole), self.alpha_)

        if ratios.all() and rows.without_sums(penalties[0], wide):
            return True
        if not rows.sums_fit:
            return False
        total, splits = split_moments(rows, self.cv, routes)
        pulls = total.sums.gram(self.fit_intercept)[:-1, -1:].T
        penalty = best(pulls, total, ((s.train, s.test) for s in splits), cv.held_out_errors)
        _set_optimum(self, Seen.of(rows, total), penalty, self.alpha_)
        return True

    def _choose(self, rows: Samples, ratios: Floats, grids: Floats, errors: Floats) -> int:
        """Set what ``errors``, (n_ratios, n_alphas, n_splits), show. Gives the best ratio's row."""
        best = np.unravel_index(np.argmin(errors.mean(axis=-1)), grids.shape)
        one_grid = len(ratios) == 1 or not isinstance(self._alphas_asked(), numbers.Integral)
        self.alphas_ = grids[0] if one_grid else grids
        self.alpha_ = grids[best]
        self.mse_path_ = errors.squeeze().astype(rows.dtype)
        if hasattr(self, "l1_ratio"):
            self.l1_ratio_ = ratios[best[0]]
        return int(best[0])

    def _alphas_asked(self) -> Any:
        """A count or the values. Before scikit-learn 1.9 a count may be in ``n_alphas``."""
        if not (self.alphas is None or isinstance(self.alphas, str)):
            return self.alphas
        return DEFAULT_COUNT if isinstance(self.n_alphas, str) else self.n_alphas

    def _grid(self, pulls: Floats, moments: Moments, penalty: Penalty) -> Floats:
        alphas = self._alphas_asked()
        if not isinstance(alphas, numbers.Integral):
            return penalised.grids_for(pulls, moments, penalty, alphas)[0]
        if not penalty.l1_ratio:
            raise ValueError("with l1_ratio=0 no alpha zeroes the slopes: pass an array as alphas")
        if is_older("sklearn", "1.9"):  # whose grid starts as if slopes could be negative
            penalty = Penalty(penalty.l1_ratio, penalty.fit_intercept)
        grid = penalised.grids_for(pulls, moments, penalty, alphas, self.eps)[0]
        return np.full_like(grid, NO_ALPHA) if grid[0] == NO_ALPHA else grid


class ElasticNetCV(_AlongPaths, linear_model.ElasticNetCV):
    """The elastic net, cross-validated from each fold's sums: k folds take one pass.

    Parameters and attributes are those of :class:`sklearn.linear_model.ElasticNetCV`. Every
    point on the paths is the optimum whatever ``tol`` and ``max_iter`` say. They apply only to
    the rare input that goes to scikit-learn's solver.

    Examples
    --------
    >>> from linreg_fast.sklearn import ElasticNetCV
    >>> print(ElasticNetCV(alphas=[1, 0.1], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_)
    0.1
    """


class LassoCV(_AlongPaths, linear_model.LassoCV):
    """The cross-validated lasso: :class:`ElasticNetCV` with an L1 penalty alone.

    Parameters and attributes are those of :class:`sklearn.linear_model.LassoCV`.

    Examples
    --------
    >>> from linreg_fast.sklearn import LassoCV
    >>> print(LassoCV(alphas=[1, 0.1], cv=2).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_)
    0.1
    """


def _set_optimum(estimator: Regressor, seen: Seen, penalty: Penalty, alpha: float) -> None:
    moments = seen.moments
    solution, rounds = penalised.solve(moments, penalty, penalised.per_target(alpha, moments))
    gaps = [
        _dual_gap(moments.of_target(t), solution.model.coef[:, t], ssr, penalty, alpha)
        for t, ssr in enumerate(solution.ssr)
    ]
    _set(estimator, seen, solution.model, rounds, gaps)


def _set_wide(estimator: Regressor, rows: Samples, route: Route, alpha: float) -> None:
    seen = Seen.of(rows, route.matrix.margins)
    solution, _, optima = route.fit(penalised.per_target(alpha, seen.moments))
    gaps = [
        _dual_gap(found.within.moments, found.coef, ssr, route.penalty, alpha)
        for found, ssr in zip(optima, solution.ssr, strict=False)
    ]
    # Without an L1 part there are no working sets, and the dual problem itself was solved.
    rounds = [found.rounds for found in optima] or [1] * len(solution.ssr)
    _set(estimator, seen, solution.model, rounds, gaps or [0] * len(rounds))


def _set(estimator: Regressor, seen: Seen, model: Linear, rounds: list[int], gaps: Any) -> None:
    estimator._set_model(model, seen)
    estimator.n_iter_ = rounds if len(rounds) > 1 else rounds[0]
    estimator.dual_gap_ = np.array(gaps if len(gaps) > 1 else gaps[0], seen.dtype)[()]


def _dual_gap(moments: Moments, both: Floats, ssr: float, penalty: Penalty, alpha: float) -> float:
    """A bound on how far the objective of one target's double-double slopes is above its least."""
    ridge, lasso = (alpha * factors[0] for factors in penalty.per_feature(moments))
    coef, weight = both[0], moments.sums.weight
    gradient = algebra.gradient(moments.sums, penalty.fit_intercept, both.copy())[0]
    gradient -= ridge * coef
    pull = np.maximum(gradient, 0) if penalty.positive else abs(gradient)
    if not lasso:
        # Without any penalty there is no dual, and the squared gradient stands in.
        return float(pull @ pull / (2 * ridge or 1) / weight)
    # The residuals, shrunk by this much, are a feasible point of the dual problem.
    shrink = lasso / max(pull.max(), lasso)
    squares = ssr + ridge * coef @ coef
    gap = (1 - shrink) ** 2 * squares / 2 + lasso * abs(coef).sum() - shrink * coef @ gradient
    return max(float(gap / weight), 0.0)

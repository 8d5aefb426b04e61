"""``RidgeCV``."""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing, indexable  # documented, despite the underscore

from linreg_fast._core.errors import warn
from linreg_fast._core.libraries import is_older
from linreg_fast._core.types import Array, Floats
from linreg_fast._solvers import cv, penalised
from linreg_fast._solvers.many_features import Dual
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._base import Regressor, Seen
from linreg_fast.sklearn._least_squares import Ridge, ridge_model
from linreg_fast.sklearn._leave_one_out import leave_one_out
from linreg_fast.sklearn._rows import Samples, Selection, computing_dask
from linreg_fast.sklearn._splits import Split, routed, split_counts, split_moments

# The scores that the sums of the test rows are enough for.
FROM_MOMENTS = (None, "r2", "neg_mean_squared_error", "neg_root_mean_squared_error")


class _Fold(NamedTuple):
    test: Moments
    test_rows: Selection
    errors: Callable[[Floats], Floats]  # each target's mean squares, at its row of alphas
    fit: Callable[[Ridge], Ridge]  # on the training rows


class RidgeCV(Regressor, linear_model.RidgeCV):
    """Ridge regression with alpha chosen by cross-validation; by default, leave-one-out.

    Parameters and attributes are those of :class:`sklearn.linear_model.RidgeCV`. Leave-one-out
    takes two passes over the rows. It needs memory per row only with ``scoring`` or
    ``store_cv_results``. ``gcv_mode`` applies only to the rare input that goes to scikit-learn's
    solver.

    Examples
    --------
    >>> from linreg_fast.sklearn import RidgeCV
    >>> print(RidgeCV(alphas=[1, 0.1]).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).alpha_)
    0.1
    """

    @computing_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose alpha, and fit on all rows.

        ``params`` go to the splitter and the scorer, if metadata routing is on.
        """
        with self._fitting():
            rows = Samples.to_fit(self, X, y, sample_weight)
            alphas = penalised.as_alphas(self.alphas, "alphas")
            if self.cv is None and not alphas.all():
                raise ValueError(f"leave-one-out needs alphas above zero, not {self.alphas!r}")
            for name in "store_cv_results", "alpha_per_target":
                if self.cv is not None and getattr(self, name):
                    raise ValueError(f"cv!=None and {name}=True are incompatible")
            routes = routed(self, rows.weights, params)
            metadata = self._scorer_metadata(rows, routes)
            penalty = Penalty(None, self.fit_intercept)

            def wide(dual: Dual) -> None:
                if self.cv is None:
                    each = ((dual.matrix.weights @ e**2, e) for e in dual.leave_one_out(alphas))
                    self._leave_one_out(rows, alphas, each, metadata)
                else:
                    folds = (_of_dual(rows, dual, *s) for s in split_counts(rows, self.cv, routes))
                    self._search(rows, alphas, folds, metadata)
                seen = Seen.of(rows, dual.matrix.margins)
                found = dual.fit(penalised.per_target(self.alpha_, seen.moments))
                self._set_model(found.solution.model, seen)

            costly = rows.is_costly_to_search
            if not costly and rows.without_sums(penalty, wide):
                return self
            if costly or not rows.sums_fit:
                return super().fit(X, y, sample_weight=sample_weight, **params)
            if self.cv is None:
                total = rows.moments()
                per_row = self.scoring is not None or bool(self.store_cv_results)
                each = leave_one_out(rows, total, self.fit_intercept, alphas, per_row=per_row)
                self._leave_one_out(rows, alphas, each, metadata)
            else:
                total, splits = split_moments(rows, self.cv, routes)
                self._search(rows, alphas, (_of_sums(rows, penalty, s) for s in splits), metadata)
            model = ridge_model(total, self.fit_intercept, self.alpha_)
            self._set_model(model, Seen.of(rows, total))
            return self

    def _leave_one_out(
        self, rows: Samples, alphas: Floats, each: Iterable[Any], metadata: Mapping[str, Any]
    ) -> None:
        """``each`` has, by alpha, the targets' weighted squared errors and the rows' errors."""
        y, scored = rows.targets, self.scoring is not None
        separately = self.alpha_per_target and y.shape[1] > 1
        stored = np.empty((*y.shape, len(alphas)), rows.dtype) if self.store_cv_results else None
        scores = []
        for k, (squares, errors) in enumerate(each):
            if scored:
                values = y - errors
                scores.append(self._score_predictions(rows, values, separately, metadata))
            else:
                scores.append(-(squares if separately else squares.mean()) / len(rows))
            if stored is not None:
                weights = 1 if rows.weights is None else rows.weights[:, None]
                stored[..., k] = values if scored else weights * errors**2
        if stored is not None:
            self.cv_results_ = stored[:, 0] if rows.flat else stored
        self._choose(alphas, np.array(scores))

    def _score_predictions(
        self, rows: Samples, predictions: Floats, separately: bool, metadata: Mapping[str, Any]
    ) -> Any:
        scorer, y = get_scorer(self.scoring), rows.targets
        if separately:
            pairs = zip(predictions.T, y.T, strict=True)
            return [scorer(_AlreadyPredicted(), *pair, **metadata) for pair in pairs]
        shaped = predictions[:, 0] if rows.flat else predictions
        return scorer(_AlreadyPredicted(), shaped, rows.y, **metadata)

    def _search(
        self, rows: Samples, alphas: Floats, folds: Iterable[_Fold], metadata: Mapping[str, Any]
    ) -> None:
        # Without a penalty, only `Ridge` itself shares a slope among aliased columns.
        summed = all(alphas) and self.scoring in FROM_MOMENTS
        summed = summed and metadata.get("sample_weight") is rows.weights
        grids = np.tile(alphas, (rows.targets.shape[1], 1))
        # R² of a single row is undefined, and the scorer has its own way to say so.
        scores: list[Any] = [
            self._scores(fold.test, fold.errors(grids))
            if summed and fold.test.n_obs > 1
            else self._scores_of_rows(rows, fold, alphas, metadata)
            for fold in folds
        ]
        self._choose(alphas, np.mean(scores, axis=0))

    def _scores(self, test: Moments, mse: Floats) -> Floats:
        """By alpha, from each target's mean squared errors."""
        variance = test.squares[test.n_features :, None] / test.sums.weight
        if self.scoring == "neg_mean_squared_error":
            return -mse.mean(axis=0)
        if self.scoring == "neg_root_mean_squared_error":
            return -np.sqrt(mse).mean(axis=0)
        # For a constant target, scikit-learn's R² is 1 if it is met and 0 if not.
        return 1 - np.divide(mse, variance, out=np.sign(mse), where=variance > 0).mean(axis=0)

    def _scores_of_rows(
        self, rows: Samples, fold: _Fold, alphas: Floats, metadata: Mapping[str, Any]
    ) -> list[float]:
        def tested(values: Any) -> Any:
            per_row = np.shape(values)[:1] == (len(rows),)
            return _safe_indexing(indexable(values)[0], fold.test_rows) if per_row else values

        scorer = get_scorer(self.scoring or "r2")
        X, y = tested(rows.X), tested(rows.y)
        own = {name: tested(values) for name, values in metadata.items()}
        inputs = {name: value for name, value in vars(self).items() if name.endswith("_in_")}
        scores = []
        for alpha in alphas:
            ridge = Ridge(alpha, fit_intercept=self.fit_intercept)
            ridge.__dict__.update(inputs)
            scores.append(scorer(fold.fit(ridge), X, y, **own))
        return scores

    def _choose(self, alphas: Floats, scores: Floats) -> None:
        """The first alpha of the best score; one per target if ``scores`` has a column each."""
        best = np.argmax(np.where(np.isnan(scores), -np.inf, scores), axis=0)
        self.alpha_ = alphas[best]
        self.best_score_ = np.take_along_axis(scores, best[None], axis=0)[0]

    def _scorer_metadata(self, rows: Samples, routes: Any) -> Mapping[str, Any]:
        if routes is not None and self.scoring is not None:
            return routes["scorer"]["score"]
        if rows.weights is None:
            return {}
        if routes is None and self.cv is not None and is_older("sklearn", "1.7"):
            return {}  # its grid search gives weights to the fits alone
        if self.scoring is not None and not _takes_weights(get_scorer(self.scoring)):
            warn(
                f"scoring={self.scoring!r} takes no sample_weight, so it is unweighted", UserWarning
            )
            return {}
        return {"sample_weight": rows.weights}


def _of_sums(rows: Samples, penalty: Penalty, split: Split) -> _Fold:
    errors = functools.partial(cv.held_out_errors, split.train, split.test, penalty)
    seen = Seen.of(rows, split.train)
    return _Fold(split.test, split.test_rows, errors, lambda ridge: ridge._adopt(seen))


def _of_dual(rows: Samples, whole: Dual, train: Array, test: Array) -> _Fold:
    dual = Dual(whole.matrix.weighted(train), whole.penalty, whole)
    tested, positions = whole.matrix.weighted(test), np.arange(len(rows)).repeat(test)
    errors = functools.partial(dual.errors, tested.weights, np.arange(len(dual.y)))
    return _Fold(tested.margins, positions, errors, lambda ridge: ridge._adopt_dual(rows, dual))


class _AlreadyPredicted(RegressorMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator and features, score ready-made predictions."""

    def predict(self, X: Floats) -> Floats:
        return X


def _takes_weights(scorer: Any) -> bool:
    # What `make_scorer` returns accepts any keyword, and hands it to the metric.
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters
    return "sample_weight" in parameters or any(
        p.kind is p.VAR_KEYWORD for p in parameters.values()
    )

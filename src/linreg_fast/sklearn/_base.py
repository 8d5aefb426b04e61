"""What the estimators share: fitting all or nothing, predicting, and adding rows."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator

from linreg_fast._core.types import Array
from linreg_fast._storage import payloads
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._rows import Samples, check_unmasked, computing_dask


@dataclass(frozen=True, eq=False)
class Seen:
    """The rows fitted so far, and what decides the shapes and dtypes of the attributes."""

    moments: Moments
    n_rows: int  # those of weight zero included
    dtype: np.dtype[Any]
    flat: bool  # y was 1-D
    is_sparse: bool
    least_alpha: float = 0.0  # below it, the sums are not accurate enough

    @classmethod
    def of(cls, rows: Samples, moments: Moments) -> "Seen":
        return cls(moments, len(rows), rows.dtype, rows.flat, rows.is_sparse)

    def merged(self, other: "Seen") -> "Seen":
        return Seen(
            self.moments.merged(other.moments),
            self.n_rows + other.n_rows,
            np.promote_types(self.dtype, other.dtype),
            self.flat,
            self.is_sparse and other.is_sparse,
            max(self.least_alpha, other.least_alpha),
        )


# The private attributes, which a pickle holds as payloads.
PRIVATE = {"_model": Linear, "_seen": Seen}
payloads.WRITERS[np.dtype], payloads.READERS[np.dtype[Any]] = str, lambda name, _: np.dtype(name)


class Regressor(BaseEstimator, metaclass=ABCMeta):
    """Goes before a scikit-learn class among the bases, so that ``super()`` is the fallback."""

    # Attributes that only some fits set, and that must not outlive theirs.
    _optional = ("_model", "_seen", "rank_", "singular_", "cv_results_")

    @computing_dask
    def predict(self, X: Any) -> Array:
        """The model's values on the rows of X: (n_samples,) or (n_samples, n_targets)."""
        model = self._current_model()
        if model is None or sparse.issparse(X):
            check_unmasked(X, "X")
            return super().predict(X)
        rows = Samples.to_predict(self, X)
        values = rows.predictions(model).reshape(len(rows), *self.coef_.shape[:-1])
        single = np.promote_types(rows.given_dtype, self.coef_.dtype) == np.float32
        return values.astype(np.float32) if single else values

    @computing_dask
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictions for X."""
        return super().score(X, y, sample_weight)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {name: payloads.write(state[name]) for name in PRIVATE.keys() & state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        declared = (name for name in PRIVATE if isinstance(state.get(name), dict))
        super().__setstate__(state | {n: payloads.read(state[n], PRIVATE[n], {}) for n in declared})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters, and undo every change to the estimator if the fit fails."""
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        before = dict(vars(self))
        try:
            for name in self._optional:
                self.__dict__.pop(name, None)
            if isinstance(splits := before.get("cv"), Iterator):
                self.cv = list(splits)  # if one route gives up half way, the next needs them too
            yield
            if splits is not None:
                self.cv = splits
        except BaseException:
            self.__dict__ = before
            raise

    def _set_model(self, model: Linear, seen: Seen, *, keep_axis: bool = False) -> None:
        """With ``keep_axis``, a y of one column gives ``coef_`` one row."""
        coef, intercept = model.coef[0].astype(seen.dtype), model.intercept[0].astype(seen.dtype)
        self._model = model
        self.coef_ = coef[0] if seen.flat or (len(coef) == 1 and not keep_axis) else coef
        self.intercept_ = (intercept[0] if seen.flat else intercept) if self.fit_intercept else 0.0

    def _current_model(self) -> Linear | None:
        """The fit in double-double, unless the user has since changed its rounded copies.

        Far from zero, the intercept cancels most of the digits that ``intercept_`` can hold.
        """
        model: Linear | None = getattr(self, "_model", None)
        if model is None or not isinstance(getattr(self, "coef_", None), np.ndarray):
            return None
        dtype = self.coef_.dtype
        same = (
            dtype.kind == "f"
            and np.array_equal(np.atleast_2d(self.coef_), model.coef[0].astype(dtype))
            and np.size(self.intercept_) in (1, model.n_targets)
            and (self.intercept_ == model.intercept[0].astype(dtype)).all()
        )
        return model if same else None


class Incremental(Regressor):
    """A regressor that needs nothing of the rows but their moments, and so can add to them."""

    @computing_dask
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit on these rows alone, in one pass. X is neither copied nor changed."""
        with self._fitting():
            rows = Samples.to_fit(self, X, y, sample_weight)
            if self._fit_wide(rows):
                return self
            if self._hands_over(rows):
                return super().fit(X, y, sample_weight=sample_weight)
            return self._adopt(self._seen_in_fit(rows))

    @computing_dask
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those of earlier calls to ``fit`` and ``partial_fit``, and solve again.

        The result is that of one ``fit`` on all the rows. If the call fails, nothing changes.

        >>> from linreg_fast.sklearn import LinearRegression
        >>> model = LinearRegression().fit([[0]], [1]).partial_fit([[1]], [3])
        >>> model.coef_.round(6).tolist()
        [2.0]
        """
        before: Seen | None = getattr(self, "_seen", None)
        if before is None and hasattr(self, "coef_"):
            raise ValueError(
                "partial_fit cannot continue this fit: its input was wide, so it keeps no sums. "
                "Pass the first rows to partial_fit too, on a clone of this estimator."
            )
        with self._fitting():
            rows = Samples.to_fit(self, X, y, sample_weight, reset=before is None)
            seen = Seen.of(rows, rows.moments())
            return self._adopt(before.merged(seen) if before else seen)

    def _fit_wide(self, rows: Samples) -> bool:
        """Fit without the sums, if that pays. Says whether it did."""
        return False

    def _seen_in_fit(self, rows: Samples) -> Seen:
        return Seen.of(rows, rows.moments())

    def _hands_over(self, rows: Samples) -> bool:
        return not rows.sums_fit

    def _adopt(self, seen: Seen) -> Self:
        seen.moments.check_solvable()
        self._solve(seen)
        self._seen = seen
        return self

    @abstractmethod
    def _solve(self, seen: Seen) -> None:
        """Set the fitted attributes."""

"""An estimator's input: checked by scikit-learn's rules, but neither copied nor scanned."""

import functools
import inspect
import numbers
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, ParamSpec

import numpy as np
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array, check_consistent_length
from sklearn.utils.validation import validate_data

from linreg_fast._core.chunks import Chunk
from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a
from linreg_fast._core.types import Array, Floats, T
from linreg_fast._passes.folds import selected_moments
from linreg_fast._passes.gram import accumulate
from linreg_fast._passes.predicting.predictor import Predictor
from linreg_fast._solvers import many_features
from linreg_fast._solvers.penalised import ALWAYS_NARROW, Penalty
from linreg_fast._sources.arrays import from_batch
from linreg_fast._sources.designs import make_batch
from linreg_fast._sources.distributed import is_dask
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, check_width, numbered

Selection = slice | Array
Arguments = ParamSpec("Arguments")

# Our search costs the cube of a sparse X's shorter side, and an iterative solver in proportion to
# the stored values. That is tens of times quicker once the cube is this many times their count...
CUBE_PER_STORED_VALUE = 5000
# ...which is worth its lost digits only beyond this length, where a search takes seconds.
ALWAYS_SEARCHED = 1000


@dataclass(frozen=True, eq=False)
class Samples:
    """Features, and for fitting also targets and weights, whose values no one has looked at."""

    X: Any  # an array, a sparse matrix or a frame
    blocks: list[Any]  # X itself, or the columns of a frame
    y: Array | None
    weights: Array | None

    @classmethod
    def to_fit(
        cls, estimator: Any, X: Any, y: Any, weights: Any, *, reset: bool = True
    ) -> "Samples":
        """Also record X's width and names on the estimator, or check them against its own."""
        X_checked, blocks = _features(estimator, X)
        validate_data(estimator, X, y, reset=reset, skip_check_array=True)
        y = _as_numbers(estimator, y, "y", ensure_2d=False)
        check_consistent_length(X_checked, y)
        return cls(X_checked, blocks, y, _weights(estimator, weights, len(y)))

    @classmethod
    def to_predict(cls, estimator: Any, X: Any) -> "Samples":
        rows = cls(*_features(estimator, X), None, None)
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return rows

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def n_features(self) -> int:
        return int(self.X.shape[1])

    @property
    def targets(self) -> Array:
        """y with a column per target."""
        assert self.y is not None
        return self.y.reshape(len(self), -1)

    @property
    def flat(self) -> bool:
        """Whether y is 1-D."""
        return self.y is not None and self.y.ndim == 1

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.X))

    @property
    def given_dtype(self) -> np.dtype[Any]:
        return np.result_type(*{block.dtype for block in self.blocks})

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of the fitted attributes."""
        return np.dtype(np.float32 if self.given_dtype == np.float32 else np.float64)

    @property
    def sums_fit(self) -> bool:
        return many_features.sums_fit(self.n_features, self.targets.shape[1])

    @property
    def is_costly_to_search(self) -> bool:
        side = min(self.X.shape)
        large = self.is_sparse and side > ALWAYS_SEARCHED
        return bool(large and side**3 > CUBE_PER_STORED_VALUE * self.X.nnz)

    def without_sums(self, penalty: Penalty, work: Callable[[Any], object]) -> bool:
        """Do the work on a route with no p² sums, if one pays and can. Says whether it did."""
        if self.n_features <= ALWAYS_NARROW:
            return False
        names, whole = self.schema.features, len(self.blocks) == 1
        X = self.X if whole else dict(zip(names, self.blocks, strict=True))
        request = Request(X, self.targets, weights=self.weights, progress=False)

        def of_matrix(matrix: Any) -> bool:
            work(many_features.route_for(matrix, penalty))
            return True

        with suppress(many_features.OutOfReachError), self.naming_bad_values():
            return bool(many_features.without_sums(request, penalty, of_matrix, wants_sums=True))
        return False

    @property
    def schema(self) -> Schema:
        n_targets = 0 if self.y is None else self.targets.shape[1]
        return Schema(
            numbered("x", self.n_features),
            numbered("y", n_targets),
            several_targets=True,
            weights_type=None if self.weights is None else "analytic",
        )

    def source(self, chosen: slice | None = None) -> Source:
        """All rows, or a run of them."""
        if self.is_sparse:
            return self._sparse_source(chosen)
        whole = self._batch
        return from_batch(whole if chosen is None else whole.rows(chosen.start, chosen.stop))

    def moments(self, chosen: Selection | None = None) -> Moments:
        """The moments of all rows, or of some."""
        check_width(self.n_features, self.targets.shape[1])
        with self.naming_bad_values():
            if chosen is None or isinstance(chosen, slice):
                return accumulate(self.source(chosen))
            if self.is_sparse:
                return accumulate(self._sparse_source(chosen))
            return selected_moments(self._batch, chosen)

    def predictions(self, model: Linear) -> Floats:
        """The model's values, (n_rows, n_targets)."""
        features = Samples(self.X, self.blocks, None, None)
        schema = Schema((), numbered("y", model.n_targets), several_targets=True)
        with self.naming_bad_values():
            return Predictor(schema, model).predictions(features.source())

    def residuals(self, model: Linear) -> Floats:
        """y less the model's values, (n_rows, n_targets), subtracted before they are rounded."""
        return Predictor(self.schema, model).residuals(self.source())

    def taken(self, positions: list[int]) -> "Samples":
        """A copy of some rows."""
        X = _safe_indexing(self._csr if self.is_sparse else self.X, positions)
        weights = None if self.weights is None else self.weights[positions]
        return Samples(X, _plain_columns(X) or [X], self.targets[positions], weights)

    @contextmanager
    def naming_bad_values(self) -> Iterator[None]:
        """When a kernel meets a bad value, say so in the words that scikit-learn's users know."""
        try:
            yield
        except DataError:
            for first_column, block in enumerate(self.blocks):
                _check_finite(block, "X", first_column)
            for name, values in ("y", self.y), ("sample_weight", self.weights):
                if values is not None:
                    _check_finite(values, name)
            if self.weights is not None and self.weights.min() < 0:
                raise DataError(
                    "Negative values in data passed to `sample_weight`. "
                    f"One is in row {self.weights.argmin()}."
                ) from None
            raise

    @functools.cached_property
    def _batch(self) -> Batch:
        arrays = [*self.blocks, *(a for a in (self.y, self.weights) if a is not None)]
        return make_batch(arrays, {}, self.schema, Chunk({}, len(self), thread_count()))

    @functools.cached_property
    def _csr(self) -> Any:
        return self.X.tocsr()

    def _sparse_source(self, chosen: Selection | None) -> Source:
        arrays = self._csr, None if self.y is None else self.targets, self.weights
        X, y, weights = (a if a is None or chosen is None else a[chosen] for a in arrays)
        return open_source(Request(X, y, weights=weights, needs_y=y is not None, progress=False))


def computing_dask(method: Callable[Arguments, T]) -> Callable[Arguments, T]:
    """Give an estimator's method its Dask arguments in memory.

    scikit-learn computes them one by one, which after a shuffle can pair X with the wrong y.
    """

    @functools.wraps(method)
    def with_rows(*args: Arguments.args, **kwargs: Arguments.kwargs) -> T:
        if not any(map(is_dask, (*args, *kwargs.values()))):
            return method(*args, **kwargs)
        from linreg_fast._sources.distributed.dask_arrays import in_memory  # imports Dask

        given = inspect.signature(method).bind(*args, **kwargs).arguments
        given |= given.pop("params", {})
        per_row = {name: v for name, v in given.items() if is_dask(v) or hasattr(v, "__len__")}
        return method(**given | in_memory(per_row))  # type: ignore[call-arg]

    return with_rows


def check_unmasked(values: Any, name: str) -> None:
    """scikit-learn drops a mask, and with it would fit the values underneath."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise DataError(f"Input {name} has masked values, which count as NaN. Drop or fill them.")


def _features(estimator: Any, X: Any) -> tuple[Any, list[Any]]:
    columns = _plain_columns(X)
    if columns:
        return X, columns
    X = _as_numbers(estimator, X, "X", accept_sparse=["csr", "csc", "coo"])
    return X, [X]


def _plain_columns(X: Any) -> list[Array]:
    """Views of the columns of a pandas or Polars frame of numbers; none for anything else."""
    if is_a(X, "polars", "DataFrame") and all(dtype.is_numeric() for dtype in X.dtypes):
        columns = [column.to_numpy() for column in X.iter_columns()]
    elif is_a(X, "pandas", "DataFrame") and all(_is_real(dtype) for dtype in X.dtypes):
        columns = [column.to_numpy() for _, column in X.items()]
    else:
        return []
    return columns if len(X) and all(_is_real(column.dtype) for column in columns) else []


def _is_real(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def _as_numbers(estimator: Any, values: Any, name: str, **rules: Any) -> Any:
    """``values`` as they are if the kernels can read them, or else as floats."""
    check_unmasked(values, name)
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "mM" and np.isnat(values).any():
        raise DataError(f"Input {name} contains NaT, which counts as NaN.")
    checked = check_array(
        values,
        dtype=None if _is_real(dtype) else [np.float64, np.float32],
        ensure_all_finite=False,
        estimator=estimator,
        input_name=name,
        **rules,
    )
    return checked if sparse.issparse(checked) else np.asarray(checked)


def _weights(estimator: Any, weights: Any, n_rows: int) -> Array | None:
    if weights is None:
        return None
    if isinstance(weights, numbers.Real):
        return np.broadcast_to(float(weights), n_rows)
    weights = _as_numbers(estimator, weights, "sample_weight", ensure_2d=False)
    if weights.shape != (n_rows,):
        raise DataError(
            f"sample_weight must be a scalar or have shape ({n_rows},), not {weights.shape}"
        )
    return weights


def _check_finite(values: Any, name: str, first_column: int = 0) -> None:
    if hasattr(values, "tocoo"):
        stored = values.tocoo()
        bad = ~np.isfinite(stored.data)
        found, rows, columns = stored.data[bad], stored.row[bad], stored.col[bad]
    else:
        values = values.reshape(len(values), -1)
        rows, columns = np.nonzero(~np.isfinite(values))
        found = values[rows[:1], columns[:1]]
    if len(found):
        what = "NaN" if np.isnan(found[0]) else "infinity"
        column = f", column {first_column + columns[0]}" if name == "X" else ""
        raise DataError(f"Input {name} contains {what}. One is in row {rows[0]}{column}.") from None

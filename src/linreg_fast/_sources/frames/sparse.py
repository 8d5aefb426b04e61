"""SciPy's sparse matrices. Features are read as they are stored; anything else is made dense."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers
from linreg_fast._native import entries
from linreg_fast._sources.sliceable import Sliceable

INDEX_TYPES = {np.dtype(np.int32), np.dtype(np.int64)}


def is_sparse(value: Any) -> bool:
    return is_a(value, "scipy.sparse", "sparray", "spmatrix")


def is_sparse_frame(frame: Any) -> bool:
    """Whether it is pandas', and all its columns leave out zeros and have one dtype of SciPy's."""
    if not (is_a(frame, "pandas", "DataFrame") and frame.shape[1] > 1 and len(frame)):
        return False
    kind = frame.iloc[:, 0].dtype
    if not (is_a(kind, "pandas", "SparseDtype") and kind.kind in "fiub" and kind.subtype != "f2"):
        return False
    return {kind.fill_value} == {0} and set(frame.dtypes) == {kind}


@dataclass(frozen=True)
class CsrSlice:
    """Consecutive rows of a CSR matrix that has no column twice in a row."""

    matrix: Any
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def for_kernels(self, n_features: int) -> tuple[Array, entries.Entries]:
        """Columns of zeros, and what fills them, as the first of so many features."""
        matrix, widths = self.matrix, (self.matrix.shape[1], n_features)
        zeros = np.broadcast_to(np.zeros((), matrix.dtype), (len(self), widths[0]))
        starts = matrix.indptr[self.start : self.stop + 1]
        try:
            return zeros, entries.of_sparse_rows(starts, matrix.indices, matrix.data, *widths)
        except ValueError as error:
            raise DataError(f"the sparse matrix is damaged: {error}") from None


def sliceable_sparse(matrix: Any, name: str, most_dimensions: int) -> Sliceable:
    if matrix.ndim > most_dimensions:
        raise DataError(f"{name} has too many dimensions: its shape is {matrix.shape}")
    flat = matrix.ndim == 1
    # In any format but CSR, each slice of rows would search all the entries.
    rows = (matrix.reshape((matrix.shape[0], 1)) if flat else matrix).tocsr()

    def read(start: int, stop: int) -> Array:
        block = as_numbers(rows[start:stop].toarray(), name)
        return block[:, 0] if flat else block

    return Sliceable(matrix.shape, read)


def sliceable_features(matrix: Any, name: str) -> Sliceable:
    """A sparse X, as :class:`CsrSlice`."""
    if matrix.ndim != 2 or not min(matrix.shape):
        return sliceable_sparse(matrix, name, 2)
    rows = matrix.tocsr()
    as_numbers(rows.data, name)
    in_place = _is_canonical(rows)

    def read(start: int, stop: int) -> Any:
        if in_place:
            return CsrSlice(rows, start, stop)
        copy = rows[start:stop]
        copy.sum_duplicates()
        return CsrSlice(copy, 0, stop - start)

    return Sliceable(matrix.shape, read, in_place, stored=2 * rows.nnz // rows.shape[0] + 1)


def _is_canonical(rows: Any) -> bool:
    """Whether each row's columns ascend. SciPy caches its answer even if the arrays then change."""
    starts = rows.indptr
    if len(starts) != rows.shape[0] + 1 or {starts.dtype, rows.indices.dtype} - INDEX_TYPES:
        raise DataError("the sparse matrix is damaged: its indices have the wrong length or type")
    if starts[0] < 0 or starts[-1] > len(rows.indices) or (starts[1:] < starts[:-1]).any():
        raise DataError("the sparse matrix is damaged: its rows lie outside its arrays")
    common = np.result_type(starts, rows.indices)
    return entries.are_ascending(*(np.ascontiguousarray(a, common) for a in (starts, rows.indices)))

"""SciPy's sparse matrices, made dense a block of rows at a time."""

from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a
from linreg_fast._core.types import Array
from linreg_fast._core.values import as_numbers
from linreg_fast._sources.sliceable import Sliceable


def is_sparse(value: Any) -> bool:
    return is_a(value, "scipy.sparse", "sparray", "spmatrix")


def sliceable_sparse(matrix: Any, name: str, most_dimensions: int) -> Sliceable:
    if matrix.ndim > most_dimensions:
        raise DataError(f"{name} has too many dimensions: its shape is {matrix.shape}")
    flat = matrix.ndim == 1
    # A slice of rows takes any other format a search through all of its entries.
    rows = (matrix.reshape((matrix.shape[0], 1)) if flat else matrix).tocsr()

    def read(start: int, stop: int) -> Array:
        block = as_numbers(rows[start:stop].toarray(), name)
        return block[:, 0] if flat else block

    return Sliceable(matrix.shape, read)

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Entries:
    most: int
    of_cell: NDArray[np.int32] | None
    fills: NDArray[np.bool_]
    valued: NDArray[np.bool_]
    share: NDArray[np.float64]
    need_columns: NDArray[np.bool_]
    per_row: int

def of_terms(
    terms: Sequence[tuple[NDArray[Any], NDArray[np.int32], NDArray[Any] | None]],
    n_features: int,
    cells: NDArray[np.int32] | None = ...,
) -> Entries: ...
def of_sparse_rows(
    starts: NDArray[Any],
    features: NDArray[Any],
    values: NDArray[Any],
    n_sparse: int,
    n_features: int,
) -> Entries: ...
def are_ascending(starts: NDArray[Any], features: NDArray[Any]) -> bool: ...

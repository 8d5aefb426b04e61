import numpy as np
from numpy.typing import NDArray

SORTED_VALUES: int

def sorted_places(
    codes: NDArray[np.int32], n_labels: int, n_threads: int = ...
) -> tuple[NDArray[np.int64] | None, NDArray[np.int32], NDArray[np.int64]]: ...

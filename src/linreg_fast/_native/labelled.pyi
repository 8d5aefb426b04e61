import numpy as np
from numpy.typing import NDArray

def sorted_places(
    codes: NDArray[np.int32], n_labels: int
) -> tuple[NDArray[np.int64] | None, NDArray[np.int64]]: ...

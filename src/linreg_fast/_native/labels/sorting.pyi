from typing import Any

import numpy as np
from numpy.typing import NDArray

def sorted_rows(
    codes: NDArray[np.int32], n_labels: int, n_threads: int, places: bool
) -> tuple[NDArray[np.int64] | None, Any, NDArray[np.int64]]: ...

import numpy as np
from numpy.typing import NDArray

SORTED_VALUES: int

class LabelledPass:
    def merge_into(
        self, into: NDArray[np.float64], codes: NDArray[np.int32], other: NDArray[np.float64]
    ) -> None: ...

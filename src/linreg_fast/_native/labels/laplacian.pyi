import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.labels.schur import Schur

class LaplacianFactor:
    def __init__(
        self, schur: Schur, effect: int, first: int, stop: int, most_bytes: int
    ) -> None: ...
    def solve(self, values: NDArray[np.float64]) -> None: ...

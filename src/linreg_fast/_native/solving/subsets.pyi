import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.sums import Sums

class Search:
    def __init__(
        self,
        sums: Sums,
        fit_intercept: bool,
        limits: NDArray[np.float64],
        most: int,
        exhaustive: bool,
    ) -> None: ...
    def run(self) -> list[list[int]]: ...

import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.sums import Sums

MAX_ERROR_GAIN: float

class Gains:
    total: float
    of_targets: float
    factor: NDArray[np.float64] | None
    scale: NDArray[np.float64]
    scaled_factor: NDArray[np.float64]

def error_gain(sums: Sums) -> float: ...
def gains(
    sums: Sums, n_threads: int = ..., sample: bool = ..., ridge: NDArray[np.float64] | None = ...
) -> Gains: ...

import numpy as np
from numpy.typing import NDArray

def factor_block(
    block: NDArray[np.float64], probes: NDArray[np.float64], max_gain: float
) -> NDArray[np.bool_]: ...

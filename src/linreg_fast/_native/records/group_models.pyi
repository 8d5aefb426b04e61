import numpy as np
from numpy.typing import NDArray

from linreg_fast._sums.aliasing import Probing
from linreg_fast._sums.small_fits import SmallFit

_Floats = NDArray[np.float64]

def solve(
    fit: SmallFit,
    probing: Probing,
    records: _Floats,
    target: int,
    start: int,
    stop: int,
    out: _Floats,
) -> None: ...
def evaluate(
    models: _Floats, codes: NDArray[np.int32], hi: _Floats, lo: _Floats, out: _Floats
) -> None: ...

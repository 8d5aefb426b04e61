import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.table import Table
from linreg_fast._sums.aliasing import Probing
from linreg_fast._sums.small_fits import SmallFit

_Floats = NDArray[np.float64]

SPARE: int

def solve(
    fit: SmallFit, probing: Probing | None, records: _Floats, start: int, stop: int, out: _Floats
) -> None: ...
def evaluate(
    models: _Floats, table: Table, codes: NDArray[np.int32], out: _Floats, n_threads: int
) -> None: ...

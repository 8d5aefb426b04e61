import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._sums.model import Linear

SMALLEST_SQUARES: float
LARGEST_SQUARES: float
MIN_SLACK: float
MAX_SQUARED_MEAN: float
INVOLVED: float
LEVEL_TOLERANCE: float
NUMBERS: int
LEVELS: int
LEVELS_AND_NUMBERS: int
BLOCK_ROWS: int

def gram(
    table: Table,
    exact: bool,
    task_rows: int = ...,
    n_threads: int = ...,
    unshifted: NDArray[np.bool_] | None = ...,
) -> Sums: ...
def read(table: Table) -> NDArray[np.float64]: ...
def read_into(
    table: Table,
    start: int,
    hi: NDArray[np.float64],
    lo: NDArray[np.float64] | None = ...,
    checked: bool = ...,
    n_threads: int = ...,
) -> NDArray[np.float64]: ...
def predict(
    table: Table,
    start: int,
    linear: Linear,
    out: NDArray[np.float64],
    bounds: NDArray[np.float64] | None = ...,
    task_rows: int = ...,
    n_threads: int = ...,
    only_summed: bool = ...,
) -> NDArray[np.int64]: ...

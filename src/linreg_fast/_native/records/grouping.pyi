import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.labels.labelled import LabelledPass
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._sums.small_fits import Estimates, SmallFit

_Floats = NDArray[np.float64]

def record_size(n_columns: int, n_targets: int = 1, n_by_code: int = 0) -> int: ...
def total_count(records: _Floats) -> float: ...

class Grouping(LabelledPass):
    def __init__(self, n_columns: int, n_by_code: int, n_shared: int, n_targets: int) -> None: ...
    def records(
        self, table: Table, codes: NDArray[np.int32], n_groups: int, n_threads: int
    ) -> tuple[_Floats, _Floats]: ...

def of_targets(records: _Floats, n_features: int, bundle: range, part: range) -> _Floats: ...
def spread(by_code: NDArray[np.bool_], n_targets: int, narrow: _Floats, wide: _Floats) -> None: ...
def solve(
    fit: SmallFit,
    records: _Floats,
    n_shared: int,
    order: NDArray[np.int64],
    start: int,
    stop: int,
    estimates: Estimates,
) -> int: ...
def as_sums(n_features: int, record: _Floats) -> Sums: ...

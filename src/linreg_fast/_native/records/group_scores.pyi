import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.labels.labelled import LabelledPass
from linreg_fast._native.table import Table

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

SERIES: int
CELLS: int
PRODUCTS: int

class GroupScorer(LabelledPass):
    size: int
    def __init__(
        self, models: _Floats, sigma: _Floats, lags: NDArray[np.int64], power: int, adds: int
    ) -> None: ...
    def sum_rows(
        self, table: Table, codes: _Codes, groups: _Codes, n_threads: int
    ) -> tuple[_Floats, _Floats]: ...
    def add_cells(
        self, cells: _Floats, groups: _Codes, order: NDArray[np.int64] | None, series: _Floats
    ) -> None: ...
    def products(self, series: _Floats) -> _Floats: ...

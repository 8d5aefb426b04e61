import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.table import Table
from linreg_fast._sums.model import Linear, Whitening

_Floats = NDArray[np.float64]

def project(
    table: Table,
    start: int,
    stop: int,
    linear: Linear,
    whitening: Whitening,
    inverse: _Floats | None = ...,
) -> _Floats: ...
def sparse_rows(
    table: Table, start: int, stop: int, whitening: Whitening
) -> tuple[_Floats, NDArray[np.int64], NDArray[np.int64]]: ...
def moving_sums(values: _Floats, width: int) -> _Floats: ...
def cluster_width(n_features: int, n_targets: int, products: bool) -> int: ...

class Scorer:
    def __init__(
        self, table: Table, linear: Linear, whitening: Whitening, scale: _Floats
    ) -> None: ...
    def by_row(
        self, outer: bool, leverage_power: int, alone: NDArray[np.uint8] | None, n_threads: int
    ) -> _Floats: ...
    def by_cluster(
        self,
        codes: NDArray[np.int32],
        n_clusters: int,
        products: bool,
        steps: _Floats | None,
        levels: _Floats | None,
        unit_size: float,
        inverse: _Floats | None,
        bounds: _Floats | None,
        n_threads: int,
    ) -> tuple[_Floats, _Floats]: ...

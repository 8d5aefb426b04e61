import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

def singleton_cells(
    codes: _Codes, counts: _Floats | None, left_by_effect: list[_Floats]
) -> NDArray[np.int64]: ...
def connected_sets(
    first: _Codes, second: _Codes, n_first: int, n_second: int, n_used: int
) -> tuple[_Codes, _Codes] | None: ...
def peeled(
    totals: NDArray[np.float64],
    places: NDArray[np.int64],
    owners: NDArray[np.int64],
    weights: NDArray[np.float64],
) -> NDArray[np.float64]: ...
def clusters_of_levels(
    levels: NDArray[np.int32], clusters: NDArray[np.int32], n_levels: int
) -> tuple[NDArray[np.int32], int, int]: ...

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
_Codes = NDArray[np.int32]

MAX_SLOPES: int

def merge_slopes(
    into: _Floats, codes: _Codes, other: _Floats, origins: _Floats, theirs: _Floats, q: int
) -> None: ...
def orthogonalise(
    totals: _Floats, origins: _Floats, q: int
) -> tuple[_Floats, NDArray[np.bool_]]: ...
def by_level(matrices: _Floats, codes: _Codes, values: _Floats) -> _Floats: ...

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

def descend(
    gram: _Floats,
    ridge: _Floats,
    lasso: _Floats,
    positive: bool,
    coef: _Floats,
    gradient: _Floats,
    tolerance: float,
    max_sweeps: int,
) -> int: ...

import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.sums import Sums

_Floats = NDArray[np.float64]

UNRESOLVED: float

def inverse_factor(sums: Sums, fit_intercept: bool) -> tuple[_Floats, _Floats, float, bool]: ...
def alias_limits(sums: Sums, roundoffs: _Floats) -> tuple[_Floats, bool]: ...
def are_aliased(
    sums: Sums, fit_intercept: bool, vectors: _Floats, limit_array: _Floats
) -> NDArray[np.bool_]: ...
def eliminate(
    sums: Sums, fit_intercept: bool, limit_array: _Floats
) -> tuple[_Floats, _Floats, _Floats, float, _Floats]: ...

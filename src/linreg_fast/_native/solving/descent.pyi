import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Descent:
    def __init__(self, products: _Floats, positive: bool) -> None: ...
    def approach(self, ridge: _Floats, lasso: _Floats, coef: _Floats) -> bool: ...

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Schur:
    def __init__(
        self,
        codes: Sequence[NDArray[np.int32]],
        sizes: Sequence[int],
        weights: _Floats | None,
        anchor_weights: _Floats,
        multipliers: Sequence[_Floats | None],
        pitch: int,
        n_threads: int,
    ) -> None: ...
    def multiply(self, values: _Floats) -> _Floats: ...
    def fit(self, means: _Floats, values: _Floats | None, anchor: _Floats) -> _Floats: ...

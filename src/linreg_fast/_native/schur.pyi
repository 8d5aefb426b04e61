from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class Schur:
    starts: NDArray[np.int64]
    def __init__(
        self,
        codes: NDArray[np.int32],
        sizes: Sequence[int],
        anchor: int,
        weights: _Floats | None,
        anchor_weights: _Floats,
        pitch: int,
    ) -> None: ...
    def multiply(self, start: int, stop: int, values: _Floats, out: _Floats) -> None: ...
    def fit(
        self,
        start: int,
        stop: int,
        means: _Floats,
        values: _Floats | None,
        anchor: _Floats,
        out: _Floats,
    ) -> None: ...

from typing import Any

import numpy as np
from numpy.typing import NDArray

_Positions = NDArray[np.int64]

class Order:
    rows: _Positions | None
    codes: NDArray[np.int32]
    times: NDArray[Any] | None
    flags: NDArray[np.uint8]
    last: _Positions
    def __init__(self, codes: NDArray[np.int32], times: NDArray[Any] | None) -> None: ...
    def source_rows(self, positions: _Positions) -> _Positions: ...
    def stretches(self) -> NDArray[np.int32]: ...
    def leads(self, n_history: int) -> _Positions | None: ...
    def still_needed(self, first: _Positions, leads: _Positions | None) -> _Positions: ...

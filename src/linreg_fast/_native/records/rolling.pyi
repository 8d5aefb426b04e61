from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._sums.small_fits import Estimates, SmallFit

_Floats = NDArray[np.float64]
_Positions = NDArray[np.int64]

NEW_GROUP: int
TIED: int

def record_size(n_features: int) -> int: ...
def starts_by_count(flags: NDArray[np.uint8], length: int, expanding: bool) -> _Positions: ...
def starts_by_time(flags: NDArray[np.uint8], times: NDArray[Any], span: float) -> _Positions: ...

class Series:
    def __init__(
        self,
        fit: SmallFit,
        hi: _Floats,
        lo: _Floats | None,
        weighted: bool,
        frequency: bool,
        timed: bool,
        n_history: int,
        order: _Positions | None,
        codes: NDArray[np.int32] | None,
        flags: NDArray[np.uint8],
        first: _Positions | None,
        decay: _Floats | None,
    ) -> None: ...
    def slide(
        self,
        target: int,
        lead: int,
        start: int,
        stop: int,
        longest: int,
        estimates: Estimates,
        checkpoint: Callable[[], None],
    ) -> int: ...
    def expand(
        self,
        target: int,
        start: int,
        stop: int,
        running: _Floats,
        carried: _Floats,
        estimates: Estimates | None,
        checkpoint: Callable[[], None],
    ) -> int: ...

def longest(first: NDArray[np.int64]) -> int: ...

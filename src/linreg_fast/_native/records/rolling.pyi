from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._passes.windows.order import Order
from linreg_fast._passes.windows.rows import CopiedRows
from linreg_fast._sums.small_fits import Estimates, SmallFit

_Floats = NDArray[np.float64]
_Positions = NDArray[np.int64]

NEW_GROUP: int
TIED: int

def window_record_size(n_features: int, n_targets: int) -> int: ...
def starts_by_count(flags: NDArray[np.uint8], length: int, expanding: bool) -> _Positions: ...
def starts_by_time(flags: NDArray[np.uint8], times: NDArray[Any], span: float) -> _Positions: ...
def leads(flags: NDArray[np.uint8], rows: _Positions, n_history: int) -> _Positions: ...

class OrderedRows:
    def __init__(
        self,
        fit: SmallFit,
        rows: CopiedRows,
        order: Order,
        weights_type: str | None,
        n_history: int,
        first: _Positions | None = None,
        codes: NDArray[np.int32] | None = None,
        decay: _Floats | None = None,
    ) -> None: ...
    def slide(
        self,
        targets: range,
        lead: int,
        start: int,
        stop: int,
        longest: int,
        estimates: Estimates,
        checkpoint: Callable[[], None],
    ) -> int: ...
    def expand(
        self,
        targets: range,
        start: int,
        stop: int,
        running: _Floats,
        carried: _Floats,
        carries: bool,
        estimates: Estimates | None,
        checkpoint: Callable[[], None],
    ) -> int: ...

def longest(first: NDArray[np.int64]) -> int: ...

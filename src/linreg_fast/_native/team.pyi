from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")

MAX_TASKS: int
TASK_VALUES: int
TASK_ROWS: int

class BadBlock(Exception): ...

def task_size(n_items: int, values_each: int, least: int = ..., unit: int = ...) -> int: ...
def zeros(shape: tuple[int, ...], n_threads: int = ...) -> NDArray[np.float64]: ...

class Calls:
    def reduce(
        self,
        function: Callable[[int, Callable[[], None]], _T],
        count: int,
        merging: Callable[[_T, _T], _T],
        n_threads: int,
    ) -> _T: ...

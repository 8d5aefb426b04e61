from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

MAX_TASKS: int
TASK_VALUES: int
TASK_ROWS: int

class BadBlock(Exception): ...

def task_size(n_items: int, values_each: int, least: int = ..., unit: int = ...) -> int: ...

class Calls:
    def reduce(
        self,
        function: Callable[[int, Callable[[], None]], _T],
        count: int,
        merging: Callable[[_T, _T], _T],
        n_threads: int,
    ) -> _T: ...

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.model import Linear
from linreg_fast._table import Table

SMALLEST_SQUARES: float
LARGEST_SQUARES: float
MIN_SLACK: float
MAX_SQUARED_MEAN: float
INVOLVED: float
LEVEL_TOLERANCE: float
NUMBERS: int
LEVELS: int
LEVELS_AND_NUMBERS: int
BLOCK_ROWS: int

def slice_rows(products_per_row: int) -> int: ...
def available() -> list[str]: ...
def current() -> str: ...
def use(name: str) -> None: ...

class BadBlock(Exception): ...

class Sums:
    def __init__(self, n_features: int, n_targets: int) -> None: ...
    @staticmethod
    def of(
        totals: Sequence[float],
        columns: NDArray[np.float64],
        products: NDArray[np.float64],
        n_lost: int = ...,
    ) -> Sums: ...
    def copy(self) -> Sums: ...
    def absorb(self, other: Sums) -> Sums: ...
    @property
    def columns(self) -> NDArray[np.float64]: ...
    @property
    def products(self) -> NDArray[np.float64]: ...
    @property
    def missing(self) -> NDArray[np.int64] | None: ...
    @property
    def totals(self) -> tuple[float, int, float, float, float]: ...
    @property
    def n_features(self) -> int: ...
    @property
    def n_obs(self) -> float: ...
    @property
    def n_dropped(self) -> int: ...
    @property
    def n_lost(self) -> int: ...
    @property
    def log_weight(self) -> float: ...
    @property
    def weight(self) -> float: ...

def gram(
    table: Table,
    start: int,
    stop: int,
    exact: bool,
    spare: list[NDArray[np.uint8]],
    checkpoint: Callable[[], None],
    unshifted: NDArray[np.bool_] | None = ...,
) -> Sums: ...
def read(table: Table) -> NDArray[np.float64]: ...
def read_into(
    table: Table,
    start: int,
    hi: NDArray[np.float64],
    lo: NDArray[np.float64] | None,
    peak: NDArray[np.float64] | None,
) -> None: ...
def predict(
    table: Table,
    start: int,
    linear: Linear,
    out: NDArray[np.float64],
    bounds: NDArray[np.float64] | None = ...,
) -> NDArray[np.int64]: ...

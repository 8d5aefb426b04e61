from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from linreg_fast._native.table import Table
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._sums.model import Linear, Whitening

def project(
    table: Table, start: int, stop: int, linear: Linear, whitening: Whitening
) -> NDArray[np.float64]: ...
def sparse_rows(
    table: Table, start: int, stop: int, whitening: Whitening
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]: ...
def moving_sums(values: NDArray[np.float64], width: int) -> NDArray[np.float64]: ...
def leverages(
    table: Table, start: int, stop: int, whitening: Whitening, inverse: NDArray[np.float64]
) -> NDArray[np.float64]: ...
def add_scores(
    table: Table,
    start: int,
    stop: int,
    linear: Linear,
    whitening: Whitening,
    scale: NDArray[np.float64],
    leverage_power: int,
    unit_size: float,
    inverse: NDArray[np.float64] | None,
    bounds: NDArray[np.float64] | None,
    clusterings: Sequence[Clustering],
    alone: NDArray[np.uint8] | None,
    scores: Scores,
) -> None: ...

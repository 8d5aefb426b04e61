import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.model import Linear, Whitening
from linreg_fast._passes.robust import Scores
from linreg_fast._table import Table

def project(
    table: Table, start: int, stop: int, linear: Linear, whitening: Whitening
) -> NDArray[np.float64]: ...
def add_scores(
    table: Table,
    start: int,
    stop: int,
    linear: Linear,
    whitening: Whitening,
    scale: NDArray[np.float64],
    leverage_power: int,
    codes: list[NDArray[np.int32]],
    scores: Scores,
) -> None: ...

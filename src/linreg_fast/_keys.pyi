from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

class IntIndex:
    @property
    def size(self) -> int: ...
    @property
    def keys(self) -> NDArray[np.int64]: ...
    def encode(self, keys: NDArray[np.int64], add: bool = ...) -> NDArray[np.int32]: ...

def encode_objects(
    index: dict[Any, int], labels: list[Any], add: bool = ...
) -> NDArray[np.int32]: ...
def hash_rows(seed: int, first: int, count: int, n_folds: int) -> NDArray[np.int32]: ...
def find_homes(
    levels: NDArray[np.int32],
    clusters: NDArray[np.int32],
    weights: _Floats,
    homes: NDArray[np.int32],
) -> None: ...

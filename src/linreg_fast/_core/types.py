"""Type aliases."""

from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Unseen = Literal["raise", "nan", "mean"]
Missing = Literal["raise", "drop"]
WeightsType = Literal["analytic", "frequency"]

# A float for one target, and an array along the targets for several.
PerTarget = Any

T = TypeVar("T")

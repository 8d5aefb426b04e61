"""Arrow's extension types, which Polars has too. Most are what they are stored as."""

import json

import numpy as np

from linreg_fast._core.chunks import Column
from linreg_fast._core.time.periods import from_ordinals

PERIODS, BOOLEANS = "pandas.period", "arrow.bool8"


def from_storage(stored: Column, name: str, metadata: str | bytes | None) -> Column:
    """The column of an extension type, given the one that it is stored as."""
    if name == PERIODS:
        return from_ordinals(np.asanyarray(stored), json.loads(metadata or "")["freq"])
    return np.asanyarray(stored) != 0 if name == BOOLEANS else stored

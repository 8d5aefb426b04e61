"""What an array's dtype carries besides its type: a time zone, or a type of periods."""

from collections.abc import Mapping
from typing import Any

from linreg_fast._core.types import Array


def metadata_of(array: Array) -> Mapping[str, Any]:
    try:
        return array.dtype.metadata or {}
    except TypeError:  # NumPy 1 raises this for times that NumPy 2 pickled without metadata
        return {}

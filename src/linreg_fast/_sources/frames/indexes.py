"""The indexes of pandas and xarray, and Arrow's record of one. No library is imported here."""

import itertools
import sys
from collections.abc import Iterable
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a


def index_names(frame: Any) -> list[str]:
    """The levels of a pandas frame's index that can be named like further columns."""
    if not is_a(frame, "pandas", "DataFrame"):
        return []
    named = dict.fromkeys(str(name) for name in frame.index.names if name is not None)
    hidden = named.keys() & map(str, frame.columns) if named else ()
    return [name for name in named if name not in hidden]


def index_level(frame: Any, name: str) -> Any:
    """One level of a frame's index, as a series."""
    pd, index = sys.modules["pandas"], frame.index
    position = {str(own): k for k, own in enumerate(index.names) if own is not None}[name]
    if isinstance(index, pd.MultiIndex):
        levels, codes = index.levels[position].array, index.codes[position]
        # Beside a gap, pandas would make floats of integers, and long ones would merge.
        if levels.dtype.kind in "iu" and (codes < 0).any():
            return pd.Series(pd.array(levels.to_numpy()).take(codes, allow_fill=True))
    return pd.Series(index.get_level_values(position), copy=False)


def check_indexes(arguments: Iterable[tuple[str, Any]]) -> None:
    """Rows are matched by position, which is wrong if pandas or xarray would do otherwise."""
    indexed, arrays = [], {}
    for name, value in arguments:
        if is_a(value, "pandas", "Series", "DataFrame"):
            indexed.append((name, value.index))
        elif is_a(value, "xarray", "DataArray") and value.ndim:
            arrays[name] = value.dims
            if value.dims[0] in value.indexes:
                indexed.append((name, value.indexes[value.dims[0]]))
    for (name, own), (other, theirs) in itertools.permutations(arrays.items(), 2):
        if own[0] in theirs[1:]:
            raise DataError(
                f"the rows of {name} run along {own[0]!r}, but those of {other} along "
                f"{theirs[0]!r}; put the dimension of the rows first with .transpose()"
            )
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            what = "coordinates" if arrays.keys() & {name, indexed[0][0]} else "pandas indexes"
            raise DataError(
                f"{indexed[0][0]} and {name} have different {what}; align them with "
                ".reindex(), or pass .to_numpy() to match the rows by position"
            )


def shared_index(*values: Any) -> Any:
    """The index of the first pandas object among the values, or None."""
    return next((v.index for v in values if is_a(v, "pandas", "Series", "DataFrame")), None)


def index_columns(schema: Any) -> list[str]:
    """The columns that pandas or Dask made of a frame's index. A range takes no column."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]

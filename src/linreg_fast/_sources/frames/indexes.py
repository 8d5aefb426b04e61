"""The index of a pandas frame, and Arrow's record of one. Neither library is imported here."""

import sys
from collections.abc import Iterable
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a


def index_names(frame: Any) -> dict[str, int]:
    """The named levels of a frame's index that no column hides, and their positions."""
    named = {str(name): k for k, name in enumerate(frame.index.names) if name is not None}
    hidden = named.keys() & map(str, frame.columns) if named else ()
    return {name: k for name, k in named.items() if name not in hidden}


def index_level(frame: Any, position: int) -> Any:
    """One level of a frame's index, as a series."""
    pd, index = sys.modules["pandas"], frame.index
    if isinstance(index, pd.MultiIndex):
        levels, codes = index.levels[position].array, index.codes[position]
        # Beside a gap, pandas would make floats of integers, and long ones would merge.
        if levels.dtype.kind in "iu" and (codes < 0).any():
            return pd.Series(pd.array(levels.to_numpy()).take(codes, allow_fill=True))
    return pd.Series(index.get_level_values(position), copy=False)


def check_indexes(arguments: Iterable[tuple[str, Any]]) -> None:
    """Rows are matched by position, which is wrong if pandas would match them otherwise."""
    indexed = [(name, v.index) for name, v in arguments if is_a(v, "pandas", "Series", "DataFrame")]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise DataError(
                f"{indexed[0][0]} and {name} have different pandas indexes; align them with "
                ".reindex(), or pass .to_numpy() to match the rows by position"
            )


def shared_index(*values: Any) -> Any:
    """The index of the first pandas object among the values, or None."""
    return next((v.index for v in values if is_a(v, "pandas", "Series", "DataFrame")), None)


def index_columns(schema: Any) -> list[str]:
    """The columns that pandas or Dask made of a frame's index. A range takes no column."""
    entries = (schema.pandas_metadata or {}).get("index_columns", [])
    return [entry for entry in entries if isinstance(entry, str)]

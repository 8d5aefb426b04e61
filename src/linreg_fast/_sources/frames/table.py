"""A table in memory: a frame, a mapping of arrays or series, or a structured array."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Place, Role, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import positions
from linreg_fast._core.values import check_lengths
from linreg_fast._sources.frames.indexes import check_indexes, index_names
from linreg_fast._sources.frames.series import (
    BUILT_IN,
    converted,
    frame_names,
    frame_series,
    is_frame,
    is_mapping,
    plain_columns,
    saved_index,
    sliceable,
)
from linreg_fast._sources.frames.vectors import width_of
from linreg_fast._sources.plans import Plan
from linreg_fast._sources.request import Request
from linreg_fast._sources.sliceable import Sliceable, read_slices
from linreg_fast._sources.tables import LocalData


def is_in_memory(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.dtype.names)
    return is_mapping(value) or is_frame(value)


class InMemory(LocalData):
    @property
    def names(self) -> list[str]:
        return table_names(self.given)

    @property
    def saved_index(self) -> list[str]:
        return saved_index(self.given)

    def vector_widths(self, names: Collection[str]) -> dict[str, int]:
        return widths_in(self.given, names)

    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        request = self.request
        return read_table(self.given, wanted, self.start, request.threads, request.progress, keep)


def table_names(table: Any) -> list[str]:
    return frame_names(table) + index_names(table)


def widths_in(table: Any, names: Collection[str]) -> dict[str, int]:
    """As :meth:`Data.vector_widths`."""
    wanted = set(names)
    chosen = {j: name for j, name in enumerate(frame_names(table)) if name in wanted}
    pairs = zip(chosen, plain_columns(table, chosen), strict=True)
    return {chosen[j]: width_of(frame_series(table, j)) if own is None else 0 for j, own in pairs}


def passing_index(request: Request, index: Any) -> Any:
    """The part of a frame's index that is of the rows which pass ``where=``."""
    if index is None or request.where is None:
        return index
    return index[np.concatenate([chunk.place.numbers for chunk in InMemory(request).read({})])]


def read_table(
    table: Any,
    wanted: Wanted,
    place: Place,
    n_threads: int,
    progress: bool | None = False,
    keep: Sequence[str] = (),
) -> Plan[Chunk]:
    """The chunks of a table in memory: the whole data, an item of a stream or a partition."""
    chosen = positions(wanted, table_names(table), place.origin or "data")
    columns = {
        name: Sliceable.of(plain)
        if plain is not None and not isinstance(wanted[name], int)
        else _sliceable_column(table, j, wanted[name], f"column {name!r}", place)
        for (name, j), plain in zip(
            chosen.items(), plain_columns(table, chosen.values()), strict=True
        )
    }
    n_rows, kept = len(table), {}
    if keep:
        from linreg_fast._sources.frames.kept import kept_column  # needs pyarrow

        for name, j in positions(keep, table_names(table), place.origin or "data").items():
            chosen[name], kept[name] = j, kept_column(table, j, f"column {name!r}")
    if is_mapping(table) and table:
        rows = kept | columns or {"": frame_series(table, 0)}
        check_lengths({f"column {name!r}": column for name, column in rows.items()})
        if not (type(table) is dict and BUILT_IN.issuperset(map(type, table.values()))):
            values = list(table.values())
            check_indexes((f"column {name!r}", values[j]) for name, j in chosen.items())
        n_rows = len(next(iter(rows.values())))
    return read_slices(columns, n_rows, wanted, place, n_threads, progress, kept)


def _sliceable_column(table: Any, position: int, role: Role, label: str, place: Place) -> Sliceable:
    def of_index(start: int, stop: int) -> Column:
        """pandas copies a level of its index, so that is asked for in slices."""
        level = frame_series(table.iloc[start:stop], position)
        return converted(level, role, label, place.after(start))

    if is_frame(table) and position >= table.shape[1]:
        return Sliceable((len(table),), of_index)
    values = frame_series(table, position)
    if type(values) is not list and np.isscalar(values):
        raise DataError(f"{label} is a single value; give each column as a list")
    return sliceable(values, role, label, place=place)

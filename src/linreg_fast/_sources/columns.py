"""A table in memory: a frame, a mapping of arrays or series, or a structured array."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._sources.frames import (
    frame_columns,
    frame_names,
    frame_series,
    index_names,
    is_frame,
    is_mapping,
    saved_index,
    stored,
)
from linreg_fast._sources.local import LocalData, Plan, positions
from linreg_fast._sources.pandas import check_indexes
from linreg_fast._sources.stored import Stored, StoredData
from linreg_fast._sources.tables import Column, Role, Wanted
from linreg_fast._sources.values import check_lengths


@dataclass(frozen=True)
class Columns(LocalData):
    data: Any
    first_row: int = 0  # in a stream of tables

    @staticmethod
    def accepts(data: Any) -> bool:
        if isinstance(data, np.ndarray):
            return bool(data.dtype.names)
        return is_mapping(data) or is_frame(data)

    @property
    def names(self) -> list[str]:
        return frame_names(self.data) + index_names(self.data)

    @property
    def saved_index(self) -> list[str]:
        return saved_index(self.data)

    def plan(self, wanted: Wanted) -> Plan:
        chosen, in_index = positions(wanted, self.names), index_names(self.data)
        series = {
            name: frame_series(self.data, j) for name, j in chosen.items() if name not in in_index
        }
        for name in (name for name, values in series.items() if np.isscalar(values)):
            raise DataError(
                f"column {name!r} is a single value; give each column as a list, or make a frame "
                "of the records"
            )
        columns = {
            name: stored(values, wanted[name], f"column {name!r}", first_row=self.first_row)
            for name, values in series.items()
        }
        columns |= {name: self._level(name, wanted[name]) for name in in_index if name in wanted}
        if is_mapping(self.data) and self.data:
            rows = columns or {"": frame_series(self.data, 0)}
            check_lengths({f"column {name!r}": column for name, column in rows.items()})
            check_indexes((f"column {name!r}", values) for name, values in series.items())
            n_rows = len(next(iter(rows.values())))
        else:
            n_rows = len(self.data)
        return StoredData(columns, n_rows, self.first_row, n_threads=self.n_threads).plan(wanted)

    def _level(self, name: str, role: Role) -> Stored:
        """A level of a pandas index. It is read in slices, since pandas makes a copy of it."""

        def read(start: int, stop: int) -> Column:
            rows = self.data.iloc[start:stop]
            return frame_columns(rows, {name: role}, first_row=self.first_row + start)[name]

        return Stored((len(self.data),), read)

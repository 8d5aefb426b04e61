"""A table in memory: a frame, a mapping of arrays or series, or a structured array."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._sources.frames import frame_names, frame_series, is_frame, is_mapping, stored
from linreg_fast._sources.local import LocalData, Plan, positions
from linreg_fast._sources.pandas import check_indexes
from linreg_fast._sources.stored import StoredData
from linreg_fast._sources.tables import Wanted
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
        return frame_names(self.data)

    def plan(self, wanted: Wanted) -> Plan:
        chosen = positions(wanted, self.names)
        series = {name: frame_series(self.data, j) for name, j in chosen.items()}
        for name in (name for name, values in series.items() if np.isscalar(values)):
            raise DataError(
                f"column {name!r} is a single value; give each column as a list, or make a frame "
                "of the records"
            )
        columns = {
            name: stored(values, wanted[name], f"column {name!r}", first_row=self.first_row)
            for name, values in series.items()
        }
        if is_mapping(self.data) and self.data:
            rows = columns or {"": frame_series(self.data, 0)}
            check_lengths({f"column {name!r}": column for name, column in rows.items()})
            check_indexes((f"column {name!r}", values) for name, values in series.items())
            n_rows = len(next(iter(rows.values())))
        else:
            n_rows = len(self.data)
        return StoredData(columns, n_rows, self.first_row, n_threads=self.n_threads).plan(wanted)

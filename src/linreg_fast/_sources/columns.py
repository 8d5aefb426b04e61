"""A mapping of arrays, or a structured array, as a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._sources.arrays import as_key, as_numbers, check_lengths
from linreg_fast._sources.tables import Chunk, Column, Data, Wanted


@dataclass(frozen=True)
class Columns(Data):
    data: Any
    n_threads: int

    @staticmethod
    def accepts(data: Any) -> bool:
        return isinstance(data, Mapping) or (
            isinstance(data, np.ndarray) and bool(data.dtype.names)
        )

    @property
    def names(self) -> list[str]:
        return list(self.data if isinstance(self.data, Mapping) else self.data.dtype.names)

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        columns: dict[str, Column] = {}
        for name, role in wanted.items():
            values, label = self.data[name], f"column {name!r}"
            columns[name] = (
                as_numbers(values, label, 1) if role == "number" else as_key(values, label)
            )
        if columns:
            check_lengths({f"column {name!r}": column for name, column in columns.items()})
        n_rows = len(self.data[next(iter(wanted or self.names))])
        yield Chunk(columns, n_rows, self.n_threads)

"""``keep=``: values per row as an Arrow stream, beside some of the table's own columns.

Those columns bypass the model. They go from the reader to the stream as Arrow has them, so they
keep their types, and may hold what no model could read.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from linreg_fast._core.chunks import Chunk
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.parts import Outputs, PerRow
from linreg_fast._sources.frames.kept import as_type
from linreg_fast._sources.plans import Plan


@dataclass(kw_only=True)
class Keeping(Plan[Chunk]):
    """A plan whose chunks have kept columns, and whose values per row come as a stream."""

    names: Sequence[str]
    can_pause: bool  # or else all rows are read at once, and the result waits on disk

    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        """For every output the same stream, which has a column for each."""
        if taken := [name for name in self.names if name in outputs.columns]:
            raise DataError(
                f"cannot keep {listing(taken)}, since the result has a new column of that name; "
                "rename it in the data, or leave it out"
            )
        tables = self._tables(function, outputs)
        tables = tables if self.can_pause else _through_file(tables)
        first = next(tables)  # a stream states its types before its rows
        batches = (b for table in itertools.chain([first], tables) for b in table.to_batches())
        return (pa.RecordBatchReader.from_batches(first.schema, batches),) * len(outputs.names)

    def _tables(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> Iterator[Any]:
        added = [pa.field(name, pa.float64()) for name in outputs.columns]
        n_rows = 0
        with closing(self.__iter__()) as chunks:
            for chunk in chunks:
                if not n_rows:  # a column without rows may have no type
                    own = [
                        chunk.kept[n].field(0).with_name(n).with_nullable(True) for n in self.names
                    ]
                kept = [as_type(chunk.kept[f.name].column(0), f, chunk.place) for f in own]
                columns = (column for array in function(chunk) for column in np.atleast_2d(array.T))
                values = [pa.array(column, from_pandas=True) for column in columns]  # NaN is null
                table = pa.Table.from_arrays(kept + values, schema=pa.schema(own + added))
                n_rows += chunk.n_rows
                if chunk.n_rows:
                    yield table
        if not n_rows:
            yield table
        outputs.finish()


def _through_file(tables: Iterator[Any]) -> Iterator[Any]:
    """Write all the tables to a temporary file first, and then read them back."""
    first = next(tables)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, first.schema) as writer:
            for table in itertools.chain([first], tables):
                writer.write_table(table)
        file.seek(0)
        yield first.schema.empty_table()
        yield from (pa.table(batch) for batch in pa.ipc.open_stream(file))

"""Tables that arrive in pieces: queries, Arrow datasets and readers, and iterables of tables."""

import dataclasses
import functools
import itertools
import numbers
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, check_version, require
from linreg_fast._core.labels import Coded, missing_labels
from linreg_fast._core.threads import read_ahead
from linreg_fast._sources import arrow, clusters
from linreg_fast._sources.columns import Columns
from linreg_fast._sources.files import refuse_table_formats
from linreg_fast._sources.local import (
    Chunks,
    Kinds,
    LocalData,
    Plan,
    chunk_rows,
    no_rows,
    positions,
)
from linreg_fast._sources.tables import Column, Wanted
from linreg_fast._sources.values import is_a

Tables = Generator[Any, None, None]


def is_query(value: Any) -> bool:
    """Whether ``value`` knows its columns, and makes its rows on demand."""
    return _reader(value) is not None


def _reader(value: Any) -> Callable[[Any, dict[str, int], int], Tables] | None:
    if is_a(value, "polars", "LazyFrame"):
        return _from_lazy_frame
    if is_a(value, "duckdb", "DuckDBPyRelation"):
        return _from_relation
    if is_a(value, "pyarrow.dataset", "Dataset"):
        return _from_dataset
    if is_a(value, "pyarrow.dataset", "Scanner"):
        return lambda scanner, *_: (batch for batch in scanner.to_batches())
    if is_a(value, "pyarrow", "RecordBatchReader"):
        return lambda reader, *_: (batch for batch in reader)
    return None


@dataclass(frozen=True)
class Stream(LocalData):
    """A producer may reuse its buffers, so each table is done with before the next is asked for."""

    data: Any
    head: Sequence[Any] = ()  # the first table, if `peeked` has read it

    @property
    def rereadable(self) -> bool:
        data = self.data
        once = isinstance(data, Iterator) or is_a(data, "pyarrow", "RecordBatchReader")
        return not (once or self._is_foreign)

    @property
    def _is_foreign(self) -> bool:
        """Whether it is another library's table, of which only its Arrow stream is known."""
        return hasattr(self.data, "__arrow_c_stream__") and not is_query(self.data)

    @functools.cached_property
    def _names(self) -> list[str] | None:
        data = self.data
        if is_a(data, "polars", "LazyFrame"):
            check_version("polars")
            return data.collect_schema().names()
        if is_a(data, "duckdb", "DuckDBPyRelation"):
            return data.columns
        if is_a(data, "pyarrow.dataset", "Scanner"):
            return data.projected_schema.names
        if is_query(data):
            return data.schema.names
        return self._first.names if self._first else None

    @property
    def _first(self) -> Columns | None:
        """The first table, if it can be seen without reading the stream."""
        tables = self.data if isinstance(self.data, list | tuple) else self.head
        return Columns(tables[0], n_threads=1) if tables and Columns.accepts(tables[0]) else None

    def peeked(self) -> "Stream":
        if self.names is not None:
            return self
        tables = self._tables({}, self.n_threads)
        head = list(itertools.islice(tables, 1))
        return dataclasses.replace(self, data=itertools.chain(head, tables), head=head)

    @property
    def names(self) -> list[str] | None:
        return self._names

    @property
    def saved_index(self) -> list[str]:
        data = self.data
        if is_a(data, "pyarrow.dataset", "Scanner"):
            return arrow.saved_index(data.dataset_schema)
        if is_a(data, "pyarrow.dataset", "Dataset") or is_a(data, "pyarrow", "RecordBatchReader"):
            return arrow.saved_index(data.schema)
        return self._first.saved_index if self._first else []

    def plan(self, wanted: Wanted) -> Plan:
        return Plan([functools.partial(self._read, wanted)])

    def _tables(self, wanted: Wanted, n_threads: int) -> Tables:
        read, names = _reader(self.data), self.names
        if read and names is not None:
            # Some column must be read for the rows to be counted.
            return read(self.data, positions(wanted or names[:1], names), n_threads)
        if self._is_foreign:
            reader = require("pyarrow", "files").RecordBatchReader.from_stream(self.data)
            return (batch for batch in reader)
        return (table for table in self.data)

    def _read(self, wanted: Wanted, n_threads: int) -> Chunks:
        kinds, first_row, number = Kinds(), 0, -1
        with closing(self._tables(wanted, n_threads)) as tables:
            for number, table in enumerate(tables):
                origin = f"item {number} of the stream"
                if not Columns.accepts(table):
                    raise TypeError(
                        f"data must hold tables with named columns, but {origin} is a "
                        f"{_described(table)}"
                    )
                columns = Columns(table, first_row, n_threads=n_threads)
                positions(wanted, columns.names, origin)
                for chunk in columns.chunks(wanted):
                    for name, column in chunk.columns.items():
                        kinds.check(name, _kind_of(column), origin)
                    yield chunk
                    first_row += chunk.n_rows
        if number < 0:
            yield from no_rows(wanted, n_threads)


def _described(item: Any) -> str:
    """What an item that is no table is, and what to do with it."""
    kind = type(item).__name__
    if clusters.is_dask_frame(item):
        return f"Dask {kind}; join them with dask.dataframe.concat, and pass the result"
    if clusters.is_spark_frame(item):
        return f"Spark {kind}; join them with unionByName, and pass the result"
    if is_query(item):
        return f"{kind}, which is a stream itself; join them into one, and pass that"
    if isinstance(item, str | os.PathLike):
        return f"{kind}; pass files as a path, or as a list of nothing but paths"
    return f"{kind}; pass a stream of (X, y) as X"


def _kind_of(column: Column) -> str | None:
    values = column.levels if isinstance(column, Coded) else column
    if not len(values):
        return None
    first: Any = values[:1]
    if missing_labels(first) is not None:
        missing = missing_labels(values)
        if missing is None or missing.all():
            return None
        first = values[~missing][:1]
    if first.dtype == object and isinstance(first[0], numbers.Number | np.bool_):
        return "numbers"
    words = {**dict.fromkeys("biuf", "numbers"), "M": "times", "m": "durations"}
    return words.get(first.dtype.kind, "text")


def _from_lazy_frame(query: Any, chosen: dict[str, int], n_threads: int) -> Tables:
    import polars as pl

    # By position, since Polars reads "*" and "^...$" as patterns.
    selected = query.select(pl.nth(list(chosen.values())))
    for frame in selected.collect_batches(chunk_size=chunk_rows(len(chosen)), lazy=True):
        yield frame.rechunk()  # or else the sums would depend on Polars' thread count


def _from_relation(relation: Any, chosen: dict[str, int], n_threads: int) -> Tables:
    require("pyarrow", "files")
    # By position, so that no name becomes SQL, and "a" cannot be taken for "A".
    selected = relation.project(", ".join(f"#{j + 1}" for j in chosen.values()))
    open_reader = getattr(selected, "to_arrow_reader", None) or selected.fetch_arrow_reader
    with open_reader(chunk_rows(len(chosen))) as reader:
        yield from read_ahead((batch.rename_columns(list(chosen)) for batch in reader), n_threads)


def _from_dataset(dataset: Any, chosen: dict[str, int], n_threads: int) -> Tables:
    from pyarrow import dataset as ds

    options = {"batch_readahead": 1, "fragment_readahead": 1, "use_threads": n_threads > 1}
    spelled = {name: dataset.schema.names[j] for name, j in chosen.items()}
    if isinstance(dataset, ds.FileSystemDataset):
        _check_files(dataset, list(spelled.values()))
    # By name, since in Feather and ORC a position is looked up in each file's own columns.
    columns = {name: ds.field(own) for name, own in spelled.items()}
    yield from dataset.to_batches(columns=columns, batch_size=chunk_rows(len(chosen)), **options)


def _check_files(dataset: Any, names: list[str]) -> None:
    """A dataset casts every file to its own schema, and fills an absent column with nulls."""
    from pyarrow import types

    if dataset.filesystem.type_name == "local":
        refuse_table_formats(dataset.files)
    schemas = {path: dataset.format.inspect(path, dataset.filesystem) for path in dataset.files}
    for name in names:
        having = {path: s.field(name).type for path, s in schemas.items() if name in s.names}
        if having and (lacking := [path for path in schemas if path not in having]):
            raise DataError(f"{lacking[0]} has no column {name!r}, unlike {next(iter(having))}")
        common = dataset.schema.field(name).type
        for path, own in having.items():
            floats = types.is_floating(own) and types.is_floating(common)
            rounded = floats and own.bit_width > common.bit_width
            if rounded or {arrow.kind_of(own), arrow.kind_of(common)} == {"times", "numbers"}:
                raise DataError(
                    f"column {name!r} is {own} in {path}, but the dataset would cast it to "
                    f"{common}; give the dataset a schema that fits, or pass the paths as data="
                )

"""Tables that arrive in pieces: from an iterable, an Arrow stream or a query."""

import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from linreg_fast._core.chunks import START, Chunk, Wanted
from linreg_fast._core.libraries import is_a, is_spark_frame, require
from linreg_fast._core.spelling import positions
from linreg_fast._core.values import is_plain, kind_of
from linreg_fast._sources.distributed import is_dask_frame, is_distributed
from linreg_fast._sources.frames import indexes
from linreg_fast._sources.frames.series import is_series, saved_index
from linreg_fast._sources.frames.table import is_in_memory, read_table, table_names, widths_in
from linreg_fast._sources.frames.vectors import stated_width
from linreg_fast._sources.pairs import batch_short_items
from linreg_fast._sources.plans import Chunks, Kinds, Plan, chunk_rows, empty_chunk
from linreg_fast._sources.queries import Tables, query_kind
from linreg_fast._sources.request import Request
from linreg_fast._sources.tables import LocalData


def is_stream(value: Any) -> bool:
    """Frames and paths are iterable too, so rule those out first."""
    if isinstance(value, np.ndarray | bytes) or is_series(value) or is_distributed(value):
        return False
    return (
        isinstance(value, Iterable)
        or hasattr(value, "__arrow_c_stream__")
        or bool(query_kind(value))
    )


class Stream(LocalData):
    """A producer may reuse its buffers, so each table is done with before the next is asked for."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        given, self._query = self.given, query_kind(self.given)
        self._head = list(given[:1]) if isinstance(given, list | tuple) else []
        self._begun: Iterator[Any] | None = None  # the read that `peek` began, for the next to end
        foreign = hasattr(given, "__arrow_c_stream__") and not self._query
        once = isinstance(given, Iterator) or is_a(given, "pyarrow", "RecordBatchReader")
        self.rereadable = not (once or foreign)
        self.can_pause = not (self._query and self._query.shares_connection)

    @property
    def names(self) -> list[str] | None:
        if self._query:
            return self._query.schema(self.given)[0]
        return next(map(table_names, filter(is_in_memory, self._head)), None)

    @property
    def saved_index(self) -> list[str]:
        if self._query and (schema := self._query.arrow_schema(self.given)):
            return indexes.index_columns(schema)
        return saved_index(self._head[0]) if self._head else []

    def peek(self) -> None:
        if self.names is None:
            tables = self._tables([], 1)
            self._head = list(itertools.islice(tables, 1))
            self._begun = itertools.chain(self._head, tables)

    def vector_widths(self, names: Collection[str]) -> dict[str, int]:
        if self._query:
            kinds = dict(zip(*self._query.schema(self.given), strict=True))
            return {name: stated_width(kinds[name]) for name in names if name in kinds}
        tables = self.given if isinstance(self.given, list | tuple) else self._head
        found = (widths_in(table, names) for table in filter(is_in_memory, tables))
        return next((own for own in found if any(own.values())), {})  # the first may be all null

    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        run, request = functools.partial(self._chunks, wanted, keep), self.request
        return Plan([run], request.threads, request.progress, rereadable=self.rereadable)

    def _tables(self, wanted: Sequence[str], n_threads: int) -> Tables:
        tables, self._begun = self._begun or self.given, None
        if self._query and (names := self.names) is not None:
            chosen = positions(wanted or names[:1], names)  # one column counts the rows
            step = chunk_rows(sum(self.widths.get(name, 1) for name in chosen))
            return self._query.tables(tables, chosen, step, n_threads)
        if hasattr(tables, "__arrow_c_stream__"):
            tables = require("pyarrow", "files").RecordBatchReader.from_stream(tables)
        return (table for table in tables)

    def _chunks(self, wanted: Wanted, keep: Sequence[str], n_threads: int) -> Chunks:
        """Short tables of plain numbers are joined."""

        def as_arrays(chunk: Chunk) -> Any:
            arrays = list(chunk.columns.values())
            return arrays if arrays and not keep and all(map(is_plain, arrays)) else chunk

        place = self.start
        with closing(self._as_given(wanted, keep, n_threads)) as chunks:
            for _, own in batch_short_items(map(as_arrays, chunks)):
                if not isinstance(chunk := own, Chunk):
                    chunk = Chunk(
                        dict(zip(wanted, own, strict=True)), len(own[0]), n_threads, place
                    )
                yield chunk
                place = place.after(chunk.n_rows)

    def _as_given(self, wanted: Wanted, keep: Sequence[str], n_threads: int) -> Chunks:
        if keep:
            from linreg_fast._sources.frames.kept import with_own_memory  # needs pyarrow

        kinds, place, number, names = Kinds(), self.start, -1, None
        with closing(self._tables([*wanted, *keep], n_threads)) as tables:
            for number, table in enumerate(tables):
                origin = f"item {number} of the stream"
                if not is_in_memory(table):
                    raise TypeError(
                        f"data must hold tables with named columns, but {origin} is a "
                        f"{_described(table)}"
                    )
                if (own := table_names(table)) != names:
                    positions([*wanted, *keep], names := own, origin)
                for chunk in read_table(table, wanted, place, n_threads, keep=keep):
                    for name, column in chunk.columns.items():
                        kinds.check(name, kind_of(column), origin)
                    yield with_own_memory(chunk) if keep else chunk
                    place = place.after(chunk.n_rows)
        if number < 0 and keep:
            typed = self._query.empty(self.given) if self._query else dict.fromkeys(keep, ())
            (chunk,) = read_table(typed, {}, START, n_threads, keep=keep)
            yield from empty_chunk(wanted, n_threads, chunk.kept)
        elif number < 0:
            yield from empty_chunk(wanted, n_threads)


def _described(item: Any) -> str:
    """What an item that is no table is, and what to do with it."""
    kind = type(item).__name__
    if is_dask_frame(item):
        return f"Dask {kind}; join them with dask.dataframe.concat, and pass the result"
    if is_spark_frame(item):
        return f"Spark {kind}; join them with unionByName, and pass the result"
    if query_kind(item):
        return f"{kind}, which is a stream itself; join them into one, and pass that"
    if isinstance(item, str | os.PathLike):
        return f"{kind}; pass files as a path, or as a list of nothing but paths"
    return f"{kind}; pass a stream of (X, y) as X"

"""Parquet files, read a few row groups at a time.

Each file is opened by itself, since a ``pyarrow.dataset`` would cast them all to the first one's
schema and read far ahead.
"""

import datetime
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from linreg_fast._core.chunks import Chunk, Column, Place, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import positions
from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.files.partitions import Files, repeated
from linreg_fast._sources.frames import arrow, indexes
from linreg_fast._sources.frames.kept import as_type, common_type
from linreg_fast._sources.frames.series import converted
from linreg_fast._sources.frames.vectors import LISTS, stated_width, width_of
from linreg_fast._sources.plans import (
    Chunks,
    Kinds,
    Plan,
    chunk_rows,
    empty_chunk,
    narrow,
    row_width,
)

# Each column's read buffer. Without one, pyarrow holds a whole row group; with one as large as a
# page, it copies every page twice.
BUFFER_BYTES = 1 << 14

# Parallel readers hold two chunks each, so their chunks are this many times shorter than usual.
# Shorter ones would be slower, and save little memory, since pyarrow also holds whole pages.
# With labels they are not shortened: each chunk then costs a merge for each of its labels.
SHORTER = 3

# So few values are read sooner than other threads can be woken.
SHORT_VALUES = 1 << 15


@dataclass(frozen=True)
class _RowGroups:
    """Consecutive row groups of one file."""

    path: str
    number: int  # of the file
    footer: Any  # kept only if several runs share it
    own: Mapping[str, str]  # the file's names for the columns to read, apart from its folders'
    groups: range
    rows: range  # of the file
    origin_row: int
    chunk_rows: int  # at most
    kept_fields: Mapping[str, Any]  # of the file's own columns that are kept

    @property
    def n_values(self) -> int:
        return len(self.rows) * len(self.own)


class ParquetFiles(Files):
    @functools.cached_property
    def _schema(self) -> Any:
        with _opened(self.paths[0]) as file:
            return file.schema_arrow

    def own_names(self, wanted: Wanted) -> list[str]:
        return self._schema.names

    def stored_keys(self, keys: set[str]) -> dict[str, Column | None]:
        found: dict[str, list[Any]] = defaultdict(list)
        for path in self.paths:
            with suppress(DataError), _opened(path) as file:
                for name, statistics in _statistics(file.metadata, keys).items():
                    found[name].append(_only_value(statistics))
        return {
            name: _as_column(values, self._schema, name)
            if len(values) == len(self.paths) and None not in values
            else None
            for name, values in found.items()
        }

    def vector_widths(self, names: Collection[str]) -> dict[str, int]:
        return {field.name: self._width(field) for field in self._schema if field.name in names}

    def _width(self, field: Any) -> int:
        """Plain lists have the length of the first that any file has."""
        for path in self.paths if type(field.type).__name__ in LISTS else ():
            with _opened(path) as file:
                for batch in file.iter_batches(256, columns=[field.name], use_threads=False):
                    if width := sum(map(width_of, batch.columns)):
                        return width
        return stated_width(field.type)

    @property
    def saved_index(self) -> list[str]:
        return indexes.index_columns(self._schema)

    def saved_as_text(self, name: str) -> bool:
        columns = (self._schema.pandas_metadata or {}).get("columns", [])
        return any(
            column["name"] == name
            and (column["pandas_type"] == "unicode" or column["numpy_type"] in ("str", "string"))
            for column in columns
        )

    def read_files(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        runs, partitions = list(self._runs(wanted, keep)), self.partitions(wanted)
        in_folders = self.kept_partitions(keep)
        fields = {name: self._field(name, runs, in_folders) for name in keep}

        def as_chunk(run: _RowGroups, batch: Any, place: Place, n_threads: int) -> Chunk:
            columns, kept, place = {}, {}, place._replace(unfiltered=bool(self.where))
            for name, role in wanted.items():
                if name in run.own:
                    values = arrow.table_column(batch, run.own[name])
                    columns[name] = converted(values, role, f"column {name!r}", place)
                else:
                    columns[name] = repeated(partitions[name], run.number, len(batch))
            for name, field in fields.items():
                if name in run.own:
                    values = batch[run.own[name]]
                else:
                    values = pa.repeat(in_folders[name][run.number], len(batch))
                kept[name] = pa.table([as_type(values, field, place)], schema=pa.schema([field]))
            return Chunk(columns, len(batch), n_threads, place, kept)

        def chunks(run: _RowGroups, n_threads: int) -> Chunks:
            own = _read_run(run, as_chunk, n_threads)
            return read_ahead(own, n_threads) if run.n_values > SHORT_VALUES else own

        none = {name: pa.schema([field]).empty_table() for name, field in fields.items()}
        return Plan(
            [functools.partial(chunks, run) for run in runs]
            or [functools.partial(empty_chunk, wanted, kept=none)],
            self.request.threads,
            self.request.progress,
            sum(len(run.rows) for run in runs),
            narrow(wanted, row_width(wanted)),
            order_error=self.order_error,
        )

    def _field(self, name: str, runs: list[_RowGroups], in_folders: Mapping[str, Any]) -> Any:
        """The Arrow field of a kept column, with a type that holds its values in all the files."""
        of_folder = pa.field(name, in_folders[name].type) if name in in_folders else None
        fields = {run.path: run.kept_fields.get(name, of_folder) for run in runs}
        if not fields:
            j = positions([name], self.names, self.paths[0])[name]
            return self._schema.field(j) if j < len(self._schema) else of_folder
        (first, field), *others = fields.items()
        for path, other in others:
            if (kind := common_type(field.type, other.type)) is None:
                raise DataError(
                    f"column {name!r} is {fields[first].type} in {first}, but {other.type} in "
                    f"{path}; to keep it, give it one type throughout"
                )
            field = field.with_type(kind)
        return field

    def _runs(self, wanted: Wanted, keep: Sequence[str]) -> Iterator[_RowGroups]:
        """Read every footer, so that a cut or unsuitable file is found before any work is done."""
        kinds, origin_row = Kinds(), 0
        for number, path in self.chosen.items():
            with _opened(path) as file:
                schema, footer = file.schema_arrow, file.metadata
                sizes = [footer.row_group(k).num_rows for k in range(footer.num_row_groups)]
            if not sum(sizes):
                continue
            names = schema.names
            chosen = positions([*wanted, *keep], self.with_folder_keys(names, path), path)
            own = {name: names[j] for name, j in chosen.items() if j < len(names)}
            kept = {name: schema.field(own[name]) for name in own.keys() & keep}
            for name in filter(wanted.__contains__, own):
                kinds.check(name, arrow.kind_of_type(arrow.type_of(schema.field(own[name]))), path)
            largest = footer.row_group(sizes.index(max(sizes)))
            width = row_width(wanted) + sum(_cell_width(largest, f.name) for f in kept.values())
            short = narrow(wanted, row_width(wanted)) and "label" not in wanted.values()
            step = chunk_rows(width * SHORTER if short else width)
            spans = list(_group_spans(sizes, _may_pass(self.where, schema, footer), step))
            for groups, rows in spans:
                shared = footer if len(spans) > 1 else None
                yield _RowGroups(path, number, shared, own, groups, rows, origin_row, step, kept)
            origin_row += sum(sizes)


def _may_pass(where: Any, schema: Any, footer: Any) -> Any:
    """For each row group, False if its statistics show that all its rows fail ``where``."""
    bounds = {}
    for name, statistics in _statistics(footer, where.wanted).items() if where else ():
        ends = [end for own in statistics for end in _bounds(own)]
        if (column := _as_column(ends, schema, name)) is not None:
            bounds[name] = column
    return np.broadcast_to(not bounds or where.possible(bounds), footer.num_row_groups)


def _statistics(footer: Any, names: Collection[str]) -> dict[str, list[Any]]:
    """Those of each row group, for these columns if the file has them."""
    groups = list(map(footer.row_group, range(footer.num_row_groups)))
    leaves = ((j, leaf.path) for j, leaf in enumerate(footer.schema) if leaf.name == leaf.path)
    return {n: [own.column(j).statistics for own in groups] for j, n in leaves if n in names}


def _as_column(values: list[Any], schema: Any, name: str) -> Column | None:
    """Values from statistics, as the column itself is read. None if they would mislead."""
    kind = arrow.type_of(schema.field(name))
    # Statistics ignore the order of categories, and lose the nanoseconds of times of day.
    if not (getattr(kind, "ordered", False) or pa.types.is_time(kind)):
        with suppress(pa.ArrowException, ValueError, OverflowError):
            return arrow.to_column(pa.array(values, kind), "filter", name)
    return None


def _only_value(statistics: list[Any]) -> Any:
    """What all the rows hold, or None if that is not known. Floats may hide a NaN."""
    ends = {end for own in statistics for end in _bounds(own)}
    if len(ends) != 1 or type(value := ends.pop()) not in (int, bool, str, datetime.date):
        return None
    return value if all(own.has_null_count and not own.null_count for own in statistics) else None


def _bounds(statistics: Any) -> tuple[Any, Any]:
    """A row group's least and greatest value, or None for each if they tell nothing."""
    if not (statistics and statistics.has_min_max):
        return None, None
    try:
        low, high = statistics.min, statistics.max
    except (ValueError, OverflowError):  # Python has no such date
        return None, None
    # Parquet sorts text by its bytes, and a formula compares it without its padding.
    return (None, None) if isinstance(low, str | bytes) and low != high else (low, high)


def _cell_width(group: Any, name: str) -> int:
    """The size of a cell in units of 8 bytes. A kept column may hold documents or lists."""
    leaves = (group.column(k) for k in range(group.num_columns))
    own = (leaf for leaf in leaves if f"{leaf.path_in_schema}.".startswith(f"{name}."))
    return max(sum(leaf.total_uncompressed_size for leaf in own) // (8 * group.num_rows), 1)


def _group_spans(sizes: list[int], chosen: Any, least: int) -> Iterator[tuple[range, range]]:
    """Ranges of chosen row groups, and of their rows, that hold ``least`` rows each if they can."""
    first, start, stop = 0, 0, 0
    for k, size in enumerate(sizes, 1):
        stop += size
        if stop - start >= least or k == len(sizes) or chosen[k] != chosen[first]:
            if chosen[first] and stop > start:
                yield range(first, k), range(start, stop)
            first, start = k, stop


def _read_run(
    run: _RowGroups, as_chunk: Callable[[_RowGroups, Any, Place, int], Chunk], n_threads: int
) -> Chunks:
    # Chunks of equal length, so that no short one is left over.
    n_chunks = -(-len(run.rows) // run.chunk_rows)
    step, row = -(-len(run.rows) // n_chunks), run.rows.start
    with _opened(run.path, run.footer) as file:
        for batch in file.iter_batches(
            step,
            run.groups,
            [*run.own.values()],
            use_threads=n_threads > 1 and run.n_values > SHORT_VALUES,
        ):
            place = Place(run.origin_row + row, 0, run.path, run.origin_row)
            yield as_chunk(run, batch, place, n_threads)
            row += len(batch)
    if row != run.rows.stop:
        raise DataError(f"{run.path} is damaged or was changed: its footer counts other rows")


@contextmanager
def _opened(path: str, footer: Any = None) -> Iterator[Any]:
    with pa.OSFile(path) as source:
        try:
            yield parquet.ParquetFile(
                source,
                metadata=footer,
                pre_buffer=False,
                buffer_size=BUFFER_BYTES,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after 2262
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
            raise DataError(
                f"{path} cannot be read as Parquet, and may be damaged or cut short: {error}"
            ) from None

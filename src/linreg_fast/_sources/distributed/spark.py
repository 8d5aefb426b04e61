"""Spark DataFrames as tables, through calls that Spark Connect has too.

Spark promises neither the same partitions nor the same order of rows from one job to the next.
So no pass relies on where an earlier one found a row, and per-row results stay beside their rows.
"""

import functools
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark import TaskContext
from pyspark.sql import functions

from linreg_fast._core.chunks import START, Chunk, Place, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import check_version, require
from linreg_fast._core.parts import Outputs, Parts, PerRow, concatenated
from linreg_fast._core.spelling import positions
from linreg_fast._core.types import T
from linreg_fast._sources.distributed import not_sequential, partition_start, task_threads
from linreg_fast._sources.distributed.spark_columns import computed_columns, readable_columns
from linreg_fast._sources.frames.table import read_table
from linreg_fast._sources.tables import Data

pa = require("pyarrow", "files")
check_version("pyspark")

# Partitions whose results an executor merges, so that the driver need not hold them all.
FAN_IN = 64

# A result travels in rows of this size, since Spark Connect refuses a message of 128 MiB.
ROW_BYTES = 4 << 20

RESULTS = "part long, start long, result binary"


class SparkFrame(Data):
    @property
    def names(self) -> list[str]:
        return list(self.given.columns)

    def read(self, wanted: Wanted) -> Parts[Chunk]:
        columns = readable_columns(self.given, positions(wanted, self.names).values())
        counted = columns or [functions.lit(0)]  # without a column there would be no rows
        return _Partitions(self.given, counted, _Reader(wanted, task_threads(self.request)))


@dataclass
class _Partitions(Parts[Chunk]):
    frame: Any
    columns: list[Any]  # those that the reader wants, in its order
    reader: "_Reader"

    def __iter__(self) -> Iterator[Chunk]:
        raise not_sequential("Spark")

    def reduce(self, function: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        used = self.frame.select(*(c.alias(f"c{k}") for k, c in enumerate(self.columns)))
        of_partition = functools.partial(_reduce_partition, self.reader, function, merge)
        rows = (
            used.mapInArrow(of_partition, RESULTS)
            .repartition(functions.floor(functions.col("part") / FAN_IN))
            .sortWithinPartitions("part", "start")
            .mapInArrow(functools.partial(_merge_groups, merge), RESULTS)
            .collect()
        )
        if not rows:  # Spark sends no batch without rows, so a row of nulls brings the types
            nulls = used.limit(0).agg(*map(functions.first, used.columns))
            of_types = functools.partial(_reduce_no_rows, self.reader, function, merge)
            rows = nulls.mapInArrow(of_types, RESULTS).collect()
        return _raised_if_error(_merged(merge, sorted(rows, key=lambda row: (row.part, row.start))))

    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        """For every output the same DataFrame: this one, with all outputs as further columns."""
        added = list(outputs.names)
        if outputs.targets:
            added = [f"{name}_{target}" for name in added for target in outputs.targets]
        of_partition = functools.partial(_map_partition, self.reader, function)
        computed = computed_columns(self.frame, self.columns, of_partition, len(added))
        held = f"linreg_fast_{uuid.uuid4().hex}"
        new = (functions.col(f"{held}.c{k}").alias(name) for k, name in enumerate(added))
        # As in withColumn, a new column replaces one that Spark could not tell from it.
        result = self.frame.withColumn(held, computed).drop(*added).select("*", *new).drop(held)
        return (result,) * len(outputs.names)


@dataclass(frozen=True)
class _Reader:
    wanted: Wanted
    n_threads: int

    def chunks(self, batch: Any, place: Place) -> Iterable[Chunk]:
        named = batch.rename_columns(list(self.wanted)) if self.wanted else batch
        return read_table(named, self.wanted, place, self.n_threads)

    def read(self, batches: Iterable[Any]) -> Iterator[Iterable[Chunk]]:
        """The chunks of each batch of the running task's partition."""
        place = partition_start(TaskContext.get().partitionId())
        for batch in batches:
            yield self.chunks(batch, place)
            place = place.after(batch.num_rows)


def _reduce_partition(
    reader: _Reader,
    function: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    batches: Iterator[Any],
) -> Iterator[Any]:
    """The partition's result, unless it is empty.

    Bad data is a result too. Raised here, it would be retried and then wrapped in Spark's error.
    """
    first = next(batches, None)
    if first is not None:
        chunks = itertools.chain.from_iterable(reader.read(itertools.chain([first], batches)))
        yield from _as_rows(TaskContext.get().partitionId(), _total(merge, map(function, chunks)))


def _reduce_no_rows(
    reader: _Reader,
    function: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    batches: Iterator[Any],
) -> Iterator[Any]:
    chunks = (chunk for batch in batches for chunk in reader.chunks(batch[:0], START))
    yield from _as_rows(0, _total(merge, map(function, chunks)))


def _merge_groups(merge: Callable[[T, T], T], batches: Iterator[Any]) -> Iterator[Any]:
    rows = (row for batch in batches for row in batch.to_pylist())
    for number, group in itertools.groupby(rows, lambda row: row["part"] // FAN_IN):
        yield from _as_rows(number, _merged(merge, group))


def _as_rows(part: int, result: Any) -> Iterator[Any]:
    data = pickle.dumps(result)
    for start in range(0, len(data), ROW_BYTES):
        piece = data[start : start + ROW_BYTES]
        yield pa.record_batch({"part": [part], "start": [start], "result": [piece]})


def _merged(merge: Callable[[T, T], T], rows: Iterable[Any]) -> T | DataError:
    parts = itertools.groupby(rows, lambda row: row["part"])
    results = (pickle.loads(b"".join(row["result"] for row in own)) for _, own in parts)
    return _total(merge, map(_raised_if_error, results))


def _raised_if_error(result: Any) -> Any:
    if isinstance(result, DataError):
        raise result
    return result


def _total(merge: Callable[[T, T], T], results: Iterable[T]) -> T | DataError:
    try:
        return functools.reduce(merge, results)
    except DataError as error:
        return error


def _map_partition(
    reader: _Reader, function: Callable[[Chunk], PerRow], batches: Iterator[Any]
) -> Iterator[Sequence[Any]]:
    for chunks in reader.read(batches):
        columns = np.column_stack(concatenated(map(function, chunks))).T
        yield [pa.array(values, mask=np.isnan(values)) for values in columns]

"""Spark DataFrames as tables, through calls that Spark Connect has too.

Spark promises neither the same partitions nor the same order of rows from one job to the next.
So no pass relies on where an earlier one found a row, and per-row results stay beside their rows.
"""

import functools
import itertools
import pickle
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark import TaskContext
from pyspark.sql import functions

from linreg_fast._core.chunks import Chunk, Place, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import check_version, require
from linreg_fast._core.parts import Outputs, Parts, PerRow, concatenated
from linreg_fast._core.spelling import positions
from linreg_fast._core.types import T
from linreg_fast._sources.distributed import not_sequential, partition_start, task_threads
from linreg_fast._sources.distributed.spark_columns import (
    computed_columns,
    holds_vectors,
    readable_columns,
)
from linreg_fast._sources.frames.table import read_table
from linreg_fast._sources.tables import Data

pa = require("pyarrow", "files")
check_version("pyspark")

# Partitions whose results an executor merges, so that the driver need not hold them all.
FAN_IN = 64

# A result travels in rows of this size, since Spark Connect refuses a message of 128 MiB.
ROW_BYTES = 4 << 20

RESULTS = "part long, start long, result binary"

# Given the record batches of the running task's partition, the chunks of each.
ReadPartition = Callable[[Iterable[Any]], Iterator[Iterable[Chunk]]]


class SparkFrame(Data):
    @property
    def names(self) -> list[str]:
        return list(self.given.columns)

    def vector_widths(self, names: Collection[str]) -> dict[str, int]:
        """No type of Spark has a length, so that takes a small job."""
        widths = {}
        for j, field in enumerate(self.given.schema.fields):
            if field.name in names and holds_vectors(field.dataType):
                own = self.given.select(readable_columns(self.given, [j])[0].alias("v")).dropna()
                widths[field.name] = len((own.first() or [()])[0])
        return widths

    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Parts[Chunk]:
        columns = readable_columns(self.given, positions(wanted, self.names).values())
        counted = columns or [functions.lit(0)]  # without a column there would be no rows
        read = functools.partial(_read_partition, wanted, self.start, task_threads(self.request))
        return _SparkChunks(self.given, counted, read)


@dataclass
class _SparkChunks(Parts[Chunk]):
    frame: Any
    columns: list[Any]  # those that `read` wants, in its order
    read: ReadPartition

    def __iter__(self) -> Iterator[Chunk]:
        raise not_sequential("Spark")

    def reduce(self, function: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        used = self.frame.select(*(c.alias(f"c{k}") for k, c in enumerate(self.columns)))
        of_partition = functools.partial(_reduce_partition, self.read, function, merge)
        rows = (
            used.mapInArrow(of_partition, RESULTS)
            .repartition(functions.floor(functions.col("part") / FAN_IN))
            .sortWithinPartitions("part", "start")
            .mapInArrow(functools.partial(_merge_groups, merge), RESULTS)
            .collect()
        )
        if not rows:  # Spark sends no batch without rows, so a row of nulls is sent and cut off
            nulls = used.limit(0).agg(*map(functions.first, used.columns))
            rows = nulls.mapInArrow(lambda own: of_partition(b[:0] for b in own), RESULTS).collect()
        rows.sort(key=lambda row: (row.part, row.start))
        return _raised_if_error(_merge_rows(merge, rows))

    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        """For every output the same DataFrame: this one, with all outputs as further columns."""
        added = outputs.columns
        of_partition = functools.partial(_map_partition, self.read, function)
        computed = computed_columns(self.frame, self.columns, of_partition, len(added))
        held = f"linreg_fast_{uuid.uuid4().hex}"
        new = (functions.col(f"{held}.c{k}").alias(name) for k, name in enumerate(added))
        # As in withColumn, a new column replaces one that Spark could not tell from it.
        result = self.frame.withColumn(held, computed).drop(*added).select("*", *new).drop(held)
        return (result,) * len(outputs.names)


def _read_partition(
    wanted: Wanted, start: Place, n_threads: int, batches: Iterable[Any]
) -> Iterator[Iterable[Chunk]]:
    place = partition_start(TaskContext.get().partitionId(), start)
    for batch in batches:
        named = batch.rename_columns(list(wanted)) if wanted else batch
        yield read_table(named, wanted, place, n_threads)
        place = place.after(batch.num_rows)


def _reduce_partition(
    read: ReadPartition,
    function: Callable[[Chunk], T],
    merge: Callable[[T, T], T],
    batches: Iterator[Any],
) -> Iterator[Any]:
    """The partition's result, unless it is empty.

    Bad data is a result too. Raised here, it would be retried and then wrapped in Spark's error.
    """
    first = next(batches, None)
    if first is not None:
        chunks = itertools.chain.from_iterable(read(itertools.chain([first], batches)))
        result = _sum_or_error(merge, map(function, chunks))
        yield from _as_rows(TaskContext.get().partitionId(), result)


def _merge_groups(merge: Callable[[T, T], T], batches: Iterator[Any]) -> Iterator[Any]:
    rows = (row for batch in batches for row in batch.to_pylist())
    for number, group in itertools.groupby(rows, lambda row: row["part"] // FAN_IN):
        yield from _as_rows(number, _merge_rows(merge, group))


def _as_rows(part: int, result: Any) -> Iterator[Any]:
    data = pickle.dumps(result)
    for start in range(0, len(data), ROW_BYTES):
        piece = data[start : start + ROW_BYTES]
        yield pa.record_batch({"part": [part], "start": [start], "result": [piece]})


def _merge_rows(merge: Callable[[T, T], T], rows: Iterable[Any]) -> T | DataError:
    parts = itertools.groupby(rows, lambda row: row["part"])
    results = (pickle.loads(b"".join(row["result"] for row in own)) for _, own in parts)
    return _sum_or_error(merge, map(_raised_if_error, results))


def _raised_if_error(result: Any) -> Any:
    if isinstance(result, DataError):
        raise result
    return result


def _sum_or_error(merge: Callable[[T, T], T], results: Iterable[T]) -> T | DataError:
    try:
        return functools.reduce(merge, results)
    except DataError as error:
        return error


def _map_partition(
    read: ReadPartition, function: Callable[[Chunk], PerRow], batches: Iterator[Any]
) -> Iterator[Sequence[Any]]:
    for chunks in read(batches):
        columns = np.column_stack(concatenated(map(function, chunks))).T
        yield [pa.array(values, mask=np.isnan(values)) for values in columns]

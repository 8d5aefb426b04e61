"""Spark DataFrames as tables, read through ``mapInArrow``.

Spark promises neither the same partitions nor the same order of rows from one job to the next.
So no pass relies on where an earlier one found a row, and per-row results stay beside their rows.
"""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyspark import TaskContext
from pyspark.sql import functions, types

from linreg_fast._core.chunks import START, Chunk, Place, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import check_version, require
from linreg_fast._core.parts import Outputs, Parts, PerRow, joined
from linreg_fast._core.spelling import positions
from linreg_fast._core.types import T
from linreg_fast._sources.distributed import not_sequential, partition_start, task_threads
from linreg_fast._sources.frames.table import read_table
from linreg_fast._sources.tables import Data

pa = require("pyarrow", "files")
check_version("pyspark")

# Partitions whose results an executor merges, so that the driver need not hold them all.
FAN_IN = 64

RESULTS = "part long, result binary"


class SparkFrame(Data):
    @property
    def names(self) -> list[str]:
        return list(self.given.columns)

    def read(self, wanted: Wanted) -> Parts[Chunk]:
        # Spark parses dots and back-quotes in names, so the columns go by their positions.
        frame = self.given.toDF(*(f"c{k}" for k in range(len(self.names))))
        columns = [f"c{k}" for k in positions(wanted, self.names).values()]
        return _Partitions(frame, self.names, _Reader(wanted, columns, task_threads(self.request)))


@dataclass
class _Partitions(Parts[Chunk]):
    frame: Any
    names: list[str]  # what the user calls its columns
    reader: "_Reader"

    def __iter__(self) -> Iterator[Chunk]:
        raise not_sequential("Spark")

    def reduce(self, function: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        reader, used = self.reader, self.frame.select(self.reader.columns or ["c0"])
        rows = (
            used.mapInArrow(functools.partial(_reduce_partition, reader, function, merge), RESULTS)
            .repartition(functions.floor(functions.col("part") / FAN_IN))
            .sortWithinPartitions("part")
            .mapInArrow(functools.partial(_merge_groups, merge), RESULTS)
            .collect()
        )
        if not rows:
            return function(next(iter(reader.chunks(used.limit(0).toArrow(), START))))
        ordered = sorted(rows, key=lambda row: row.part)
        return _raised_if_error(_merged(merge, (row.result for row in ordered)))

    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        """For every output the same DataFrame: this one, with all outputs as further columns."""
        reader, names, frame = self.reader, self.names, self.frame
        added = list(outputs.names)
        if outputs.targets:
            added = [f"{name}_{target}" for name in added for target in outputs.targets]
        fields = [types.StructField(f"new{k}", types.DoubleType()) for k in range(len(added))]
        schema = types.StructType(frame.schema.fields + fields)
        result = frame.mapInArrow(functools.partial(_map_partition, reader, function), schema)
        # As in withColumn, a new column replaces one that Spark could not tell from it.
        exact = frame.sparkSession.conf.get("spark.sql.caseSensitive").lower() == "true"
        spelling = str if exact else str.lower
        taken = set(map(spelling, added))
        kept = {f"c{k}": name for k, name in enumerate(names) if spelling(name) not in taken}
        result = result.select(*kept, *(field.name for field in fields))
        result = result.toDF(*kept.values(), *added)
        return (result,) * len(outputs.names)


@dataclass(frozen=True)
class _Reader:
    wanted: Wanted
    columns: list[str]  # what Spark calls each of ``wanted``
    n_threads: int

    def chunks(self, batch: Any, place: Place) -> Iterable[Chunk]:
        named = (
            batch.select(self.columns).rename_columns(list(self.wanted)) if self.wanted else batch
        )
        return read_table(named, self.wanted, place, self.n_threads)

    def read(self, batches: Iterable[Any]) -> Iterator[tuple[Any, Iterable[Chunk]]]:
        """Each batch of the running task's partition, and its chunks."""
        place = partition_start(TaskContext.get().partitionId())
        for batch in batches:
            yield batch, self.chunks(batch, place)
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
        pairs = reader.read(itertools.chain([first], batches))
        chunks = (chunk for _, of_batch in pairs for chunk in of_batch)
        total = _total(merge, map(function, chunks))
        yield _result_row(TaskContext.get().partitionId(), total)


def _merge_groups(merge: Callable[[T, T], T], batches: Iterator[Any]) -> Iterator[Any]:
    rows = (row for batch in batches for row in batch.to_pylist())
    for number, group in itertools.groupby(rows, lambda row: row["part"] // FAN_IN):
        yield _result_row(number, _merged(merge, (row["result"] for row in group)))


def _result_row(part: int, result: object) -> Any:
    return pa.record_batch({"part": [part], "result": [pickle.dumps(result)]})


def _merged(merge: Callable[[T, T], T], results: Iterable[bytes]) -> T | DataError:
    return _total(merge, map(_raised_if_error, map(pickle.loads, results)))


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
) -> Iterator[Any]:
    for batch, chunks in reader.read(batches):
        for k, values in enumerate(np.column_stack(joined(map(function, chunks))).T):
            batch = batch.append_column(f"new{k}", pa.array(values, mask=np.isnan(values)))
        yield batch

"""Spark DataFrames as tables, read through ``mapInArrow``.

Spark promises neither the same partitions nor the same order of rows from one job to the next.
So no pass relies on where an earlier one found a row, and per-row results stay beside their rows.
"""

import functools
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from pyspark import TaskContext
from pyspark.sql import functions, types

from linreg_fast._core.errors import DataError, check_version, require
from linreg_fast._core.types import Floats
from linreg_fast._sources.base import Outputs, joined
from linreg_fast._sources.clusters import not_sequential, partition_chunks
from linreg_fast._sources.local import positions
from linreg_fast._sources.tables import Chunk, Data, Wanted

T = TypeVar("T")
pa = require("pyarrow", "files")
check_version("pyspark")

# Partitions whose results an executor merges, so that the driver need not hold them all.
FAN_IN = 64

RESULTS = "part long, result binary"


@dataclass(frozen=True)
class SparkFrame(Data):
    frame: Any
    n_threads: int

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        raise not_sequential("Spark", ".toArrow()")

    def reduce(
        self, wanted: Wanted, function: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        reader = self._reader(wanted)
        used = self._numbered.select(reader.columns or ["c0"])
        rows = (
            used.mapInArrow(functools.partial(_reduce_partition, reader, function, merge), RESULTS)
            .repartition(functions.floor(functions.col("part") / FAN_IN))
            .sortWithinPartitions("part")
            .mapInArrow(functools.partial(_merge_groups, merge), RESULTS)
            .collect()
        )
        if not rows:
            return function(next(reader.chunks(used.limit(0).toArrow(), 0, 0)))
        total = _merged(merge, (row.result for row in sorted(rows, key=lambda row: row.part)))
        if isinstance(total, DataError):
            raise total
        return total

    def map(
        self, wanted: Wanted, function: Callable[[Chunk], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        """For every output the same DataFrame: this one, with all outputs as further columns."""
        reader, names, frame = self._reader(wanted), self.names, self._numbered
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

    @property
    def _numbered(self) -> Any:
        """The frame with columns named by position. Spark parses dots and back-quotes in names."""
        return self.frame.toDF(*(f"c{k}" for k in range(len(self.names))))

    def _reader(self, wanted: Wanted) -> "_Reader":
        columns = [f"c{k}" for k in positions(wanted, self.names).values()]
        return _Reader(wanted, columns, self.n_threads)


@dataclass(frozen=True)
class _Reader:
    wanted: Wanted
    columns: list[str]  # what Spark calls each of ``wanted``
    n_threads: int

    def chunks(self, batch: Any, partition: int, first_row: int) -> Iterator[Chunk]:
        named = (
            batch.select(self.columns).rename_columns(list(self.wanted)) if self.wanted else batch
        )
        return partition_chunks(named, self.wanted, self.n_threads, partition, first_row)

    def read(self, batches: Iterable[Any]) -> Iterator[tuple[Any, Iterator[Chunk]]]:
        """Each batch of the running task's partition, and its chunks."""
        partition, first_row = TaskContext.get().partitionId(), 0
        for batch in batches:
            yield batch, self.chunks(batch, partition, first_row)
            first_row += batch.num_rows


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
    return _total(merge, map(_unpickled, results))


def _unpickled(result: bytes) -> Any:
    value = pickle.loads(result)
    if isinstance(value, DataError):
        raise value
    return value


def _total(merge: Callable[[T, T], T], results: Iterable[T]) -> T | DataError:
    try:
        return functools.reduce(merge, results)
    except DataError as error:
        return error


def _map_partition(
    reader: _Reader, function: Callable[[Chunk], Sequence[Floats]], batches: Iterator[Any]
) -> Iterator[Any]:
    for batch, chunks in reader.read(batches):
        for k, values in enumerate(np.column_stack(joined(map(function, chunks))).T):
            batch = batch.append_column(f"new{k}", pa.array(values, mask=np.isnan(values)))
        yield batch

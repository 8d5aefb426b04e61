"""What Dask and Spark have in common. Neither is imported here."""

from collections.abc import Iterator
from typing import Any

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError
from linreg_fast._sources.frames import frame_columns
from linreg_fast._sources.local import chunk_rows
from linreg_fast._sources.tables import Chunk, Wanted
from linreg_fast._sources.values import is_a


def is_dask_array(value: Any) -> bool:
    return is_a(value, "dask.array", "Array")


def is_dask_frame(value: Any) -> bool:
    return is_a(value, "dask.dataframe", "DataFrame")


def is_dask_series(value: Any) -> bool:
    return is_a(value, "dask.dataframe", "Series", "Index")


def is_dask(value: Any) -> bool:
    return is_dask_array(value) or is_dask_frame(value) or is_dask_series(value)


def is_spark_frame(value: Any) -> bool:
    return is_a(value, "pyspark.sql", "DataFrame")


def is_spark(value: Any) -> bool:
    return is_a(value, "pyspark.sql", "DataFrame", "Column")


def task_threads(n_threads: int | None) -> int:
    """One unless asked, because a cluster already runs a task on each core."""
    return 1 if n_threads is None else thread_count(n_threads)


def row_slice(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def partition_chunks(
    frame: Any, wanted: Wanted, n_threads: int, partition: int, first_row: int = 0
) -> Iterator[Chunk]:
    """A pandas frame or Arrow batch, from ``first_row`` of a partition, as one or more chunks."""
    origin, step = f"partition {partition}", chunk_rows(len(wanted))
    for start in range(0, max(len(frame), 1), step):
        rows, row = row_slice(frame, start, start + step), first_row + start
        columns = frame_columns(rows, wanted, origin, row)
        yield Chunk(columns, len(rows), n_threads, row, partition, origin)


def check_sequential(data: Any) -> None:
    """Refuse a cluster's frame at once, before a formula spends a pass on its levels."""
    if is_dask_frame(data):
        raise not_sequential("Dask", ".compute()")
    if is_spark_frame(data):
        raise not_sequential("Spark", ".toArrow()")


def not_sequential(library: str, collect: str) -> DataError:
    return DataError(
        f"windows take the rows one after another, but {library} works on all partitions at once; "
        f"bring the columns into memory with {collect}, or write them to Parquet files in order "
        "and pass those as data="
    )

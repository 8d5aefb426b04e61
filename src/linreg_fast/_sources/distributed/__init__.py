"""What Dask and Spark have in common. Neither is imported here."""

from typing import Any

from linreg_fast._core.chunks import START, Place
from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import is_a, is_spark
from linreg_fast._sources.request import Request


def is_dask_array(value: Any) -> bool:
    return is_a(value, "dask.array", "Array")


def is_dask_frame(value: Any) -> bool:
    return is_a(value, "dask.dataframe", "DataFrame")


def is_dask(value: Any) -> bool:
    return is_dask_array(value) or is_a(value, "dask.dataframe", "DataFrame", "Series", "Index")


def is_distributed(value: Any) -> bool:
    return is_dask(value) or is_spark(value)


def task_threads(request: Request) -> int:
    """One unless asked, because Dask and Spark already run a task on each core."""
    return 1 if request.n_threads is None else request.threads


def partition_start(number: int, start: Place = START) -> Place:
    return start._replace(partition=number, origin=f"partition {number}")


def check_sequential(data: Any) -> None:
    """Refuse a distributed frame at once, before a formula spends a pass on its levels."""
    if is_distributed(data):
        raise not_sequential("Dask" if is_dask(data) else "Spark")


def not_sequential(library: str) -> DataError:
    collect = {"Dask": ".compute()", "Spark": ".toPandas()"}[library]
    return DataError(
        f"windows take the rows one after another, but {library} works on all partitions at once; "
        f"bring the columns into memory with {collect}, or write them to Parquet files in order "
        "and pass those as data="
    )

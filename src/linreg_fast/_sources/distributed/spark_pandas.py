"""A function of Arrow batches as a pandas UDF, since Spark has no Arrow UDFs before 4.1.

pandas would round integers that have nulls, move times to the wall clock, and overflow on far
ones. So each column is sent in a form that it leaves alone, and is then given its own type again.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import to_arrow_type


def through_pandas(
    frame: Any, columns: Sequence[Any], function: Callable[..., Iterator[Any]], schema: Any
) -> tuple[Any, list[Any]]:
    """The UDF, and the fields of its argument: each column's values, then where each is null."""
    kinds = [field.dataType for field in frame.select(*columns).schema]
    zoned = pa.timestamp("us", frame.sparkSession.conf.get("spark.sql.session.timeZone"))
    own = [zoned if isinstance(k, types.TimestampType) else to_arrow_type(k) for k in kinds]

    def as_batch(sent: Any) -> Any:
        series = [values.to_numpy() for _, values in sent.items()]
        parts = zip(series[: len(own)], series[len(own) :], own, strict=True)
        arrays = [pa.array(values, mask=nulls).cast(k) for values, nulls, k in parts]
        return pa.record_batch(arrays, names=list(sent)[: len(own)])

    def of_frames(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for arrays in function(map(as_batch, frames)):
            yield pa.record_batch(arrays, names=schema.names).to_pandas()

    sent = [*map(_unharmed, columns, kinds), *(column.isNull() for column in columns)]
    return functions.pandas_udf(of_frames, schema), sent


def _unharmed(column: Any, kind: Any) -> Any:
    if isinstance(kind, types.TimestampNTZType):
        return column.cast("string")
    if isinstance(kind, types.TimestampType):
        column = functions.unix_micros(column)
    if isinstance(kind, types.TimestampType | types.IntegralType):
        return functions.coalesce(column, functions.lit(0))
    return column

"""Spark's columns: choosing those to read, and computing new ones from their Arrow batches."""

import collections
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pyspark.sql import functions, types

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import require

pa = require("pyarrow", "files")

# For each record batch of a partition, some Arrow arrays of floats with an entry for each row.
OfBatches = Callable[[Iterator[Any]], Iterator[Sequence[Any]]]

# The types that reach Python as one number, time or label per row.
READABLE = (
    types.NumericType,
    types.BooleanType,
    types.StringType,
    types.CharType,
    types.VarcharType,
    types.BinaryType,
    types.DateType,
    types.TimestampType,
    types.TimestampNTZType,
    types.DayTimeIntervalType,
    types.NullType,
    getattr(types, "TimeType", ()),  # from Spark 4.1
)


def readable_columns(frame: Any, chosen: Iterable[int]) -> list[Any]:
    """The frame's columns at these positions. The others may be of any type."""
    fields = frame.schema.fields
    alike = collections.Counter(field.name.casefold() for field in fields)
    columns = []
    for field in (fields[j] for j in chosen):
        _check_type(field.name, field.dataType)
        if alike[field.name.casefold()] == 1:
            columns.append(functions.col("`" + field.name.replace("`", "``") + "`"))
        else:  # Spark ignores case in a name, so only a pattern can tell "Y" from "y"
            letters = "".join(f"\\x{{{ord(letter):x}}}" for letter in field.name)
            columns.append(functions.call_function("coalesce", frame.colRegex(f"`(?-i){letters}`")))
        if field.dataType.simpleString() == "vector":
            from pyspark.ml.functions import vector_to_array  # slow to import; fails on a null

            columns[-1] = functions.when(columns[-1].isNotNull(), vector_to_array(columns[-1]))
    return columns


def holds_vectors(kind: Any) -> bool:
    numbers = isinstance(getattr(kind, "elementType", None), types.NumericType)
    return numbers or kind.simpleString() == "vector"


def _check_type(name: str, kind: Any) -> None:
    if not (isinstance(kind, READABLE) or holds_vectors(kind)):
        raise DataError(
            f"column {name!r} has the Spark type {kind.simpleString()}, which cannot be read as "
            "one number or label per row; cast it to a number or a string"
        )
    if (collation := getattr(kind, "collation", None)) not in (None, "UTF8_BINARY"):
        raise DataError(
            f"column {name!r} has the collation {collation}, under which Spark takes different "
            "spellings for one label, and a fit would not; give each label one spelling in plain "
            "text, as lower(collate(column, 'UTF8_BINARY')) does for case"
        )


def computed_columns(frame: Any, columns: Sequence[Any], function: OfBatches, width: int) -> Any:
    """A struct of ``width`` doubles, c0, c1 and so on, that ``function`` makes of the columns.

    Unlike ``mapInArrow``, this leaves the frame's own columns in Spark, and the same columns.
    """
    names = [f"c{k}" for k in range(width)]
    schema = types.StructType([types.StructField(name, types.DoubleType()) for name in names])
    if hasattr(functions, "arrow_udf"):

        def of_structs(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:  # type: ignore[name-defined]
            for arrays in function(map(pa.RecordBatch.from_struct_array, structs)):
                yield pa.StructArray.from_arrays(arrays, names)

        udf = functions.arrow_udf(of_structs, schema)
    else:
        from linreg_fast._sources.distributed.spark_pandas import through_pandas

        udf, columns = through_pandas(frame, columns, function, schema)
    # Or else Spark may move it before a join, and so to rows that the frame does not have.
    pinned = udf.asNondeterministic()
    return pinned(functions.struct(*(c.alias(f"c{k}") for k, c in enumerate(columns))))

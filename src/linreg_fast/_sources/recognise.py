"""Tell what the user passed, and open it."""

import dataclasses
import functools
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.libraries import is_spark, is_spark_frame, require
from linreg_fast._core.parts import Parts
from linreg_fast._sources.arrays import are_plain_arrays, from_plain_arrays, from_values
from linreg_fast._sources.designs import Design, named_design
from linreg_fast._sources.distributed import is_dask, is_dask_frame
from linreg_fast._sources.files.paths import is_paths, names_files, open_files
from linreg_fast._sources.frames.table import InMemory, is_in_memory
from linreg_fast._sources.pairs import from_pairs, is_stream_of_pairs
from linreg_fast._sources.queries import query_kind
from linreg_fast._sources.records import with_records_as_columns
from linreg_fast._sources.request import Request, names_in
from linreg_fast._sources.streams import Stream, is_stream
from linreg_fast._sources.tables import Data, LocalData
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.schema import Schema


def open_source(request: Request, weights_if_any: str | None = None, keep: Any = None) -> Source:
    """Check the data's shape and names. The passes read the rows.

    ``weights_if_any`` names a column of weights to read if the data has it. With columns to
    ``keep``, the source gives its values per row as a stream.
    """
    request = with_data_in_place(request)
    known = request.known
    if known and known.among and not known.layout:  # y has the other targets too
        whole = dataclasses.replace(known, targets=known.among, among=())
        request = dataclasses.replace(request, known=whole, only=known.targets)
    if request.data is None:
        request.refuse_csv_options()
        if keep is not None:
            raise TypeError(
                "keep= names columns of a table, but these rows came as arrays; pass the table "
                "as data=, and any other argument as names of its columns"
            )
        source = _from_arguments(request)
    else:
        source = _from_table(request, open_data(request), weights_if_any, keep)
    if only := request.only:
        source = source.through(lambda rows: [rows.of_targets(rows.schema.target_positions(only))])
    return source.through(functools.partial(_of_known_types, known)) if known else source


def with_data_in_place(request: Request) -> Request:
    if request.known or request.data is not None:
        request = with_records_as_columns(request)
    return dataclasses.replace(request, X=None, data=request.X) if _x_is_data(request) else request


def open_data(request: Request) -> Data:
    """The table that ``data=`` holds. The modules for Dask and Spark import those libraries."""
    if is_in_memory(request.data):
        return InMemory(request)
    if is_dask_frame(request.data):
        from linreg_fast._sources.distributed.dask import DaskFrame

        return DaskFrame(request)
    if is_spark_frame(request.data):
        from linreg_fast._sources.distributed.spark import SparkFrame

        return SparkFrame(request)
    if is_paths(request.data):
        return open_files(request)
    if is_stream(request.data):
        return Stream(request)
    raise TypeError(
        "data must be a table with named columns (a frame, a mapping of arrays, a query or the "
        f"path of files) or an iterable of tables, not a {type(request.data).__name__}"
    )


def _from_arguments(request: Request) -> Source:
    if are_plain_arrays(request):
        return from_plain_arrays(request)
    if request.has_formula:
        raise TypeError(f"a formula takes its table by keyword: ({request.X!r}, data=table)")
    if _is_query_or_files(request.X):
        raise TypeError("pass files, queries and readers as data=, and name their columns")
    if _has_distributed_argument(request):
        from linreg_fast._sources.distributed.dask_arrays import from_dask  # imports Dask

        return from_dask(request)
    if is_stream_of_pairs(request):
        return from_pairs(request)
    return from_values(request)


def _from_table(request: Request, data: Data, weights_if_any: str | None, keep: Any) -> Source:
    known, weights = request.known, request.weights
    if weights is None and known and known.named and request.needs_y:
        weights = known.weights
    if weights_if_any:
        data.peek()
        if weights_if_any in (data.names_for({weights_if_any: "number"}) or ()):
            weights = weights_if_any
    request = with_columns_known(dataclasses.replace(request, weights=weights), data)
    design: Design
    if (known and known.layout and request.X is None) or (
        request.has_formula and request.y is None
    ):
        from linreg_fast._sources.formula.planning import formula_design  # slow to import

        design = formula_design(request, data)
    else:
        design = named_design(request, data)
    chunks = data.read(design.wanted) if keep is None else _keeping(data, design.wanted, keep)
    return chunks.through(design.batches)


def with_columns_known(request: Request, data: Data) -> Request:
    """With the names of the weights and the labels checked against what the data has."""
    if request.weights is not None:
        request = dataclasses.replace(request, weights=names_in([request.weights], "weights")[0])
        if not request.weights:  # later steps would take that for no column, and shift the others
            raise ValueError("the column of weights has an empty name; rename it")
    if request.has_compound_terms and (data.rereadable or not request.reads_twice):
        data.peek()
        request = dataclasses.replace(request, available=data.names or ())
    return request


def _keeping(data: Data, wanted: Wanted, keep: Any) -> Parts[Chunk]:
    names = list(dict.fromkeys(names_in(keep, "keep")))
    if not isinstance(data, LocalData):
        raise TypeError(
            "keep= gives a stream in this process; leave it out, since a Spark result has all the "
            "frame's columns, and a Dask result has its index, to go into frame.assign()"
        )
    require("pyarrow", "files")
    from linreg_fast._sources.keeping import Keeping

    chunks: Any = data.read(wanted, names)
    return Keeping([lambda _: iter(chunks)], 1, names=names, can_pause=data.can_pause)


def _of_known_types(known: Schema, batch: Batch) -> list[Batch]:
    known.shared_types(batch.schema)
    return [batch]


def _x_is_data(request: Request) -> bool:
    """Whether X is a table in which to find the known columns, as in ``fit.predict(frame)``."""
    X, known = request.X, request.known
    if not (known and known.named and request.data is None):
        return False
    first = X[0] if isinstance(X, list | tuple) and X else X
    if not (is_in_memory(first) or is_dask_frame(X) or is_spark_frame(X) or _is_query_or_files(X)):
        return False
    if known.layout and request.y is not None:
        raise TypeError("a formula finds its own columns; pass one table that has y too, as data=")
    # A frame with weights or labels beside it is X as it stands.
    per_row = request.weights, *request.keys.values()
    return request.y is None and bool(known.layout or all(map(_is_names, per_row)))


def _is_names(value: Any) -> bool:
    names = value if isinstance(value, tuple | list) else [value]
    return value is None or all(isinstance(name, str) for name in names)


def _is_query_or_files(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and bool(query_kind(value) or names_files(value))


def _has_distributed_argument(request: Request) -> bool:
    values = [*request.numbers.values(), *request.keys.values()]
    for columns in (*request.keys.values(), *request.beside.values()):
        if isinstance(columns, tuple | list):
            values += columns[:16]  # a short list may hold several columns; a long one holds rows
    if any(map(is_spark, values)):
        raise TypeError("pass a Spark DataFrame as data=, and name its columns")
    return any(map(is_dask, values))

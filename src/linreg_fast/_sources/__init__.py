"""Whatever the user has, as batches of rows."""

import dataclasses
import functools
from typing import Any

from linreg_fast._core.batch import Batch
from linreg_fast._core.schema import Schema
from linreg_fast._sources import clusters
from linreg_fast._sources.arrays import from_arrays, from_plain_arrays
from linreg_fast._sources.base import Outputs, Source
from linreg_fast._sources.designs import choose_design
from linreg_fast._sources.recognise import is_table, open_data
from linreg_fast._sources.request import Options, Reading, Request
from linreg_fast._sources.tables import Data, TableSource

__all__ = ["Options", "Outputs", "Reading", "Request", "Source", "open_source"]


def open_source(request: Request, weights_if_any: str | None = None) -> Source:
    """Check the data's shape and names. The passes read the rows.

    ``weights_if_any`` names a column of weights to read if the data has it.
    """
    source, known = _open(request, weights_if_any), request.known
    return source.prepared(functools.partial(_of_known_types, known)) if known else source


def _of_known_types(known: Schema, batch: Batch) -> Batch:
    known.shared_types(batch.schema)
    return batch


def _open(request: Request, weights_if_any: str | None) -> Source:
    if plain := from_plain_arrays(request):
        return plain
    if _x_is_data(request):
        request = dataclasses.replace(request, X=None, data=request.X)
    if request.data is None:
        return _open_arguments(request)
    data = _open_data(request)
    if weights_if_any:
        data = data.peeked()
        if weights_if_any in (data.names_for({weights_if_any: "number"}) or ()):
            request = dataclasses.replace(request, weights=weights_if_any)
    return TableSource(data, choose_design(request, data))


def _x_is_data(request: Request) -> bool:
    """Whether X is a table in which to find the known columns, as in ``fit.predict(frame)``."""
    X, known = request.X, request.known
    if not (known and known.named and request.data is None):
        return False
    if not (clusters.is_dask_frame(X) or clusters.is_spark_frame(X) or is_table(X)):
        return False
    if known.layout and request.y is not None:
        raise TypeError("a formula finds its own columns; pass one table that has y too, as data=")
    # A frame with weights or labels beside it is X as it stands.
    per_row = request.weights, *request.keys.values()
    return request.y is None and bool(known.layout or all(map(_is_names, per_row)))


def _is_names(value: Any) -> bool:
    names = value if isinstance(value, tuple | list) else [value]
    return value is None or all(isinstance(name, str) for name in names)


def _open_arguments(request: Request) -> Source:
    values = [request.X, request.y, request.weights, *request.keys.values()]
    # Several columns of labels may come as a short list.
    values += [v for value in values[3:] if isinstance(value, tuple | list) for v in value[:16]]
    if any(map(clusters.is_spark, values)):
        raise TypeError("pass a Spark DataFrame as data=, and name its columns")
    if any(map(clusters.is_dask, values)):
        from linreg_fast._sources.dask_arrays import from_dask

        return from_dask(request, from_arrays)
    return from_arrays(request)


def _open_data(request: Request) -> Data:
    """Clusters come first: read as a stream, their rows would all pass through this process."""
    if clusters.is_dask_frame(request.data):
        from linreg_fast._sources.dask import DaskFrame

        request.refuse_csv_options()
        return DaskFrame(request.data, clusters.task_threads(request.n_threads))
    if clusters.is_spark_frame(request.data):
        from linreg_fast._sources.spark import SparkFrame

        request.refuse_csv_options()
        return SparkFrame(request.data, clusters.task_threads(request.n_threads))
    if clusters.is_dask(request.data) or clusters.is_spark(request.data):
        raise TypeError(
            f"data must have named columns, which a {type(request.data).__name__} lacks"
        )
    return open_data(request)

"""Rows passed as X and y: arrays, sparse matrices, frames and series, or a stream of them."""

import dataclasses
import functools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from linreg_fast._core.chunks import START, Chunk, Place
from linreg_fast._core.errors import DataError
from linreg_fast._formula.layout import MAX_FEATURES
from linreg_fast._sources.arguments import gather
from linreg_fast._sources.designs import make_batch
from linreg_fast._sources.frames.series import is_frame, is_series
from linreg_fast._sources.plans import Plan
from linreg_fast._sources.request import Request
from linreg_fast._sources.sliceable import read_slices
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.schema import Schema, numbered


def are_plain_arrays(request: Request) -> bool:
    """Whether X and y are two sound NumPy arrays, with nothing else per row."""
    X, y = request.X, request.y
    others = request.data, request.weights, request.known, *request.keys.values(), *request.beside
    if not (type(X) is type(y) is np.ndarray and all(other is None for other in others)):
        return False
    numeric = X.dtype.kind in "fiub" and y.dtype.kind in "fiub"
    return numeric and X.ndim == 2 and y.shape == X.shape[:1] and X.shape[1] <= MAX_FEATURES


def from_plain_arrays(request: Request) -> Source:
    """:func:`from_values` gives the same, but its checks take a twentieth of a million-row fit."""
    X, y = request.X, request.y
    schema = Schema(numbered("x", X.shape[1]), ("y",), missing=request.missing or "raise")
    return from_batch(
        make_batch([X, y], {}, schema, Chunk({}, len(y), request.threads)), request.progress
    )


def from_batch(whole: Batch, progress: bool | None = False) -> Source:
    return Plan([lambda _: whole.split()], whole.n_threads, progress, whole.n_rows)


def from_values(request: Request, place: Place = START) -> Source:
    design, columns = gather(request, place)
    n_rows, n_threads = len(columns[design.numbers[0]]), request.threads
    wholes = {name: column.whole for name, column in columns.items() if column.whole is not None}
    if len(wholes) < len(columns):
        chunks = read_slices(columns, n_rows, design.wanted, place, n_threads, request.progress)
        return chunks.through(design.batches)
    return from_batch(design.batch(Chunk(wholes, n_rows, n_threads, place)), request.progress)


def from_pairs(request: Request) -> Source:
    """An iterable of (X, y) or (X, y, weights). Each item is done with before the next is made."""
    for name, value in {"weights": request.weights, **request.keys}.items():
        if value is not None:
            raise TypeError(
                f"{name}= cannot go with a stream of (X, y) or (X, y, weights); "
                "pass a stream of tables as data=, and name the column"
            )
    run, once = functools.partial(_read_pairs, request), isinstance(request.X, Iterator)
    return Plan([run], request.threads, request.progress, rereadable=not once)


def _read_pairs(stream: Request, n_threads: int) -> Generator[Batch, None, None]:
    request = dataclasses.replace(stream, progress=False, n_threads=n_threads)
    place, number = START, -1
    for number, item in enumerate(stream.X):
        try:
            for batch in from_values(_unpacked(item, request), place):
                yield batch
                place = place.after(batch.n_rows)
        except DataError as error:
            raise DataError(f"item {number} of the stream: {error}") from None
        if request.known is not batch.schema and not (request.known and request.known.named):
            request = dataclasses.replace(request, known=batch.schema)
    if number < 0:
        known = request.known
        if known is None:
            raise DataError("no rows to fit: the stream is empty, or was read before")
        y = np.empty((0, len(known.targets)) if known.several_targets else 0)
        yield from from_values(_unpacked((np.empty((0, len(known.features))), y), request))


def is_stream_of_pairs(request: Request) -> bool:
    X = request.X
    if request.y is not None or not isinstance(X, Iterable) or isinstance(X, str | Mapping):
        return False
    if isinstance(X, list | tuple):
        first = X[0][0] if X and isinstance(X[0], tuple | list) and X[0] else None
        return _has_rows(first)
    array = hasattr(X, "shape") or hasattr(X, "__array__") or is_series(X) or is_frame(X)
    return not array and (request.needs_y or not isinstance(X, Sequence))


def _has_rows(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _unpacked(item: Any, request: Request) -> Request:
    if isinstance(item, tuple | list) and len(item) in (2, 3) and _has_rows(item[0]):
        weights = item[2] if len(item) == 3 and request.needs_y else None
        return dataclasses.replace(request, X=item[0], y=item[1], weights=weights)
    if request.needs_y:
        raise TypeError(
            "without y, X must be a stream of (X, y) or (X, y, weights), but it gave a "
            f"{type(item).__name__}; pass a stream of tables as data="
        )
    return dataclasses.replace(request, X=item)

"""A stream of (X, y) or (X, y, weights). Each item is done with before the next is made."""

import dataclasses
import functools
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from linreg_fast._core.chunks import START
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array
from linreg_fast._core.values import is_plain
from linreg_fast._sources.arrays import from_values
from linreg_fast._sources.frames.series import is_frame, is_series
from linreg_fast._sources.plans import MIN_CHUNK_ROWS, Plan
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source

# Short items are copied together up to this many values, which stay in cache. A batch of its own
# would cost each item some Python, a merge and the exact kernel.
JOINED_VALUES = 1 << 19
LEAST_JOINED = 4  # an item is short if this many of it would fit


def from_pairs(request: Request) -> Source:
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
    place, number, weighted = START, -1, False
    for number, item in batch_short_items(stream.X):
        try:
            for batch in from_values(_unpacked(item, request, weighted=weighted), place):
                yield batch
                place = place.after(batch.n_rows)
        except DataError as error:
            raise DataError(f"item {number} of the stream: {error}") from None
        # Windows reach from one item into the next, so their rows keep a column of weights.
        weighted = request.in_windows and batch.table.weighted
        if request.known is not batch.schema and not (request.known and request.known.named):
            request = dataclasses.replace(request, known=batch.schema)
    if number < 0:
        known = request.known
        if known is None:
            raise DataError("no rows to fit: the stream is empty, or was read before")
        y = np.empty((0, len(known.targets)) if known.several_targets else 0)
        yield from from_values(_unpacked((np.empty((0, len(known.features))), y), request))


def batch_short_items(items: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    """Number the items, and copy consecutive short ones of the same form into one.

    The first item of each form passes alone, so an error about its form names the right item.
    """
    buffers: list[Array] = []
    last, filled, room = None, 0, 0
    for number, item in enumerate(items):
        form = _form(item)
        n_rows = len(item[0]) if form else 0
        joins = form is not None and form == last and LEAST_JOINED * n_rows <= room
        if filled and not (joins and filled + n_rows <= room):
            yield number - 1, [buffer[:filled] for buffer in buffers]
            filled = 0
        if joins:
            buffers = buffers or [np.empty((room, *shape), dtype) for dtype, shape in form or ()]
            for buffer, array in zip(buffers, item, strict=True):
                buffer[filled : filled + n_rows] = array
            filled += n_rows
            continue
        if form and form != last:
            width = sum(array[0].size for array in item)
            buffers, room = [], max(JOINED_VALUES // max(width, 1), MIN_CHUNK_ROWS)
        last = form
        yield number, item
    if filled:
        yield number, [buffer[:filled] for buffer in buffers]


def _form(item: Any) -> list[tuple[Any, tuple[int, ...]]] | None:
    """The dtype and the row shape of each of an item's arrays, if all are plain and of a length."""
    if type(item) not in (tuple, list) or not item:
        return None
    form = []
    for array in item:
        if not is_plain(array) or len(array) != len(item[0]):
            return None
        form.append((array.dtype, array.shape[1:]))
    return form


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
    sized = isinstance(value, Sized) or hasattr(value, "shape")  # zarr's arrays have no length
    return sized and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _unpacked(item: Any, request: Request, *, weighted: bool = False) -> Request:
    """If the rows must be ``weighted``, those without weights get 1."""
    if isinstance(item, tuple | list) and len(item) in (2, 3) and _has_rows(item[0]):
        weights = item[2] if len(item) == 3 and request.needs_y else None
        if weights is None and weighted:
            weights = np.broadcast_to(1.0, getattr(item[1], "shape", ())[:1] or len(item[1]))
        return dataclasses.replace(request, X=item[0], y=item[1], weights=weights)
    if request.needs_y:
        raise TypeError(
            "without y, X must be a stream of (X, y) or (X, y, weights), but it gave a "
            f"{type(item).__name__}; pass a stream of tables as data="
        )
    return dataclasses.replace(request, X=item)

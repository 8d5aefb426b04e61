"""Rows passed as X and y: arrays, sparse matrices, frames and series, or a stream of them."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded, Key, missing_labels
from linreg_fast._core.layout import MAX_FEATURES
from linreg_fast._core.schema import Schema, numbered
from linreg_fast._core.types import Array, Floats
from linreg_fast._sources.arguments import gather
from linreg_fast._sources.base import Outputs, Source, joined
from linreg_fast._sources.frames import is_frame, is_series
from linreg_fast._sources.progress import progress_bar
from linreg_fast._sources.recognise import is_stored_elsewhere
from linreg_fast._sources.request import Request
from linreg_fast._sources.stored import IN_PLACE_VALUES, StoredData
from linreg_fast._sources.tables import Chunk, TableSource, Wanted
from linreg_fast._table import Table

BATCH_VALUES = IN_PLACE_VALUES

TYPES = {**dict.fromkeys("biuf", "numbers"), "M": "times", "m": "durations"}


def from_plain_arrays(request: Request) -> Source | None:
    """The source of two sound NumPy arrays and no options, or None for any other call.

    The general route gives the same, but its checks take a twentieth of a million-row fit.
    """
    X, y = request.X, request.y
    others = request.data, request.weights, request.known, *request.keys.values()
    if not (type(X) is type(y) is np.ndarray and all(other is None for other in others)):
        return None
    numeric = X.dtype.kind in "fiub" and y.dtype.kind in "fiub"
    if not (numeric and X.ndim == 2 and y.shape == X.shape[:1] and X.shape[1] <= MAX_FEATURES):
        return None
    request.refuse_csv_options()
    schema = Schema(numbered("x", X.shape[1]), ("y",), missing=request.missing or "raise")
    return ArraySource(
        make_batch([X, y], {}, schema, thread_count(request.n_threads)), request.progress
    )


def from_arrays(request: Request) -> Source:
    """The source of every call without ``data=``."""
    if is_stored_elsewhere(request.X):
        raise TypeError("pass files, queries and readers as data=, and name their columns")
    if isinstance(request.X, str) and "~" in request.X:
        raise TypeError(f"a formula takes its table by keyword: ({request.X!r}, data=table)")
    request.refuse_csv_options()
    if not _is_stream(request):
        return _at_hand(request)
    for name, value in {"weights": request.weights, **request.keys}.items():
        if value is not None:
            raise TypeError(
                f"{name}= cannot go with a stream of (X, y) or (X, y, weights); "
                "pass a stream of tables as data=, and name the column"
            )
    return PairSource(request)


def _at_hand(request: Request, first_row: int = 0) -> Source:
    given, n_threads = gather(request, first_row), thread_count(request.n_threads)
    columns = {str(j): column for j, column in enumerate(given.numbers)}
    for role, keys in given.keys.items():
        columns.update((f"{role} {j}", key) for j, key in enumerate(keys))
    counts = {role: len(keys) for role, keys in given.keys.items()}
    design = _InOrder(given.schema, len(given.numbers), counts)
    n_rows = len(given.numbers[0])
    wholes = {name: column.whole for name, column in columns.items() if column.whole is not None}
    if len(wholes) == len(columns):
        whole = design.batch(Chunk(wholes, n_rows, n_threads, first_row))
        return ArraySource(whole, request.progress)
    data = StoredData(columns, n_rows, first_row, n_threads=n_threads, progress=request.progress)
    return TableSource(data, design)


@dataclass(frozen=True)
class _InOrder:
    """The design of columns that are called by their positions among the arguments."""

    schema: Schema
    n_blocks: int
    n_keys: Mapping[str, int]

    @property
    def wanted(self) -> Wanted:
        labels: Wanted = {
            f"{role} {j}": "label" for role, count in self.n_keys.items() for j in range(count)
        }
        return {**labels, **{str(j): "number" for j in range(self.n_blocks)}}

    def batch(self, chunk: Chunk) -> Batch:
        columns: Mapping[str, Any] = chunk.columns
        arrays = [columns[str(j)] for j in range(self.n_blocks)]
        keys = {
            role: tuple(columns[f"{role} {j}"] for j in range(count))
            for role, count in self.n_keys.items()
        }
        return make_batch(arrays, keys, self.schema, chunk.n_threads, chunk.first_row)

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        return split(self.batch(chunk))


@dataclass(frozen=True)
class ArraySource(Source):
    whole: Batch
    progress: bool | None = False

    def batches(self) -> Iterator[Batch]:
        return _counted(split(self.whole), self.progress, self.whole.table.n_rows)

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        return joined(map(function, self.batches()), self.whole.table.n_rows)


@dataclass(frozen=True)
class PairSource(Source):
    """An iterable of (X, y) or (X, y, weights). Each item is done with before the next is made."""

    request: Request

    @property
    def rereadable(self) -> bool:
        return not isinstance(self.request.X, Iterator)

    def batches(self) -> Iterator[Batch]:
        return _counted(self._batches(), self.request.progress, None)

    def _batches(self) -> Iterator[Batch]:
        request = dataclasses.replace(self.request, progress=False)
        first_row, number = 0, -1
        for number, item in enumerate(self.request.X):
            try:
                for batch in _at_hand(_unpacked(item, request), first_row).batches():
                    yield batch
                    first_row += batch.table.n_rows
            except DataError as error:
                raise DataError(f"item {number} of the stream: {error}") from None
            if not (request.known and request.known.named):
                request = dataclasses.replace(request, known=batch.schema)
        if number < 0:
            known = request.known
            if known is None:
                raise DataError("no rows to fit: the stream is empty, or was read before")
            y = np.empty((0, len(known.targets)) if known.several_targets else 0)
            empty = np.empty((0, len(known.features))), y
            yield from _at_hand(_unpacked(empty, request)).batches()


def _is_stream(request: Request) -> bool:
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


def _counted(batches: Iterator[Batch], show: bool | None, n_rows: int | None) -> Iterator[Batch]:
    with progress_bar(show, n_rows) as advance:
        for batch in batches:
            yield batch
            advance(batch.table.n_rows)


def split(whole: Batch) -> Iterator[Batch]:
    """Cut rows that may be larger than memory into batches that are not."""
    table = whole.table
    n_batches = -(-table.n_rows * (table.n_features + table.n_targets) // BATCH_VALUES)
    if n_batches <= 1:
        yield whole
        return
    step = -(-table.n_rows // n_batches)
    for start in range(0, table.n_rows, step):
        yield whole.rows(start, min(start + step, table.n_rows))


def type_of(column: Key) -> str:
    """One of ``TYPES``; empty for text, and for a column with no values."""
    flat = isinstance(column, Coded) or column.ndim == 1
    if flat and missing_labels(column[:1]) is not None and np.all(missing_labels(column)):
        return ""
    values = column.levels if isinstance(column, Coded) else column
    return TYPES.get(values.dtype.kind, "") if len(column) else ""


def make_batch(
    arrays: Sequence[Array],
    keys: Mapping[str, tuple[Key, ...]],
    schema: Schema,
    n_threads: int,
    *place: Any,
) -> Batch:
    """``place`` holds the fields of a batch from ``first_row`` on."""
    if schema.layout is None:  # a formula's columns are made, so its design tells their types
        types = [type_of(array) for array in arrays]
        each = (t for t, a in zip(types, arrays, strict=True) for _ in range(a[:1].size))
        named = zip(schema.columns, each, strict=False)
        schema = dataclasses.replace(schema, types=tuple(pair for pair in named if pair[1]))
    table = Table(
        arrays,
        len(schema.targets),
        weighted=schema.weights_type is not None,
        frequency=schema.weights_type == "frequency",
        drop=schema.missing == "drop",
    )
    return Batch(table, schema, n_threads, keys, *place).with_keys_screened()

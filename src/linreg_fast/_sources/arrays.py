"""Rows passed as X and y: arrays, sparse matrices, frames and series."""

import functools

from linreg_fast._core.chunks import START, Chunk, Place
from linreg_fast._core.parts import Single
from linreg_fast._core.types import Missing
from linreg_fast._core.values import is_plain
from linreg_fast._formula.layout import MAX_FEATURES
from linreg_fast._native.table import Table
from linreg_fast._sources.arguments import arguments_as_table
from linreg_fast._sources.designs import with_types
from linreg_fast._sources.plans import Plan
from linreg_fast._sources.request import Request
from linreg_fast._sources.sliceable import read_slices
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.schema import Schema, numbered

# With fewer values no pass would start a thread, so we save the time of counting the CPUs.
ALONE_VALUES = 1 << 17

# So many targets are within the limits beside any number of features.
MAX_PLAIN_TARGETS = 100


def are_plain_arrays(request: Request) -> bool:
    """Whether X is a plain matrix and y a vector or matrix to match, with nothing else per row."""
    X, y, known = request.X, request.y, request.known
    if not (is_plain(X) and is_plain(y) and X.ndim == 2 >= y.ndim and len(y) == len(X)):
        return False
    if request.weights is not None or request.beside or request.keys or request.where is not None:
        return False
    if X.shape[1] > MAX_FEATURES or (y.ndim > 1 and not 0 < y.shape[1] <= MAX_PLAIN_TARGETS):
        return False
    if y.ndim == 1 and y[0] != y[0]:  # a y that is all missing has no type
        return False
    if known is None or request.missing:
        return known is None
    return known is (own := _schema(X.shape[1], y.shape[1:], known.missing)) or known == own


def from_plain_arrays(request: Request) -> Source:
    """:func:`from_values` gives the same, but its checks take longer than a small fit."""
    X, y = request.X, request.y
    schema = _schema(X.shape[1], y.shape[1:], "drop" if request.drops_missing else "raise")
    table = Table([X, y], len(schema.targets), drop=schema.missing == "drop")
    n_threads = request.threads if X.size + y.size >= ALONE_VALUES else 1
    return from_batch(Batch(table, schema, n_threads), request.progress)


@functools.lru_cache(maxsize=16)
def _schema(n_features: int, y_shape: tuple[int, ...], missing: Missing) -> Schema:
    targets = numbered("y", *y_shape) if y_shape else ("y",)
    schema = Schema(numbered("x", n_features), targets, False, bool(y_shape), missing=missing)
    return with_types(schema, ((name, "numbers") for name in schema.columns))


def from_batch(whole: Batch, progress: bool | None = False) -> Source:
    if whole.n_batches <= 1 and not progress:
        return Single(whole, whole.n_rows)
    return Plan([lambda _: whole.split()], whole.n_threads, progress, whole.n_rows)


def from_values(request: Request, place: Place = START) -> Source:
    design, columns = arguments_as_table(request, place)
    n_rows, n_threads = len(columns[design.numbers[0]]), request.threads
    wholes = {name: column.whole for name, column in columns.items() if column.whole is not None}
    if len(wholes) < len(columns):
        chunks = read_slices(columns, n_rows, design.wanted, place, n_threads, request.progress)
        return chunks.through(design.batches)
    return from_batch(design.batch(Chunk(wholes, n_rows, n_threads, place)), request.progress)

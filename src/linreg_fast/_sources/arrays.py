"""Arrays, memmaps and nested lists as a source."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Key
from linreg_fast._core.schema import Schema, check_width, numbered
from linreg_fast._core.types import Array, Floats
from linreg_fast._sources.base import Outputs, Source
from linreg_fast._sources.request import Request
from linreg_fast._table import Table

# A batch may be read twice, so that of a memmap should still be in the page cache.
BATCH_VALUES = 1 << 27


@dataclass(frozen=True)
class ArraySource(Source):
    whole: Batch

    def batches(self) -> Iterator[Batch]:
        return split(self.whole)

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        return tuple(function(self.whole))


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


def from_arrays(request: Request) -> ArraySource:
    """The source of ``X``, ``y`` and ``weights`` given as arrays."""
    X = as_numbers(request.X, "X")
    arrays = {"X": X}
    n_features = X.shape[1] if X.ndim == 2 else 1
    targets: tuple[str, ...] = ()
    several = False
    if request.needs_y:
        y = arrays["y"] = as_numbers(request.y, "y")
        several = y.ndim == 2
        if several and not y.shape[1]:
            raise DataError("y has no columns")
        hint = "; X must have one row per observation" if len(X) < n_features else ""
        check_width(n_features, y.shape[1] if several else 1, hint)
        targets = numbered("y", y.shape[1]) if several else ("y",)
    if request.weights is not None:
        arrays["weights"] = as_numbers(request.weights, "weights", most_dimensions=1)
    columns = request.key_columns().items()
    keys = {role: tuple(as_key(key, role) for key in given) for role, given in columns}
    for role, several_keys in keys.items():
        for key in several_keys:
            check_lengths({"X": X, role: key})
    check_lengths(arrays)
    known = request.known
    if known and X.ndim == 1 and len(known.features) == len(X) > 1:
        raise DataError(
            f"expected {len(X)} feature columns, but a 1-D X is one feature; "
            "for a single row, pass [X]"
        )
    schema = request.schema(numbered("x", n_features), targets, several_targets=several)
    return ArraySource(
        make_batch(list(arrays.values()), keys, schema, thread_count(request.n_threads))
    )


def make_batch(
    arrays: Sequence[Array],
    keys: Mapping[str, tuple[Key, ...]],
    schema: Schema,
    n_threads: int,
    *place: Any,
) -> Batch:
    """``place`` holds the fields of a batch from ``first_row`` on."""
    table = Table(
        arrays,
        len(schema.targets),
        weighted=schema.weights_type is not None,
        frequency=schema.weights_type == "frequency",
        drop=schema.missing == "drop",
    )
    return Batch(table, schema, n_threads, keys, *place).with_keys_screened()


def check_lengths(arrays: Mapping[str, Sized]) -> None:
    (first, reference), *others = arrays.items()
    for name, array in others:
        if len(array) != len(reference):
            raise DataError(f"{first} has {len(reference):,} rows, but {name} has {len(array):,}")


def as_key(values: Any, name: str) -> Key:
    """``values`` as one label per row."""
    if isinstance(values, str):
        raise TypeError(f"{name} is the name {values!r}; pass the table it is in as data=")
    array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if array.ndim != 1:
        raise DataError(f"{name} must have one label per row, but has shape {array.shape}")
    # NumPy spells the NaN in a list of strings as "nan".
    return (
        np.array(values, object) if isinstance(values, list) and array.dtype.kind == "U" else array
    )


def as_numbers(values: Any, name: str, most_dimensions: int = 2) -> Array:
    """``values`` as an array of real numbers: itself, if it is one."""
    if values is None:
        raise TypeError(f"{name} is required")
    if isinstance(values, str):
        raise TypeError(f"{name} is the name {values!r}; pass the table it is in as data=")
    try:
        array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    except ValueError as error:
        raise DataError(f"{name} is not a rectangular array: {error}") from None
    if not 1 <= array.ndim <= most_dimensions:
        allowed = "1-D or 2-D" if most_dimensions == 2 else "1-D"
        found = f"has shape {array.shape}" if array.ndim else f"is a {type(values).__name__}"
        raise DataError(f"{name} must be a {allowed} array, but {found}")
    if array.dtype == object:
        return _from_objects(array, name)
    if array.dtype.kind == "M" and np.datetime_data(array.dtype)[0] in "YM":
        return array.astype("M8[D]")
    if array.dtype.kind == "m" and np.datetime_data(array.dtype)[0] in ("Y", "M", "generic"):
        raise DataError(f"{name} has dtype {array.dtype}, which is no fixed number of seconds")
    if array.dtype.kind not in "fiubmM":
        kinds = {"c": "complex numbers", "U": "text", "S": "bytes", "T": "text", "V": "records"}
        remedy = "; pass it as data= and name its fields" if array.dtype.names else ""
        raise DataError(
            f"{name} must hold real numbers, not {kinds.get(array.dtype.kind, 'values')} "
            f"of dtype {array.dtype}{remedy}"
        )
    return array


def _from_objects(array: Array, name: str) -> Array:
    """Python numbers, with None for a missing one. Text is refused even if it spells a number."""
    values = np.ma.getdata(array)
    missing = np.ma.getmaskarray(array) | np.frompyfunc(lambda v: v is None, 1, 1)(values).astype(
        bool
    )
    values = np.where(missing, 0, values)
    kinds = set(map(type, values.flat))
    for kind in kinds:
        number = issubclass(kind, numbers.Number | np.bool_)
        if not number or issubclass(kind, complex | np.complexfloating):
            index = next(i for i, value in np.ndenumerate(values) if type(value) is kind)
            column = f"column {index[1]}, " if len(index) == 2 else ""
            raise DataError(
                f"{name} must hold real numbers, but {column}row {index[0]} is {values[index]!r}"
            )
    whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
    fits = whole and (not values.size or -(2**63) <= values.min() <= values.max() < 2**63)
    return np.ma.MaskedArray(values.astype(np.int64 if fits else np.float64), missing)

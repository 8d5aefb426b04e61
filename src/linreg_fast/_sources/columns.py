"""Named columns as a source: a mapping of arrays, or a structured array."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.schema import check_unique, check_width
from linreg_fast._sources.arrays import ArraySource, as_key, as_numbers, check_lengths, make_batch
from linreg_fast._sources.request import Request, names_in


def column_names(data: Any) -> list[str] | None:
    """The names in ``data``, or None if it is not a kind of table that has any."""
    if isinstance(data, Mapping):
        return list(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return list(data.dtype.names)
    return None


def from_columns(request: Request) -> ArraySource:
    """The source of the columns of ``data`` that ``X``, ``y`` and ``weights`` name."""
    available, known = column_names(request.data), request.known
    if available is None:
        raise TypeError(
            "data must be a mapping of names to arrays, or a structured array, "
            f"not a {type(request.data).__name__}"
        )
    X, y = request.X, request.y
    if known and known.named:
        X = known.features if X is None else X
        y = (known.targets if known.several_targets else known.targets[0]) if y is None else y
        if request.weights is None and request.needs_y:
            request = dataclasses.replace(request, weights=known.weights)
    features = names_in(X, "X")
    targets = names_in(y, "y") if request.needs_y else ()
    if request.needs_y and not targets:
        raise DataError("y names no columns")
    check_unique(features + targets)
    check_width(len(features), len(targets))
    schema = request.schema(features, targets, named=True, several_targets=not isinstance(y, str))
    if known and known.named:
        schema = dataclasses.replace(
            schema, features=known.features, targets=known.targets if targets else ()
        )
    weights = () if request.weights is None else names_in([request.weights], "weights")
    wanted = schema.features + schema.targets + weights
    key_names = request.key_columns()
    labelled = [name for names in key_names.values() for name in names]
    absent = sorted({*wanted, *labelled}.difference(available))
    if absent:
        raise DataError(f"data has no column {listing(absent)}; it has {listing(available, 20)}")
    data = request.data
    arrays = {name: as_numbers(data[name], f"column {name!r}", 1) for name in wanted}
    labels = {name: as_key(data[name], f"column {name!r}") for name in labelled}
    check_lengths({f"column {name!r}": column for name, column in (arrays | labels).items()})
    keys = {role: tuple(labels[name] for name in names) for role, names in key_names.items()}
    columns = [arrays[name] for name in wanted] or [np.empty((len(data[available[0]]), 0))]
    return ArraySource(make_batch(columns, keys, schema, request))

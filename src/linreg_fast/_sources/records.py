"""Rows as a service gets them: one record, a list of records, or a single number."""

import dataclasses
import numbers
from typing import Any

import numpy as np

from linreg_fast._formula.operations import uses
from linreg_fast._sources.frames.series import is_mapping, is_series
from linreg_fast._sources.request import Request
from linreg_fast._sums.schema import Schema


def with_records_as_columns(request: Request) -> Request:
    known, X = request.known, request.X
    if request.data is not None:
        table = _columns_of_records(request.data, _needed(known))
        return request if table is None else dataclasses.replace(request, data=table)
    if not known or request.y is not None or (isinstance(X, np.ndarray) and X.ndim == 2):
        return request
    needed = _needed(known)
    if is_series(X) and needed and all(name in getattr(X, "keys", tuple)() for name in needed):
        X = dict(X)  # a row of a pandas frame
    given: Any = _columns_of_records(X, needed)
    if isinstance(X, numbers.Real) or getattr(X, "shape", None) == ():
        given = {needed[0]: [X]} if len(needed) == 1 else [X]
    return request if given is None else dataclasses.replace(request, X=given)


def _needed(known: Schema | None) -> list[str]:
    """The columns that the features are made of, if they are known by name."""
    if not (known and known.named):
        return []
    if not known.layout:
        return list(known.features)
    used = {name for product in known.products for name, _ in product}
    factors = [factor for factor in known.layout.formula.factors if factor.name in used]
    return list({name: None for factor in factors for name, _ in uses(factor.tree)})


def _columns_of_records(value: Any, needed: list[str]) -> dict[Any, list[Any]] | None:
    """None unless these are records. A field that one of them lacks is missing there."""
    records = value if isinstance(value, list | tuple) else [value]
    if not (records and is_mapping(first := records[0]) and first):
        return None
    fields = [first[name] for name in needed if name in first] or first.values()
    if not all(isinstance(field, str | bytes) or not hasattr(field, "__len__") for field in fields):
        return None
    for k, record in enumerate(records):
        if not is_mapping(record):
            raise TypeError(
                f"item {k} among the records is a {type(record).__name__}, not a mapping"
            )
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}

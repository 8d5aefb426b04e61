"""Rows as a service gets them: one record, a list of records, or a single number."""

import dataclasses
import datetime
import numbers
from typing import Any

import numpy as np

from linreg_fast._core.libraries import is_spark
from linreg_fast._core.remembering import remembered
from linreg_fast._core.spelling import spellings
from linreg_fast._core.time.periods import is_period
from linreg_fast._core.values import typed
from linreg_fast._formula.operations import inputs
from linreg_fast._sources.frames.series import is_mapping, is_series
from linreg_fast._sources.request import Request, columns_of_term, split_slopes
from linreg_fast._sums.schema import Schema

# The types of most fields. They need no closer look.
PLAIN = frozenset({str, float, int, bool, type(None)})


def with_records_as_columns(request: Request) -> Request:
    known, X = request.known, request.X
    value = X if request.data is None else request.data
    if request.data is None and not (known and request.y is None):
        return request
    if is_spark(value) or getattr(value, "ndim", 0) > 1:
        return request  # most calls end here, before the cost of listing the columns
    needed = _feature_inputs(known) if known else []
    effects = request.keys.get("absorb") if known else None
    terms = [term for term in effects if isinstance(term, str)] if isinstance(effects, list) else []
    labels = [n for own, xs in map(split_slopes, terms) for n in (*columns_of_term(own), *xs)]
    vectors = [name for name, _ in known.vectors] if known else []
    if request.data is not None:
        table = _columns_of_records(request.data, needed, labels, vectors)
        return request if table is None else dataclasses.replace(request, data=table)
    if is_series(X) and needed and all(name in getattr(X, "keys", tuple)() for name in needed):
        X = dict(X)  # a row of a pandas frame
    given: Any = _columns_of_records(X, needed, labels, vectors)
    if isinstance(X, numbers.Real) or getattr(X, "shape", None) == ():
        given = {needed[0]: [X]} if len(needed) == 1 else [X]
    return request if given is None else dataclasses.replace(request, X=given)


@remembered
def _feature_inputs(known: Schema) -> list[str]:
    """The columns that the features are made of, if they are known by name."""
    if not known.named:
        return []
    if not known.layout:
        return list(known.features)
    used = {name for product in known.products for name, _ in product}
    factors = [factor for factor in known.layout.formula.factors if factor.name in used]
    return list({name: None for factor in factors for name in inputs(factor)})


def _columns_of_records(
    value: Any, needed: list[str], labels: list[str], vectors: list[str]
) -> dict[Any, Any] | None:
    """None unless these are records. A field that one of them lacks is missing there."""
    records = value if isinstance(value, list | tuple) else [value]
    if not (records and is_mapping(records[0])):
        return None
    first: Any = next(filter(len, records), {})
    if vectors := [n for n in vectors if n in first]:  # one row's vector starts with a number
        starts = {n: next(iter(first[n]), ()) for n in vectors if not _is_single(first[n])}
        first = {**first, **starts}
        needed = [*vectors, *(name for name in needed if name.rpartition("[")[0] not in vectors)]
    fields = [first[name] for name in needed if name in first] or first.values()
    if not (PLAIN.issuperset(map(type, fields)) or all(map(_is_single, fields))):
        return None
    for k, record in enumerate(records):
        if not is_mapping(record):
            raise TypeError(
                f"item {k} among the records is a {type(record).__name__}, not a mapping"
            )
    names = {name: None for record in records for name in record}
    names |= dict.fromkeys(spellings([*needed, *labels], list(map(str, names))).values())
    return {name: _field_values([record.get(name) for record in records]) for name in names}


def _is_single(field: Any) -> bool:
    has_rows = hasattr(field, "__len__") or getattr(field, "ndim", 0) > 0  # as zarr's arrays do
    return isinstance(field, str | bytes) or not has_rows


def _field_values(values: list[Any]) -> Any:
    if PLAIN.issuperset(map(type, values)):
        return values
    has_times = any(isinstance(v, datetime.date | np.datetime64) or is_period(v) for v in values)
    return typed(np.fromiter(values, object)) if has_times else values

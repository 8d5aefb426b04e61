"""The format of moments. In shapes, p counts the features, k the targets, and q both."""

import dataclasses
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._formula.layout import Layout
from linreg_fast._native.sums import sums_of
from linreg_fast._storage.fields import (
    FLAG,
    INTEGER,
    TEXT,
    Sizes,
    added,
    array,
    bind,
    check,
    many,
    one_of,
    optional,
    record,
    row,
)
from linreg_fast._storage.formula import LAYOUT
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, check_unique, check_width

# Characters that the names of a term's columns may take, where a fit spells out only some of them.
MAX_UNSPELLED = 1 << 24


def _check_schema(schema: Schema, sizes: Sizes) -> None:
    p, k, layout = len(schema.features), len(schema.targets), schema.layout
    check(k == 1 or (k > 1 and schema.several_targets), "its options are impossible")
    check_width(p, k)
    check_unique(schema.features + (() if layout and layout.has_spares else schema.targets))
    check(not layout or _has_columns_of(layout, schema), "its columns are not those of its formula")
    bind(sizes, p=p, k=k, q=p + k, **{"p+1": p + 1})


def _has_columns_of(layout: Layout, schema: Schema) -> bool:
    # A term's name is part of each of its columns' names, so a short file could expand hugely.
    formula, spelled = layout.formula, sum(map(len, schema.features)) + MAX_UNSPELLED * layout.final
    counts = {name: max(len(own.values) - 1, 0) for name, own in layout.categories.items()}
    for term in (*formula.terms, *zip(counts)):
        if sum(map(len, term)) * math.prod(counts.get(name, 1) for name in term) > spelled:
            return False
    own, theirs = set(schema.columns), {*layout.names, *(target.name for target in formula.targets)}
    return (
        (own <= theirs if layout.final else own == theirs)  # a fit may be of some columns only
        and (set(schema.features) <= set(layout.names))
        and (schema.features == layout.names or not layout.has_spares)
        and (schema.named and schema.intercept == formula.intercept)
    )


def _moments(
    schema: Schema, totals: Floats, columns: Floats, products: Floats, **rest: Any
) -> Moments:
    n_obs, n_dropped, _, weight, _ = totals
    finite = totals, columns if n_obs else columns[:3], products
    check(all(np.isfinite(array).all() for array in finite), "a sum is not finite")
    counts = all(count >= 0 and count == math.floor(count) for count in (n_obs, n_dropped))
    check(counts and weight >= 0 and (weight > 0) == (n_obs > 0), "its counts are impossible")
    check(((rest["roundoff"] >= 0) & (rest["roundoff"] < 1)).all(), "its roundoffs are impossible")
    schema = dataclasses.replace(schema, types=rest.pop("types", ()))
    moments = Moments(schema, sums_of(totals.tolist(), columns, products), **rest)
    check((moments.squares >= -1e-300).all(), "a sum of squares is negative")
    return moments.checked()


def _parts(moments: Moments) -> SimpleNamespace:
    schema, sums = moments.schema, moments.sums
    return SimpleNamespace(
        **{"schema": schema, "types": schema.types, "missing": moments.missing},
        **{"totals": sums.counts, "columns": sums.columns[:5], "products": sums.products},
        roundoff=moments.roundoff,
    )


TYPES = many(row(TEXT, TEXT))
_SCHEMA = {
    "features": many(TEXT),
    "targets": many(TEXT),
    "named": FLAG,
    "several_targets": FLAG,
    "weights": optional(TEXT),
    "weights_type": one_of(None, "analytic", "frequency"),
    "missing": one_of("raise", "drop"),
    "intercept": FLAG,
    "layout": optional(LAYOUT),
}
SCHEMA = record(Schema, _check_schema, **_SCHEMA, types=TYPES)
MOMENTS = record(
    _moments,
    lambda *_: None,
    _parts,
    schema=record(Schema, _check_schema, **_SCHEMA),
    # These two stand beside the schema, where version 0.1 passes over them.
    types=added(TYPES),
    missing=added(many(row(TEXT, INTEGER))),
    totals=array("5"),
    columns=array("5 q"),
    products=array("2 p+1 q"),
    roundoff=array("p"),
)

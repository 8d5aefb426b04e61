"""The format of moments. In shapes, p counts the features, k the targets, and q both."""

import math
from typing import Any

import numpy as np

from linreg_fast._formula.layout import MAX_FEATURES, Layout
from linreg_fast._native.sums import sums_of
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.payloads import (
    CHECKS,
    READERS,
    WRITERS,
    Sizes,
    check,
    read,
    shaped,
    write,
)
from linreg_fast._sums.margins import Margins
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, check_unique, check_width

# A fit on some of a formula's columns saves only their names. The rest may take so many characters.
MAX_UNSPELLED = 1 << 24


def _check_schema(schema: Schema, sizes: Sizes) -> None:
    n_elements = sum(abs(width) for _, width in schema.vectors)
    check(n_elements <= max(len(schema.features), MAX_FEATURES), "its vectors are too long")
    p, k, layout = len(schema.features), len(schema.targets), schema.layout
    check(k == 1 or (k > 1 and schema.several_targets), "its options are impossible")
    check(min(schema.shape, default=1) > 0 and len(schema.shape) != 1, "its y is impossible")
    if "no products" not in sizes:
        check_width(p, k)
    check_unique(schema.features + (() if layout and layout.has_spares else schema.targets))
    check(not layout or _has_columns_of(layout, schema), "its columns are not those of its formula")
    lengths = {"p": p, "k": k, "q": p + k, "p+1": p + 1}
    check(all(sizes.setdefault(*pair) == pair[1] for pair in lengths.items()), "its schemas differ")


def _has_columns_of(layout: Layout, schema: Schema) -> bool:
    # A term's name is part of each of its columns' names, so a short file could expand hugely.
    formula, spelled = layout.formula, sum(map(len, schema.features)) + MAX_UNSPELLED * layout.final
    counts = {name: max(len(own.values) - 1, 0) for name, own in layout.categories.items()}
    for term in (*formula.terms, *zip(counts)):
        if sum(map(len, term)) * math.prod(counts.get(name, 1) for name in term) > spelled:
            return False
    own, theirs = set(schema.columns), {*layout.names, *(target.name for target in formula.targets)}
    return (
        own <= theirs  # there may be only some of the targets, and in a fit of the features
        and (set(schema.features) <= set(layout.names))
        and (layout.final or len(schema.features) == len(layout.names))
        and (schema.features == layout.names or not layout.has_spares)
        and (schema.named and schema.intercept == formula.intercept)
    )


def _read_moments(tree: Any, sizes: Sizes, kind: type[Moments] = Moments) -> Moments:
    schema = read({**tree["schema"], "types": tree.get("types", [])}, Schema, sizes)
    of_products = "2 1 q" if kind is Margins else "2 p+1 q"
    shapes = {"totals": "5", "columns": "5 q", "products": of_products, "roundoff": "p"}
    totals, columns, products, roundoff = (shaped(tree[n], sizes, s) for n, s in shapes.items())
    n_obs, n_dropped, _, weight, low_weight = totals
    finite = totals, columns if n_obs else columns[:3], products
    check(all(np.isfinite(array).all() for array in finite), "a sum is not finite")
    counts = all(count >= 0 and count == math.floor(count) for count in (n_obs, n_dropped))
    weights = weight >= 2 * abs(low_weight) and (weight > 0) == (n_obs > 0)
    check(counts and weights, "its counts are impossible")
    check(((roundoff >= 0) & (roundoff < 1)).all(), "its roundoffs are impossible")
    missing = read(tree.get("missing", []), tuple[tuple[str, int], ...], sizes)
    moments = kind(schema, sums_of(totals.tolist(), columns, products), roundoff, missing)
    check((moments.squares >= -1e-300).all(), "a sum of squares is negative")
    return moments.checked()


def _read_margins(tree: Any, sizes: Sizes) -> Moments:
    sizes["no products"] = 1
    return _read_moments(tree, sizes, Margins)


def _write_moments(moments: Moments) -> Payload:
    schema, sums = write(moments.schema), moments.sums
    return {
        "schema": schema,
        "types": schema.pop("types"),  # beside the schema, where version 0.1 passes over them
        "missing": write(moments.missing),
        "totals": np.array(sums.counts, float),
        "columns": sums.columns[:5],
        "products": sums.products,
        "roundoff": moments.roundoff,
    }


WRITERS[Moments], READERS[Moments], CHECKS[Schema] = _write_moments, _read_moments, _check_schema
READERS[Margins] = _read_margins

"""How a fit's features move with the one value that a plot has along x.

A feature of a formula is a product of factors. Those that use the value's column move with it.
The product of the others stays at its mean, which the fit knows if that is a feature too.
"""

import dataclasses
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk
from linreg_fast._core.errors import listing
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.operations import Evaluation, as_real, uses
from linreg_fast._formula.slices import Slice
from linreg_fast._sums.schema import Schema
from linreg_fast.plot._canvas import MAX_COLOURS


@dataclass(frozen=True, eq=False)
class Curve:
    name: str
    moving: list[int]  # the features that move
    values: Callable[[Floats], Floats]  # theirs at each x: (n_points, n_moving)
    schema: Schema  # to read rows with: the fit's, with x as a last feature if it is not one yet
    position: int  # of x among the features of that schema
    straight: bool = False
    level: str | None = None  # of a category, if each has a curve
    dummy: int | None = None  # the feature that marks that level's rows; None for the reference


def by_level(schema: Schema, means: Floats, feature: Any, by: str | None) -> list[Curve]:
    """A curve for each level of ``by``; by default, if all else in the model is one column."""
    used, layout, own = _features_by_column(schema), schema.layout, {}
    factors = layout.formula.factors if layout else ()
    uses_of = Counter(column for factor in factors for column in _columns_used(factor))
    for f, levels in zip(factors, layout.levels, strict=True) if layout else ():
        has_term = layout and (f.name,) in layout.formula.terms and f.label is None
        alone = f.column and uses_of[f.column] == 1
        if levels and has_term and alone and len(levels.values) <= MAX_COLOURS:
            own[str(f.column)] = f.name, levels.values
    numeric = [column for column in used if _is_numeric(schema, column)]
    if by is None and not (feature is None and len(used) == 2 and len(own) == len(numeric) == 1):
        return []
    by, column = by or next(iter(own)), numeric[0] if len(numeric) == 1 else None
    if by not in own or (column := column if feature is None else feature) not in numeric:
        raise ValueError(
            f"by= must be a category with a term of its own, in no expression, with up to "
            f"{MAX_COLOURS} levels: one of {list(own)}; and feature= one of {numeric}"
        )
    moving, (name, values) = sorted({*used[column], *used[by]}), own[by]
    dummies = {product: j for j, product in enumerate(schema.products)}
    return [
        dataclasses.replace(
            _along_column(schema, means, column, moving, (name, level)),
            level=f"{by} = {level}",
            dummy=dummies.get(((name, level),)),
        )
        for level in values
    ]


def choose(schema: Schema, means: Floats, feature: str | int | None) -> Curve | None:
    """The curve along a column or else a feature; by default the model's only one, if any."""
    used = _features_by_column(schema)
    if feature is None and len(used) == 1 and _is_numeric(schema, *used):
        feature = next(iter(used))
    if feature is None and len(schema.features) != 1:
        return None
    if isinstance(feature, str) and feature in used and _is_numeric(schema, feature):
        moving = used[feature]
        if [schema.features[j] for j in moving] != [feature]:
            return _along_column(schema, means, feature, moving)
    j, *more = schema.positions([0 if feature is None else feature])
    if more:
        columns = listing([schema.features[k] for k in (j, *more)])
        raise ValueError(f"{feature!r} has several columns; pick one of {columns}")
    return Curve(schema.features[j], [j], lambda x: x[:, None], schema, j, straight=True)


def _features_by_column(schema: Schema) -> dict[str, list[int]]:
    """The features that a formula makes with each column of the table."""
    found: dict[str, list[int]] = {}
    if schema.layout:
        columns = {factor.name: _columns_used(factor) for factor in schema.layout.formula.factors}
        for j, product in enumerate(schema.products):
            for column in set().union(*(columns[name] for name, _ in product)):
                found.setdefault(column, []).append(j)
    return found


def _columns_used(factor: Factor) -> set[str]:
    return {name for name, _ in uses(factor.tree)}


def _is_numeric(schema: Schema, column: str) -> bool:
    """Whether the model is defined between the column's values, so that a line can be drawn."""
    assert schema.layout is not None
    pairs = zip(schema.layout.formula.factors, schema.layout.levels, strict=True)
    is_category = any(levels and factor.column == column for factor, levels in pairs)
    # `schema.types` lists the columns that are not text, but is empty in a fit of version 0.1.
    computed = any((column, True) in uses(f.tree) for f in schema.layout.formula.factors)
    return not is_category and (computed or column in dict(schema.types))


def _along_column(
    schema: Schema, means: Floats, column: str, moving: list[int], at: tuple[str, Any] = ("", 0)
) -> Curve:
    """``at`` is a category and the level that it is to have, in place of its mean."""
    layout, products = schema.layout, schema.products
    assert layout is not None
    known, categories = {(): 1.0, **dict(zip(products, means, strict=True))}, layout.categories
    in_use = {name for j in moving for name, _ in products[j]}
    factors = {f.name: f for f in layout.formula.factors if f.name in in_use}
    factors = {name: factor for name, factor in factors.items() if column in _columns_used(factor)}

    def held(product: Product, feature: str, *, defined: bool = True) -> float:
        mean = _mean(product, known, layout) if defined else np.nan
        if np.isnan(mean):
            raise ValueError(
                f"to move {column!r} in {feature!r}, the rest of it must stay at its mean, but "
                f"{':'.join(name for name, _ in product)} is no term with a mean; add one, or "
                "give a feature's position to move that alone"
            )
        return mean

    others = {
        other: held(((other, 0),), name, defined=other not in categories)
        for name, factor in factors.items()
        for other in _columns_used(factor) - {column}
    }
    rests = [
        held(tuple(p for p in products[j] if p[0] not in (*factors, at[0])), schema.features[j])
        * (dict(products[j]).get(*at) == at[1])
        for j in moving
    ]

    def values(x: Floats) -> Floats:
        columns = {column: x, **{name: np.full(len(x), mean) for name, mean in others.items()}}
        typed = {name: _as_in_table(schema, name, own) for name, own in columns.items()}
        rows = Slice(Chunk(typed, len(x), 1), 0, len(x))
        found = {name: Evaluation(rows, name).columns(f.tree) for name, f in factors.items()}
        result = np.tile(rests, (len(x), 1))
        for k, j in enumerate(moving):
            for name, which in (part for part in products[j] if part[0] in factors):
                if name in categories:
                    seen = np.isin(found[name][0], categories[name].values)
                    result[:, k] *= np.where(seen, found[name][0] == which, np.nan)
                else:
                    result[:, k] *= as_real(found[name][int(which)])
        return result

    if column not in schema.features:
        schema = _with_column(schema, layout, column)
    position = schema.features.index(column) if column in schema.features else len(products)
    return Curve(column, moving, values, schema, position)


def _mean(product: Product, known: dict[Product, float], layout: Layout) -> float:
    """A product's mean, or NaN. A reference level's is the total less the other levels'."""
    if product in known:
        return known[product]
    for k, (name, level) in enumerate(product):
        front, back, levels = product[:k], product[k + 1 :], layout.categories.get(name)
        others = [(*front, (name, v), *back) for v in levels.values if v != level] if levels else []
        if levels and all(other in known for other in others):
            return _mean(front + back, known, layout) - sum(known[other] for other in others)
    return np.nan


def _as_in_table(schema: Schema, column: str, values: Floats) -> Array:
    """Turn seconds back into times, since a formula may compare the column with a date."""
    is_time = dict(schema.types).get(column) == "times"
    return np.rint(values * 1e6).astype("M8[us]") if is_time else values


def _with_column(schema: Schema, layout: Layout, column: str) -> Schema:
    name, formula = f"{column} as it stands", layout.formula
    formula = dataclasses.replace(
        formula,
        factors=(*formula.factors, Factor(name, ("positive", ("column", column)))),
        terms=(*formula.terms, (name,)),
    )
    layout = dataclasses.replace(layout, formula=formula, levels=(*layout.levels, None))
    return dataclasses.replace(schema, features=(*schema.features, name), layout=layout)

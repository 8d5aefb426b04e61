"""Keep a category's reference level where absorbed effects make its columns depend on each other.

Beside unit effects, the two columns of ``treated:post`` add up to something absorbed. The later one
would be aliased, and the earlier measured against it, with the sign turned round.

The reference may also be cut off from all the other levels, as when only singletons have it. The
next level then takes its place, unless the formula stated it.
"""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import AliasedWarning, warn
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.levels import Level
from linreg_fast._solvers import ols
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import Whitening
from linreg_fast._sums.moments import Moments


def factor_within(within: Moments, raw: Moments) -> tuple[Floats, Whitening]:
    """``ols.factor`` of what the effects leave, with reference levels the first to be aliased."""
    coef, whitening, _ = ols.factor(within, False, raw)
    layout = within.schema.layout
    if not (layout and (aliasing := Aliasing.of(raw, whitening, whitening.mean[:, None]))):
        return coef, whitening
    order = _references_last(layout, aliasing)
    if (order == np.arange(len(order))).all():
        return coef, whitening
    kept = ols.factor(within.select(order.tolist()), False, raw.select(order.tolist()))[1].kept
    # The kept columns stay in their order, so that the factor is still triangular in the end.
    order = np.concatenate([np.sort(order[kept]), np.sort(order[~kept])])
    moved, found, _ = ols.factor(within.select(order.tolist()), False, raw.select(order.tolist()))
    if found.null is None or (np.diff(order[found.kept]) < 0).any():  # by rounding alone
        return coef, whitening
    back = np.argsort(order)
    return np.ascontiguousarray(moved[:, :, back]), dataclasses.replace(
        whitening,
        matrix=found.matrix[np.ix_(back, back)],
        of_mean=found.of_mean[back],
        null=np.ascontiguousarray(found.null[:, np.argsort(order[~found.kept])][:, :, back]),
    )


def without_reference(fitted: Fitted) -> tuple[int, ...]:
    """The slopes that are to be NaN, as no rows link them to the reference that was stated."""
    absorbed, layout = fitted.absorbed, fitted.moments.schema.layout
    if not (absorbed and layout):
        return ()
    aliasing = Aliasing.of(absorbed.overall, fitted.classical.whitening, absorbed.means)
    unknown: list[int] = []
    for term in _dependent_terms(layout, aliasing) if aliasing else ():
        if term.cut_off and (factor := term.cut_off[0]).reference is not None:
            unknown += term.features
            warn(
                f"the coefficients of {factor.name} are NaN, as no rows compare its levels with "
                f"the reference {factor.reference!r}: singletons do not count, nor do differences "
                "that the effects absorb; choose another reference",
                AliasedWarning,
            )
    return tuple(sorted(unknown))


@dataclass
class _Dependent:
    features: list[int]  # which differ only in their levels
    # If they add up to something absorbed without the reference: its category, and the next level.
    cut_off: tuple[Factor, Level] | None = None


def _references_last(layout: Layout, aliasing: Aliasing) -> Array:
    """The features, with the reference levels last in each term whose columns are dependent."""
    products, factors = aliasing.moments.schema.products, layout.formula.factors
    # As in fixest, i(g, x) has no reference but the one that it states.
    by_slope = {f.name for f in factors if f.label is not None and not f.category}
    references = {(f.name, layout.reference(f)) for f in factors if f.name in layout.categories}
    order = np.arange(len(products))
    for term in _dependent_terms(layout, aliasing):
        last = set(references)
        if term.cut_off:
            last.add((term.cut_off[0].name, term.cut_off[1]))
        if by_slope.isdisjoint(dict(products[term.features[0]])):
            order[term.features] = sorted(term.features, key=lambda j: len(last & {*products[j]}))
    return order


def _dependent_terms(layout: Layout, aliasing: Aliasing) -> list[_Dependent]:
    """Those in which an aliased column is a combination of others."""
    products, categories = aliasing.moments.schema.products, layout.categories
    keys = [tuple(part[0] if part[0] in categories else part for part in p) for p in products]
    features, aliased = defaultdict(list), set(aliasing.columns.tolist())
    found: dict[object, _Dependent] = {}
    for j, key in enumerate(keys):
        features[key].append(j)
    for k, j in enumerate(aliasing.columns.tolist()):
        own = features[keys[j]]
        if others := sorted(set(aliasing.causes(k)).intersection(own)):
            term = found.setdefault(keys[j], _Dependent(own))
            if set(own) - aliased == set(others) and np.allclose(aliasing.null[0, k, others], 1):
                term.cut_off = _cut_off(layout, [products[i] for i in sorted([*others, j])])
    return list(found.values())


def _cut_off(layout: Layout, products: list[Product]) -> tuple[Factor, Level] | None:
    """The one category that these columns differ in, and their first level of it."""
    levels, *more = [parts for parts in zip(*products, strict=True) if len(set(parts)) > 1]
    name, first = levels[0]
    factor = next(factor for factor in layout.formula.factors if factor.name == name)
    return None if more or (name, layout.reference(factor)) in levels else (factor, first)

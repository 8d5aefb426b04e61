"""A formula's columns as the kernels take them: numbers as columns, and categories by code.

The columns of a term with categories are never made. A row is in at most one of them, so the term
needs only that column's position for each row, and the number that goes there.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.types import Array
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.operations import as_real
from linreg_fast._formula.reading import Category, Values
from linreg_fast._native import entries, numbering


@dataclass(frozen=True, eq=False)
class Term:
    """The columns that have the same categories and numbers. With no categories there is one."""

    categories: tuple[str, ...]
    numbers: Product
    features: Array  # the columns' positions
    by_cell: Array  # the position for each combination of levels; -1 if it has no column

    @property
    def bytes_per_row(self) -> int:
        return 4 * bool(self.categories) + 8 * (len(self.numbers) > 1)


@functools.lru_cache(maxsize=32)
def terms_of(layout: Layout, products: tuple[Product, ...]) -> list[Term]:
    """``products`` are some of the layout's columns, in any order."""
    codes = {
        name: {level: code for code, level in enumerate(levels.values)}
        for name, levels in layout.categories.items()
    }
    found: dict[tuple[tuple[str, ...], Product], dict[int, int]] = {}
    for feature, product in enumerate(products):
        cell = 0
        for name, level in product:
            if name in codes:
                cell = cell * len(codes[name]) + codes[name][level]
        categories = tuple(name for name, _ in product if name in codes)
        numbers = tuple(part for part in product if part[0] not in codes)
        found.setdefault((categories, numbers), {})[cell] = feature
    terms = []
    for (categories, numbers), cells in found.items():
        by_cell = np.full(math.prod(len(codes[name]) for name in categories), -1, np.int32)
        by_cell[list(cells)] = features = np.array(list(cells.values()))
        terms.append(Term(categories, numbers, features, by_cell))
    return terms


def features_of(
    terms: list[Term], values: Values, span: slice
) -> tuple[list[Array], entries.Entries | None]:
    """The features in some rows: arrays, with zeros for the categories, and what fills those."""
    n_rows, n_features = span.stop - span.start, sum(len(term.features) for term in terms)
    number = functools.cache(functools.partial(_number, values, span))
    arrays, coded = {}, []
    for term in terms:
        if not term.categories:
            arrays[term.features[0]] = number(term.numbers)
            continue
        times = number(term.numbers) if term.numbers else None
        zero = np.zeros((), bool if times is None else times.dtype)
        for run in np.split(term.features, np.flatnonzero(np.diff(term.features) != 1) + 1):
            arrays[run[0]] = np.broadcast_to(zero, (n_rows, len(run)))
        cells = _cells([values[name] for name in term.categories], span)
        coded.append((term.features, numbering.looked_up(cells, term.by_cell), times))
    filling = entries.of_terms(coded, n_features) if coded else None
    return [arrays[first] for first in sorted(arrays)], filling


def _cells(factors: list[list[Array] | Category], span: slice) -> Array:
    """Each row's combination of levels; negative if it lacks one."""
    first, *others = (factor for factor in factors if isinstance(factor, Category))
    cells = first.codes[span]
    for other in others:
        codes = other.codes[span]
        cells = np.where(codes < 0, -1, cells.astype(np.int32) * len(other.levels.values) + codes)
    return cells


def _number(values: Values, span: slice, product: Product) -> Array:
    """One number keeps its dtype, and so stays exact. A product of several is float64."""
    parts = [values[name][k][span] for name, k in product]  # type: ignore[index]
    if len(parts) == 1:
        return parts[0]
    first, second, *others = (as_real(x).astype(float, copy=False) for x in parts)
    with np.errstate(all="ignore"):  # the kernels report an overflow
        result = first * second
        for other in others:  # infinity times zero would hide it as NaN
            np.multiply(result, other, out=result, where=~np.isinf(result))
    return result

"""A formula's columns as the kernels take them: numbers as columns, and categories by code.

The columns of a term with categories are never made. A row is in at most one of them, so the term
needs only that column's position for each row, and the number that goes there.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.layout import Layout, Product
from linreg_fast._formula.levels import Level
from linreg_fast._formula.operations import as_real
from linreg_fast._formula.reading import Category, Values, empty_columns
from linreg_fast._native import entries
from linreg_fast._native.labels import numbering

# The bytes behind every column of zeros: enough for one value of any dtype.
ZERO = bytes(16)

# Terms of dummies share one code for each row if their levels have at most so many combinations.
MAX_SHARED_CELLS = 1024


@dataclass(frozen=True, eq=False)
class TermColumns:
    """The columns that have the same categories and numbers. With no categories there is one."""

    categories: tuple[str, ...]
    numbers: Product
    features: Array  # the columns' positions
    by_cell: Array  # the position for each of `_cells`, from -1 on; -1 if it has no column
    shared: bool  # all terms with categories have the same ones
    runs: list[tuple[int, int]]  # the start and length of each range of adjacent columns
    bytes_per_row: int  # of the codes and the product that are made for it


@functools.lru_cache(maxsize=32)
def terms_of(layout: Layout, products: tuple[Product, ...]) -> list[TermColumns]:
    """``products`` are some of the layout's columns, in any order."""
    codes = {
        name: {level: code for code, level in enumerate(levels.values)}
        for name, levels in layout.categories.items()
    }
    found: dict[tuple[tuple[str, ...], Product], dict[tuple[int, ...], int]] = {}
    for feature, product in enumerate(products):
        cell = tuple([codes[name][level] + 1 for name, level in product if name in codes])
        categories = tuple(name for name, _ in product if name in codes)
        numbers = tuple(part for part in product if part[0] not in codes)
        found.setdefault((categories, numbers), {})[cell] = feature
    sizes = {name: len(codes[name]) + 1 for categories, _ in found for name in categories}
    times = [numbers for categories, numbers in found if categories]
    shared = len(times) > 1 and not any(times) and math.prod(sizes.values()) <= MAX_SHARED_CELLS
    grids = dict(zip(sizes, np.indices(list(sizes.values())), strict=True)) if shared else {}
    terms = []
    for (categories, numbers), cells in found.items():
        by_cell = np.full([sizes[name] for name in categories], -1, np.int32)
        features = np.array(list(cells.values()))
        by_cell[tuple(zip(*cells, strict=True))] = features if categories else -1
        if shared and categories:
            by_cell, categories = by_cell[tuple(map(grids.get, categories))], tuple(sizes)
        runs = np.split(features, np.flatnonzero(np.diff(features) != 1) + 1) if categories else []
        ranges = [(int(run[0]), len(run)) for run in runs]
        size = 4 * bool(categories and not shared) + 8 * (len(numbers) > 1)
        own = features, by_cell.ravel(), shared, ranges, size
        terms.append(TermColumns(categories, numbers, *own))
    return terms


def features_of(
    terms: list[TermColumns], values: Values, span: slice
) -> tuple[list[Array], entries.Entries | None]:
    """The features in some rows: arrays, with zeros for the categories, and what fills those."""
    n_rows, n_features = span.stop - span.start, sum([len(term.features) for term in terms])
    numbers: dict[Product, Array] = {}
    if products := {term.numbers: None for term in terms if len(term.numbers) > 1}:
        for product, out in zip(products, empty_columns(len(products), n_rows), strict=True):
            numbers[product] = _multiply([_number(values, part)[span] for part in product], out)
    arrays, coded, cells = {}, [], None
    for term in terms:
        # One number keeps its dtype, and so stays exact. A product of several is float64.
        alone = len(term.numbers) == 1
        times = _number(values, term.numbers[0])[span] if alone else numbers.get(term.numbers)
        if not term.categories:
            assert times is not None
            arrays[term.features.item()] = times
            continue
        dtype = bool if times is None else times.dtype
        for first, length in term.runs:
            arrays[first] = np.ndarray((n_rows, length), dtype, ZERO, 0, (0, 0))
        if not term.shared:
            own = numbering.looked_up(_cells(values, term.categories, span), term.by_cell[1:])
        elif cells is None:
            cells = _cells(values, term.categories, span)
        coded.append((term.features, term.by_cell if term.shared else own, times))
    filling = entries.of_terms(coded, n_features, cells) if coded else None
    return [arrays[first] for first in sorted(arrays)], filling


def _cells(values: Values, names: tuple[str, ...], span: slice) -> Array:
    """Each row's combination of levels. Having none of a category is one more, before its first."""
    first, *others = [own for name in names if isinstance(own := values[name], Category)]
    cells = first.codes[span]
    for other in others:
        cells = np.add(cells, 1, dtype=np.int32)
        cells *= len(other.levels.values) + 1
        cells += other.codes[span]
    return cells


def _number(values: Values, part: tuple[str, Level]) -> Array:
    name, k = part
    return values[name][k]  # type: ignore[index]


def _multiply(parts: list[Array], out: Floats) -> Floats:
    first, second, *others = (as_real(x).astype(float, copy=False) for x in parts)
    with np.errstate(all="ignore"):  # the kernels report an overflow
        np.multiply(first, second, out=out)
        for other in others:  # infinity times zero would hide it as NaN
            np.multiply(out, other, out=out, where=~np.isinf(out))
    return out

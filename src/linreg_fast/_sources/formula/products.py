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


@dataclass(frozen=True, eq=False)
class TermColumns:
    """The columns that have the same categories and numbers. With no categories there is one."""

    categories: tuple[str, ...]
    numbers: Product
    features: Array  # the columns' positions
    by_cell: Array  # the position for each combination of levels; -1 if it has no column
    runs: list[tuple[int, int]]  # the start and length of each range of adjacent columns
    bytes_per_row: int  # of the codes and the product that are made for it


@functools.lru_cache(maxsize=32)
def terms_of(layout: Layout, products: tuple[Product, ...]) -> list[TermColumns]:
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
        runs = np.split(features, np.flatnonzero(np.diff(features) != 1) + 1) if categories else []
        ranges = [(int(run[0]), len(run)) for run in runs]
        size = 4 * bool(categories) + 8 * (len(numbers) > 1)
        terms.append(TermColumns(categories, numbers, features, by_cell, ranges, size))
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
    arrays, coded = {}, []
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
        cells = _cells([values[name] for name in term.categories], span)
        coded.append((term.features, numbering.looked_up(cells, term.by_cell), times))
    filling = entries.of_terms(coded, n_features) if coded else None
    return [arrays[first] for first in sorted(arrays)], filling


def _cells(factors: list[list[Array] | Category], span: slice) -> Array:
    """Each row's combination of levels; negative if it lacks one."""
    first, *others = [factor for factor in factors if isinstance(factor, Category)]
    cells = first.codes[span]
    for other in others:
        codes = other.codes[span]
        cells = np.where(codes < 0, -1, cells.astype(np.int32) * len(other.levels.values) + codes)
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

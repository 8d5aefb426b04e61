"""Keep the fast kernel's accuracy in sums that have a column for every level of a category.

Such columns add up to their margin, so their sums are singular, and the rounding of each would
look like information. But it is enough that the sums without one level are accurate: those of
that level follow from them, and are derived in double-double.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.levels import Level
from linreg_fast._native.sums import Sums


class Remainder(NamedTuple):
    """A column that is its margin less the columns of the other levels."""

    column: int
    margin: int | None  # None for the constant 1
    others: list[int]


def remainders(layout: Layout, sums: Sums) -> list[Remainder]:
    """The columns of each category's heaviest level, each after those that it is derived from."""
    categories = layout.categories
    size = sums.raw_squares
    sizes: dict[str, dict[Level, float]] = {name: {} for name in categories}
    for j, key in enumerate(layout.columns):
        for name, level in key:
            if name in categories:
                sizes[name].setdefault(level, size[j])
    heaviest = {
        name: max(found, key=found.__getitem__)
        for name, found in sizes.items()
        if found and len(found) == len(categories[name].values)
    }
    return remainders_of(layout, heaviest)


def remainders_of(layout: Layout, derived: Mapping[str, Level | None]) -> list[Remainder]:
    position = {key: j for j, key in enumerate(layout.columns)}
    categories, ranked = layout.categories, []
    for key, j in position.items():
        places = [k for k, (name, level) in enumerate(key) if derived.get(name) == level]
        if places:
            front, (name, level), back = key[: places[0]], key[places[0]], key[places[0] + 1 :]
            others = [
                position[*front, (name, v), *back] for v in categories[name].values if v != level
            ]
            ranked.append((len(places), Remainder(j, position.get(front + back), others)))
    return [remainder for _, remainder in sorted(ranked, key=lambda pair: pair[0])]


def fill_in(
    sums: Sums, roundoff: Floats, layout: Layout, levels: Mapping[str, Level | None]
) -> None:
    """Derive the sums, range and roundoff of these levels' columns, which were never summed."""
    columns = remainders_of(layout, levels)
    if not (columns and sums.n_obs):
        return
    derive(sums, columns)
    mean, squares = sums.mean, sums.squares
    for j, margin, _ in columns:
        least, most = (1.0, 1.0) if margin is None else (sums.minimum[margin], sums.maximum[margin])
        sums.minimum[j], sums.maximum[j] = min(least, 0), max(most, 0)
        roundoff[j] = 0 if margin is None else roundoff[margin]
        # If a level has no rows, or all of them, its derived variance is only rounding error.
        if squares[j] <= 1e-28 * sums.weight * max(least**2, most**2):
            sums.make_constant(j, most if abs(mean[j]) > abs(most) / 2 else 0)


def derive(sums: Sums, columns: list[Remainder]) -> None:
    """Overwrite the means and products of ``columns``. Their ranges are exact already."""
    for column, margin, others in columns:
        factors = np.zeros((2, sums.n_features))
        factors[0, others], factors[0, [] if margin is None else margin] = -1, 1
        sums.combine_into(column, factors, np.array([margin is None, 0.0]))

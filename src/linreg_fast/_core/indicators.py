"""Keep the fast kernel's accuracy in sums that have a column for every level of a category.

Such columns add up to their margin, so their sums are singular, and the rounding of each would
look like information. But it is enough that the sums without one level are accurate: those of
that level follow from them, and are derived in double-double.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.layout import Layout
from linreg_fast._core.levels import Level
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums


@dataclass(frozen=True)
class Remainder:
    """A column that is its margin less the columns of the other levels."""

    column: int
    margin: int | None  # None for the constant 1
    others: list[int]


def remainders(layout: Layout, sums: Sums) -> list[Remainder]:
    """The columns of each category's heaviest level, each after those that it is derived from."""
    categories = layout.categories
    squares = sums.products[0].diagonal()
    with np.errstate(all="ignore"):  # the caller refuses sums that are not finite
        size = squares + sums.weight * _linalg.means(sums)[0, : len(squares)] ** 2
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
    return _remainders(layout, heaviest)


def _remainders(layout: Layout, derived: Mapping[str, Level | None]) -> list[Remainder]:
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
    """Derive all there is to know of the columns of these levels, which were never summed."""
    columns = _remainders(layout, levels)
    if not (columns and sums.n_obs):
        return
    derive(sums, columns)
    for remainder in columns:
        j, margin = remainder.column, remainder.margin
        least, most = (1.0, 1.0) if margin is None else sums.columns[3:5, margin]
        sums.columns[3:5, j] = min(least, 0), max(most, 0)
        roundoff[j] = 0 if margin is None else roundoff[margin]
        # Of a level that has none of the rows, or all, the difference leaves only rounding.
        if sums.products[0, j, j] <= 1e-28 * sums.weight * max(least**2, most**2):
            mean = _linalg.means(sums)[0, j]
            sums.products[:, j] = sums.products[:, :, j] = sums.columns[:, j] = 0
            sums.columns[[0, 3, 4], j] = most if abs(mean) > abs(most) / 2 else 0


def derive(sums: Sums, columns: list[Remainder]) -> None:
    """Overwrite the means and products of ``columns``. Their ranges are exact already."""
    p = sums.n_features
    products = sums.products[:, :p]
    lower = np.tri(p, k=-1, dtype=bool)
    for plane in products[:, :, :p]:
        np.copyto(plane, plane.T.copy(), where=lower)
    for view in products, products.transpose(0, 2, 1):
        for remainder in columns:
            view[:, remainder.column] = _difference(view, remainder, 0)
    products[:, :, :p][:, lower] = 0

    origins = np.array([sums.columns[0], np.zeros_like(sums.columns[0])])
    offsets = sums.columns[1:3]
    for remainder in columns:
        # Origins first: they may be large, and cancel exactly.
        gap = _linalg.add(_difference(origins, remainder, 1), -origins[:, remainder.column])
        offsets[:, remainder.column] = _linalg.add(gap, _difference(offsets, remainder, 0))


def _difference(values: Floats, remainder: Remainder, constant: float) -> Floats:
    """The margin less the others, along the second axis of a double-double array."""
    margin = np.zeros_like(values[:, :1])
    if remainder.margin is None:
        margin[0] = constant
    else:
        margin[:, 0] = values[:, remainder.margin]
    terms = np.concatenate([margin, -values[:, remainder.others]], axis=1)
    while (half := terms.shape[1] // 2) > 0:
        pairs = _linalg.add(terms[:, :half], terms[:, half : 2 * half])
        terms = np.concatenate([pairs, terms[:, 2 * half :]], axis=1)
    return terms[:, 0]

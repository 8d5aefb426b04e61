"""Rows as points to draw: all of them while they are few, and else their counts on a grid.

The range of the points is not known until the last row, and a stream cannot be read again.
So cells are a power of two wide and aligned on zero: each then lies inside one cell of any
coarser grid, and the result is the same however the rows were cut up and merged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Floats
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predicting.scope import UNLIMITED
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import Linear

# More points than this hide each other, and are slow to draw.
MAX_POINTS = 5000

# A grid has 2**18 cells, or 2 MB. In the plane that is 512 a side: about one per pixel.
GRID_BITS = 18

# Each task holds a grid of its own until it is merged, so short tasks would cost much memory.
MIN_TASK_ROWS = 1 << 19


@dataclass(frozen=True, eq=False)
class Points:
    places: Floats  # (n_dimensions, n_points); a third says which colour
    counts: Floats  # the observations that each stands for

    @property
    def reach(self) -> dict[float, list[float]]:
        """The least and the greatest x of each colour, if there are colours."""
        x, colours = self.places[0], self.places[2:].ravel()
        return {k: [(own := x[colours == k]).min(), own.max()] for k in np.unique(colours)}


class Grid:
    """Counts of points in equal cells.

    Cell i of an axis is stored at i modulo the side, so nothing moves as the range drifts.
    """

    def __init__(self, n_dimensions: int) -> None:
        self.side = 1 << GRID_BITS // n_dimensions
        self.counts = np.zeros((self.side,) * n_dimensions)
        self.least = np.full(n_dimensions, np.inf)
        self.most = np.full(n_dimensions, -np.inf)
        self.width = np.zeros(n_dimensions)
        self.reach: dict[float, list[float]] = {}

    def add(self, points: Points) -> "Grid":
        if len(points.counts):
            self._extend(points)
            points = Points(points.places[:2], points.counts)
            self._cover(points.places.min(axis=1), points.places.max(axis=1))
            self._count(points)
        return self

    def merge(self, other: "Grid") -> "Grid":
        self._extend(other)
        self._cover(other.least, other.most)
        self._count(other.cells())
        return self

    def cells(self) -> Points:
        """The centres and counts of the cells that are not empty."""
        stored = np.nonzero(self.counts)
        first = np.floor(self.least / self.width)[:, None]
        index = first + (np.array(stored) - first) % self.side
        return Points((index + 0.5) * self.width[:, None], self.counts[stored])

    def _extend(self, other: "Cloud") -> None:
        for colour, ends in other.reach.items():
            both = ends + self.reach.get(colour, [])
            self.reach[colour] = [min(both), max(both)]

    def _cover(self, least: Floats, most: Floats) -> None:
        least, most = np.minimum(self.least, least), np.maximum(self.most, most)
        # No cell is so narrow that its centre would be lost to rounding.
        finest = np.maximum(np.maximum(-least, most) * 2.0**-50, 1e-300)
        needed = np.maximum((most - least) / (self.side - 2), finest)
        width = np.ldexp(1.0, np.frexp(needed)[1])
        moved = self.cells() if self.width.all() and (width != self.width).any() else None
        self.least, self.most, self.width = least, most, width
        if moved:
            self.counts[...] = 0
            self._count(moved)

    def _count(self, points: Points) -> None:
        index = np.floor(points.places / self.width[:, None]).astype(np.int64) & (self.side - 1)
        flat = np.ravel_multi_index(tuple(index), self.counts.shape)
        np.add.at(self.counts.reshape(-1), flat, points.counts)


Cloud = Points | Grid


def as_points(cloud: Cloud) -> Points:
    return cloud.cells() if isinstance(cloud, Grid) else cloud


def merged(first: Cloud, second: Cloud) -> Cloud:
    if isinstance(first, Grid):
        return first.merge(second) if isinstance(second, Grid) else first.add(second)
    if isinstance(second, Grid):
        return second.add(first)
    places = np.hstack([first.places, second.places])
    return _bounded(Points(places, np.concatenate([first.counts, second.counts])))


def _bounded(cloud: Cloud) -> Cloud:
    if isinstance(cloud, Points) and len(cloud.counts) > MAX_POINTS:
        return Grid(len(cloud.places[:2])).add(cloud)
    return cloud


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows that have no missing value and a positive weight, with one target's y and residual."""

    x: Floats  # (n_rows, n_features)
    y: Floats
    residual: Floats
    precision: Floats | float  # the analytic weights


def cloud_of(
    source: Source,
    model: Linear,
    absorbed: Absorbed | None,
    place: Callable[[Observations], Sequence[Floats]],
) -> Cloud:
    """A point for each row, in one pass. ``place`` gives the coordinates, and runs on the workers.

    The levels of singletons are left out, since their effects make their residuals zero.
    """
    kept = np.concatenate([effect.kept for effect in absorbed.effects]) if absorbed else None

    def of_batch(batch: Batch) -> Cloud:
        table, p = batch.table, batch.table.n_features

        def of_rows(start: int, stop: int) -> Cloud:
            residuals = np.empty((stop - start, 1))
            UNLIMITED.apply(model, batch, start, residuals)
            values, residual = _kernels.read(table.rows(start, stop)), residuals[:, 0]
            ones = np.ones(stop - start)
            weight = values[:, -1] if table.weighted else ones
            counted = ~np.isnan(residual) & (weight > 0)
            if kept is not None and batch.absorbed is not None:
                counted &= kept[batch.absorbed[:, start:stop]].all(axis=0)
            used = slice(None) if counted.all() else counted
            precision = 1.0 if table.frequency else weight[used]
            rows = Observations(values[used, :p], values[used, p], residual[used], precision)
            places = np.array(place(rows))
            if not (abs(places) < 1e300).all():
                raise DataError("the model's values on these rows are too large to draw")
            return Points(places, np.array((weight if table.frequency else ones)[used]))

        return batch.reduce_pieces(of_rows, merged, least_rows=MIN_TASK_ROWS)

    cloud = _bounded(source.reduce(of_batch, merged))
    if isinstance(cloud, Points) and not len(cloud.counts):
        raise DataError("no rows to draw")
    return cloud

"""The local mean of a cloud of points, by local linear regression (loess).

A plain mean of neighbours would bend towards the middle at both ends, where a missed curve shows.
"""

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._passes.density import Points

N_PLACES = 100

# Each mean takes in this many times the root of the row count, and at least this share of the
# range on either side. More is steadier, and less follows sharper bends.
ROWS_PER_ROOT, LEAST_REACH = 9, 1 / 40

MIN_TREND_ROWS = 30  # fewer are easier to judge without a line


def local_means(points: Points) -> tuple[Floats, Floats]:
    """Places from the least x to the greatest, and the mean y at each; none for too few rows."""
    x, index = np.unique(points.places[0], return_inverse=True)
    counts = np.bincount(index, points.counts).astype(float)
    if counts.sum() < MIN_TREND_ROWS or len(x) < 3:
        return x[:0], x[:0]
    y = np.bincount(index, points.counts * points.places[1]) / counts
    shares = (x - x[0]) / (x[-1] - x[0])
    enough = min(ROWS_PER_ROOT * np.sqrt(counts.sum()), 0.75 * counts.sum())
    # Only where there are rows, since a local line would be extrapolated into a gap.
    chosen = np.unique(np.searchsorted(shares, np.linspace(0, 1, N_PLACES)))
    chosen = np.union1d(chosen, chosen[1:] - 1)
    means = [_mean_at_zero(shares - shares[k], y, counts, enough) for k in chosen]
    return x[chosen], np.array(means)


def _mean_at_zero(x: Floats, y: Floats, counts: Floats, enough: float) -> float:
    nearest = np.argsort(abs(x))
    reach = abs(x[nearest[np.searchsorted(np.cumsum(counts[nearest]), enough)]])
    weights = counts * np.maximum(1 - (abs(x) / max(reach, LEAST_REACH)) ** 3, 0) ** 3
    weights /= weights.sum()
    gaps = x - weights @ x
    # Neighbours that differ only by rounding have no slope.
    slope = weights @ (gaps * y) / (weights @ gaps**2 + 1e-12)
    return float(weights @ y - slope * (weights @ x))

"""What residual diagnostics need from the rows."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._native.table import Table
from linreg_fast._passes import by_code
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.projection import Leverages, Projection, project
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments

N_INFLUENTIAL = 5

# Values kept until they are summed with the features. Fewer would leave threads without a piece.
KEPT_VALUES = 3 << 20

# With fewer features, whitening a row is quicker than looking its leverage up.
MIN_LOOKED_UP = 24

# Only the rounding errors of an exact fit, which have no scale, reach this. They must not overflow.
MAX_SQUARE = 1e50


@dataclass(frozen=True, eq=False)
class ResidualSums:
    """Sums over consecutive rows of the residuals u, scaled to variance 1. Targets come last.

    They carry their row count and their first and last residual, so that a merge can number
    the rows and take the difference across the border.
    """

    n_rows: int
    count: float
    mean: Floats
    central: Floats  # the sums of the 2nd, 3rd and 4th powers of u - mean
    edges: Floats  # the first and the last u; empty if there is none
    steps: Floats  # the sum of squared differences of consecutive u
    rows: Array  # the most influential rows,
    influence: Floats  # and their Cook's distance times the rank, or 0 for no row
    variance_fit: Moments | None = None  # of the features and u², once a whole batch is summed

    def merged(self, later: "ResidualSums") -> "ResidualSums":
        a, b = self.count, later.count
        n, gap = a + b, later.mean - self.mean
        a_share, b_share = (a / n, b / n) if n else (0, 0)
        mean = self.mean + b_share * gap
        central = _recentred(self, -b_share * gap) + _recentred(later, a_share * gap)
        edges = np.concatenate([self.edges, later.edges])
        border = (edges[2] - edges[1]) ** 2 if len(edges) == 4 else 0
        rows = np.concatenate([self.rows, later.rows + self.n_rows])
        influence = np.concatenate([self.influence, later.influence])
        top = np.argsort(-influence, axis=0, kind="stable")[:N_INFLUENTIAL]
        fit = self.variance_fit
        return ResidualSums(
            self.n_rows + later.n_rows,
            n,
            mean,
            central,
            edges[[0, -1]] if n else edges,
            self.steps + border + later.steps,
            np.take_along_axis(rows, top, 0),
            np.take_along_axis(influence, top, 0),
            fit and later.variance_fit and fit.merge(later.variance_fit),
        )


def _recentred(sums: ResidualSums, d: Floats) -> Floats:
    """The sums of the powers of (u - mean) + d."""
    m2, m3, m4 = sums.central
    n = sums.count
    return np.array(
        [m2 + n * d**2, m3 + 3 * d * m2 + n * d**3, m4 + 4 * d * m3 + 6 * d**2 * m2 + n * d**4]
    )


def batch_residual_sums(
    batch: Batch, model: Linear, whitening: Whitening, scale: Floats
) -> ResidualSums:
    """Each target's error variance is about its ``scale``."""
    table, k, leverages = batch.table, len(scale), None
    if table.n_features >= MIN_LOOKED_UP and by_code.pays(table, exact=False):
        assert table.entries is not None
        leverages = Leverages.of(whitening, table.entries.need_columns | by_code.crowded(table))
    # A table that subtracts effects cannot take other targets, so z stands in for its features.
    demeaned = not (table.is_plain or table.can_narrow)
    n_z, schema = demeaned * table.n_features, replace(batch.schema, layout=None)

    def of_part(part: Batch) -> ResidualSums:
        kept = np.empty((n_z + k + 1, part.n_rows))
        z, squares, count = kept[:n_z], kept[n_z:-1], kept[-1]

        def of_rows(start: int, stop: int) -> ResidualSums:
            if leverages:
                rows = leverages.project(part, start, stop, model)
            else:
                rows = project(part, start, stop, model, whitening)
            z[:, start:stop], count[start:stop] = rows.z[:n_z], rows.count
            return _residual_sums(rows, scale, count[start:stop], squares[:, start:stop])

        sums = part.reduce_pieces(of_rows, ResidualSums.merged, by_code=bool(leverages))
        fit = Table([z.T, squares.T], k) if demeaned else part.table.with_targets(squares.T)
        fit = fit.with_weights(count) if table.weighted or not count.all() else fit
        return replace(sums, variance_fit=batch_moments(replace(part, table=fit, schema=schema)))

    parts = batch.cut(max(KEPT_VALUES // (n_z + k + 1), 8 * table.n_features))
    return functools.reduce(ResidualSums.merged, map(of_part, parts))


def _residual_sums(rows: Projection, scale: Floats, count: Floats, squares: Floats) -> ResidualSums:
    """Also writes each target's u² into ``squares``."""
    precision, total = rows.precision, float(count.sum())
    leverage = precision * rows.leverage
    pull = leverage / np.where(1 - leverage > MIN_SLACK, 1 - leverage, np.inf) ** 2
    u = rows.values * np.sqrt(precision) / np.sqrt(scale)[:, None]
    mean = _dot(count, u) / (total or 1)
    gap = u - mean[:, None]
    second = count * (gap_squared := gap * gap)
    central = np.array([second.sum(axis=1), _dot(second, gap), _dot(second, gap_squared)])
    influence = np.minimum(u * u, MAX_SQUARE, out=squares) * pull
    series = u if count.all() else u.compress(count > 0, axis=1)
    edges, steps = series.T[[0, -1] if total else []], np.diff(series)
    return ResidualSums(
        len(count), total, mean, central, edges, _dot(steps, steps), *_largest(influence)
    )


def _dot(a: Floats, b: Floats) -> Floats:
    """Not ``a @ b``: worker threads must not call BLAS, which starts threads of its own."""
    return np.asarray(np.einsum("...i,...i", a, b))


def _largest(values: Floats) -> tuple[Array, Floats]:
    """Take the few largest out of each row, the earliest among equals: their places, and they."""
    shape, each = (min(N_INFLUENTIAL, values.shape[1]), len(values)), np.arange(len(values))
    places, found = np.empty(shape, np.intp), np.empty(shape)
    for place, largest in zip(places, found, strict=True):
        place[:] = values.argmax(axis=1)
        largest[:], values[each, place] = values[each, place], 0
    return places, found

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
    """Sums over consecutive rows of one target's residuals u, scaled to variance 1.

    They carry their row count and their first and last residual, so that a merge can number
    the rows and take the difference across the border.
    """

    n_rows: int
    count: float
    mean: float
    central: Floats  # the sums of the 2nd, 3rd and 4th powers of u - mean
    edges: Floats  # the first and the last u; empty if there is none
    steps: float  # the sum of squared differences of consecutive u
    rows: Array  # the most influential rows,
    influence: Floats  # and their Cook's distance times the rank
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
        top = np.argsort(-influence, kind="stable")[:N_INFLUENTIAL]
        fit = self.variance_fit
        return ResidualSums(
            self.n_rows + later.n_rows,
            n,
            mean,
            central,
            edges[[0, -1]] if n else edges,
            self.steps + border + later.steps,
            rows[top],
            influence[top],
            fit and later.variance_fit and fit.merge(later.variance_fit),
        )


def _recentred(sums: ResidualSums, d: float) -> Floats:
    """The sums of the powers of (u - mean) + d."""
    m2, m3, m4 = sums.central
    n = sums.count
    return np.array(
        [m2 + n * d**2, m3 + 3 * d * m2 + n * d**3, m4 + 4 * d * m3 + 6 * d**2 * m2 + n * d**4]
    )


def batch_residual_sums(
    batch: Batch, model: Linear, whitening: Whitening, scale: Floats
) -> list[ResidualSums]:
    """The sums of each target, whose error variance is about ``scale``."""
    table, k, leverages = batch.table, len(scale), None
    if table.n_features >= MIN_LOOKED_UP and by_code.pays(table, exact=False):
        assert table.entries is not None
        leverages = Leverages.of(whitening, table.entries.need_columns | by_code.crowded(table))
    # A table that subtracts effects cannot take other targets, so z stands in for its features.
    demeaned = not (table.is_plain or table.can_narrow)
    n_z, schema = demeaned * table.n_features, replace(batch.schema, layout=None)

    def of_part(part: Batch) -> list[ResidualSums]:
        kept = np.empty((n_z + k + 1, part.n_rows))
        z, squares, count = kept[:n_z], kept[n_z:-1], kept[-1]

        def of_rows(start: int, stop: int) -> list[ResidualSums]:
            if leverages:
                rows = leverages.project(part, start, stop, model)
            else:
                rows = project(part, start, stop, model, whitening)
            z[:, start:stop], count[start:stop] = rows.z[:n_z], rows.count
            return _residual_sums(rows, scale, count[start:stop], squares[:, start:stop])

        sums = part.reduce_pieces(of_rows, merged_by_target, by_code=bool(leverages))
        fit = Table([z.T, squares.T], k) if demeaned else part.table.with_targets(squares.T)
        fit = fit.with_weights(count) if table.weighted or not count.all() else fit
        moments = batch_moments(replace(part, table=fit, schema=schema))
        return [replace(s, variance_fit=moments.of_target(t)) for t, s in enumerate(sums)]

    parts = batch.cut(max(KEPT_VALUES // (n_z + k + 1), 8 * table.n_features))
    return functools.reduce(merged_by_target, map(of_part, parts))


def merged_by_target(first: list[ResidualSums], later: list[ResidualSums]) -> list[ResidualSums]:
    return [a.merged(b) for a, b in zip(first, later, strict=True)]


def _residual_sums(
    rows: Projection, scale: Floats, count: Floats, all_squares: Floats
) -> list[ResidualSums]:
    """Also writes each target's u² into ``all_squares``."""
    precision = rows.precision
    used = slice(None) if count.all() else np.flatnonzero(count)
    leverage = precision * rows.leverage
    pull = leverage / np.where(1 - leverage > MIN_SLACK, 1 - leverage, np.inf) ** 2
    total = float(count.sum())
    results = []
    for residual, unit, squares in zip(rows.values, scale, all_squares, strict=True):
        u = residual * np.sqrt(precision / unit)
        mean = _dot(count, u) / total if total else 0.0
        gap = u - mean
        second = count * gap * gap
        influence = np.minimum(u * u, MAX_SQUARE, out=squares) * pull
        top, series = _largest(influence), u[used]
        central = np.array([second.sum(), _dot(second, gap), _dot(second, gap * gap)])
        edges, steps = series[[0, -1]] if total else series, np.diff(series)
        sums = len(u), total, mean, central, edges, _dot(steps, steps)
        results.append(ResidualSums(*sums, top, influence[top]))
    return results


def _dot(a: Floats, b: Floats) -> float:
    """Not ``a @ b``: worker threads must not call BLAS, which starts threads of its own."""
    return float(np.einsum("i,i", a, b))


def _largest(values: Floats) -> Array:
    """The positions of the few largest positive values; the earliest, among equals."""
    sample = values[:: max(len(values) // 256, 1)]
    floor = np.sort(sample)[-N_INFLUENTIAL] if len(sample) >= N_INFLUENTIAL else 0
    candidates = np.flatnonzero(values >= floor if floor > 0 else values > 0)
    return candidates[np.argsort(-values[candidates], kind="stable")[:N_INFLUENTIAL]]

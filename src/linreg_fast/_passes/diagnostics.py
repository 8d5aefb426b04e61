"""What residual diagnostics need from the rows."""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._passes.projection import Projection, project
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear, Whitening

N_INFLUENTIAL = 5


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
    variance_fit: Sums  # of z and u², for the Breusch-Pagan test
    rows: Array  # the most influential rows,
    influence: Floats  # and their Cook's distance times the rank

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
        return ResidualSums(
            self.n_rows + later.n_rows,
            n,
            mean,
            central,
            edges[[0, -1]] if n else edges,
            self.steps + border + later.steps,
            self.variance_fit.merge(later.variance_fit),
            rows[top],
            influence[top],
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

    def of_rows(start: int, stop: int) -> list[ResidualSums]:
        return _residual_sums(project(batch, start, stop, model, whitening), scale)

    return batch.reduce_pieces(of_rows, merged_by_target)


def merged_by_target(first: list[ResidualSums], later: list[ResidualSums]) -> list[ResidualSums]:
    return [a.merged(b) for a, b in zip(first, later, strict=True)]


def _residual_sums(rows: Projection, scale: Floats) -> list[ResidualSums]:
    count, precision = rows.count, rows.precision
    used = slice(None) if count.all() else np.flatnonzero(count)
    leverage = precision * rows.leverage
    pull = leverage / np.where(1 - leverage > MIN_SLACK, 1 - leverage, np.inf) ** 2
    total = float(count.sum())
    results = []
    for residual, unit in zip(rows.values, scale, strict=True):
        u = residual * np.sqrt(precision / unit)
        squares = u * u
        mean = _dot(count, u) / total if total else 0.0
        gap = u - mean
        second = count * gap * gap
        influence = squares * pull
        top = _largest(influence)
        series = u[used]
        steps = np.diff(series)
        variances = Table([rows.z.T, squares, count], 1, weighted=True)
        results.append(
            ResidualSums(
                len(u),
                total,
                mean,
                np.array([second.sum(), _dot(second, gap), _dot(second, gap * gap)]),
                series[[0, -1]] if total else series,
                _dot(steps, steps),
                # The fast kernel will do, since z is orthonormal.
                _kernels.gram(variances, False),
                top,
                influence[top],
            )
        )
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

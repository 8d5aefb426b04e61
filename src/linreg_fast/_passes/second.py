"""The second pass: read the rows again for robust errors and diagnostics, both at once."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.diagnostics import ResidualSums, residual_sums
from linreg_fast._passes.projection import Projection
from linreg_fast._passes.robust import LEVERAGE_POWER, ClusterScores, row_scores
from linreg_fast._sources import Source

# The clusters' columns for one-way errors; for two-way, also the second and both together.
CLUSTERINGS: dict[int, list[tuple[int, ...]]] = {1: [(0,)], 2: [(0,), (1,), (0, 1)]}


@dataclass(eq=False)
class RowSums:
    """Each list is empty unless it was asked for."""

    n_obs: float
    ssr: Floats
    scores: list[Sums]  # per target
    residuals: list[ResidualSums]  # per target
    clusters: list[ClusterScores] = field(default_factory=list)  # per clustering

    def absorb(self, later: "RowSums") -> "RowSums":
        self.n_obs += later.n_obs
        self.ssr = self.ssr + later.ssr
        self.scores = [a.absorb(b) for a, b in zip(self.scores, later.scores, strict=True)]
        self.residuals = [a.merged(b) for a, b in zip(self.residuals, later.residuals, strict=True)]
        for own, other in zip(self.clusters, later.clusters, strict=True):
            own.absorb(other)
        return self


def check_rereadable(source: Source) -> None:
    if not source.rereadable:
        raise DataError(
            "robust errors, clusters and diagnostics read the rows a second time, but this "
            "source can be read only once; pass a list, a file or a frame instead"
        )


def read_again(
    source: Source,
    project: Callable[[Batch, int, int], Projection],
    scale: Floats,
    cov_type: str,
    diagnostics: bool,
) -> RowSums:
    """``scale``, each target's error variance or 1, keeps the sums of any data near 1."""

    def of_batch(batch: Batch) -> RowSums:
        keys = batch.keys.get("cluster", ())
        clusterings = CLUSTERINGS[len(keys)] if keys else []
        shape = len(scale), batch.table.n_features
        clusters = [ClusterScores.empty(len(columns), *shape) for columns in clusterings]

        # Threads project the pieces. Their scores go into the one table of clusters in turn,
        # which keeps its order of summation fixed and its memory that of a single table.
        Piece = tuple[RowSums, Projection | None, slice]

        def of_rows(start: int, stop: int) -> Piece:
            rows = project(batch, start, stop)
            sums = RowSums(
                float(rows.count.sum()),
                np.einsum("ti,ti->t", rows.values * rows.weight, rows.values),
                row_scores(rows, cov_type, scale) if cov_type in LEVERAGE_POWER else [],
                residual_sums(rows, scale) if diagnostics else [],
            )
            return sums, rows if clusters else None, slice(start, stop)

        def settle(piece: Piece) -> RowSums:
            sums, rows, span = piece
            if rows is not None:
                for scores, columns in zip(clusters, clusterings, strict=True):
                    scores.add_rows([keys[j][span] for j in columns], rows)
            return sums

        def merge(first: Piece, later: Piece) -> Piece:
            return settle(first).absorb(settle(later)), None, slice(0)

        total = settle(batch.reduce_pieces(of_rows, merge))
        total.clusters = clusters
        return total

    return source.reduce(of_batch, RowSums.absorb)

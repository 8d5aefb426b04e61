"""What robust covariances need from the rows: outer products of scores, by row or by cluster."""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _second
from linreg_fast._core.batch import Batch
from linreg_fast._core.labels import Codes, Groups, aligned_zeros, grown
from linreg_fast._core.model import Linear, Whitening
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Array, Floats

# The power of 1 / (1 - leverage) by which each kind inflates a squared residual.
LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}

# The clusters' columns for one-way errors; for two-way, also the second and both together.
CLUSTERINGS: list[list[tuple[int, ...]]] = [[], [(0,)], [(0,), (1,), (0, 1)]]

# Each task has totals of its own, so it must have many rows for each label.
ROWS_PER_LABEL = 32

# A product of this size takes less time than BLAS needs to wake its threads, so it does not.
SMALL_PRODUCT = 1 << 17

# Products between two chances to stop.
SLICE_PRODUCTS = 1 << 28


@dataclass(eq=False)
class ClusterScores:
    """For each cluster and target, the sum of w e (1, x - mean)."""

    groups: Groups
    sums: Floats  # padded along its last axis
    seen: Array  # 1 for a cluster that has a row of positive weight
    homes: Codes | None  # each absorbed level's cluster: -1 for none, and -2 for several

    def absorb(self, other: "ClusterScores") -> None:
        codes: Array | slice = slice(len(other.groups))
        theirs = other.homes
        if other.groups is not self.groups:
            codes = self.groups.encode(other.groups.columns)
            self.sums, self.seen = (grown(a, len(self.groups)) for a in (self.sums, self.seen))
            theirs = None if theirs is None else np.append(codes, [-2, -1])[theirs]
        self.sums[codes] += other.sums[: len(other.groups)]
        self.seen[codes] |= other.seen[: len(other.groups)]
        if self.homes is not None and theirs is not None:
            agreed = np.where((theirs == -1) | (theirs == self.homes), self.homes, -2)
            self.homes = np.where(self.homes == -1, theirs, agreed)

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.seen))

    @property
    def nests_levels(self) -> bool:
        """Whether every absorbed level lies within one cluster."""
        return self.homes is not None and not (self.homes == -2).any()

    def outer_sums(self, whitening: Whitening, scale: Floats) -> Floats:
        """For each target, the clusters' outer products in (constant, z), summed, over scale."""
        n = len(whitening.matrix) + 1
        to_z = np.zeros((n, n))
        to_z[0], to_z[1:, 1:] = (whitening.constant, *whitening.centre), whitening.matrix.T
        outer = np.zeros((len(scale), n, n))
        step = max(SMALL_PRODUCT // n**2, 1024)
        for t, unit in enumerate(scale):
            for start in range(0, len(self.sums), step):
                scores = self.sums[start : start + step, t, :n] @ (to_z / np.sqrt(unit))
                outer[t] += scores.T @ scores
        return outer


@dataclass(eq=False)
class Scores:
    n_obs: float
    ssr: Floats
    outer: Floats | None  # by row: (n_targets, n, n) in (constant, z), over scale; upper triangle
    clusters: list[ClusterScores]  # for each clustering

    def absorb(self, other: "Scores") -> "Scores":
        self.n_obs += other.n_obs
        self.ssr += other.ssr
        if self.outer is not None and other.outer is not None:
            self.outer += other.outer
        for own, theirs in zip(self.clusters, other.clusters, strict=True):
            own.absorb(theirs)
        return self


def batch_scores(
    batch: Batch, model: Linear, whitening: Whitening, scale: Floats, cov_type: str
) -> Scores:
    """``scale``, each target's error variance or 1, keeps the sums of any data near 1."""
    keys, k, n = batch.keys.get("cluster", ()), len(scale), batch.table.n_features + 1
    if batch.clusters:
        groups, codes = [batch.clusters[0]], [batch.clusters[1]]
    else:
        groups = [Groups(len(columns)) for columns in CLUSTERINGS[len(keys)]]
        codes = [
            labels.encode([keys[j] for j in columns])
            for labels, columns in zip(groups, CLUSTERINGS[len(keys)], strict=True)
        ]
    levels, power = whitening.level_weights, LEVERAGE_POWER.get(cov_type)
    step = max(SLICE_PRODUCTS // (n * n * k) // 256, 1) * 256

    def no_scores(labels: Groups) -> ClusterScores:
        sums, seen = (
            aligned_zeros((len(labels), k, -(-n // 8) * 8)),
            np.zeros(len(labels), np.uint8),
        )
        homes = None if levels is None else np.full(len(levels), -1, np.int32)
        return ClusterScores(labels, sums, seen, homes)

    def of_rows(start: int, stop: int, checkpoint: Checkpoint) -> Scores:
        outer = None if power is None else np.zeros((k, n, n))
        scores = Scores(0, np.zeros(k), outer, [no_scores(labels) for labels in groups])
        for first in range(start, stop, step):
            some = [c[first : min(first + step, stop)] for c in codes]
            rows = first, min(first + step, stop)
            _second.add_scores(
                batch.table, *rows, model, whitening, scale, power or 0, some, scores
            )
            checkpoint()
        return scores

    return batch.reduce(of_rows, Scores.absorb, ROWS_PER_LABEL * max(map(len, groups), default=0))

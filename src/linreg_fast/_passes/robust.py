"""What robust covariances need from the rows: outer products of scores, by row or by cluster."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels, _keys
from linreg_fast._core.labels import Codes, Groups, Key, grown
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.projection import Projection

# The power of 1 / (1 - leverage) by which each kind inflates a squared residual.
LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}

# A row with less slack than this is fitted exactly, whatever its y. Its residual is
# rounding error, and says nothing of its variance.
MIN_SLACK = 1e-10


def row_scores(rows: Projection, cov_type: str, scale: Floats) -> list[Sums]:
    """For each target, the sums of z weighted by the squared score over ``scale``."""
    precision, power = rows.precision, LEVERAGE_POWER[cov_type]
    factor = rows.weight
    if power:
        slack = 1 - precision * rows.leverage
        factor = factor / np.where(slack > MIN_SLACK, slack, np.inf) ** power
    return [
        rows.sums(residual * precision / unit * residual * factor)
        for residual, unit in zip(rows.values, scale, strict=True)
    ]


@dataclass(eq=False)
class ClusterScores:
    """For each cluster and target, the sum of w e (1, z)."""

    groups: Groups
    n_features: int
    sums: Floats  # padded along its last axis
    seen: Array  # 1 for a cluster that has a row of positive weight
    homes: Codes | None = None  # each absorbed level's cluster, as find_homes() keeps them

    @classmethod
    def empty(cls, n_columns: int, n_targets: int, n_features: int) -> "ClusterScores":
        sums = np.zeros((0, n_targets, (n_features + 8) // 8 * 8))
        return cls(Groups(n_columns), n_features, sums, np.zeros(0, np.uint8))

    def _encode(self, keys: Sequence[Key]) -> Codes:
        codes = self.groups.encode(keys)
        self.sums, self.seen = (grown(a, len(self.groups)) for a in (self.sums, self.seen))
        return codes

    def add_rows(self, keys: Sequence[Key], rows: Projection) -> None:
        codes = self._encode(keys)
        _kernels.add_scores(codes, rows.whole, self.n_features, self.sums, self.seen)
        if rows.levels is not None and rows.level_weights is not None:
            if self.homes is None:
                self.homes = np.full(len(rows.level_weights), -1, np.int32)
            _keys.find_homes(rows.levels, codes, rows.weight, self.homes)

    def absorb(self, other: "ClusterScores") -> None:
        codes, used = self._encode(other.groups.columns), slice(self.n_features + 1)
        self.sums[codes, :, used] += other.sums[: len(codes), :, used]
        self.seen[codes] |= other.seen[: len(codes)]
        if self.homes is not None and other.homes is not None:
            theirs = np.append(codes, [-2, -1]).astype(np.int32)[other.homes]
            levels = np.arange(len(theirs), dtype=np.int32)
            _keys.find_homes(levels, theirs, (theirs != -1).astype(float), self.homes)

    @property
    def nests_levels(self) -> bool:
        """Whether every absorbed level lies within one cluster."""
        return self.homes is not None and not (self.homes == -2).any()

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.seen))

    def outer_sums(self, constant: float, scale: Floats) -> Floats:
        """For each target, the sum over clusters of the scores' outer products, over ``scale``."""
        units = np.ones(self.n_features + 1)
        units[0] = constant
        scores = (
            self.sums[:, t, : len(units)] * (units / np.sqrt(unit)) for t, unit in enumerate(scale)
        )
        return np.array([score.T @ score for score in scores])

"""What robust errors need from the rows: their scores, as outer products or summed by cluster.

A row's score is its weight times its residual times (1, x): its pull on the coefficients.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import scoring
from linreg_fast._native.sums import Sums
from linreg_fast._native.totals import aligned_zeros, grown
from linreg_fast._passes import by_code
from linreg_fast._sums.batch import PIECE_VALUES, ROWS_PER_LABEL, Batch
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.model import Linear, Whitening

# A product of this size takes less time than BLAS needs to wake its threads, so it does not.
SMALL_PRODUCT = 1 << 17


@dataclass(frozen=True, eq=False)
class Clustering:
    """The cluster of each row of one batch. The numbers are the batch's own, so that a short batch
    takes no memory or time for the clusters of other batches.
    """

    clusters: Groups
    codes: Codes
    n_with_products: int = 0  # while there are at most so many clusters, each has its X'X summed
    # Coefficients of (1, x - mean), a row for each cluster or one for all. Their fitted values
    # take the place of the residuals, so the scores are each cluster's X'X times its row.
    steps: Floats | None = None

    def uncentred(self, mean: Floats) -> "Clustering":
        """For rows from which this part of the mean is not subtracted."""
        if self.steps is None:
            return self
        constant = self.steps[:, 0] - np.einsum("gj,j", self.steps[:, 1:], mean)
        return dataclasses.replace(self, steps=np.column_stack([constant, self.steps[:, 1:]]))

    @property
    def has_products(self) -> bool:
        return max(len(self.clusters), 1) <= self.n_with_products


@dataclass(eq=False)
class ClusterScores:
    """For each cluster and target, the sum of w e (1, x - mean)."""

    clusters: Groups
    sums: Floats  # padded along its last axis
    sizes: Floats  # each cluster's share of the weight, plus its rows' leverages if wanted
    products: Floats | None  # of w (1, z): padded, and complete only on and above the diagonal
    n_with_products: int

    @classmethod
    def empty(cls, of: Clustering, n_targets: int, n_params: int) -> "ClusterScores":
        count, pitch = len(of.clusters), -(-n_params // 8) * 8
        check_memory(count, n_targets * pitch, "clusters")
        sums, products = aligned_zeros((count, n_targets, pitch)), None
        if of.has_products:
            products = aligned_zeros((count, n_params, pitch))
        return cls(of.clusters, sums, np.zeros(count), products, of.n_with_products)

    def merge(self, other: "ClusterScores") -> None:
        same = other.clusters is self.clusters  # as in the tasks of one batch
        codes = slice(len(self.clusters)) if same else self.clusters.merge(other.clusters)
        check_memory(len(self.clusters), self.sums.shape[1] * self.sums.shape[2], "clusters")

        def added(own: Floats, theirs: Floats) -> Floats:
            own = grown(own, len(self.clusters))
            own[codes] += theirs[: len(other.clusters)]
            return own

        self.sums, self.sizes = added(self.sums, other.sums), added(self.sizes, other.sizes)
        if other.products is None or len(self.clusters) > self.n_with_products:
            self.products = None
        elif self.products is not None:
            self.products = added(self.products, other.products)

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def whitened(self, codes: Array | slice, whitening: Whitening, scale: Floats) -> Floats:
        """These clusters' scores in (constant, z), over the root of scale: (n, k, p + 1)."""
        to_z = whitening.from_centred
        sums = self.sums[codes, :, : len(to_z)] / np.sqrt(scale)[:, None]
        return (sums.reshape(-1, len(to_z)) @ to_z).reshape(sums.shape)

    def outer_sums(self, whitening: Whitening, scale: Floats) -> Floats:
        """For each target, the clusters' outer products in (constant, z), summed, over scale."""
        to_z, n = whitening.from_centred, len(whitening.matrix) + 1
        outer = np.zeros((len(scale), n, n))
        step = max(SMALL_PRODUCT // n**2, 1024)
        for t, unit in enumerate(scale):
            for start in range(0, len(self.sums), step):
                scores = self.sums[start : start + step, t, :n] @ (to_z / np.sqrt(unit))
                outer[t] += scores.T @ scores
        return outer


@dataclass(eq=False)
class Scores:
    ssr: Floats
    outer: Floats | None  # by row: (n_targets, n, n) in (constant, z), over scale; upper triangle
    clusters: list[ClusterScores]  # for each clustering
    n_obs: float = 0
    n_alone: float = 0  # the rows in `outer`, if only some were wanted
    weighted: list[Sums] = field(default_factory=list)  # of rows that go by code, not in `outer`
    own: Sequence[Any] = ()  # whatever else a kind of errors sums; each has a method `merge`

    def merge(self, other: "Scores") -> "Scores":
        self.n_obs += other.n_obs
        self.n_alone += other.n_alone
        self.ssr += other.ssr
        if other.outer is not None:
            self.outer = other.outer if self.outer is None else self.outer + other.outer
        for sums, more in zip(self.weighted, other.weighted, strict=False):
            sums.merge(more)
        self.weighted = self.weighted or other.weighted
        for own, theirs in zip(self.clusters, other.clusters, strict=True):
            own.merge(theirs)
        for earlier, later in zip(self.own, other.own, strict=True):
            earlier.merge(later)
        return self


def batch_scores(
    batch: Batch,
    model: Linear,
    whitening: Whitening,
    scale: Floats,
    far: Array,
    *,
    unit_size: float = 1,
    inverse: Floats | None = None,
    bounds: Floats | None = None,
    leverage_power: int | None = None,
    clusterings: Sequence[Clustering] = (),
    alone: Array | None = None,
) -> Scores:
    """``scale``, each target's error variance or 1, keeps the sums of any data near 1.
    ``far`` marks the features that must be centred before they are summed.

    Given ``leverage_power``, the rows' outer products are summed, each over (1 - leverage) to that
    power. Given the flags ``alone``, those of the marked rows are, each as a cluster of its own.

    ``unit_size``, ``inverse`` and ``bounds`` give the clusters' sizes, as ``lf_scores`` says.
    """
    k, n = len(scale), batch.table.n_features + 1
    by_row, uncentred = leverage_power is not None or alone is not None, None
    n_products = [len(c.clusters) for c in clusterings if c.has_products]
    if not (by_row or n_products) and by_code.pays(batch.table, exact=False):
        uncentred = np.where(far, 0, whitening.mean[0, : n - 1])
        batch, whitening = by_code.narrowed(batch, far), centring_only(far, whitening)
        clusterings = [clustering.uncentred(uncentred) for clustering in clusterings]
    step = _kernels.slice_rows(k * (n if uncentred is None else 8 * batch.table.width) ** 2)
    fitted = model, whitening, scale, leverage_power or 0, unit_size, inverse, bounds

    def of_rows(start: int, stop: int, checkpoint: Checkpoint) -> Scores:
        clusters = [ClusterScores.empty(clustering, k, n) for clustering in clusterings]
        scores = Scores(np.zeros(k), np.zeros((k, n, n)) if by_row else None, clusters)
        for first in range(start, stop, step):
            last = min(first + step, stop)
            scoring.add_scores(batch.table, first, last, *fitted, clusterings, alone, scores)
            checkpoint()
        return scores

    n_labels = max((len(c.clusters) for c in clusterings), default=0)
    n_values = (by_row * k + sum(n_products)) * n * n
    scores = batch.reduce(of_rows, Scores.merge, ROWS_PER_LABEL * n_labels, n_values)
    if uncentred is not None:
        for totals in scores.clusters:
            _centre(totals.sums, uncentred)
    return scores


def centring_only(features: Array, whitening: Whitening) -> Whitening:
    """The whitening by which the kernels centre the marked features, and leave the others."""
    return dataclasses.replace(
        whitening, mean=np.where(features, whitening.mean[:, : len(features)], 0)
    )


def _centre(sums: Floats, mean: Floats) -> None:
    """Turn sums of w e (1, x) into sums of w e (1, x - mean), a few clusters at a time."""
    step = max(PIECE_VALUES // len(mean), 1)
    for some in (sums[start : start + step] for start in range(0, len(sums), step)):
        some[:, :, 1 : 1 + len(mean)] -= some[:, :, :1] * mean

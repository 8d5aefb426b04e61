"""What robust errors need from the rows: their scores, as outer products or summed by cluster.

A row's score is its weight times its residual times (1, x): its pull on the coefficients.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.arithmetic import quiet_product
from linreg_fast._native.scoring import Scorer, cluster_width
from linreg_fast._native.sums import Sums
from linreg_fast._passes import by_code
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.projection import squares
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.by_label import ByLabel
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.model import Linear, Whitening

# Effects are taken out of scores in float64 if their squares are at most this many times the rest.
MAX_BETWEEN = 1e4


@dataclass(frozen=True, eq=False)
class Clustering:
    """The cluster of each row of one batch."""

    clusters: LabelIndex
    codes: Codes
    n_with_products: int = 0  # while there are at most so many clusters, each has its X'X summed
    # Coefficients of (1, x - mean), a row for each cluster or one for all. Their fitted values
    # take the place of the residuals, so the scores are each cluster's X'X times its row.
    steps: Floats | None = None

    def steps_less(self, mean: Floats | None) -> Floats | None:
        """For rows from which this part of the mean is not subtracted."""
        if self.steps is None or mean is None:
            return self.steps
        constant = self.steps[:, 0] - np.einsum("gj,j", self.steps[:, 1:], mean)
        return np.column_stack([constant, self.steps[:, 1:]])

    @property
    def has_products(self) -> bool:
        return max(len(self.clusters), 1) <= self.n_with_products


@dataclass(eq=False)
class ClusterScores(ByLabel):
    """For each cluster and target, the sum of w e (1, x - mean); see ``lf_scores``."""

    n_features: int
    n_targets: int
    n_with_products: int  # 0 if they have none

    what = "clusters"

    @property
    def sums(self) -> Floats:
        """A view, (n_clusters, n_targets, n_features + 1)."""
        return self._rows(0, self.n_targets)

    @property
    def sizes(self) -> Floats:
        """A view of each cluster's share of the weight, plus its rows' leverages if wanted."""
        return self.array[:, (self.n_targets - 1) * self._pitch + self.n_features + 1]

    @property
    def products(self) -> Floats | None:
        """Of w (1, z), complete only on and above the diagonal."""
        return self._rows(self._plain, self.n_features + 1) if self.n_with_products else None

    @property
    def _pitch(self) -> int:
        return self.n_features // 8 * 8 + 8

    @property
    def _plain(self) -> int:
        return cluster_width(self.n_features, self.n_targets, False)

    def _rows(self, first: int, count: int) -> Floats:
        rows = self.array[:, first : first + count * self._pitch].reshape(-1, count, self._pitch)
        return rows[:, :, : self.n_features + 1]

    def merge(self, other: Self) -> Self:
        if self.n_with_products and other.n_with_products:
            super().merge(other)
            return self if len(self.labels) <= self.n_with_products else self._without_products()
        return ByLabel.merge(self._without_products(), other._without_products())

    def _without_products(self) -> Self:
        self.room, self.n_with_products = np.ascontiguousarray(self.room[:, : self._plain]), 0
        return self

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def whitened(self, codes: Any, whitening: Whitening, scale: Floats) -> Floats:
        """These clusters' scores in (constant, z), over the root of scale: (n, k, p + 1)."""
        to_z, sums = whitening.from_centred, self.sums[codes]
        scores = quiet_product(sums.reshape(-1, len(to_z)), to_z).reshape(sums.shape)
        scores *= scale[:, None] ** -0.5
        return scores

    def outer_sums(self, whitening: Whitening, scale: Floats) -> Floats:
        """For each target with a scale, the clusters' outer products in (constant, z), over it."""
        n = len(whitening.matrix) + 1
        outer, step = np.zeros((len(scale), n, n)), max(PIECE_VALUES // n // len(scale), 256)
        for start in range(0, len(self.labels), step):
            scores = self.whitened(np.s_[start : start + step, : len(scale)], whitening, scale)
            outer += squares(scores.transpose(1, 2, 0), lambda own: quiet_product(own, own.T))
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


@dataclass(frozen=True, eq=False)
class CodedLevels:
    """What the absorbed levels take from each row, for dummies that are to keep their zeros."""

    model: Linear  # with an intercept for each level
    rows: Floats  # `levels` of `lf_scores`

    @classmethod
    def of(
        cls, absorbed: Absorbed, model: Linear, whitening: Whitening, squares: Floats
    ) -> "CodedLevels | None":
        """None unless float64 keeps digits enough. ``squares`` are those within the levels."""
        p, weights = len(whitening.matrix), np.concatenate([e.weights for e in absorbed.effects])
        if len(absorbed.terms) > len(absorbed.effects):  # the kernel knows no slopes here
            return None
        means = absorbed.means[0, :, :p]
        between = np.einsum("g,gj,gj->j", weights, means, means)
        if (between > MAX_BETWEEN * squares[:p])[whitening.kept].any():
            return None
        rows, matrix = np.zeros((len(means), 2, p // 8 * 8 + 8)), whitening.matrix
        rows[:, 0, 1 : p + 1] = means
        rows[:, 1, 1 : p + 1] = quiet_product(means, quiet_product(matrix.T, matrix))
        rows[:, 1, 0] = np.einsum("gj,gj->g", rows[:, 0], rows[:, 1])
        effects = arithmetic.intercepts(absorbed.means, model.coef)
        return cls(Linear(model.coef, model.intercept, effects), rows)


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
    levels: CodedLevels | None = None,
) -> Scores:
    """``scale``, each target's error variance or 1, keeps the sums of any data near 1.
    ``far`` marks the features that must be centred before they are summed.

    Given ``leverage_power``, the rows' outer products are summed, each over (1 - leverage) to that
    power. Given the flags ``alone``, those of the marked rows are, each as a cluster of its own.

    ``unit_size``, ``inverse`` and ``bounds`` give the clusters' sizes, as ``lf_scores`` says.
    """
    k, p, n_threads = len(scale), batch.table.n_features, batch.n_threads
    by_row, uncentred = leverage_power is not None or alone is not None, None
    plain, coded, clusters = (batch, model, whitening), None, []
    if levels and batch.table.entries:
        rows, model = replace(batch, table=batch.table.without_offsets()), levels.model
    else:
        rows = batch
    if by_code.pays(rows.table, exact=False):
        coded = by_code.narrowed(rows, far), model, whitening.centring_only(far)
        uncentred = np.where(far, 0, whitening.mean[0, :p])
    for own in clusterings:
        check_memory(len(own.clusters), cluster_width(p, k, False), ClusterScores.what)
        narrow = None if own.has_products or (levels and own.steps is not None) else coded
        (read, linear, about), less = narrow or plain, uncentred if narrow else None
        kinds = own.has_products, own.steps_less(less), levels.rows if levels and narrow else None
        with read.naming_bad_values():
            found, sums = Scorer(read.table, linear, about, scale).by_cluster(
                own.codes, len(own.clusters), *kinds, unit_size, inverse, bounds, n_threads
            )
        n_with_products = own.n_with_products * own.has_products
        clusters.append(ClusterScores(own.clusters, sums, p, k, n_with_products))
        if less is not None and less.any():
            _centre(clusters[-1].sums, less)
    if by_row or not clusterings:
        read, linear, about = plain if by_row else coded or plain
        with read.naming_bad_values():
            scorer = Scorer(read.table, linear, about, scale)
            found = scorer.by_row(by_row, leverage_power or 0, alone, n_threads)
    outer = found[2 + k :].reshape(k, p + 1, p + 1) if by_row else None
    return Scores(found[2 : 2 + k], outer, clusters, found[0], found[1])


def _centre(sums: Floats, mean: Floats) -> None:
    """Turn sums of w e (1, x) into sums of w e (1, x - mean), a few clusters at a time."""
    step = max(PIECE_VALUES // len(mean), 1)
    for some in (sums[start : start + step] for start in range(0, len(sums), step)):
        some[:, :, 1 : 1 + len(mean)] -= some[:, :, :1] * mean

"""Clustered errors, one-way and two-way.

Two-way errors add the two clusterings and subtract their intersection. In a panel each pair of
labels is one row, and sums for every pair would outweigh the data. Such rows go straight into the
outer products instead, which takes one more read of the labels to find them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.types import Floats
from linreg_fast._native.numbering import IntIndex
from linreg_fast._passes.pairs import find_pairs, joined_codes
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import ratio

# Up to this many values, sums for every pair are quicker than outer products for every row.
FEW_PAIR_VALUES = 1 << 21


@dataclass(frozen=True)
class OneWay(Classical):
    by_level: bool = False  # the clusters are the absorbed levels, which are numbered already

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        def of_batch(batch: Batch) -> Scores:
            if self.by_level:
                return fitted.scores(batch, clusterings=[Clustering(*_levels(batch))])
            clusters, codes = Groups.of(batch.keys["cluster"])
            return fitted.scores(batch, clusterings=[Clustering(clusters, codes, *_levels(batch))])

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        (sums,) = scores.clusters
        outer = sums.outer_sums(fitted.classical.whitening, fitted.unit)
        return _sandwich(fitted, [outer], [sums.n_clusters], self.by_level or sums.nests_levels)


class TwoWay(Classical):
    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        labels, pairs = find_pairs(source)
        few = len(pairs) * fitted.solution.model.coef[0].size <= FEW_PAIR_VALUES
        repeats = pairs[1:][pairs[1:] == pairs[:-1]]
        any_alone = not few and 2 * len(repeats) < len(pairs)
        summed = IntIndex()
        summed.encode(repeats if any_alone else pairs)

        def of_batch(batch: Batch) -> Scores:
            keys, levels = zip(labels, batch.keys["cluster"], strict=True), _levels(batch)
            codes = [own.encode([key], add=False) for own, key in keys]
            ways = [
                Clustering(*_numbered(some, len(own)), *levels)
                for some, own in zip(codes, labels, strict=True)
            ]
            pair = (
                summed.encode(joined_codes(*codes), False) + 1
            )  # 0 gathers the rows that are alone
            both = Clustering(*_numbered(pair, summed.size + 1))
            alone = (pair == 0).view(np.uint8) if any_alone else None
            return fitted.scores(batch, clusterings=[*ways, both], alone=alone)

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        first, second, both = scores.clusters
        if (gathered := both.clusters.code_of(0)) >= 0:
            both.sums[gathered] = both.seen[gathered] = 0
        outer = [c.outer_sums(fitted.classical.whitening, fitted.unit) for c in scores.clusters]
        if scores.n_alone:
            outer[2] += fitted.outer_sums(scores)
        counts = [first.n_clusters, second.n_clusters, both.n_clusters + int(scores.n_alone)]
        return _sandwich(fitted, outer, counts, first.nests_levels or second.nests_levels)


def _levels(batch: Batch) -> tuple[Groups, Codes] | tuple[()]:
    return _numbered(*batch.absorbed) if batch.absorbed else ()


def _numbered(codes: Codes, count: int) -> tuple[Groups, Codes]:
    """Codes below ``count`` as labels. A batch of fewer rows numbers only those that it has."""
    return Groups.of([codes]) if len(codes) < count else (Groups.of([np.arange(count)])[0], codes)


def _sandwich(fitted: Fitted, outer: list[Floats], counts: list[int], nested: bool) -> Covariance:
    """``outer`` and ``counts`` are of one clustering, or of two and their intersection."""
    classical, fewest = fitted.classical, min(counts)
    if fewest < 2:
        raise DataError("clustered errors need at least two clusters")
    absorbed = classical.whitening.level_weights is not None  # then the rules are pyfixest's
    sizes = [fewest] * len(counts) if absorbed else counts
    df = fitted.moments.n_obs - int(classical.whitening.kept.sum()) - 1 if nested else classical.df
    terms = zip((1, 1, -1), sizes, outer, strict=False)
    middle = np.sum([sign * size / (size - 1) * sums for sign, size, sums in terms], axis=0)
    scale = classical.scale * ratio(fitted.moments.n_obs - 1, df)
    return Covariance("cluster", classical.whitening, scale, fewest - 1, middle, tuple(counts[:2]))

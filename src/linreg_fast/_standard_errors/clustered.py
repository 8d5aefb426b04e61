"""Clustered errors, one-way and two-way.

Two-way errors add the two clusterings and subtract their intersection. In a panel each pair of
labels is one row, and sums for every pair would outweigh the data. Such rows go straight into the
outer products instead, which takes one more read of the labels to find them.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups, as_labels
from linreg_fast._core.types import Floats
from linreg_fast._native.numbering import IntIndex
from linreg_fast._passes.nesting import nesting_in
from linreg_fast._passes.pairs import find_pairs, joined_codes
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._solvers.covariance import VANISHING, Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import ratio

# Up to this many values, sums for every pair are quicker than outer products for every row.
FEW_PAIR_VALUES = 1 << 21


@dataclass(frozen=True)
class Clustered(Classical):
    names: tuple[str, ...] = ()  # of the columns, if they have any

    def _sandwich(
        self, fitted: Fitted, outer: list[Floats], counts: list[int], scores: Scores
    ) -> Covariance:
        """``outer`` and ``counts`` are of one clustering, or of two and their intersection."""
        classical, fewest = fitted.classical, min(counts)
        if fewest < 2:
            raise DataError("clustered errors need at least two clusters")
        sizes, df = counts, classical.df
        if absorbed := fitted.absorbed:  # then the rules are fixest's
            nested = {nesting.effect for nesting in scores.own if nesting.holds}
            others = (k for k in range(len(absorbed.effects)) if k not in nested)
            sizes, df = [fewest] * len(counts), df + absorbed.rank() - absorbed.rank(others)
        terms = zip((1, 1, -1), sizes, outer, strict=False)
        middle = np.sum([sign * size / (size - 1) * sums for sign, size, sums in terms], axis=0)
        middle, clipped = _without_negative_part(middle) if len(outer) > 1 else (middle, False)
        return dataclasses.replace(
            classical,
            kind="cluster",
            scale=classical.scale * ratio(fitted.moments.n_obs - 1, df),
            df=fewest - 1,
            middle=middle,
            n_clusters=tuple(counts[:2]),
            clustered_by=self.names,
            clipped=clipped,
        )


@dataclass(frozen=True)
class OneWay(Clustered):
    effect: int | None = None  # the absorbed one whose levels are the clusters, and so numbered

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        def of_batch(batch: Batch) -> Scores:
            if self.effect is None or batch.absorbed is None:
                clusters = Clustering(*Groups.of(batch.keys["cluster"]))
            else:
                clusters = Clustering(*as_labels(batch.absorbed[self.effect]))
            scores = fitted.scores(batch, clusterings=[clusters])
            scores.own = nesting_in([clusters], batch, known=self.effect)
            return scores

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        (sums,) = scores.clusters
        outer = sums.outer_sums(fitted.classical.whitening, fitted.unit)
        return self._sandwich(fitted, [outer], [sums.n_clusters], scores)


class TwoWay(Clustered):
    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        labels, pairs = find_pairs(source)
        few = len(pairs) * fitted.solution.model.coef[0].size <= FEW_PAIR_VALUES
        repeats = pairs[1:][pairs[1:] == pairs[:-1]]
        any_alone = not few and 2 * len(repeats) < len(pairs)
        summed = IntIndex()
        summed.encode(repeats if any_alone else pairs)

        def of_batch(batch: Batch) -> Scores:
            given = zip(labels, batch.terms("cluster"), strict=True)
            codes = [own.encode(keys, add=False) for own, keys in given]
            pair = summed.encode(joined_codes(*codes), False) + 1  # 0 gathers the lone rows
            ways = [Clustering(*as_labels(some)) for some in (*codes, pair)]
            alone = (pair == 0).view(np.uint8) if any_alone else None
            scores = fitted.scores(batch, clusterings=ways, alone=alone)
            scores.own = nesting_in(ways[:2], batch)
            return scores

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        first, second, both = scores.clusters
        if (gathered := both.clusters.code_of(0)) >= 0:
            both.sums[gathered] = both.seen[gathered] = 0
        outer = [c.outer_sums(fitted.classical.whitening, fitted.unit) for c in scores.clusters]
        if scores.n_alone:
            outer[2] += fitted.outer_sums(scores)
        counts = [first.n_clusters, second.n_clusters, both.n_clusters + int(scores.n_alone)]
        return self._sandwich(fitted, outer, counts, scores)


def _without_negative_part(middle: Floats) -> tuple[Floats, bool]:
    """With negative eigenvalues set to zero, and whether there were any.

    In these orthonormal coordinates, the result depends on no unit and no reference level.
    """
    values, vectors = np.linalg.eigh(middle)
    negative = values < -VANISHING * np.maximum(values[:, -1:], 1)
    part = vectors * np.where(negative, values, 0)[:, None] @ vectors.transpose(0, 2, 1)
    return middle - part, bool(negative.any())

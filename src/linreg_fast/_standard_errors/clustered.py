"""Clustered errors, one-way and two-way: the textbook's, and corrected where few clusters count.

Two-way errors add the two clusterings and subtract their intersection. In a panel each pair of
labels is one row, and sums for every pair would outweigh the data. Such rows go straight into the
outer products instead, which takes one more read of the labels to find them.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.coded import Key
from linreg_fast._core.errors import TooFewRows
from linreg_fast._core.labels import LabelIndex, as_labels
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels.numbering import IntIndex
from linreg_fast._passes.nesting import Nesting, nesting_in
from linreg_fast._passes.pairs import find_pairs, pair_codes
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._solvers.covariance import VANISHING, Covariance
from linreg_fast._solvers.few_clusters import negative_part
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.carriers import ScoresOf, carriers, stacked_owned, whitened_scores
from linreg_fast._standard_errors.kind import Classical, Rows
from linreg_fast._standard_errors.shares import Clusters, few_clusters, measuring
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import ratio

# Up to this many values, sums for every pair are quicker than outer products for every row.
FEW_PAIR_VALUES = 1 << 21


@dataclass(frozen=True)
class Clustered(Classical):
    kind: str = "cluster"  # or "CRV1", which is never corrected
    names: tuple[str, ...] = ()  # of the columns, if they have any

    def _summing(self, fitted: Fitted) -> Callable[..., Scores]:
        """Like ``fitted.scores``, for the clusters and codes of each way. It notes any nesting."""
        measures = {} if self.kind == "CRV1" else measuring(fitted)

        def of_batch(batch: Batch, *ways: Any, known: int | None = None, **more: Any) -> Scores:
            few = [few_clusters(fitted, batch) if measures else 0] * 2
            ways = tuple(
                Clustering(own, codes, n) for (own, codes), n in zip(ways, [*few, 0], strict=False)
            )
            scores = fitted.scores(batch, clusterings=ways, **measures, **more)
            scores.own = nesting_in(ways[:2], batch, known)
            return scores

        return of_batch

    def _sandwich(
        self,
        fitted: Fitted,
        outer: list[Floats],
        counts: list[int],
        scores: Scores,
        rows: Rows,
        clusters: list[Clusters],
    ) -> Covariance:
        """``outer`` and ``counts`` are of one clustering, or of two and their intersection."""
        classical, fewest = fitted.classical, at_least_two(counts)
        sizes, df = counts, classical.df
        if absorbed := fitted.absorbed:  # then the rules are fixest's
            nested = {nesting.effect for nesting in scores.own if nesting.holds}
            others = (k for k in range(len(absorbed.effects)) if k not in nested)
            sizes, df = [fewest] * len(counts), df + absorbed.rank() - absorbed.rank(others)
        factors = [size / (size - 1) for size in sizes]
        middles = [factor * sums for factor, sums in zip(factors, outer, strict=True)]
        textbook = dataclasses.replace(
            classical,
            kind=self.kind,
            scale=classical.scale * ratio(fitted.moments.n_obs - 1, df),
            df=fewest - 1,
            middle=two_less_both(middles),
            n_clusters=tuple(counts[:2]),
            clustered_by=self.names,
        )
        if self.kind == "CRV1":
            return clipped(textbook)
        ways, owned = [], []
        for k, own in enumerate(clusters):
            adjusting = functools.partial(
                adjusted, whitened_scores(fitted, own), middles[k], factors[k]
            )
            way, _, alone = carriers(fitted, own, rows, crossing(fitted, scores, k), df, adjusting)
            factor = factors[k] * (fitted.moments.n_obs - 1) / max(df, 1)
            alone_middle = middles[k] if len(clusters) > 1 else None
            ways.append(dataclasses.replace(way, factor=factor, textbook=alone_middle))
            owned.append(alone)
        return dataclasses.replace(textbook, ways=tuple(ways), owned=stacked_owned(owned))


@dataclass(frozen=True)
class OneWay(Clustered):
    effect: int | None = None  # the absorbed one whose levels are the clusters, and so numbered

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        summing, effect = self._summing(fitted), self.effect

        def of_batch(batch: Batch) -> Scores:
            if effect is None or batch.absorbed is None:
                numbering = functools.partial(LabelIndex.of, batch.keys["cluster"], batch.n_threads)
                labels, codes = batch.once("clusters", numbering)
                # Merging adds to the labels, so each model needs its own.
                return summing(batch, (copy.deepcopy(labels) if batch.memo else labels, codes))
            return summing(batch, as_labels(batch.absorbed[effect]), known=effect)

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        (sums,), numbering = scores.clusters, None
        sums.labels.warn_of_lookalikes("cluster", sums.sizes)
        if (effect := self.effect) is not None and (absorbed := fitted.absorbed):
            numbering = _numbering(absorbed.effects[effect].levels, absorbed.starts[effect])
        outer = sums.outer_sums(fitted.classical.whitening, fitted.unit)
        clusters = Clusters(sums, keys_of_ways(0), numbering)
        return self._sandwich(fitted, [outer], [sums.n_clusters], scores, rows, [clusters])


@dataclass(frozen=True)
class TwoWay(Clustered):
    # Once the labels have been read, for all models of the same rows: the numbering of each way,
    # and that of the pairs which are summed, with whether any others are left alone.
    labels: list[LabelIndex] = dataclasses.field(default_factory=list)
    pairs: list[tuple[IntIndex, bool]] = dataclasses.field(default_factory=list)

    def _find_pairs(self, fitted: Fitted, source: Source) -> None:
        self.labels[:], pairs = find_pairs(source)
        few = len(pairs) * fitted.solution.model.coef[0].size <= FEW_PAIR_VALUES
        repeats = pairs[1:][pairs[1:] == pairs[:-1]]
        any_alone = not few and 2 * len(repeats) < len(pairs)
        (summed := IntIndex()).encode(repeats if any_alone else pairs)
        self.pairs.append((summed, any_alone))

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        if not self.pairs:
            self._find_pairs(fitted, source)
        labels, ((summed, any_alone),), summing = self.labels, self.pairs, self._summing(fitted)

        def of_batch(batch: Batch) -> Scores:
            given = zip(labels, batch.terms("cluster"), strict=True)
            codes = [own.encode(keys, batch.n_threads, add=False) for own, keys in given]
            pair = summed.encode(pair_codes(*codes), False) + 1  # 0 gathers the lone rows
            alone = (pair == 0).view(np.uint8) if any_alone else None
            return summing(batch, *map(as_labels, (*codes, pair)), alone=alone)

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        first, second, both = scores.clusters
        for labels in self.labels:
            labels.warn_of_lookalikes("cluster")
        if (gathered := both.labels.code_of(0)) >= 0:
            both.sums[gathered] = both.sizes[gathered] = 0
        outer = [c.outer_sums(fitted.classical.whitening, fitted.unit) for c in scores.clusters]
        if scores.n_alone:
            outer[2] += fitted.outer_sums(scores)
        counts = [first.n_clusters, second.n_clusters, both.n_clusters + int(scores.n_alone)]
        clusters = [
            Clusters(sums, keys_of_ways(k), _numbering(self.labels[k], 0))
            for k, sums in enumerate([first, second])
        ]
        return self._sandwich(fitted, outer, counts, scores, rows, clusters)


def keys_of_ways(*ways: int) -> Callable[[Batch], Sequence[Key]]:
    return lambda batch: [key for way in ways for key in batch.terms("cluster")[way]]


def crossing(fitted: Fitted, scores: Scores, way: int) -> list[Nesting]:
    """The absorbed effects that have a level in more than one of this way's clusters."""
    n = len(fitted.absorbed.effects) if fitted.absorbed else 0
    return [nesting for nesting in scores.own[way * n :][:n] if not nesting.holds]


def at_least_two(counts: list[int]) -> int:
    if min(counts) < 2:
        raise TooFewRows("clustered errors need at least two clusters")
    return min(counts)


def two_less_both(middles: list[Floats]) -> Floats:
    return middles[0] if len(middles) == 1 else middles[0] + middles[1] - middles[2]


def clipped(covariance: Covariance) -> Covariance:
    """Two-way errors with negative eigenvalues set to zero.

    In these orthonormal coordinates, the result depends on no unit and no reference level.
    """
    if len(covariance.n_clusters) < 2 or covariance.middle is None:
        return covariance
    part = negative_part(covariance.middle, VANISHING)
    return dataclasses.replace(
        covariance, middle=covariance.middle - part, clipped=bool(part.any())
    )


def _numbering(groups: LabelIndex, first: int) -> Callable[[Array], Sequence[Any]]:
    return lambda numbers: groups.keys(numbers - first)


def adjusted(
    scores_of: ScoresOf, middle: Floats, factor: float, codes: Array, change: Floats
) -> Floats:
    half = change.transpose(1, 2, 0) @ (scores_of(codes) + change / 2).swapaxes(0, 1)
    return middle + factor * (half + half.swapaxes(1, 2))

"""CRV3: the spread of the fits that each leave out one cluster."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.types import Floats
from linreg_fast._passes.scores import Scores
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors import clustered
from linreg_fast._standard_errors.carriers import (
    NOTHING_LEFT,
    changes,
    owned_rows,
    stacked_owned,
    whitened_scores,
)
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._standard_errors.leaving_out import true_shares, without_each
from linreg_fast._standard_errors.shares import Clusters, shares_above
from linreg_fast._sums.batch import Batch, Source

# Where each cluster takes a solve of its own.
MAX_REFITS = 10_000


@dataclass(frozen=True)
class Jackknife(clustered.Clustered):
    n_ways: int = 1

    @property
    def _ways(self) -> list[tuple[int, ...]]:
        return [(0,)] if self.n_ways == 1 else [(0,), (1,), (0, 1)]

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        summing, keys = self._summing(fitted), [clustered.keys_of_ways(*w) for w in self._ways]
        return lambda batch: summing(
            batch, *(LabelIndex.of(own(batch), batch.n_threads) for own in keys)
        )

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        for sums in scores.clusters[:2]:
            sums.labels.warn_of_lookalikes("cluster", sums.sizes)
        counts = [sums.n_clusters for sums in scores.clusters]
        fewest, middles, owned = clustered.at_least_two(counts), [], []
        refits = [
            bool(rows.refit) or any(clustered.crossing(fitted, scores, k) for k in way)
            for way in self._ways
        ]
        if (most := max(np.multiply(counts, refits))) > MAX_REFITS:
            raise DataError(
                "with instruments, or with effects that cross the clusters, CRV3 fits again for "
                f"each cluster; there are {most:,} and the limit is {MAX_REFITS:,}. "
                "Leave out cov_type: the default needs no such fits"
            )
        for way, sums, count, refit in zip(
            self._ways, scores.clusters, counts, refits, strict=True
        ):
            clusters = Clusters(sums, clustered.keys_of_ways(*way))
            steps, alone = (_by_fitting if refit else _by_algebra)(fitted, clusters, rows)
            middles.append(steps.transpose(1, 2, 0) @ steps.swapaxes(0, 1) * (count - 1) / count)
            owned.append(alone)
        return clustered.clipped(
            dataclasses.replace(
                fitted.classical,
                kind=self.kind,
                df=fewest - 1,
                middle=clustered.two_less_both(middles),
                n_clusters=tuple(counts[:2]),
                clustered_by=self.names,
                owned=stacked_owned(owned),
            )
        )


def _by_algebra(fitted: Fitted, clusters: Clusters, rows: Rows) -> tuple[Floats, Floats]:
    """How far each fit is from the whole one, and the directions that some fit cannot tell."""
    shares = shares_above(0, fitted, clusters, rows)[1]
    of_others = 1 - shares.values
    gains = np.where(of_others > NOTHING_LEFT, 1 / np.maximum(of_others, NOTHING_LEFT), 0)
    steps = (scores_of := whitened_scores(fitted, clusters))(slice(None))
    if len(gains):
        codes, change = changes(scores_of, shares, gains)
        steps[codes] += change
    return steps, owned_rows(shares.values, shares.directions, 1 - NOTHING_LEFT)


def _by_fitting(fitted: Fitted, clusters: Clusters, rows: Rows) -> tuple[Floats, Floats]:
    codes, owned = np.flatnonzero(clusters.scores.sizes), []
    steps = np.zeros((len(codes), len(fitted.unit), fitted.moments.n_features + 1))
    refit = rows.refit or (lambda others: fitted.steps_to(others.fitted()))
    found = without_each(fitted, clusters.finder(codes), len(codes), rows)
    for step, others in zip(steps, found, strict=True):
        try:
            step[...] = refit(others) / np.sqrt(fitted.unit)[:, None] if others else 0
        except DataError:  # the instruments move nothing in the other clusters
            others = None
        values, directions = true_shares(fitted, others)
        lost = directions[values > 1 - NOTHING_LEFT]
        step -= step @ lost.T @ lost
        owned.append(owned_rows(values, directions, 1 - NOTHING_LEFT))
    return steps, np.vstack(owned)

"""Find the clusters that carry much of some coefficient, and what it takes to correct for them."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.nesting import Nesting
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._solvers.few_clusters import HEAVY, OWNED, Way, jackknife_gains, negative_part
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._standard_errors.leaving_out import true_shares, without_each
from linreg_fast._standard_errors.shares import Clusters, Shares, shares_above
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments

# What the other clusters have of a direction is rounding below this.
NOTHING_LEFT = 1e-9

# Effects that cross the clusters take a part of each one's score, about as large as its part of
# their levels' weight, and hide as much of its share. To see how much, a cluster is left out if it
# has this much of all the weight...
LARGE_WEIGHT = 0.13
# ...or if it may have a direction to itself: so many of the likeliest.
MAX_LEFT_OUT = 64

# For the other clusters, the small-sample factor allows for each row's own part of its level. If
# the rest of its cluster has this much of the level too, what the effect takes is summed.
CROWDED_LEVELS = 0.03

# Weights count as unequal if the log of their mean is this far above the mean of their logs.
UNEQUAL_WEIGHTS = 0.1

# A copy of the whitened scores of some clusters, given by their numbers.
ScoresOf = Callable[[Any], Floats]

# The middle if some clusters, given by their numbers, have scores that change by so much.
Adjusting = Callable[[Array, Floats], Floats]


def carriers(
    fitted: Fitted,
    clusters: Clusters,
    rows: Rows,
    crossing: list[Nesting],
    df: int,
    adjusting: Adjusting,
) -> tuple[Way, Array, Floats]:
    """The way, the numbers of its heavy clusters, and the directions that any has to itself.

    ``crossing`` are the effects that do not lie within the clusters, and ``df`` is that of the
    residuals, as the small-sample factor counts it.
    """
    weights, shares = shares_above(HEAVY, fitted, clusters, rows)
    count, n_obs = clusters.scores.n_clusters, fitted.moments.n_obs
    rank = int(fitted.classical.whitening.kept.sum())
    left = min(max(df, 1) / max(n_obs - rank - 1, 1), 1) if crossing else 1
    doubtful = _doubtful(fitted, crossing, weights, shares, left)
    lefts, owned = _lefts_and_owned(fitted, clusters, rows, shares, doubtful, left)
    scores_of, spared = whitened_scores(fitted, clusters), None
    way = heavy_way(fitted.moments, count, df, shares, lefts, weights, scores_of, adjusting)
    crowded = [nesting.effect for nesting in crossing if nesting.n_alike > CROWDED_LEVELS * n_obs]
    if crowded and count > len(doubtful):
        others = np.setdiff1d(np.flatnonzero(clusters.scores.sizes), doubtful)
        spared = _spared(fitted, clusters.finder(others), crowded, rows)
    way = dataclasses.replace(way, left=float(left), spared=spared)
    return way, np.unique(shares.clusters), owned


def heavy_way(
    moments: Moments,
    count: int,
    df: int,
    shares: Shares,
    lefts: Floats,
    weights: Floats,
    scores_of: ScoresOf,
    adjusting: Adjusting,
) -> Way:
    """Of ``count`` clusters, of which the heavy ones have these ``shares``."""
    codes, starts = np.unique(shares.clusters, return_index=True)
    gains, sums = jackknife_gains(shares.values, lefts), moments.sums
    spread = np.log(sums.weight / sums.n_obs) - sums.log_weight / sums.n_obs
    return Way(
        n_clusters=count,
        factor=count / (count - 1) * (moments.n_obs - 1) / max(df, 1),
        left=1.0,
        weighted=moments.schema.weights_type == "analytic" and bool(spread > UNEQUAL_WEIGHTS),
        directions=shares.directions,
        shares=shares.values,
        lefts=lefts,
        starts=starts.astype(np.int64),
        weights=weights[codes],
        jackknife=adjusting(*changes(scores_of, shares, gains)) if len(codes) else None,
    )


def _lefts_and_owned(
    fitted: Fitted, clusters: Clusters, rows: Rows, shares: Shares, doubtful: Array, left: float
) -> tuple[Floats, Floats]:
    """``Way.lefts`` and ``Covariance.owned``. The ``doubtful`` clusters are left out to see."""
    lefts, owned = np.maximum(left, shares.values), []
    if len(doubtful):
        found = without_each(fitted, clusters.finder(doubtful), len(doubtful), rows)
        for code, others in zip(doubtful, found, strict=True):
            values, directions = true_shares(fitted, others)
            owned.append(owned_rows(values, directions, OWNED))
            own = shares.clusters == code
            true = (shares.directions[own] @ directions.T) ** 2 @ values
            lefts[own] = shares.values[own] / np.maximum(true, shares.values[own])
    sure = ~np.isin(shares.clusters, doubtful)
    owned.append(owned_rows(shares.values[sure], shares.directions[sure], OWNED))
    return lefts, np.vstack(owned)


def whitened_scores(fitted: Fitted, clusters: Clusters) -> ScoresOf:
    return lambda codes: clusters.scores.whitened(codes, fitted.classical.whitening, fitted.unit)


def changes(scores_of: ScoresOf, shares: Shares, gains: Floats) -> tuple[Array, Floats]:
    """The clusters, and how their whitened scores change with these gains along the directions."""
    codes, starts, own = np.unique(shares.clusters, return_index=True, return_inverse=True)
    scores = scores_of(codes)
    step = PIECE_VALUES // max(shares.directions.size, 1) + 1
    for some in (scores[:, t : t + step] for t in range(0, scores.shape[1], step)):
        along = np.einsum("itj,ij->it", some[own], shares.directions) * (gains - 1)[:, None]
        some[...] = np.add.reduceat(along[:, :, None] * shares.directions[:, None], starts)
    return codes, scores


def owned_rows(values: Floats, directions: Floats, least: float) -> Floats:
    """Rows of ``Covariance.owned``: without the cluster, a variance grows by their squares."""
    own = values > least
    return directions[own] / np.sqrt(np.maximum(1 - values[own], NOTHING_LEFT))[:, None]


def stacked_owned(parts: list[Floats]) -> Floats | None:
    """In no more rows than columns."""
    owned = np.vstack(parts)
    if len(owned) > owned.shape[1]:
        return np.asarray(np.linalg.qr(owned, "r"))
    return owned if len(owned) else None


def _spared(
    fitted: Fitted, find: Callable[[Batch], Codes], effects: list[int], rows: Rows
) -> Floats:
    """``Way.spared``: an effect takes the square of each cluster's total in each of its levels.

    So with effects for pairs of clusters, half of a treatment's variance is missing.
    """
    absorbed, whitening = fitted.absorbed, fitted.classical.whitening
    assert absorbed is not None
    bare, spared = dataclasses.replace(fitted, absorbed=None), np.eye(len(whitening.matrix) + 1)
    level_weights, ones = np.concatenate([e.weights for e in absorbed.effects]), spared[:1].copy()

    def of_batch(effect: int, batch: Batch) -> Scores:
        assert batch.absorbed is not None
        cells, codes = LabelIndex.of([find(batch), batch.absorbed[effect]], batch.n_threads)
        return bare.scores(batch, clusterings=[Clustering(cells, codes, 0, ones)])

    for effect in effects:
        (cells,) = rows.reduce(functools.partial(of_batch, effect), Scores.merge).clusters
        clusters, levels = cells.labels.columns
        shares = ratio(1, np.sqrt(level_weights[levels])) * ((clusters >= 0) & (levels >= 0))
        cells.sums[...] *= np.nan_to_num(shares)[:, None, None]
        spared -= cells.outer_sums(whitening, np.ones(1))[0]
        # Each slope takes at most a cluster's part of the level's weight, on average over the rows.
        part = np.sum(cells.sums[:, 0, 0] ** 2) / fitted.moments.sums.weight
        spared -= len(absorbed.effects[effect].sloped) * part * np.eye(len(spared))
    # Where several effects take the same part, it has been counted twice.
    spared -= negative_part(spared - np.eye(len(spared)) / 4)
    n_levels = max(int(absorbed.n_sets[k, k]) for k in effects)
    return spared / (1 - n_levels / fitted.moments.n_obs)


def _doubtful(
    fitted: Fitted, crossing: list[Nesting], weights: Floats, shares: Shares, left: float
) -> Array:
    """The clusters to leave out."""
    if not (fitted.absorbed and crossing):
        return np.empty(0, np.int64)
    effects = [fitted.absorbed.effects[nesting.effect] for nesting in crossing]
    lightest = min(e.weights[e.kept].min() for e in effects) / fitted.moments.sums.weight
    # An effect hides at most half of a small cluster's share.
    hidden = np.maximum(np.minimum(weights[shares.clusters] / lightest, 0.5), 1 - left)
    if any(effect.sloped for effect in effects):  # at the ends of a level, a slope hides far more
        hidden = np.ones_like(hidden)
    near = (shares.values > OWNED * (1 - hidden)) & (shares.values <= OWNED)
    ranked = np.append(
        np.flatnonzero(weights > LARGE_WEIGHT),
        shares.clusters[near][np.argsort(-shares.values[near], kind="stable")],
    )
    return np.array(list(dict.fromkeys(ranked.tolist()))[:MAX_LEFT_OUT], np.int64)

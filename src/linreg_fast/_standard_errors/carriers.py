"""Find the clusters that carry much of some coefficient, and what it takes to correct for them."""

from collections.abc import Callable

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._solvers.few_clusters import HEAVY, OWNED, Way, jackknife_gains
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._standard_errors.leaving_out import true_shares, without_each
from linreg_fast._standard_errors.shares import Clusters, Shares, shares_above

# What the other clusters have of a direction is rounding below this.
NOTHING_LEFT = 1e-9

# Effects that cross the clusters hide a part of each one's share, about as large as its part of
# their levels' weight. That matters for a cluster with so much of all the weight...
LARGE_WEIGHT = 0.13
# ...and for one that may have a direction to itself. So many are left out to see, the largest.
MAX_LEFT_OUT = 64

# The middle if some clusters, given by their numbers, have scores that change by so much.
Adjusting = Callable[[Array, Floats], Floats]


def carriers(
    fitted: Fitted,
    clusters: Clusters,
    rows: Rows,
    crossing: list[int],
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
    lefts, known = np.maximum(left, shares.values), np.ones(len(shares.values), bool)
    owned = []
    if crossing and len(doubtful := _doubtful(fitted, crossing, weights, shares, left)):
        others = without_each(fitted, clusters.finder(doubtful), len(doubtful), rows)
        for code, columns in zip(doubtful, others, strict=True):
            values, directions = true_shares(fitted, columns)
            owned.append(owned_rows(values, directions, OWNED))
            known &= ~(own := shares.clusters == code)
            true = (shares.directions[own] @ directions.T) ** 2 @ values
            lefts[own] = shares.values[own] / np.maximum(true, shares.values[own])
    owned.append(owned_rows(shares.values[known], shares.directions[known], OWNED))
    codes, starts = np.unique(shares.clusters, return_index=True)
    gains = jackknife_gains(shares.values, lefts)
    way = Way(
        count,
        count / (count - 1) * (n_obs - 1) / max(df, 1),
        float(left),
        fitted.moments.schema.weights_type == "analytic",
        shares.directions,
        shares.values,
        lefts,
        starts.astype(np.int64),
        weights[codes],
        adjusting(*changes(fitted, clusters, shares, gains)) if len(codes) else None,
    )
    return way, codes, np.vstack(owned)


def changes(
    fitted: Fitted, clusters: Clusters, shares: Shares, gains: Floats
) -> tuple[Array, Floats]:
    """The clusters, and how their whitened scores change with these gains along the directions."""
    codes, starts, own = np.unique(shares.clusters, return_index=True, return_inverse=True)
    scores = clusters.scores.whitened(codes, fitted.classical.whitening, fitted.unit)
    for of_target in scores.swapaxes(0, 1):
        along = np.einsum("ij,ij->i", of_target[own], shares.directions) * (gains - 1)
        of_target[...] = np.add.reduceat(along[:, None] * shares.directions, starts)
    return codes, scores


def owned_rows(values: Floats, directions: Floats, least: float) -> Floats:
    """Rows of ``Covariance.owned``: without the cluster, a variance grows by their squares."""
    own = values > least
    return directions[own] / np.sqrt(np.maximum(1 - values[own], NOTHING_LEFT))[:, None]


def joined_owned(parts: list[Floats]) -> Floats | None:
    """In no more rows than columns."""
    owned = np.vstack(parts)
    if len(owned) > owned.shape[1]:
        return np.asarray(np.linalg.qr(owned, "r"))
    return owned if len(owned) else None


def _doubtful(
    fitted: Fitted, crossing: list[int], weights: Floats, shares: Shares, left: float
) -> Array:
    assert fitted.absorbed is not None
    effects = [fitted.absorbed.effects[k] for k in crossing]
    lightest = min(e.weights[e.kept].min() for e in effects) / fitted.moments.sums.weight
    hidden = np.clip(weights[shares.clusters] / lightest, 1 - left, max(0.51, 1 - left))
    near = (shares.values > OWNED * (1 - hidden)) & (shares.values <= OWNED)
    ranked = np.append(
        np.flatnonzero(weights > LARGE_WEIGHT),
        shares.clusters[near][np.argsort(-shares.values[near], kind="stable")],
    )
    return np.array(list(dict.fromkeys(ranked.tolist()))[:MAX_LEFT_OUT], np.int64)

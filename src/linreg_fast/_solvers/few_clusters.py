"""Whether the textbook's clustered errors are sound for a combination, and their correction.

Where the columns are orthonormal, each cluster's own X'X is a matrix H, and these add up to the
identity. So a cluster has the share l'Hl of what the rows say about a combination l of length 1.
If errors were independent and alike, the clusters' scores for l would have the covariance

    B = diag(l'Hl) - AA',  where A has a row Hl for each cluster.

Their sum of squares then has the mean trace(B), and trace(B)² / |B|² degrees of freedom (Young,
2016). That tells how often the textbook's interval covers. Where it falls short, the jackknife
takes its place, over its own such mean and with its own degrees (Hansen, 2025). For a joint test
those are the degrees of Hotelling's T² (Pustejovsky and Tipton, 2018).

Only the eigenvectors of H with a large share are kept. The rest counts as spread evenly.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy  # loads scipy.special and scipy.sparse on first use

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.arithmetic import quiet_product

# With no share above this, the textbook is sound for every single combination.
HEAVY = 1 / 16

# If one cluster has this share of a combination, there is no standard error: the fit absorbs that
# cluster's shock, so even the corrected interval would be too narrow.
OWNED = 0.95

# The textbook's 95% interval is kept if it would cover this often.
SOUND = 0.92

# A variance that is this many times the one without clusters shows shocks to whole clusters.
SHOCKED = 3

# The two-way variance is the sum of both one-way variances less that of their intersection, and can
# come out far too small or negative. It is corrected if it is under this share of a one-way one.
LEAST_OF_ONE_WAY = 0.25

# With shocks to clusters, that subtraction takes too much: about one cluster's part of each way's
# variance. So it is also corrected if a way with shocks has no more clusters than this.
FEW_CROSSED = 16

# Values in the scratch arrays, for all combinations that are judged at a time.
SCRATCH_VALUES = 1 << 21

# For each combination, so many of the clusters with the largest shares count by themselves.
MAX_SINGLED_OUT = 64


@frozen
class Way:
    """One way in which the errors are clustered. Middles are scaled as that of its covariance."""

    n_clusters: int
    factor: float  # the textbook's small-sample factor
    left: float  # the share of the errors' variance that absorbed effects leave in the residuals
    weighted: bool  # weights that are not inverse variances act like shocks
    directions: Array  # (r, p + 1): the eigenvectors of H with a large share, cluster by cluster
    shares: Array  # their eigenvalues
    lefts: Array  # as `left`, for each direction
    starts: Array  # the first direction of each *heavy* cluster, which is one that has any
    weights: Array  # each heavy cluster's share of the total weight
    jackknife: Array | None = None  # its middle; None if that is the textbook's
    # Where levels have few clusters: the part of each score's variance that the effects leave, as a
    # matrix and over `left`.
    spared: Array | None = None
    textbook: Array | None = None  # its middle; None if there is no other way
    periods: Array | None = None  # of those clusters, if they are the periods of a series
    lags: int = 0

    def corrected(
        self, loadings: Floats, textbook: Floats, df: int, unsound: Array | bool = False
    ) -> tuple[Floats, Floats]:
        """The variances, (n, n_targets, q, q), of n sets of q orthonormal ``loadings``, and their
        degrees of freedom. Those are infinite where the ``textbook``'s, with ``df``, are sound.
        """
        n, q, _ = loadings.shape
        jackknife = textbook if self.jackknife is None else variances(self.jackknife, loadings)
        short, most_df = np.ones(n, bool), np.full(textbook.shape[:2], np.inf)
        if q == 1:
            shares, diagonal, least_df = self._spread(loadings[:, 0])
            short = self._falls_short(diagonal @ self._counts, least_df, 1, df)
            shocked = self.weighted | (jackknife[:, :, 0, 0] > SHOCKED)
            if (some := shocked.any(axis=1)).any():
                found = self._with_shocks(shares[some], diagonal[some], loadings[some, 0, 0], df)
                coverage, most_df[some] = np.array(found)[:, :, None]
                most_df[~shocked] = np.inf
                shocked[some] &= coverage < SOUND
                unsound = unsound | shocked
        if short.any():
            means, degrees = self._mean_and_df(loadings[short], jackknife=False)
            mean = q / np.sum(_inverse_root(means) ** 2, axis=(1, 2))
            short[short] = self._falls_short(mean, degrees, q, df)
        unsound = np.broadcast_to(short[:, None] | unsound, textbook.shape[:2])
        variance, degrees = textbook.copy(), np.full(n, np.inf)
        if (some := unsound.any(axis=1)).any():
            means, degrees[some] = self._mean_and_df(loadings[some], jackknife=True)
            root = _inverse_root(means)[:, None]
            variance[unsound] = (root @ jackknife[some] @ root)[unsound[some]] / self.factor
        return variance, np.where(unsound, np.clip(degrees[:, None], 1, most_df), np.inf)

    def _with_shocks(
        self, shares: Floats, diagonal: Floats, of_constant: Floats, df: int
    ) -> tuple[Floats, Floats]:
        """The textbook's coverage if the errors are shocks to whole clusters, and their degrees.

        A score's variance then grows with its cluster's weight as well as its share. Each score is
        a multiple of the estimate's error, plus noise that is independent of that error: with
        ``parts`` of the variance and ``shares`` h, it is (part - h) error + noise. So the test
        rejects if error² (1 - critical Σ (part - h)²) > critical Σ noise², which is an F test.
        """
        counts = self._counts
        weights = np.append(self.weights, (1 - self.weights.sum()) / max(counts[-1], 1))
        parts = shares * weights
        parts /= (parts @ counts)[:, None]
        squares = np.minimum(parts**2 @ counts, 1 - 1e-6)
        # What the other features leave of a shock. The constant takes much of a large cluster's.
        large = np.maximum(weights - 1 / self.n_clusters, 0) * (1 - of_constant[:, None] ** 2)
        left = np.minimum(diagonal / np.maximum(shares, 1e-300), 1 - shares - large).clip(0)
        left = (parts * (left / (1 - shares)) ** 2) @ counts / self.left
        critical = scipy.special.fdtri(1, df, 0.95) * self.factor * left
        room = np.maximum(1 - critical * ((parts - shares) ** 2 @ counts), 1e-9)
        degrees = (1 - squares) ** 2 / np.maximum(
            squares - 2 * parts**3 @ counts + squares**2, 1e-12
        )
        coverage = scipy.special.fdtr(1, degrees, critical * (1 - squares) / room)
        return coverage, np.maximum(degrees, 1)

    @property
    def _counts(self) -> Floats:
        """1 for each heavy cluster, and then the number of the others."""
        return np.append(np.ones(len(self.starts)), self.n_clusters - len(self.starts))

    def _falls_short(self, mean: Floats, degrees: Floats, q: int, df: int) -> Array:
        """Whether the textbook's test rejects too often, if its variance has these moments."""
        # Errors over periods were asked for by name. They are corrected only if they cover clearly
        # less often than they would with periods that are all alike.
        least = SOUND if self.periods is None else _coverage(1, df, q, df) - (0.95 - SOUND)
        return ~(_coverage(self.factor * mean, degrees, q, df) >= least)

    def _by_cluster(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=1) if len(self.starts) else values

    def _spread(self, loadings: Floats) -> tuple[Floats, Floats, Floats]:
        """The clusters' shares, as in ``_counts``; B's diagonal; and a lower bound on its degrees.

        The bound is reached if the rows of A are parallel, and saves forming them.
        """
        along = quiet_product(loadings, self.directions.T)
        pull = along * self.shares
        even = (loadings - quiet_product(pull, self.directions)) / self.n_clusters
        counts = self._counts

        def of_clusters(heavy: Floats, of_all: Floats) -> Floats:
            return (
                np.column_stack([self._by_cluster(heavy), np.zeros(len(along))]) + of_all[:, None]
            )

        share = np.einsum("ij,ij->i", even, loadings)
        shares = of_clusters(pull * along, share)
        across = quiet_product(even, self.directions.T)
        lost = of_clusters(pull * (pull + 2 * across), np.sum(even**2, axis=1))
        diagonal = of_clusters(pull * along * self.lefts, share * self.left) - lost
        squares = (diagonal**2 - lost**2) @ counts + (lost @ counts) ** 2
        root, kept = self._sparing(loadings[:, None])
        return shares, diagonal * root[:, 0] ** 2, kept * (diagonal @ counts) ** 2 / squares

    def _sparing(self, loadings: Floats) -> tuple[Floats, Floats]:
        """The root of ``spared`` for these, (n, q, q), and the part of the degrees that is kept."""
        n, q, _ = loadings.shape
        if self.spared is None:
            return np.broadcast_to(np.eye(q), (n, q, q)), np.ones(n)
        spared = variances(self.spared[None], loadings)[:, 0]
        return spared @ _inverse_root(spared), np.minimum(np.einsum("nqq->n", spared) / q, 1)

    def _mean_and_df(self, loadings: Floats, jackknife: bool) -> tuple[Floats, Floats]:
        """The estimate's mean over the true variance, (n, q, q), and its degrees of freedom."""
        n, q, m = loadings.shape
        count = min(len(self.starts), MAX_SINGLED_OUT, SCRATCH_VALUES // (q * m))
        count = min(count, max(int(SCRATCH_VALUES**0.5) // q - 1, 0))
        step = max(SCRATCH_VALUES // ((count + 1) * q * max((count + 1) * q, m)), 1)
        if n > step:
            parts = (
                self._mean_and_df(loadings[i : i + step], jackknife) for i in range(0, n, step)
            )
            means, degrees = map(np.concatenate, zip(*parts, strict=True))
            return means, degrees

        along = loadings @ self.directions.T
        largest = np.argsort(-self._by_cluster(np.sum(along**2, axis=1) * self.shares))[:, :count]
        totals = self._totalling(along, largest)
        gains = jackknife_gains(self.shares, self.lefts) if jackknife else 1
        even = (loadings - totals(self.shares).sum(axis=1)) / self.n_clusters
        of_even, n_others = self.left * even @ _t(loadings), self.n_clusters - count

        # The other clusters are alike. Their sum is one more row of B, and their contrasts are
        # independent of all else.
        a = np.hstack([totals(self.shares * gains) + even[:, None], n_others**0.5 * even[:, None]])
        own = totals(self.shares * gains**2 * self.lefts) @ _t(loadings)[:, None] + of_even[:, None]
        own = np.hstack([own, min(n_others, 1) * of_even[:, None]])
        a, each = a.reshape(n, -1, m), np.arange(count + 1)
        b = -(a @ _t(a)).reshape(n, count + 1, q, count + 1, q).transpose(0, 1, 3, 2, 4)
        b[:, each, each] += own
        if self.periods is not None and jackknife:
            times = np.column_stack([self.periods[largest], np.full(n, -self.lags - 1)])
            bartlett = 1 - abs(times[:, :, None] - times[:, None]) / (self.lags + 1)
            b = np.einsum("ngj,njhst->nghst", np.maximum(bartlett, 0), b)

        n_contrasts = max(n_others - 1, 0)
        mean = b[:, each, each].sum(axis=1) + n_contrasts * of_even
        root = _inverse_root((mean + _t(mean)) / 2)
        if q == 1:
            b, of_even = b * root[:, None, None] ** 2, of_even * root**2
        else:
            b, of_even = root[:, None, None] @ b @ root[:, None, None], root @ of_even @ root
        variance = _summed_variance(b) + n_contrasts * _summed_variance(of_even[:, None, None])
        # Heavy clusters that were not singled out hardly change the degrees, but do the mean.
        change = self.shares * (gains**2 * (self.lefts - self.shares) - self.left)
        mean += along * change @ _t(along) - totals(change).sum(axis=1) @ _t(loadings)
        root, kept = self._sparing(loadings)
        return root @ (mean + _t(mean)) @ root / 2, kept * q * (q + 1) / variance

    def _totalling(self, along: Floats, chosen: Array) -> Any:
        """A function of weights: Σ weight × ``along`` × direction over each chosen cluster."""
        (n, q, r), count = along.shape, chosen.shape[1]
        places = np.full((n, len(self.starts)), -1)
        np.put_along_axis(places, chosen, np.arange(count), axis=1)
        places = np.repeat(places, np.diff(self.starts, append=r), axis=1)
        i, j = np.nonzero(places >= 0)
        rows = (i * count + places[i, j])[:, None] * q + np.arange(q)
        matrix = scipy.sparse.csr_array(
            (along[i, :, j].ravel(), (rows.ravel(), j.repeat(q))), (n * count * q, r)
        )
        shape = n, count, q, self.directions.shape[1]
        return lambda weights: (matrix @ (weights[:, None] * self.directions)).reshape(shape)


def _coverage(mean: Any, degrees: Any, q: int, df: int) -> Any:
    """Of a 95% region from F(q, df), if the variance has this mean and these degrees."""
    own = np.maximum(degrees - q + 1, 1e-3)
    critical = scipy.special.fdtri(q, df, 0.95)
    return scipy.special.fdtr(q, own, critical * mean * own / np.maximum(degrees, own))


def jackknife_gains(shares: Floats, lefts: Floats) -> Floats:
    """What leaving a cluster out multiplies its score by, along its eigenvectors."""
    return 1 / (1 - np.minimum(shares / lefts, OWNED))


def variances(middle: Floats, loadings: Floats) -> Floats:
    """Those of n sets of q ``loadings``, under each target's middle: (n, n_targets, q, q)."""
    n, q, m = loadings.shape
    half = quiet_product(loadings.reshape(-1, m), middle.reshape(-1, m).T)  # they are symmetric
    half = half.reshape(n, q, len(middle), m).swapaxes(1, 2)
    if q == 1:
        return np.einsum("itsm,ism->its", half, loadings)[..., None]
    return half @ _t(loadings)[:, None]


def sound_variances(
    ways: Sequence[Way], loadings: Floats, textbook: Floats, df: int
) -> tuple[Floats, Floats]:
    """As :meth:`Way.corrected`, for one way or two."""
    if len(ways) == 1:
        return ways[0].corrected(loadings, textbook, df)
    alone = [variances(way.textbook, loadings) for way in ways if way.textbook is not None]
    both, q = alone[0] + alone[1] - textbook, loadings.shape[1]
    # Without shocks, the sum has the noise of both ways, and the mean of one.
    degrees = 1 / sum(1 / (way.n_clusters - 1) for way in ways)
    unsound = np.full(textbook.shape[:2], _coverage(1, degrees, q, df) < SOUND)
    for one in alone:
        unsound |= _eigh(textbook - LEAST_OF_ONE_WAY * one)[0][..., 0] < 0
    shocked = np.einsum("ntqq->nt", textbook - SHOCKED * both) > 0
    for way, one in zip(ways, alone, strict=True):
        if way.n_clusters <= FEW_CROSSED:  # and it has half of those shocks, or more
            unsound |= shocked & (np.einsum("ntqq->nt", one - (SHOCKED + 1) / 2 * both) > 0)
    (first, own), (second, other) = (
        way.corrected(loadings, one, df, unsound) for way, one in zip(ways, alone, strict=True)
    )
    # The intersection is not corrected, so adding both corrections could count one twice.
    largest = _larger(_larger(first + alone[1], second + alone[0]) - both, _larger(first, second))
    sound = np.isinf(own) & np.isinf(other)
    return np.where(sound[:, :, None, None], textbook, largest), np.minimum(own, other)


def negative_part(matrices: Floats, tolerance: float = 0) -> Floats:
    """Of each symmetric matrix. Eigenvalues within a ``tolerance`` of the largest count as 0."""
    values, vectors = _eigh(matrices)
    negative = values < -tolerance * np.maximum(values[..., -1:], 1)
    return vectors * np.where(negative, values, 0)[..., None, :] @ _t(vectors)


def _larger(first: Floats, second: Floats) -> Floats:
    return first - negative_part(first - second)


def _eigh(matrices: Floats) -> tuple[Floats, Floats]:
    if matrices.shape[-1] == 1:  # as for millions of predictions
        return matrices[..., 0], np.ones_like(matrices)
    values, vectors = np.linalg.eigh(matrices)
    return values, vectors


def _inverse_root(matrices: Floats) -> Floats:
    values, vectors = _eigh(matrices)
    return vectors / np.sqrt(np.maximum(values, 1e-12))[..., None, :] @ _t(vectors)


def _summed_variance(b: Floats) -> Floats:
    """Of all entries of the sum of outer products of normal scores that have the covariance b."""
    traces = np.einsum("nghss->ngh", b)
    return np.einsum("ngh,nhg->n", traces, traces) + np.einsum("nghst,nhgst->n", b, b)


def _t(matrices: Floats) -> Floats:
    return matrices.swapaxes(-1, -2)

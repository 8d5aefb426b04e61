"""Each cluster's share of what the rows say: the eigenvalues of its own X'X, where the whole X'X
is the identity.

They add up to the leverages of its rows, which the second pass has summed. So only the clusters
with much leverage need their X'X, and among thousands of similar ones none does.
"""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy  # loads scipy.sparse on first use

from linreg_fast._core.coded import Key
from linreg_fast._core.frozen import frozen
from linreg_fast._core.labels import Codes, LabelIndex, as_labels
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import scoring
from linreg_fast._native.arithmetic import quiet_product
from linreg_fast._native.solving import spectra
from linreg_fast._passes import by_code
from linreg_fast._passes.scores import Clustering, ClusterScores, Scores
from linreg_fast._solvers.few_clusters import HEAVY
from linreg_fast._solvers.ols import Fitted, rows_go_by_code
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._sums.batch import PIECE_VALUES, Batch
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import symmetric

# Products of up to so many values stay in cache, and are summed in the second pass.
FEW_PRODUCTS = 1 << 20

# Beyond so many, more passes at p for each row are quicker, to find the clusters that need them.
MANY_PRODUCTS = 1 << 22

# So many steps of the power method find a share that is three times a cluster's others, even
# among thousands of features.
N_POWERS = 5

# Products of sparse rows lose as many digits as a column's variance inflation factor has. Columns
# beyond this one are made orthonormal among themselves first.
MAX_INFLATION = 1e8

# From so many columns on, a Cholesky factor first shows whether a cluster has a large share, and
# how few directions it has. With fewer, those calls take longer than the eigenvalues.
MIN_FACTORED = 14

NOT_FOR_CRV1 = ', which cov_type="CRV1" does without,'


@frozen
class Clusters:
    """The scores of one way's clusters, and how to find their rows again."""

    scores: ClusterScores
    keys: Callable[[Batch], Sequence[Key]]  # the columns that have their labels
    # Those labels by number, if the scores know the clusters by such numbers.
    numbering: Callable[[Array], Sequence[Any]] | None = None

    def finder(self, codes: Array) -> Callable[[Batch], Codes]:
        """What gives the position of each row's cluster among these, or -1."""
        labels: Sequence[Any] = self.scores.labels.keys(codes)
        chosen, keys = (
            LabelIndex.of(self.numbering(*labels) if self.numbering else labels)[0],
            self.keys,
        )
        return lambda batch: chosen.encode(keys(batch), batch.n_threads, add=False)


@frozen
class Shares:
    """Eigenvalues and eigenvectors, of one cluster after another."""

    clusters: Array
    values: Floats
    directions: Floats  # a row each


def measuring(fitted: Fitted) -> dict[str, Any]:
    """The keywords with which ``Fitted.scores`` sums the clusters' leverages, or a little more."""
    inverse, sums = fitted.leverages().inverse, fitted.moments.sums
    # By Gershgorin's theorem, which is tight if the features are nearly orthogonal.
    upper, norms = abs(inverse[1:, 1:]), np.sqrt(inverse.diagonal()[1:])
    weights = np.nan_to_num(ratio(1, norms))
    bounds = norms * (np.einsum("ij,j", upper, weights) + np.einsum("ij,i", upper, weights) - norms)
    tight = bounds @ sums.squares[: len(bounds)] <= 2 * len(bounds)
    centred = not fitted.classical.whitening.centre.any()
    return {"inverse": inverse, "bounds": bounds if tight and centred else None}


def few_clusters(fitted: Fitted, batch: Batch) -> int:
    """Up to so many clusters will need their products, and can have them in the second pass."""
    n = fitted.moments.n_features + 1
    return 0 if rows_go_by_code(batch) else min(int(n / HEAVY), FEW_PRODUCTS // n**2)


def shares_above(
    least: float, fitted: Fitted, clusters: Clusters, rows: Rows
) -> tuple[Floats, Shares]:
    """The clusters' shares of the weight, where they were needed, and their larger eigenvalues."""
    scores, n = clusters.scores, fitted.moments.n_features + 1
    codes, weights = np.flatnonzero(scores.sizes > least), np.zeros(len(scores.sizes))
    dense = None if scores.products is None else scores.products[codes]
    if dense is None and least and len(codes) * n * n > MANY_PRODUCTS:
        codes = codes[_largest_shares(fitted, clusters, codes, rows) > 0.8 * least]
    of_sparse: Iterable[tuple[int, float, Floats, Floats]] = ()
    if dense is None and len(codes):
        sparse = _SparseRows(fitted, len(codes))
        dense, products = _products(fitted, clusters.finder(codes), sparse, rows)
        of_sparse = () if products is None else sparse.shares(products, least * (dense is None))
    if dense is not None:
        weights[codes] = dense[:, 0, 0]
        units = np.append(fitted.classical.whitening.constant, np.ones(n - 1))
        dense = symmetric(dense)
        dense *= np.outer(units, units)
    found, count = [(codes[:0], np.empty(0), np.empty((0, n)))], 0
    for k, weight, values, directions in of_sparse:
        weights[codes[k]] += weight
        if dense is None:
            check_memory(count := count + len(values), n, f"directions{NOT_FOR_CRV1}")
            found.append((codes[k].repeat(len(values)), values, directions))
        else:  # a stream had both kinds of batch
            dense[k] += directions.T * values @ directions
    if dense is not None:
        found += _eigenpairs(codes, dense, least)
    shares = Shares(*map(np.concatenate, zip(*found, strict=True)))
    return weights / fitted.moments.sums.weight, shares


def _eigenpairs(
    codes: Array, products: Floats, least: float
) -> Iterator[tuple[Array, Floats, Floats]]:
    """The parts of ``Shares``, from the clusters' products."""
    squares, n = np.einsum("gij,gij->g", products, products), products.shape[1]
    large = squares > least**2
    if n < MIN_FACTORED:
        values, vectors = np.linalg.eigh(products[large])
        own, j = np.nonzero(values > least)
        yield codes[large][own], values[own, j], vectors[own, :, j]
        return
    surely = squares > least * np.einsum("gii->g", products)
    for g in np.flatnonzero(large):
        if surely[g] or not spectra.all_below(products[g], least):
            values, directions = spectra.eigenpairs_above(products[g], least)
            yield codes[g : g + 1].repeat(len(values)), values, directions


def _largest_shares(fitted: Fitted, clusters: Clusters, codes: Array, rows: Rows) -> Floats:
    """About the largest eigenvalue of each of these clusters, and no more than it."""
    whitening, find = fitted.classical.whitening, clusters.finder(codes)
    bare, numbers = dataclasses.replace(fitted, absorbed=None), np.arange(len(codes)) + 1
    vectors = np.random.default_rng(0).normal(size=(len(codes), len(whitening.matrix) + 1))

    def of_batch(steps: Floats, batch: Batch) -> Scores:
        own, places = as_labels(find(batch) + 1)  # 0 gathers the other clusters
        return bare.scores(batch, clusterings=[Clustering(own, places, 0, steps[own.columns[0]])])

    for _ in range(N_POWERS):
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300)
        steps = np.pad(vectors @ whitening.from_centred.T, ((1, 0), (0, 0)))
        (sums,) = rows.reduce(functools.partial(of_batch, steps), Scores.merge).clusters
        vectors = sums.whitened(sums.labels.encode([numbers], add=False), whitening, np.ones(1))
        vectors = vectors[:, 0]
    return np.linalg.norm(vectors, axis=1)


def _products(
    fitted: Fitted, find: Callable[[Batch], Codes], sparse: "_SparseRows", rows: Rows
) -> tuple[Floats | None, Any]:
    """Of the batches that have a column for every feature, and of those that go by code."""
    bare, n = dataclasses.replace(fitted, absorbed=None), fitted.moments.n_features + 1

    def of_batch(batch: Batch) -> tuple[Scores | None, Any]:
        if rows_go_by_code(batch):
            return None, sparse.of(batch, find(batch))
        check_memory(sparse.n_clusters, 4 * n * n, f"clusters{NOT_FOR_CRV1}")
        chosen = Clustering(*as_labels(find(batch)), sparse.n_clusters)
        return (bare.scores(batch, clusterings=[chosen]) if len(chosen.clusters) else None), None

    def merge(first: tuple[Any, Any], later: tuple[Any, Any]) -> tuple[Any, Any]:
        both = zip(first, later, (Scores.merge, operator.add), strict=True)
        dense, coded = (b if a is None else a if b is None else add(a, b) for a, b, add in both)
        return dense, coded

    scores, found = rows.reduce(of_batch, merge)
    if scores is None:
        return None, found
    (own,) = scores.clusters
    assert own.products is not None
    products = np.zeros((sparse.n_clusters, n, n))
    products[own.labels.columns[0]] = own.products
    return products, found


class _SparseRows:
    """The clusters' products of (1, x), for rows in which most features are zero.

    They are a sparse matrix with a block of p + 1 rows for each cluster.
    """

    def __init__(self, fitted: Fitted, n_clusters: int) -> None:
        whitening, sums = fitted.classical.whitening, fitted.moments.sums
        inflation = np.sum(whitening.matrix**2, axis=0) * sums.squares[: sums.n_features]
        self.hard = np.flatnonzero(inflation > MAX_INFLATION)
        self.centred = by_code.far_from_zero(sums) | (inflation > MAX_INFLATION)
        self.whitening, self.n_clusters = whitening, n_clusters
        self.basis, self.triangle = np.linalg.qr(whitening.matrix[:, self.hard])

    def of(self, batch: Batch, clusters: Codes) -> Any:
        n, sparse = len(self.centred) + 1, scipy.sparse
        narrow = by_code.narrowed(batch, self.centred)
        centring = self.whitening.centring_only(self.centred)
        places = 1 + np.searchsorted(narrow.table.features, self.hard)

        def of_rows(start: int, stop: int) -> Any:
            chosen = start + np.flatnonzero(clusters[start:stop] >= 0)
            values, columns, starts = scoring.sparse_rows(
                narrow.table.take(chosen), 0, len(chosen), centring
            )
            lengths = np.diff(starts)
            hard = starts[:-1][lengths > 0, None] + places
            values[hard] = np.einsum("ij,rj->ri", self.triangle, values[hard])
            blocks = columns + np.repeat(clusters[chosen].astype(np.int64) * n, lengths)
            by_cluster = sparse.csr_array(
                (values, blocks, starts), (len(chosen), self.n_clusters * n)
            )
            return by_cluster.T @ sparse.csr_array((values, columns, starts), (len(chosen), n))

        step = 8 * PIECE_VALUES // batch.table.width + 1
        return sum(of_rows(start, start + step) for start in range(0, max(batch.n_rows, 1), step))

    def shares(self, products: Any, least: float) -> Iterator[tuple[int, float, Floats, Floats]]:
        """Each cluster's position, weight and eigenpairs, from the features that it has."""
        to_z, n = self.whitening.from_partly_centred(self.centred), len(self.centred) + 1
        to_z[1:, 1 + self.hard] = self.basis
        inverse, found = quiet_product(to_z.T, to_z), products.tocoo()
        order = np.argsort(found.row // n, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(found.row[order] // n)) + 1)
        for own in filter(len, parts):
            used, places = np.unique(found.col[own], return_inverse=True)
            gram = np.zeros((len(used), len(used)))
            gram[np.searchsorted(used, found.row[own] % n), places] = found.data[own]
            values, vectors = spectra.eigenpairs_above(gram, least, inverse[np.ix_(used, used)])
            directions = quiet_product(vectors, to_z[:, used].T)
            yield found.row[own[0]] // n, gram[0, 0], values, directions

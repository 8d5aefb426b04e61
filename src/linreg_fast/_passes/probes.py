"""The fast kernel's real error on a wide batch, where its worst possible error would not do.

That worst case is of repeated values, and most data stay a hundred times under it. So the rows are
read again, for the exact products of every column with a few random combinations of the features.
Those show E z, where E is the error of the fast sums and z a random vector, and so how large E is.
No fit can magnify E by more than the norm of the inverse. Nor can one on fewer columns, on more
rows or with a penalty, since each of those has a smaller inverse.
"""

import math

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra
from linreg_fast._native.solving.gain import Gains
from linreg_fast._native.sums import Sums
from linreg_fast._passes.dependent import largest_sum
from linreg_fast._sums.batch import Batch

# With fewer features, the exact kernel is as quick as the fast one and the probes together.
MIN_FEATURES = 128

# A fifth of the promised error, since the norms are estimates.
MAX_ERROR = 2e-10

# Hardly any batch has a smaller error than this over the root of its rows.
LEAST_ERROR = 3e-13

# With the constant, these fill one tile of the exact kernel.
N_PROBES = 3

# Where values repeat, E may have only a few directions, and all probes may chance to be short along
# them. Their errors are then parallel, and count up to this many times more.
MARGIN = 8

# Of the power method. After so many, it is within a quarter of the norm at any width.
N_STEPS = 8


def will_do(check: Gains, rows: Batch, batch: Batch, sums: Sums) -> bool:
    """Whether the error of these sums of the batch is small enough for the gain of their check.

    If the ``rows`` are only a sample: whether the batch's error will be worth measuring.
    """
    table = batch.table
    if check.factor is None or table.n_features < MIN_FEATURES or not table.is_plain:
        return False
    gain = norm_of_inverse(check.scaled_factor) + check.of_targets
    if not gain * LEAST_ERROR <= MAX_ERROR * math.sqrt(table.n_rows):
        return False
    with np.errstate(all="ignore"):
        return rows is not batch or gain * measured_error(batch, sums, check.scale) <= MAX_ERROR


def norm_of_inverse(factor: Floats) -> float:
    """The largest eigenvalue of ``factor.T @ factor``, without waking the threads of BLAS."""
    vector, norm = np.random.default_rng(0).standard_normal(len(factor)), 1.0
    for _ in range(N_STEPS):
        vector = np.einsum("ij,i", factor, np.einsum("ij,j", factor, vector / norm))
        norm = math.sqrt(np.sum(vector**2)) or 1
    return norm


def measured_error(batch: Batch, sums: Sums, scale: Floats) -> float:
    """About the norm of E, with each column times its scale; with several targets, the worst's."""
    p, q = sums.n_features, len(scale)
    terms = np.zeros((N_PROBES, q))
    terms[:, :p] = np.random.default_rng(0).standard_normal((N_PROBES, p)) * scale[:p]
    constant = -np.einsum("kj,j", terms, sums.mean)
    table = batch.table.all_as_targets().with_residuals(
        np.pad(terms, [(0, 0), (N_PROBES, 0)]), constant, 4 * largest_sum(terms, constant, sums)
    )
    with batch.naming_bad_values():
        exact = _kernels.gram(table, True, *batch.team()).products[:, :, N_PROBES:]

    less_fast = np.empty_like(exact)
    for k, z in enumerate(terms[:, :p]):
        less_fast[:, k, :p] = algebra.gradient(sums, True, arithmetic.double_double(z), -1)
        less_fast[:, k, p:] = arithmetic.combined(sums.products[:, :p, p:], -z)
    less_fast[:, -1] = -sums.products[:, np.minimum(np.arange(q), p), np.arange(q)]
    errors = arithmetic.add(exact, less_fast)[0] * scale
    along, squares = errors[:-1], abs(errors[-1] * scale)
    # The product of two probes' errors has the mean square Σ λ⁴, over the eigenvalues λ of E.
    # That bounds the largest far more closely than one probe's Σ λ² would.
    products = np.einsum("aj,bj", along[:, :p], along[:, :p])
    first, second = np.triu_indices(N_PROBES, 1)
    pairs, lengths = products[first, second] ** 2, products.diagonal()
    parallel = np.mean(pairs / (lengths[first] * lengths[second] + 1e-100))
    of_features = max(np.mean(pairs) ** (1 / 4) * (1 + MARGIN * parallel), squares[:p].max())
    of_targets = np.sqrt(np.mean(along[:, p:] ** 2, axis=0)) + squares[p:]
    return float(of_features + of_targets.max(initial=0))

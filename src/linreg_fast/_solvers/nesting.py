"""Whether one model's columns are among another's. Columns are known by their sums, not names."""

import math
from typing import Any

import numpy as np

from linreg_fast._core.errors import listing
from linreg_fast._core.types import Array, Floats
from linreg_fast._solvers.ols import Solution
from linreg_fast._sums.moments import Moments

Model = tuple[Moments, Solution]


def shared_params(smaller: Model, kept: Array, larger: Model) -> list[int]:
    """Where the smaller model's parameters, of the ``kept`` features, are in the larger one."""
    (few, their_fit), (many, own_fit) = smaller, larger
    own, theirs, k = _fingerprints(many), _fingerprints(few), len(many.schema.targets)
    if few.n_obs != many.n_obs or len(few.schema.targets) != k:
        raise ValueError("the two models were not fitted on the same rows")
    same_weight = math.isclose(few.sums.weight, many.sums.weight, rel_tol=1e-12)
    if not (same_weight and _same(own[-k:], theirs[-k:]).all()):
        raise ValueError("the two models were not fitted on the same y and weights")
    first = int(own_fit.fit_intercept)
    positions = [0] * (first and their_fit.fit_intercept)
    absent = ["Intercept"] * (their_fit.fit_intercept and not own_fit.centred)
    for j in np.flatnonzero(kept):
        matches = np.flatnonzero(_same(own[:-k], theirs[j]))
        positions += [int(m) + first for m in matches if m + first not in positions][:1]
        absent += [few.schema.features[j]] * (not len(matches))
    if absent:
        raise ValueError(
            f"the models are not nested: this one lacks the other's {listing(absent)}; "
            "call compare() on the larger, or use wald_test() for other restrictions"
        )
    return positions


def _same(a: Floats, b: Floats) -> Any:
    return (abs(a - b) <= 1e-9 * abs(b[..., 1:2]) + 1e-13 * abs(b)).all(axis=-1)


def _fingerprints(moments: Moments) -> Floats:
    """Each column's mean, standard deviation, and covariance with y over y's deviation."""
    p, weight = moments.n_features, moments.sums.weight
    with_y = np.zeros(len(moments.squares))
    with_y[:p] = moments.sums.gram()[:p, p] / (np.sqrt(moments.squares[p] * weight) or 1)
    return np.column_stack([moments.mean, np.sqrt(moments.squares / weight), with_y])

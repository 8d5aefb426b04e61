"""Whether one model's columns lie in the span of another's.

Neither fit has the products of its columns with the other's. So a column is matched to its twin,
which has the same sums and, if both are named, the same name. For one that has no twin, the
formulas suggest a combination of columns, and the sums must confirm it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.predicting.made_up import regression_on
from linreg_fast._solvers.ols import Solution, solve
from linreg_fast._sums.moments import Moments


class Model(NamedTuple):
    moments: Moments
    solution: Solution
    kept: Array  # the features that are not aliased


def nested_in(larger: Model, smaller: Model) -> Floats:
    """Each of the smaller model's columns, as a combination of the larger one's parameters."""
    many, few, k = larger.moments, smaller.moments, len(larger.moments.schema.targets)
    own, theirs = _fingerprints(many), _fingerprints(few)
    if few.n_obs != many.n_obs or len(few.schema.targets) != k:
        raise ValueError("the two models were not fitted on the same rows")
    same_weight = math.isclose(few.sums.weight, many.sums.weight, rel_tol=1e-12)
    if not (same_weight and _same(own[-k:], theirs[-k:]).all()):
        raise ValueError("the two models were not fitted on the same y and weights")

    combinations = np.zeros((few.n_features + 1, many.n_features + 1))  # the constant comes first
    combinations[0, 0], lacking = 1, []
    positions = {name: [j] for j, name in enumerate(many.schema.features)}
    for j in np.flatnonzero(smaller.kept):
        twins = np.arange(many.n_features)
        if many.schema.named and few.schema.named:  # two dummies may well have the same sums
            twins = np.array(positions.get(few.schema.features[j], []), int)
        twins = twins[_same(own[twins], theirs[j])]
        untaken = twins[~combinations[:, twins + 1].any(axis=0)]
        combinations[j + 1, np.append(untaken, twins)[:1] + 1] = 1
        lacking += [int(j)] * (not len(twins))
    if lacking and many.schema.layout and few.schema.layout:
        guesses = _guessed(many, few, lacking)
        combinations[np.add(lacking, 1)] = guesses
        confirmed = _same(_combined_fingerprints(many, guesses), theirs[lacking], 1e-7)
        lacking = [j for j, holds in zip(lacking, confirmed, strict=True) if not holds]

    combinations = combinations[np.append(smaller.solution.fit_intercept, smaller.kept)]
    absent = [few.schema.features[j] for j in lacking]
    if smaller.solution.fit_intercept and not larger.solution.centred:
        absent.insert(0, "Intercept")
    if absent:
        raise ValueError(
            f"the models are not nested: this one does not span the other's {listing(absent)}; "
            "call compare() on the larger, or use wald_test() for other restrictions"
        )
    return combinations[:, not larger.solution.fit_intercept :]


def _guessed(many: Moments, few: Moments, columns: list[int]) -> Floats:
    """Those columns of ``few`` as combinations of (1, ``many``), in rows that are made up."""
    try:
        made_up = regression_on(many, few, columns)
        model = solve(made_up, True)[0].model
    except DataError:  # as where an expression makes a level that the fit lacks
        return np.zeros((len(columns), many.n_features + 1))
    sizes = abs(model.coef[0]) * made_up.deviations
    slopes = np.where(sizes < 1e-11 * sizes.max(axis=1, keepdims=True, initial=0), 0, model.coef[0])
    return np.column_stack([model.intercept[0], slopes])


def _same(a: Floats, b: Floats, share: float = 1e-9) -> Any:
    return (abs(a - b) <= share * abs(b[..., 1:2]) + 1e-13 * abs(b)).all(axis=-1)


def _fingerprints(moments: Moments) -> Floats:
    """Each column's mean, standard deviation, and covariance with y over y's deviation."""
    p, weight = moments.n_features, moments.sums.weight
    with_y = np.zeros(len(moments.squares))
    with_y[:p] = moments.sums.gram()[:p, p] / (np.sqrt(moments.squares[p] * weight) or 1)
    return np.column_stack([moments.mean, np.sqrt(moments.squares / weight), with_y])


def _combined_fingerprints(moments: Moments, combinations: Floats) -> Floats:
    p, slopes = moments.n_features, combinations[:, 1:]
    mean, _, with_y = _fingerprints(moments)[:p].T
    squares = np.einsum("ij,ij->i", slopes @ moments.matrix()[:p, :p], slopes)
    deviations = np.sqrt(np.maximum(squares, 0) / moments.sums.weight)
    return np.column_stack([combinations[:, 0] + slopes @ mean, deviations, slopes @ with_y])

"""Small panels of every awkward shape, and their fit with explicit dummies in exact arithmetic."""

import warnings
from dataclasses import dataclass

import numpy as np

import exact

SHAPES = ["crossed", "disconnected", "nested", "chained", "repeated", "tail", "three", "cohorts"]


def effects_of(shape, rng, n):
    """The levels of each effect, in rows of any order."""
    row, first, second = np.arange(n), rng.integers(0, 9, n), rng.integers(0, 4, n)
    worker = row // 6
    chain = (
        np.where(row < 9, 100 + row // 2, first),
        np.where(row < 10, 90 + (row + 1) // 2, second),
    )
    effects = {
        "crossed": [second, first],
        "disconnected": [first, second + 4 * (first % 3)],
        "nested": [first // 3, first, second],
        "chained": [worker, worker + row % 2],
        "repeated": [first, second, 8 - first],
        "tail": chain,  # each of these rows is a singleton once the one before it has gone
        "three": [first, second, rng.integers(0, 5, n)],
        "cohorts": [first, second, first + second],  # one relation more than the pairs show
    }[shape]
    order = rng.permutation(n)
    return [effect[order] for effect in effects]


def without_singletons(effects, counts):
    """Each row's count, or 0 once it is the only observation of some level."""
    while True:
        alone = np.any([np.bincount(effect, counts)[effect] == 1 for effect in effects], axis=0)
        if not (alone & (counts > 0)).any():
            return counts
        counts = np.where(alone, 0, counts)


def dummies_of(effects):
    return np.hstack([effect[:, None] == np.unique(effect) for effect in effects]).astype(int)


@dataclass
class Truth:
    slopes: np.ndarray
    inverse: np.ndarray  # the slopes' block of the inverse of X'WX
    within: np.ndarray  # the features less their fit by the dummies
    residuals: np.ndarray
    rank: int  # of the dummies
    tss_within: float
    ssr: float


def with_dummies(X, y, effects, weights):
    dummies, p = dummies_of(effects), X.shape[1]
    columns, m = [*dummies.T, *X.T, y], dummies.shape[1]
    sums, kept = exact.products(columns, weights)[1:, 1:], []
    for j in range(m):
        if sums[j, j]:
            sums[j] = sums[j] / sums[j, j]
            for other in np.flatnonzero(sums[:, j]):
                sums[other] -= sums[other, j] * sums[j] if other != j else 0
            kept.append(j)
    within = np.c_[exact.fractions(X), exact.fractions(y)] - dummies[:, kept] @ sums[kept, m:]
    inverse = exact.inverse(sums[m:-1, m:-1])
    slopes = inverse @ sums[m:-1, -1]
    return Truth(
        slopes.astype(float),
        inverse.astype(float),
        within[:, :p].astype(float),
        (within[:, p] - within[:, :p] @ slopes).astype(float),
        len(kept),
        float(sums[-1, -1]),
        float(sums[-1, -1] - slopes @ sums[m:-1, -1]),
    )


def feols(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import pyfixest

        return pyfixest.feols(*arguments, **options)

"""Ridge, lasso and elastic net from moments, with scikit-learn's scaling of the penalties."""

import numbers
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._solvers import ols, wide
from linreg_fast._solvers.lasso import LassoProblem
from linreg_fast._solvers.ridge import MAX_CONDITION, MILD_CONDITION, Spectrum, within
from linreg_fast._sums.batch import PIECE_VALUES, Allowance, Batch, Source
from linreg_fast._sums.moments import Moments

# Up to this many features all the sums are quick enough, and they give the whole path.
ALWAYS_NARROW = 256

# An eigendecomposition costs as much as several solves, so fewer fits do not share one.
MIN_SHARING = 8

# Least squares with or without an intercept, in double-double.
Factored = Callable[[Moments, bool], Floats]


@dataclass(frozen=True)
class Penalty:
    """All of a penalised model but its strength, alpha. The intercept is never penalised.

    Ridge (``l1_ratio`` None) minimises ssr + alpha |b|². The others minimise
    ssr / (2 n) + alpha l1_ratio |b|₁ + alpha (1 - l1_ratio) |b|² / 2, with n the total weight.
    """

    l1_ratio: float | None
    fit_intercept: bool = True
    standardize: bool = False  # b is per standard deviation of each feature
    positive: bool = False
    # Those deviations, if they are not the moments' own because effects were taken out of them.
    deviations: Annotated[Floats, "p"] | None = field(default=None, compare=False)

    @classmethod
    def of(cls, l1_ratio: float | None, flags: Mapping[str, Any]) -> "Penalty":
        return cls(l1_ratio, deviations=None, **{name: bool(on) for name, on in flags.items()})

    def __post_init__(self) -> None:
        ratio = self.l1_ratio
        if ratio is not None and not (isinstance(ratio, numbers.Real) and 0 <= ratio <= 1):
            raise ValueError(f"l1_ratio must be a number from 0 to 1, not {ratio!r}")

    @property
    def name(self) -> str:
        return {None: "ridge", 1.0: "lasso"}.get(self.l1_ratio, "elastic net")

    @property
    def is_smooth(self) -> bool:
        return not self.l1_ratio and not self.positive

    def squares(self, moments: Moments) -> Floats:
        """Each column's, about its mean if there is an intercept."""
        return moments.squares if self.fit_intercept else moments.sums.raw_squares

    def per_feature(self, moments: Moments) -> tuple[Floats, Floats]:
        """The factors of b² / 2 and of |b| that join ssr / 2 when alpha is 1."""
        p, weight = moments.n_features, moments.sums.weight
        deviations = moments.deviations if self.deviations is None else self.deviations
        unit = deviations if self.standardize else np.ones(p)
        if self.l1_ratio is None:
            return unit**2, np.zeros(p)
        return weight * (1 - self.l1_ratio) * unit**2, weight * self.l1_ratio * unit


def allowed(source: Source, penalty: Penalty, alpha: Any) -> tuple[Source, Allowance]:
    """The source whose wide batches may count on a ridge's penalty, and the record of that."""
    allowance = Allowance(float(np.min(alpha)), source.n_rows or 0, penalty.standardize)

    def with_allowance(batch: Batch) -> list[Batch]:
        # Under weights, a batch's rows do not tell its share of the variances.
        unshared = penalty.standardize and batch.table.weighted
        narrow = batch.table.n_features <= ALWAYS_NARROW
        return [batch if narrow or unshared or batch.keys else replace(batch, allowance=allowance)]

    # Only a source of this machine knows its rows, so the record does not have to travel.
    applies = penalty.l1_ratio is None and penalty.fit_intercept and source.n_rows
    return source.through(with_allowance) if applies else source, allowance


def as_alphas(values: Any, name: str) -> Floats:
    alphas = np.atleast_1d(values)
    numeric = alphas.dtype.kind in "fiu" and alphas.ndim == 1 and len(alphas)
    if not (numeric and ((alphas >= 0) & (alphas < np.inf)).all()):
        raise ValueError(f"{name} must be finite and not negative, not {values!r}")
    return alphas.astype(float)


def per_target(alpha: Any, moments: Moments) -> Floats:
    alphas, n_targets = as_alphas(alpha, "alpha"), len(moments.schema.targets)
    if len(alphas) not in (1, n_targets):
        raise ValueError(
            f"alpha has {len(alphas)} values, but must be one number, or one for each of the "
            f"{n_targets} target(s)"
        )
    return np.resize(alphas, n_targets)


def solve(moments: Moments, penalty: Penalty, alphas: Floats) -> tuple[ols.Solution, list[int]]:
    """The optimum for one alpha per target, and the rounds that each target took."""
    moments.check_solvable()
    p, intercept = moments.n_features, penalty.fit_intercept
    ridge, lasso = penalty.per_feature(moments)
    coef, rounds = np.zeros((2, len(alphas), p)), [1] * len(alphas)
    if penalty.is_smooth:
        coef = ridge_slopes(moments, penalty, alphas)
    for t, alpha in enumerate(() if penalty.is_smooth else alphas):
        problem = LassoProblem(moments.of_target(t), intercept, penalty.positive)
        coef[:, t], rounds[t] = problem.optimum(alpha * ridge, alpha * lasso)
    centred = intercept or is_wide(moments) or ols.solve(moments, False)[0].centred
    return ols.assess(moments, coef, intercept, centred), rounds


def is_wide(moments: Moments) -> bool:
    """Such features count as spanning a constant, since a fit without their sums cannot tell."""
    return moments.n_features > max(moments.n_obs, ALWAYS_NARROW)


def ridge_slopes(
    moments: Moments, penalty: Penalty, alphas: Floats, factored: Factored | None = None
) -> Floats:
    """In double-double, for one alpha per target. ``factored`` solves what no quicker way can."""
    p, intercept, ridge = moments.n_features, penalty.fit_intercept, penalty.per_feature(moments)[0]
    coef, easy = np.zeros((2, len(alphas), p)), np.zeros(len(alphas), bool)
    if len(set(alphas.tolist())) >= MIN_SHARING and (shared := spectrum(moments, penalty)):
        easy = within(MAX_CONDITION, shared.values, alphas)
        coef[:, easy] = shared.refined(alphas[easy], np.flatnonzero(easy))
    for alpha, targets, own in _by_alpha(moments, alphas, np.flatnonzero(~easy)):
        coef[:, targets] = _ridge(own, intercept, alpha * ridge, p >= wide.MIN_COLUMNS, factored)
    return coef


def spectrum(moments: Moments, penalty: Penalty) -> Spectrum | None:
    """None unless all is penalised, but for constant columns, which an intercept leaves at zero."""
    ridge = penalty.per_feature(moments)[0]
    usable = ridge.any() and (penalty.fit_intercept or ridge.all())
    return Spectrum(moments.sums, penalty.fit_intercept, ridge) if usable else None


def path(moments: Moments, penalty: Penalty, alphas: Floats) -> Floats:
    """The slopes, (n_alphas, n_features), of the one target. Falling alphas are quickest."""
    return paths(moments, penalty, alphas[None], refined=True)[0]


def paths(moments: Moments, penalty: Penalty, grids: Floats, *, refined: bool = False) -> Floats:
    """The slopes, (n_targets, n_alphas, n_features), for a row of alphas for each target.

    Ridge's have about eleven digits, unless they are ``refined``.
    """
    moments.check_solvable()
    ridge, lasso = penalty.per_feature(moments)
    slopes, left = np.zeros((*grids.shape, len(ridge))), np.ones(grids.shape, bool)
    if not penalty.is_smooth:
        for t, alphas in enumerate(grids):
            problem = LassoProblem(moments.of_target(t), penalty.fit_intercept, penalty.positive)
            slopes[t] = problem.path(np.outer(alphas, ridge), np.outer(alphas, lasso))
        return slopes
    if grids.size >= MIN_SHARING and (shared := spectrum(moments, penalty)):
        left = ~within(MAX_CONDITION, shared.values, grids)
        mild = within(MILD_CONDITION, shared.values, grids) & (not refined)
        for pairs in pieces(mild, len(ridge)):
            slopes[pairs] = shared.slopes(grids[pairs], pairs[0])
        for pairs in pieces(~mild & ~left, len(ridge)):
            slopes[pairs] = shared.refined(grids[pairs], pairs[0])[0]
    for k in np.flatnonzero(left.any(axis=0)):
        for alpha, targets, own in _by_alpha(moments, grids[:, k], np.flatnonzero(left[:, k])):
            slopes[targets, k] = _ridge(own, penalty.fit_intercept, alpha * ridge, True)[0]
    return slopes


def pieces(marked: Array, width: int) -> Iterator[tuple[Array, ...]]:
    """The marked pairs of a target and an alpha, so few at a time that their slopes stay small."""
    targets, places = np.nonzero(marked)
    step = PIECE_VALUES // (width + 1) + 128
    for start in range(0, len(targets), step):
        yield targets[start : start + step], places[start : start + step]


def grids(moments: Moments, penalty: Penalty, alphas: Any = 100, span: float = 1e-3) -> Floats:
    """For each target, the given alphas in falling order, or that many on a logarithmic scale."""
    p, gram = moments.n_features, moments.sums.gram(penalty.fit_intercept)
    return grids_for(gram[:p, p:].T, moments, penalty, alphas, span)


def grids_for(
    pulls: Floats, moments: Moments, penalty: Penalty, alphas: Any, span: float = 1e-3
) -> Floats:
    """The same from X'y, (n_targets, n_features), and the columns' own squares.

    With an L1 part they fall by ``span`` from the least that zeroes every slope. Without, they
    run from where the slopes have all but vanished to where even the smallest column is free.
    """
    if not isinstance(alphas, numbers.Integral):
        return np.tile(np.sort(as_alphas(alphas, "alphas"))[::-1], (len(pulls), 1))
    if alphas < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    moments.check_solvable()
    ridge, lasso = penalty.per_feature(moments)
    if penalty.l1_ratio:
        pulls = pulls if penalty.positive else abs(pulls)
        tops = np.max(pulls[:, lasso > 0] / lasso[lasso > 0], axis=1, initial=0)
        tops[tops == 0] = 1e-15
        return np.geomspace(tops, tops * span, int(alphas), axis=1)
    squares = penalty.squares(moments)[: len(ridge)]
    used = (ridge > 0) & (squares > 0)
    sizes = squares[used] / ridge[used] if used.any() else np.ones(1)
    return np.tile(np.geomspace(1e3 * sizes.max(), 1e-6 * sizes.min(), alphas), (len(pulls), 1))


def _by_alpha(
    moments: Moments, alphas: Floats, targets: Array
) -> Iterator[tuple[float, Array, Moments]]:
    """Each distinct alpha of these targets, those that have it, and their moments alone."""
    order = targets[np.argsort(alphas[targets], kind="stable")]
    distinct, starts = np.unique(alphas[order], return_index=True)
    features = range(moments.n_features)
    for alpha, own in zip(distinct, np.split(order, starts[1:]), strict=False):
        whole = len(own) == len(alphas)
        yield alpha, own, moments if whole else moments.select(features, own.tolist())


def _ridge(
    moments: Moments, intercept: bool, ridge: Floats, quick: bool, factored: Factored | None = None
) -> Floats:
    """With ``quick``, a float64 factor is tried first: it saves time, but keeps fewer digits."""
    slopes = wide.ridge_slopes(moments.sums, intercept, ridge) if quick else None
    if slopes is not None:
        return slopes
    moments = moments.with_ridge(ridge)
    return factored(moments, intercept) if factored else ols.factor(moments, intercept)[0]

"""Ridge, lasso and elastic net from moments, with scikit-learn's scaling of the penalties."""

import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra
from linreg_fast._native.sums import Sums
from linreg_fast._solvers import ols, wide
from linreg_fast._solvers.lasso import LassoProblem
from linreg_fast._sums.moments import Moments

# An eigendecomposition costs as much as several solves, so fewer alphas do not share one.
MIN_SHARING = 8

# Slopes from an eigendecomposition need no refinement up to the first condition number, and one
# step of it up to the second. Beyond that, each alpha is solved by itself.
HARMLESS_CONDITION, MAX_CONDITION = 4, 1e9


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

    def per_feature(self, moments: Moments) -> tuple[Floats, Floats]:
        """The factors of b² / 2 and of |b| that join ssr / 2 when alpha is 1."""
        p, weight = moments.n_features, moments.sums.weight
        deviations = moments.deviations if self.deviations is None else self.deviations
        unit = deviations if self.standardize else np.ones(p)
        if self.l1_ratio is None:
            return unit**2, np.zeros(p)
        return weight * (1 - self.l1_ratio) * unit**2, weight * self.l1_ratio * unit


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
        for alpha, targets, own in by_alpha(moments, alphas):
            coef[:, targets] = _ridge(own, intercept, alpha * ridge, refined=p >= wide.MIN_COLUMNS)
    else:
        for t, alpha in enumerate(alphas):
            problem = LassoProblem(moments.of_target(t), intercept, penalty.positive)
            factors = alpha * ridge, alpha * lasso
            coef[:, t], rounds[t] = problem.optimum(*factors, problem.start(*factors))
    centred = intercept or ols.solve(moments, False)[0].centred
    return ols.assess(moments, coef, intercept, centred), rounds


def by_alpha(moments: Moments, alphas: Floats) -> Iterator[tuple[float, Array, Moments]]:
    """Each distinct alpha, the targets that have it, and the moments of those targets alone."""
    order = np.argsort(alphas, kind="stable")
    distinct, starts = np.unique(alphas[order], return_index=True)
    features = range(moments.n_features)
    for alpha, targets in zip(distinct, np.split(order, starts[1:]), strict=True):
        own = moments if len(distinct) == 1 else moments.select(features, targets.tolist())
        yield alpha, targets, own


def path(moments: Moments, penalty: Penalty, alphas: Floats) -> Floats:
    """The slopes, (n_alphas, n_features), of the one target. Falling alphas are quickest."""
    moments.check_solvable()
    ridge, lasso = penalty.per_feature(moments)
    if penalty.is_smooth:
        return _ridge_path(moments, penalty.fit_intercept, ridge, alphas)
    problem = LassoProblem(moments, penalty.fit_intercept, penalty.positive)
    return problem.path(np.outer(alphas, ridge), np.outer(alphas, lasso))


def grid(moments: Moments, penalty: Penalty, alphas: Any = 100, span: float = 1e-3) -> Floats:
    """The given alphas in falling order, or that many spread evenly on a logarithmic scale.

    With an L1 part they fall by ``span`` from the least that zeroes every slope. Without, they
    run from where the slopes have all but vanished to where even the smallest column is free.
    """
    if not isinstance(alphas, numbers.Integral):
        return np.sort(as_alphas(alphas, "alphas"))[::-1].copy()
    if alphas < 1:
        raise ValueError(f"alphas must be a positive count or an array, not {alphas!r}")
    moments.check_solvable()
    products = moments.sums.gram(penalty.fit_intercept)
    ridge, lasso = penalty.per_feature(moments)
    if penalty.l1_ratio:
        pull = products[:-1, -1] if penalty.positive else abs(products[:-1, -1])
        top = np.max(pull[lasso > 0] / lasso[lasso > 0], initial=0) or 1e-15
        return np.geomspace(top, top * span, int(alphas))
    squares = products.diagonal()[:-1]
    used = (ridge > 0) & (squares > 0)
    sizes = squares[used] / ridge[used] if used.any() else np.ones(1)
    return np.geomspace(1e3 * sizes.max(), 1e-6 * sizes.min(), int(alphas))


def _ridge_path(moments: Moments, intercept: bool, ridge: Floats, alphas: Floats) -> Floats:
    """One eigendecomposition serves every alpha that leaves the system well conditioned."""
    products = moments.sums.gram(intercept)
    slopes, easy = np.zeros((len(alphas), len(ridge))), np.zeros(len(alphas), bool)
    # Only a constant column goes unpenalised, and beside an intercept its slope is zero.
    if len(alphas) >= MIN_SHARING and ridge.any() and (intercept or ridge.all()):
        unit = np.divide(1, np.sqrt(ridge), out=np.zeros_like(ridge), where=ridge > 0)
        scaled = products[:-1, :-1] * unit * unit[:, None]
        values, vectors = np.linalg.eigh(scaled.T)  # which reads the lower triangle alone
        vectors *= unit[:, None]
        easy = values[0] + alphas > (values[-1] + alphas) / MAX_CONDITION
    if easy.any():
        shared = alphas[easy, None]
        shifted = values + shared
        slopes[easy] = rough = (products[:-1, -1] @ vectors / shifted) @ vectors.T
        if values[-1] > HARMLESS_CONDITION * values[0]:
            pull = _gradients(moments.sums, intercept, rough, int(shared.argmin()))
            pull -= shared * ridge * rough
            slopes[easy] += (pull @ vectors / shifted) @ vectors.T
    for k in np.flatnonzero(~easy):
        slopes[k] = _ridge(moments, intercept, alphas[k] * ridge, refined=True)[0, 0]
    return slopes


def _gradients(sums: Sums, intercept: bool, slopes: Floats, weakest: int) -> Floats:
    """X'(y - X b) for each row b of ``slopes``, to float64's precision.

    X'y and X'X b would cancel. So each is the smallest gradient, that of the ``weakest`` penalty,
    less X'X times the exact difference of the slopes.
    """
    coef = arithmetic.double_double(slopes)
    base = coef[:, weakest].copy()
    gaps = arithmetic.add(coef, (-base[:, None]).repeat(len(slopes), axis=1))
    return algebra.gradient(sums, intercept, base)[0] - algebra.times(sums, intercept, gaps)


def _ridge(moments: Moments, fit_intercept: bool, ridge: Floats, *, refined: bool) -> Floats:
    """With ``refined``, a float64 factor is tried first: it saves time, but keeps fewer digits."""
    slopes = wide.ridge_slopes(moments.sums, fit_intercept, ridge) if refined else None
    return ols.factor(moments.with_ridge(ridge), fit_intercept)[0] if slopes is None else slopes

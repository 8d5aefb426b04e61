"""Take several effects out of the columns, from the sums alone.

Let T be the levels' totals and G the matrix of cell weights. The effects A solve G A = T. The
effect with the most levels, the anchor, is eliminated exactly. That leaves S B = t for the others,
which conjugate gradients solve for all columns at once. With r = t - S B in double-double, the
products of what is left of the columns are those within the anchor's levels, less B't + r'B. The
error of that is the square of B's, and B is refined until it cannot matter.
"""

import itertools

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.labels.laplacian import LaplacianFactor
from linreg_fast._native.labels.schur import Schur
from linreg_fast._native.labels.totals import padded, pitch_for, products_of
from linreg_fast._native.solving import algebra, factors
from linreg_fast._native.sums import Sums
from linreg_fast._native.team import zeros
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import NO_SPREAD, EffectSums
from linreg_fast._sums.guards import MAX_BYTES
from linreg_fast._sums.moments import ROUNDED_SQUARES, Moments

# The error that is accepted in a column's effects, as a share of the column's unexplained part.
ACCURACY = 1e-10

# An aliased column has no such part. To show that, its effects must be right to this share of it.
ALIASED_ACCURACY = 1e-15

# No goal is set below this share of a column's size, which the sums could not resolve.
FINEST = 1e-24

# If the effects leave less than this share of a target's squares, its ssr has under six digits.
LEAST_LEFT = 1e-25

# One round in float64 can shrink the residual by about this much.
GAIN_PER_ROUND = 1e-13
MAX_ROUNDS, MAX_STEPS = 8, 1000

# Dividing by the levels' weights is preconditioner enough if it promises to finish in so many
# further steps. They take about as long as making a Cholesky factor and finishing with that.
PATIENCE = 25

# Beside a larger effect, one of fewer levels, such as the years, gains too little from a factor.
FEW_LEVELS = 32


class Equations:
    """S B = t. Arrays have a row for each level of the effects but the anchor, and ``pitch``
    columns. The one after the data's is the probe: it starts at random with t = 0, and so ends as
    a combination of effects that cancels in every fitted row. A new row in which it does not cancel
    is one whose prediction the fitted rows leave open.
    """

    def __init__(self, sums: EffectSums, cells: Cells, n_threads: int) -> None:
        others, self.n_threads = list(sums.effects), n_threads
        sizes = [len(effect.labels) for effect in others]
        self.anchor, self.q = int(np.argmax(sizes)), len(sums.schema.columns)
        anchor, self.pitch = others.pop(self.anchor), pitch_for(self.q)
        self.means = anchor.means(n_threads)
        self.schur = Schur(
            cells.codes, sizes, self.anchor, cells.weights, anchor.weights, self.pitch, n_threads
        )
        self.ends = np.cumsum([0, *(len(effect.labels) for effect in others)]).tolist()
        self.totals = padded(np.hstack([effect.columns for effect in others]), self.pitch)
        weights = np.hstack([effect.weights[0] for effect in others])
        self.shares = np.divide(1, weights, np.zeros_like(weights), where=weights > 0)[:, None]
        self.factors: list[LaplacianFactor] = []
        self.n_steps = 0

    def residual(self, values: Floats | None, anchor: Floats) -> Floats:
        """t - S values, in double-double. Fills ``anchor`` with that effect's values."""
        return arithmetic.add(self.totals, -self.schur.fit(self.means, values, anchor))

    def _times(self, values: Floats) -> Floats:
        return self.schur.multiply(values)

    def _preconditioned(self, residual: Floats) -> Floats:
        values = zeros(residual.shape)
        np.multiply(residual, self.shares, out=values)
        for factor in self.factors:
            factor.solve(values)
        return values

    def errors(self, residual: Floats) -> Floats:
        """For each column, about the norm of what the residual leaves in the fitted values."""
        size = _sizes(residual)
        return size * np.sqrt(abs(_dots(residual / size, self._preconditioned(residual / size))))

    def correction(self, residual: Floats, goal: Floats) -> Floats:
        """Solve S values = residual in float64, until the errors are ``goal`` or cannot be."""
        size = _sizes(residual)
        left, values = residual / size, np.zeros_like(residual)
        while not self._descend(
            values, left, np.maximum(goal, GAIN_PER_ROUND * self.errors(residual)) / size
        ):
            self._factor()
        return values * size

    def _descend(self, values: Floats, left: Floats, goal: Floats) -> bool:
        """Conjugate gradients, in place. False if they would be too slow without a factor."""
        direction = self._preconditioned(left)
        squares = [_dots(left, direction)]
        while (active := squares[-1] > goal**2).any():
            if not self.factors and _steps_to_go(squares, goal**2, active) > PATIENCE:
                return False
            self.n_steps += 1
            if self.n_steps > MAX_STEPS:
                raise _unsolved(f"in {MAX_STEPS:,} steps")
            product = self._times(direction)
            curvature = _dots(direction, product)
            goal = np.where(curvature > 0, goal, np.inf)  # only rounding is left of that column
            length = np.divide(
                squares[-1], curvature, np.zeros_like(goal), where=active & (curvature > 0)
            )
            values += length * direction
            left -= length * product
            steepest = self._preconditioned(left)
            squares.append(_dots(left, steepest))
            direction *= np.divide(squares[-1], squares[-2], np.zeros_like(goal), where=active)
            direction += steepest
        return True

    def _factor(self) -> None:
        spans, most = list(itertools.pairwise(self.ends)), MAX_BYTES // (len(self.ends) - 1)
        fewest = min(FEW_LEVELS, max(np.diff(self.ends)))
        try:
            for k, (start, stop) in enumerate(spans):
                if stop - start >= fewest:
                    self.factors.append(LaplacianFactor(self.schur, k, start, stop, most))
                    self.shares[start:stop] = 1
        except MemoryError:
            raise _unsolved(f"in {MAX_BYTES >> 30} GiB of memory") from None


def _sizes(values: Floats) -> Floats:
    """What to divide each column by, so that its squares neither overflow nor vanish."""
    size = np.maximum(values.max(axis=0), -values.min(axis=0))
    return np.where(size > 0, size, 1)


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)


def _steps_to_go(squares: list[Floats], goal: Floats, active: Array) -> float:
    """At the pace of the last two steps. The first few show too little of it."""
    if len(squares) < 4:
        return 0
    now, before = np.log(squares[-1][active]), np.log(squares[-3][active])
    return float(np.max(2 * (now - np.log(goal[active])) / np.maximum(before - now, 1e-9)))


def _unsolved(within: str) -> DataError:
    return DataError(
        f"the absorbed effects could not be solved {within}: their levels are too weakly linked, "
        "or their weights too unequal; absorb fewer effects, or coarser ones"
    )


def take_out(
    sums: EffectSums, equations: Equations, overall: Moments, whole: Moments
) -> tuple[Sums, Floats, Floats | None]:
    """The products that the effects leave, each level's part of each column, and the probe.

    ``overall`` has the columns as they were, and ``whole`` the same with the singletons.
    """
    q, has_probe = equations.q, len(sums.effects) > 2
    within = sums.products_within(equations.anchor, equations.n_threads)
    start, n_anchor = equations.ends[equations.anchor], equations.means.shape[1]
    every = zeros((2, equations.ends[-1] + n_anchor, equations.pitch), equations.n_threads)
    values, anchor = zeros(equations.totals.shape), every[:, start : start + n_anchor]
    goal, floor = np.full(equations.pitch, np.inf), FINEST * np.sqrt(whole.sums.raw_squares)
    goal[:q] = ACCURACY * np.sqrt(np.maximum(within.squares, 0))
    if has_probe:
        values[0, :, q] = np.random.default_rng(0).uniform(-1, 1, values.shape[1])
        goal[q] = ACCURACY * np.sqrt(overall.sums.weight)
    # The products are differences of far larger ones. A feature that is lost in those is aliased.
    noise = np.sqrt(whole.squares) * np.sqrt(whole.sums.raw_squares)
    noise *= np.where(np.arange(q) < within.n_features, NO_SPREAD, ROUNDED_SQUARES)
    first = residual = equations.residual(values if has_probe else None, anchor)
    for _ in range(MAX_ROUNDS):
        goal[:q] = np.maximum(goal[:q], floor)
        # The margin saves a second round wherever the features are not close to collinear.
        step = equations.correction(residual[0], goal / 20)
        values[...] = arithmetic.add(values, np.array([step, 0 * step]))
        residual, left = equations.residual(values, anchor), within.copy()
        for pair in (values, first), (residual, values):
            left.add_products(products_of(*pair, left.n_features, q, equations.n_threads), -1)
        left.zero_products(left.squares <= noise)
        goal[:q] = _needed(left, overall)
        if (equations.errors(residual[0]) <= np.r_[np.maximum(goal[:q], floor), goal[q:]]).all():
            break
    else:
        raise _unsolved("to nine digits")
    _check_resolved(left, whole)
    every[:, :start], every[:, start + n_anchor :] = values[:, :start], values[:, start:]
    return left, every[:, :, :q], every[0, :, q].copy() if has_probe else None


def _check_resolved(left: Sums, whole: Moments) -> None:
    """What is left of a target must be its own rounding, or have digits enough."""
    lost = (left.squares > ROUNDED_SQUARES * whole.sums.raw_squares) & (
        left.squares < LEAST_LEFT * whole.squares
    )
    for t in np.flatnonzero(lost[left.n_features :]):
        raise DataError(
            f"the effects make up all but the last few digits of {whole.schema.targets[t]!r}, so "
            "what they leave cannot be told; subtract the largest of them from it first"
        )


def _needed(left: Sums, overall: Moments) -> Floats:
    """For each column, the error in its effects that no fit on any of the columns would feel."""
    limits, _ = factors.alias_limits(overall.sums, overall.roundoff)
    coef, whitening, *_ = factors.eliminate(left, False, limits)
    p, spreads = left.n_features, np.sqrt(np.maximum(overall.squares, 0))
    unexplained = np.sqrt(algebra.evaluate(left, False, coef)[1][0])
    unexplained = np.maximum(unexplained, ALIASED_ACCURACY * spreads[p:])
    # A feature's error must be small beside its own part that the others do not explain, and
    # its share in the residuals must be small beside them.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = np.nan_to_num(abs(coef[0]) / unexplained[:, None], posinf=0).max(axis=0)
        features = ACCURACY / np.maximum(np.hypot.reduce(whitening, axis=0, initial=0), shares)
    if not whitening.diagonal().all():
        features = np.minimum(features, ALIASED_ACCURACY * spreads[:p])
    return np.concatenate([features, ACCURACY * unexplained])

"""Take several effects out of the columns, from the sums alone.

Let T be the levels' totals and G the matrix of cell weights. The effects A solve G A = T. The
effect with the most levels, the anchor, is eliminated exactly. That leaves S B = t for the others,
which conjugate gradients solve for all columns at once. With r = t - S B in double-double, the
products of what is left of the columns are those within the anchor's levels, less B't + r'B. The
error of that is the square of B's, and B is refined until it cannot matter.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.labels.laplacian import LaplacianFactor
from linreg_fast._native.labels.schur import Schur
from linreg_fast._native.labels.totals import padded, pitch_for, products_of
from linreg_fast._native.solving import algebra
from linreg_fast._native.sums import Sums
from linreg_fast._native.team import zeros
from linreg_fast._solvers import ols
from linreg_fast._solvers.effects.slopes import PROBE_TOLERANCE, Terms, multipliers_in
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

# Slopes hang on the links between levels, and gain from a factor, if the other effects leave under
# this share of a slope that all levels have in common. Otherwise each level's own rows tell it.
COMMON_SLOPE_LEFT = 0.01


class Equations:
    """S B = t. Arrays have a row for each level of the effects but the anchor, and of their slopes,
    and ``pitch`` columns. The one after the data's is the probe: it starts at random with t = 0,
    and so ends as a combination of effects that cancels in every fitted row. A new row in which it
    does not cancel is one whose prediction the fitted rows leave open.
    """

    def __init__(
        self, sums: EffectSums, effects: Sequence[Terms], cells: Cells, n_threads: int
    ) -> None:
        self.n_levels = [len(effect.labels) for effect in sums.effects]
        sizes = [len(own.totals) * n for own, n in zip(effects, self.n_levels, strict=True)]
        k, self.q, self.n_threads = int(np.argmax(sizes)), len(sums.schema.columns), n_threads
        self.start, self.pitch = sum(sizes[:k]), pitch_for(self.q)
        self.within = sums.products_within(k, n_threads)
        self.means = effects[k].eliminated(self.within, n_threads)
        self.cells, self.multipliers = cells, multipliers_in(effects, cells)
        order = [*range(k), *range(k + 1, len(effects))]
        others = [term for e in order for term in effects[e].totals]
        self.gaps = [gaps for e in order for gaps in effects[e].gaps]
        self.schur = Schur(
            [*(cells.codes[e] for e in order for _ in effects[e].totals), cells.codes[k]],
            [len(term.labels) for term in (*others, sums.effects[k])],
            cells.weights,
            np.hstack([term.weights for term in effects[k].totals]),
            [by for e in (*order, k) for by in self.multipliers[e]],
            self.pitch,
            n_threads,
        )
        self.ends = np.cumsum([0, *(len(effect.labels) for effect in others)]).tolist()
        self.totals = padded(np.hstack([effect.columns for effect in others]), self.pitch)
        weights = np.hstack([effect.weights[0] for effect in others])
        self.shares = np.divide(1, weights, np.zeros_like(weights), where=weights > 0)[:, None]
        self.factors: list[LaplacianFactor] = []
        self.tilts: list[tuple[slice, slice, Floats, Floats]] = []  # of slopes that have a factor
        # The factors know only which levels are linked, and slopes may undo a link.
        self.n_steps, self.most_steps = 0, MAX_STEPS * (1 if cells.variables is None else 5)

    def in_tolerances(self, probe: Floats) -> Floats:
        """Scale the probe of all effects so that every fitted row is well within ±1.

        The solver works by weight, so in a cell of tiny weight the probe may cancel only roughly.
        """
        missed, start = np.zeros(1), 0
        for e, codes in enumerate(() if self.cells.weights is None else self.cells.codes):
            for by in self.multipliers[e]:
                missed = missed + probe[start + codes] * (1 if by is None else by[0])
                start += self.n_levels[e]
        return probe / max(PROBE_TOLERANCE, 100 * abs(missed).max())

    def residual(self, values: Floats | None, anchor: Floats) -> Floats:
        """t - S values, in double-double. Fills ``anchor`` with that effect's values."""
        return arithmetic.add(self.totals, -self.schur.fit(self.means, values, anchor))

    def _times(self, values: Floats) -> Floats:
        return self.schur.multiply(values)

    def _preconditioned(self, residual: Floats) -> Floats:
        values = zeros(residual.shape)
        np.multiply(residual, self.shares, out=values)
        # A slope's factor is for its variable about one origin in all levels. It would never move
        # a connected set's slopes together, so their own shares are added.
        for slope, effect, gaps, _ in self.tilts:
            values[slope] += gaps * residual[effect]
        for factor in self.factors:
            factor.solve(values)
        for slope, effect, gaps, shares in self.tilts:
            values[effect] += gaps * values[slope]
            values[slope] += shares * residual[slope]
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
            if self.n_steps > self.most_steps:
                raise _unsolved(f"in {self.most_steps:,} steps")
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
                if self.gaps[k] is None:
                    effect = slice(start, stop)
                if stop - start >= fewest and self._gains(slice(start, stop), effect, self.gaps[k]):
                    self.factors.append(LaplacianFactor(self.schur, k, start, stop, most))
                    self.shares[start:stop] = 1
        except MemoryError:
            raise _unsolved(f"in {MAX_BYTES >> 30} GiB of memory") from None

    def _gains(self, term: slice, effect: slice, gaps: Floats | None) -> bool:
        """Whether a term is to have a factor. If it is a slope, it then gets its tilt."""
        if gaps is None:
            return True
        common = np.zeros(self.totals.shape[1:])
        common[term], common[effect] = 1, gaps
        left = _dots(common, self._times(common))[0] / np.sum(1 / self.shares[term])
        if gains := bool(left < COMMON_SLOPE_LEFT):
            self.tilts.append((term, effect, gaps, self.shares[term].copy()))
        return gains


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
    equations: Equations, has_probe: bool, overall: Moments, whole: Moments
) -> tuple[Sums, Floats]:
    """The products that the effects leave, and each level's part of each column and of the probe.

    ``overall`` has the columns as they were, and ``whole`` the same with the singletons.
    """
    q, within = equations.q, equations.within
    start, n_anchor = equations.start, equations.means.shape[1]
    every = zeros((2, equations.ends[-1] + n_anchor, equations.pitch), equations.n_threads)
    values, anchor = zeros(equations.totals.shape), every[:, start : start + n_anchor]
    goal, floor = np.full(equations.pitch, np.inf), FINEST * np.sqrt(whole.sums.raw_squares)
    goal[:q] = ACCURACY * np.sqrt(np.maximum(within.squares, 0))
    if has_probe:
        values[0, :, q] = np.random.default_rng(0).uniform(-1, 1, values.shape[1])
        goal[q] = ACCURACY * np.sqrt(overall.sums.weight)
    first = residual = equations.residual(values if has_probe else None, anchor)
    for _ in range(MAX_ROUNDS):
        goal[:q] = np.maximum(goal[:q], floor)
        # The margin saves a second round wherever the features are not close to collinear.
        step = equations.correction(residual[0], goal / 20)
        values[...] = arithmetic.add(values, np.array([step, 0 * step]))
        residual, left = equations.residual(values, anchor), within.copy()
        for pair in (values, first), (residual, values):
            left.add_products(products_of(*pair, left.n_features, q, equations.n_threads), -1)
        zero_noise(left, whole)
        goal[:q] = _needed(left, overall, equations.n_threads)
        if (equations.errors(residual[0]) <= np.r_[np.maximum(goal[:q], floor), goal[q:]]).all():
            break
    else:
        raise _unsolved("to nine digits")
    every[:, :start], every[:, start + n_anchor :] = values[:, :start], values[:, start:]
    if has_probe:
        every[0, :, q], every[1, :, q] = equations.in_tolerances(every[0, :, q]), 0
    return left, every


def zero_noise(left: Sums, whole: Moments) -> None:
    """The products are differences of far larger ones. A feature lost in those is aliased."""
    noise = np.sqrt(whole.squares) * np.sqrt(whole.sums.raw_squares)
    noise *= np.where(np.arange(len(noise)) < left.n_features, NO_SPREAD, ROUNDED_SQUARES)
    left.zero_products(left.squares <= noise)


def check_resolved(left: Sums, whole: Moments) -> None:
    """What is left of a target must be its own rounding, or have digits enough."""
    lost = (left.squares > ROUNDED_SQUARES * whole.sums.raw_squares) & (
        left.squares < LEAST_LEFT * whole.squares
    )
    for t in np.flatnonzero(lost[left.n_features :]):
        raise DataError(
            f"the effects make up all but the last few digits of {whole.schema.targets[t]!r}, so "
            "what they leave cannot be told; subtract the largest of them from it first"
        )


def _needed(left: Sums, overall: Moments, n_threads: int) -> Floats:
    """For each column, the error in its effects that no fit on any of the columns would feel."""
    coef, found, _ = ols.factor(dataclasses.replace(overall, sums=left), False, overall, n_threads)
    p, spreads = left.n_features, np.sqrt(np.maximum(overall.squares, 0))
    unexplained = np.sqrt(algebra.evaluate(left, False, coef)[1][0])
    unexplained = np.maximum(unexplained, ALIASED_ACCURACY * spreads[p:])
    # A feature's error must be small beside its own part that the others do not explain, and
    # its share in the residuals must be small beside them.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        shares = np.nan_to_num(abs(coef[0]) / unexplained[:, None], posinf=0).max(axis=0)
        features = ACCURACY / np.maximum(np.hypot.reduce(found.matrix, axis=0, initial=0), shares)
    if not found.kept.all():
        features = np.minimum(features, ALIASED_ACCURACY * spreads[:p])
    return np.concatenate([features, ACCURACY * unexplained])

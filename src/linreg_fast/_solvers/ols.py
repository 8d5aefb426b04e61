"""Least squares from moments: float64 with refinement, or double-double if that is too coarse."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra, factors
from linreg_fast._native.sums import Sums
from linreg_fast._passes import by_code
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.projection import Leverages
from linreg_fast._passes.scores import CodedLevels, Scores, batch_scores
from linreg_fast._passes.scores_by_code import scores_by_code
from linreg_fast._solvers import wide
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments, symmetric

# A float64 inverse loses as many digits as its trace has, and the standard errors need nine.
# Under this trace, no column of a narrow matrix can be aliased either.
MAX_TRACE_PER_COLUMN = 100

# With fewer sums the solve would start no thread, so we save the time of counting the CPUs.
THREADED_SUMS = 1 << 15

# Under this many columns, whitening every row is as quick as summing scores by code.
MIN_COLUMNS_BY_CODE = 48


@frozen
class Solution:
    """A linear model, and how well it fits the rows it came from."""

    model: Linear
    fit_intercept: bool
    centred: bool  # the model spans a constant, so R² is taken about the mean
    ssr: Annotated[Floats, "k"]
    explained: Annotated[Floats, "k"]  # the total sum of squares less ssr, with no cancellation

    def total_squares(self, moments: Moments) -> Floats:
        """Of each target, about its mean if the model spans a constant, and else about zero."""
        return (moments.squares if self.centred else moments.sums.raw_squares)[moments.n_features :]


@frozen
class Fitted:
    """What the first pass of least squares comes to. It travels to workers with the second."""

    moments: Moments
    solution: Solution
    classical: Covariance
    absorbed: Absorbed | None = None
    levels: CodedLevels | None = None  # for clusters, where many dummies stand beside effects

    def warn_of_aliasing(self) -> "Fitted":
        absorbed, whitening = self.absorbed, self.classical.whitening
        if absorbed and (aliasing := Aliasing.of(absorbed.overall, whitening, absorbed.means)):
            aliasing.warn("within the absorbed levels ")
        elif aliasing := Aliasing.of(self.moments, whitening):
            aliasing.warn()
        return self

    @property
    def unit(self) -> Floats:
        """What each target's squared scores are divided by, to keep them near 1."""
        return np.where(self.classical.scale > 0, self.classical.scale, 1)

    def leverages(self) -> Leverages:
        return Leverages.of(self.classical.whitening, by_code.far_from_zero(self.moments.sums))

    def scores(self, batch: Batch, alone: Array | None = None, **wanted: Any) -> Scores:
        model, whitening = self.solution.model, self.classical.whitening
        if "clusterings" in wanted:  # their sizes are of the features, without the effects
            whitening = dataclasses.replace(whitening, level_weights=None)
            wanted |= {"unit_size": 1 / self.moments.sums.weight, "levels": self.levels}
        fitted = model, whitening, self.unit, by_code.far_from_zero(self.moments.sums)
        if alone is None or not rows_go_by_code(batch):
            return batch_scores(batch, *fitted, alone=alone, **wanted)
        scores = scores_by_code(batch, model, self.unit, self.leverages(), alone=alone)
        scores.clusters = batch_scores(batch, *fitted, **wanted).clusters
        return scores

    def row_scorer(self, leverage_power: int) -> Callable[[Batch], Scores]:
        """What sums a batch's scores row by row, for :meth:`outer_sums`."""
        whitened = functools.partial(self.scores, leverage_power=leverage_power)
        if self.moments.n_features < MIN_COLUMNS_BY_CODE:
            return whitened
        leverages = self.leverages()

        def of_batch(batch: Batch) -> Scores:
            if not rows_go_by_code(batch):
                return whitened(batch)
            return scores_by_code(batch, self.solution.model, self.unit, leverages, leverage_power)

        return of_batch

    def outer_sums(self, scores: Scores) -> Floats:
        """For each target, the rows' outer products in (constant, z), summed, over ``unit``."""
        p = self.moments.n_features
        shape = len(scores.ssr), p + 1, p + 1
        outer = np.zeros(shape) if scores.outer is None else symmetric(scores.outer)
        for total, sums in zip(outer, scores.weighted, strict=False):
            total += self.whitened(sums)
        return outer

    def whitened(self, sums: Sums) -> Floats:
        """The products in (constant, z) of other rows of the same features."""
        whitening, p = self.classical.whitening, self.moments.n_features
        gap = arithmetic.add(sums.means[:, :p].copy(), -whitening.mean[:, :p])[0]
        at_mean = np.append(whitening.constant, whitening.matrix @ gap + whitening.centre)
        products = np.outer(sums.weight * at_mean, at_mean)
        if p:  # BLAS refuses empty matrices
            products[1:, 1:] += wide.sandwich(whitening.matrix, self.moments.squares[:p], sums)
        return products

    def steps_to(self, other: "Fitted") -> Floats:
        """For each target, another fit's coefficients of (constant, z), less this one's."""
        whitening, own, theirs = self.classical.whitening, self.solution.model, other.solution.model
        slopes, kept = arithmetic.add(theirs.coef, -own.coef)[0], whitening.kept
        steps = np.zeros((len(slopes), len(kept) + 1))
        steps[:, 1:][:, kept] = whitening.of_slopes(slopes.T).T
        if whitening.constant:
            at_zero = arithmetic.add(theirs.intercept, -own.intercept)[0]
            steps[:, 0] = (at_zero + slopes @ whitening.mean[0, : len(kept)]) / whitening.constant
        return steps


def rows_go_by_code(batch: Batch) -> bool:
    return batch.table.n_features >= MIN_COLUMNS_BY_CODE and by_code.pays(batch.table, exact=False)


def least_squares(moments: Moments, fit_intercept: bool, n_threads: int | None = 1) -> Fitted:
    """Solve for the model's own columns, and warn of any that are aliased."""
    n_threads = thread_count(n_threads) if moments.sums.products.size >= THREADED_SUMS else 1
    return fitted(*moments.for_fit(fit_intercept), n_threads).warn_of_aliasing()


def fitted(moments: Moments, fit_intercept: bool, n_threads: int = 1) -> Fitted:
    solution, whitening = solve(moments, fit_intercept, n_threads)
    n_aliased = 0 if whitening.null is None else whitening.null.shape[1]
    df = moments.n_obs - moments.n_features - fit_intercept + n_aliased
    return Fitted(moments, solution, Covariance.classical(whitening, solution.ssr, df))


def solve(moments: Moments, fit_intercept: bool, n_threads: int = 1) -> tuple[Solution, Whitening]:
    moments.check_solvable()
    coef, whitening, constant_left = factor(moments, fit_intercept, None, n_threads)
    centred = fit_intercept
    if not fit_intercept and constant_left < 1e-4:
        # The columns span a constant if adding one does not raise their rank.
        centred = bool(factor(moments, True)[1].kept.sum() < whitening.kept.sum())
    return assess(moments, coef, fit_intercept, centred, n_threads), whitening


def assess(
    moments: Moments, coef: Floats, fit_intercept: bool, centred: bool, n_threads: int = 1
) -> Solution:
    """The solution that has the given double-double slopes."""
    intercept, squares = algebra.evaluate(moments.sums, fit_intercept, coef, n_threads)
    explained = squares[1 if centred else 2]
    return Solution(Linear(coef, intercept), fit_intercept, centred, squares[0], explained)


def with_intercepts(means: Floats, coef: Floats, fit_intercept: bool) -> Linear:
    """``means`` are those of the features, and then one for each row of slopes."""
    return Linear(coef, arithmetic.intercepts(means[:, None], coef)[0].T.copy() * fit_intercept)


def factor(
    moments: Moments, fit_intercept: bool, raw: Moments | None = None, n_threads: int = 1
) -> tuple[Floats, Whitening, float]:
    """The slopes, the whitening, and the share of a constant that the columns do not explain.

    ``raw`` has the columns before effects were taken out. Variation that is lost in their rounding
    is no variation, as with dummies.
    """
    sums, mean = moments.sums, moments.sums.means
    limits, only_rounding = factors.alias_limits((raw or moments).sums, moments.roundoff)
    if moments.n_features >= wide.MIN_COLUMNS:
        found = wide.factor(sums, fit_intercept, limits, n_threads)
    else:
        found = _in_float64(sums, fit_intercept, n_threads)
        if found and (raw or only_rounding) and factors.within_limits(found[1], limits).any():
            found = None
    if found:
        coef, matrix, of_mean, null = found
        left = 0.0 if fit_intercept else 1 - sums.weight * float(of_mean @ of_mean)
    else:
        coef, matrix, of_mean, left, null = factors.eliminate(sums, fit_intercept, limits)
    constant = fit_intercept / sums.weight**0.5
    return coef, Whitening(matrix, mean, of_mean, constant, null=null), left


def _in_float64(sums: Sums, fit_intercept: bool, n_threads: int) -> wide.Factored | None:
    """None if X'X is ill-conditioned."""
    if (matrix := factors.inverse_factor(sums, fit_intercept)) is None:
        return None
    of_mean, trace, any_constant = factors.describe(sums, fit_intercept, matrix)
    if not trace <= MAX_TRACE_PER_COLUMN * sums.n_features:
        return None
    null = _null_of_constants(matrix) if any_constant else None
    return algebra.refine(sums, fit_intercept, matrix, n_threads), matrix, of_mean, null


def _null_of_constants(matrix: Floats) -> Floats:
    """The float64 route leaves out only columns with no spread, which depend on no others."""
    columns = np.flatnonzero(matrix.diagonal() == 0)
    null = np.zeros((2, len(columns), len(matrix)))
    null[0, np.arange(len(columns)), columns] = 1
    return null

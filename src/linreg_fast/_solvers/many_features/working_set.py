"""Lasso and elastic net from the sums of a few columns: those that pull hardest on the residuals.

The optimum on them is the optimum on all if no other column's pull, X'r, exceeds its penalty. If
some do, they join the set. So X'X is never formed, and each round reads the rows once.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.layout import MAX_FEATURES
from linreg_fast._native import arithmetic
from linreg_fast._solvers import ols, penalised
from linreg_fast._solvers.lasso import LassoProblem
from linreg_fast._solvers.many_features.matrix import TILE_VALUES, Fitted, Matrix, OutOfReachError
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

# A set has at least this many columns beside the active ones. More would save rounds, but the time
# for their sums grows with the square of their number.
MIN_STANDING_BY = 128

# The most alphas that share a set and a product with X.
STRETCH = 12

# A column is taken in if it is this near to its penalty, against its norm and the residuals'. That
# covers the rounding of X'r, which with a large offset is far more than the sums'.
DOUBT = 1e-14

# A column may stay out if it exceeds its penalty by only this share. Each copy of an active column
# ties with its penalty, and genes or words can have thousands of copies.
TIE = 1e-12

# If every column's penalty is under this share of its norm times y's, all of them are in doubt.
FAINTEST = 1e-12

# A weak penalty is reached in steps of this ratio at most. From afar, most columns would pull.
LONGEST_STEP = 1.5

# The steps of a path that is to be kept. Shorter ones leave fewer columns in doubt, and are tried
# if those are many.
KEPT_STEPS = 1.15, 1.04, 1.01


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """The sums of all columns that are active for one target at its alpha or above."""

    columns: Array
    moments: Moments

    def path(self, penalty: Penalty, alphas: Floats, n_features: int) -> Floats:
        slopes = np.zeros((len(alphas), n_features))
        slopes[:, self.columns] = penalised.path(self.moments, penalty, alphas)
        return slopes


class Optimum(NamedTuple):
    """Of all columns, at one alpha."""

    within: WorkingSet
    coef: Floats  # (2, len(columns))
    residuals: Floats
    pull: Floats  # X'r; its size, unless the slopes must be positive
    rounds: int


class Lasso:
    """The fits of one target."""

    def __init__(self, route: "WorkingSets", target: int) -> None:
        matrix, penalty, first_pull = route.matrix, route.penalty, route.pulls[target]
        self.matrix, self.penalty, self.target = matrix, penalty, target
        margins, (n, p) = matrix.margins, matrix.shape
        self.ridge, self.lasso = penalty.per_feature(margins)
        self.norms = np.sqrt(penalty.squares(margins)[:p])
        if not self.lasso[self.norms > 0].all():
            raise OutOfReachError("a constant column has no deviation to be standardised by")
        y_norm = np.sqrt(margins.squares[p + target])
        self.doubt = DOUBT * np.sqrt(margins.sums.raw_squares[:p])
        self.unit = np.divide(1, self.lasso, out=np.zeros(p), where=self.norms > 0)
        loosest = self.norms * self.unit
        self.least = FAINTEST * y_norm * loosest[loosest > 0].min() if loosest.any() else 0
        self.first_pull = first_pull if penalty.positive else abs(first_pull)
        self.top = float(np.max(self.first_pull * self.unit))
        # On long data, rounds on a larger set would cost more than all the sums.
        self.most = p // 4 if n >= p and p <= MAX_FEATURES else MAX_FEATURES

    def along(self, wanted: Floats, *, exact: bool = False) -> Iterator[Optimum]:
        """The optima at falling alphas, in float64. The last one may be ``exact``."""
        if wanted[-1] <= self.least:
            raise OutOfReachError("this penalty is too faint to tell the columns by; raise alpha")
        pairs = itertools.pairwise([self.top, *wanted])
        steps = [_steps(*pair, LONGEST_STEP)[1:] for pair in pairs]
        alphas = np.concatenate(steps)
        shown = np.concatenate([np.arange(len(own)) == len(own) - 1 for own in steps])
        length = longest = min(STRETCH, 8 * TILE_VALUES // max(self.matrix.shape) + 1)
        penalty, coef, spare = self.penalty, np.zeros(len(self.unit)), MIN_STANDING_BY
        within = self._set(coef != 0, self.first_pull * self.unit, spare)
        for rounds in itertools.count(1):
            some, columns = alphas[:length], within.columns
            problem = LassoProblem(within.moments, penalty.fit_intercept, penalty.positive)
            factors = np.outer(some, self.ridge[columns]), np.outer(some, self.lasso[columns])
            slopes = arithmetic.double_double(problem.path(*factors, coef[columns]))
            if exact and len(some) == len(alphas):
                slopes[:, -1] = problem.optimum(factors[0][-1], factors[1][-1], slopes[0, -1])[0]
            residuals, pulls, good = self._checked(within, slopes, some)
            for k in np.flatnonzero(shown[:good]):
                yield Optimum(within, slopes[:, k], residuals[k], pulls[k], rounds)
            alphas, shown = alphas[good:], shown[good:]
            if not len(alphas):
                return
            first = min(good, len(some) - 1)
            length = min(length + good, longest) if good else (length + 1) // 2
            coef[:], active = 0, np.zeros(len(coef), bool)
            coef[columns], active[columns] = slopes[0, first], slopes[0, first:].any(axis=0)
            if good:  # columns that are still in doubt would only come back
                spare = np.sum(~active & (pulls[good - 1] * self.unit > some[good - 1] * (1 + TIE)))
            spare = max(MIN_STANDING_BY, active.sum() // 2, spare + spare // 4)
            urge = (pulls[first:] / some[first:, None]).max(axis=0) * self.unit
            within = self._set(active, urge, spare)

    def solved_with_path(self, alpha: float) -> tuple[Optimum, WorkingSet | None]:
        """The optimum, and a set that gives the path from ``alpha`` up, unless that is too large.

        Take two alphas whose optima are known, and go from one to the other in a straight line. The
        duality gap on the way bounds how far the true residuals can be from that line. A column
        that is further than that from its penalty at both ends is never active between them.
        """
        for step in KEPT_STEPS:
            alphas = _steps(self.top, alpha, step) if alpha else np.zeros(2)
            needed, n_reaching = np.zeros(len(self.unit), bool), 0
            needed[np.argmax(self.first_pull * self.unit)] = True
            optima = zip(alphas, self.along(alphas, exact=True), strict=True)
            for (high, above), (low, below) in itertools.pairwise(optima):
                apart = self.matrix.weights @ (above.residuals - below.residuals) ** 2
                gap = (high - low) * (self._size(below) - self._size(above)) - apart
                room = np.minimum(high * self.lasso - above.pull, low * self.lasso - below.pull)
                needed |= (room <= self.norms * np.sqrt(abs(gap)) / 2) & (self.norms > 0)
                needed[below.within.columns[below.coef[0] != 0]] = True
                n_reaching = max(n_reaching, np.sum(below.pull * self.unit >= low * (1 - TIE)))
            if needed.sum() <= 4 * n_reaching + 512:
                break
        return below, self._of(np.flatnonzero(needed)) if needed.sum() <= MAX_FEATURES else None

    def _size(self, optimum: Optimum) -> float:
        """Its penalty at an alpha of 1."""
        coef, columns = optimum.coef[0], optimum.within.columns
        return float(self.lasso[columns] @ abs(coef) + self.ridge[columns] @ coef**2 / 2)

    def _set(self, active: Array, urge: Floats, spare: int) -> WorkingSet:
        if (size := min(active.sum() + spare, len(urge))) > self.most:
            raise OutOfReachError(
                f"this penalty leaves so many slopes that {self.most:,} columns are too few to "
                "find them among; raise alpha"
            )
        urge = np.where(active, np.inf, np.where(self.norms > 0, urge, -np.inf))
        return self._of(np.sort(np.argpartition(-urge, size - 1)[:size]))

    def _of(self, columns: Array) -> WorkingSet:
        return WorkingSet(columns.astype(np.int64), self.matrix.moments(columns, self.target))

    def _checked(
        self, within: WorkingSet, slopes: Floats, alphas: Floats
    ) -> tuple[Floats, Floats, int]:
        """The residuals and the pulls, and how many of the first alphas no other column upsets."""
        used = np.flatnonzero(slopes[0].any(axis=0)) if slopes.any() else np.arange(1)
        means = within.moments.sums.means[:, [*used, *[-1] * len(alphas)]]
        model = ols.with_intercepts(means, slopes.take(used, axis=2), self.penalty.fit_intercept)
        residuals = self.matrix.residuals(within.columns[used], model, self.target)
        weighted = residuals * self.matrix.weights
        pulls = self.matrix.pulls(weighted)
        pulls = pulls if self.penalty.positive else np.abs(pulls, out=pulls)
        good, outside = 0, self.unit.copy()
        outside[within.columns] = 0
        for pull, norm in zip(pulls, np.sqrt((weighted * residuals).sum(axis=1)), strict=True):
            pull += norm * self.doubt
        while good < len(alphas) and (pulls[good] * outside).max() <= alphas[good] * (1 + TIE):
            good += 1
        return residuals, pulls, good


class WorkingSets:
    """The fits of all targets."""

    def __init__(self, matrix: Matrix, penalty: Penalty) -> None:
        self.matrix, self.penalty = matrix, penalty
        self.pulls = matrix.pulls(matrix.about_means(penalty.fit_intercept) * matrix.weights)
        self.pulls[:, penalty.squares(matrix.margins)[: matrix.shape[1]] == 0] = 0

    def fit(self, alphas: Floats, *, keep_paths: bool = False) -> Fitted:
        k, p = len(alphas), self.matrix.shape[1]
        model, squares = Linear(np.zeros((2, k, p)), np.zeros((2, k))), np.zeros((2, k))
        optima, sets, intercept = [], [], self.penalty.fit_intercept
        for t, alpha in enumerate(alphas):
            own, kept = Lasso(self, t), None
            if keep_paths:
                found, kept = own.solved_with_path(alpha)
            else:
                (found,) = own.along(np.array([alpha]), exact=True)
            solution = ols.assess(found.within.moments, found.coef[:, None].copy(), intercept, True)
            model.coef[:, t, found.within.columns] = found.coef
            model.intercept[:, t] = solution.model.intercept[:, 0]
            squares[:, t] = solution.ssr[0], solution.explained[0]
            optima.append(found)
            sets += [kept] if kept else []
        solution = ols.Solution(model, intercept, True, *squares)
        return Fitted(solution, tuple(sets) if len(sets) == k else (), optima)

    def errors(
        self, test: Floats, targets: Array, grids: Floats, slopes: Floats | None = None
    ) -> Floats:
        """Mean squared errors under the weights ``test``. ``slopes``, all zero, is filled in."""
        errors = np.empty(grids.shape)
        for i, (target, alphas) in enumerate(zip(targets, grids, strict=True)):
            for k, found in enumerate(Lasso(self, target).along(alphas)):
                errors[i, k] = np.average(found.residuals**2, weights=test)
                if slopes is not None:
                    slopes[i, k, found.within.columns] = found.coef[0]
        return errors


def _steps(first: float, last: float, ratio: float) -> Floats:
    """Two or more alphas that fall from the first to the last, or stay at a last that is larger."""
    first = max(first, last)
    return np.geomspace(first, last, int((np.log(first) - np.log(last)) / np.log(ratio)) + 2)

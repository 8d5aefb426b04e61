"""Cross-validation from the moments of the folds: no row is read again."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from linreg_fast._core.errors import TooFewRows
from linreg_fast._core.types import Floats
from linreg_fast._native import arithmetic
from linreg_fast._solvers import held_out, penalised
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

# Below the usual grid, the search tries these shares of its last alpha at a time.
FURTHER = np.geomspace(1, 1e-3, 7)[1:]

# The search ends at the first alpha times this, times the ratio of the smallest column's squares to
# the largest's. A weaker penalty changes nothing, even in double-double.
DEEPEST = 1e-32

# A gain in the mean squared error is negligible if it adds up to less than one row's error. With
# few rows that would be much, so they count as this many.
MIN_ROWS = 100

# A sum of squares under this share of y's own is the rounding of the slopes.
ROUNDING = 1e-24


class Search(NamedTuple):
    """What cross-validation found for one target."""

    alphas: Floats
    slopes: Floats  # (n_alphas, n_features), on all rows
    errors: Floats  # (n_alphas, n_folds)
    shares: Floats  # each fold's share of the rows' total weight

    @property
    def pooled(self) -> Floats:
        return pooled(self.errors, self.shares)

    @property
    def best(self) -> float:
        return float(self.alphas[np.argmin(self.pooled)])


def pooled(errors: Floats, shares: Floats) -> Floats:
    """Each alpha's error over all held-out rows. In a plain mean, a tiny fold's noise decides."""
    return (errors * shares).sum(axis=1)  # BLAS might round equal rows differently


def cross_validate(
    folds: Iterable[Moments], whole: Moments, penalty: Penalty, alphas: Any
) -> list[Search]:
    """The search of each target. ``whole`` is the folds' total, in the model's own columns."""
    whole.check_solvable()
    filled = [fold.in_columns_of(whole.schema) for fold in folds if fold.n_obs]
    if len(filled) < 2:
        raise TooFewRows("cross-validation needs rows in at least two folds")
    return [
        search([fold.of_target(t) for fold in filled], whole.of_target(t), penalty, alphas)
        for t in range(len(whole.schema.targets))
    ]


def search(folds: Sequence[Moments], whole: Moments, penalty: Penalty, alphas: Any) -> Search:
    """Try the given alphas, or that many over a range that is wide enough to hold the best."""
    weights = np.array([fold.sums.weight for fold in folds])

    def tried(grid: Floats) -> Search:
        errors = np.column_stack(
            [held_out_errors(train, test, penalty, grid) for train, test in leave_each_out(folds)]
        )
        return Search(grid, penalised.path(whole, penalty, grid), errors, weights / weights.sum())

    usual = tried(penalised.grid(whole, penalty, alphas))
    if not isinstance(alphas, numbers.Integral):
        return usual
    better = _better_below(usual, tried, whole, penalty)
    return tried(np.geomspace(usual.alphas[0], better / 10, int(alphas))) if better else usual


def _better_below(
    last: Search, tried: Callable[[Floats], Search], whole: Moments, penalty: Penalty
) -> float | None:
    """The best alpha under those of ``last``, if it beats them by more than a negligible gain.

    The held-out error can stay level for decades of alpha and then fall again, when a column in
    small units comes in. So only nearness to the unpenalised fit shows that nothing is left.
    """
    squares = whole.squares[whole.squares > 0]
    deepest = DEEPEST * last.alphas[0] * (squares.min() / squares.max() if len(squares) else 1)
    share = 1 / max(whole.n_obs, MIN_ROWS)
    rounding = ROUNDING * _own_error(whole, penalty, np.zeros(whole.n_features))
    unpenalised = functools.cache(lambda: _unpenalised_error(whole, penalty))  # costly if wide
    least, best = last.pooled.min(), None
    while last.alphas[-1] > deepest:
        error = _own_error(whole, penalty, last.slopes[-1])
        negligible = share * least + rounding
        if error <= negligible or error <= unpenalised() + negligible:
            break
        last = tried(last.alphas[-1] * FURTHER)
        for alpha, pooled_error in zip(last.alphas, last.pooled, strict=True):
            if pooled_error < (1 - share) * least - rounding:
                least, best = pooled_error, alpha
    return best


def leave_each_out(folds: Sequence[Moments], *others: Moments) -> Iterator[tuple[Moments, Moments]]:
    """Each fold's training and test moments. Training sums are added up, never subtracted.

    ``others`` are in every training set.
    """
    if len(folds) == 1:
        yield total(others), folds[0]
        return
    front, back = folds[: len(folds) // 2], folds[len(folds) // 2 :]
    yield from leave_each_out(front, total([*others, *back]))
    yield from leave_each_out(back, total([*others, *front]))


def total(parts: Iterable[Moments]) -> Moments:
    """The moments of all parts. Only the first is copied, since on wide data copies are slow."""
    first, *others = parts
    return functools.reduce(Moments.merge, others[1:], first.merged(others[0])) if others else first


def held_out_errors(train: Moments, test: Moments, penalty: Penalty, alphas: Floats) -> Floats:
    """For each alpha, the mean squared error on ``test`` of the one target's fit on ``train``."""
    return _mean_squared_errors(train, test, penalty, penalised.path(train, penalty, alphas))


def _mean_squared_errors(train: Moments, test: Moments, penalty: Penalty, slopes: Floats) -> Floats:
    """On ``test``, of each row of slopes with the intercept that it has on ``train``."""
    used = np.flatnonzero(slopes.any(axis=0))  # the cost grows with the square of the width
    columns = [*used, *[train.n_features] * len(slopes)]  # with a copy of y for each row
    coef, intercept = arithmetic.double_double(slopes[:, used]), np.zeros((2, len(slopes)))
    if penalty.fit_intercept:
        intercept = arithmetic.intercepts(train.sums.means[:, None, columns], coef)[0].T
    sums = test.sums.select(columns, len(used))
    return held_out.squared_errors(sums, Linear(coef, intercept)) / sums.weight


def _own_error(moments: Moments, penalty: Penalty, slopes: Floats) -> float:
    return float(_mean_squared_errors(moments, moments, penalty, slopes[None])[0])


def _unpenalised_error(moments: Moments, penalty: Penalty) -> float:
    least_squares = dataclasses.replace(penalty, l1_ratio=None)
    solution = penalised.solve(moments, least_squares, np.zeros(1))[0]
    return float(solution.ssr[0] / moments.sums.weight)

"""Cross-validation from the moments of the folds: no row is read again."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from linreg_fast._core.errors import TooFewRows
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._solvers import held_out, ols, penalised
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sums.moments import Moments, symmetric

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

# A squared error is summed in float64 if its terms are at most this many times as large.
MAX_CANCELLATION = 1e5


class Search(NamedTuple):
    """What cross-validation found for one target."""

    alphas: Floats
    slopes: Floats  # (n_alphas, n_features), on all rows
    errors: Floats  # (n_alphas, n_folds)
    shares: Floats  # each fold's share of the rows' total weight
    last_error: float  # of the last slopes, on the rows that they were fitted on

    @property
    def pooled(self) -> Floats:
        return pooled(self.errors, self.shares)

    @property
    def best(self) -> float:
        return float(self.alphas[np.argmin(self.pooled)])


def pooled(errors: Floats, shares: Floats) -> Floats:
    """Each alpha's error over all held-out rows. In a plain mean, a tiny fold's noise decides."""
    return (errors * shares).sum(axis=1)  # BLAS might round equal rows differently


# What some targets achieve, each with its own row of alphas.
Trial = Callable[[Array, Floats], list[Search]]


def cross_validate(
    folds: Iterable[Moments], whole: Moments, penalty: Penalty, alphas: Any
) -> list[Search]:
    """The search of each target. ``whole`` is the folds' total, in the model's own columns."""
    whole.check_solvable()
    filled = [fold.in_columns_of(whole.schema) for fold in folds if fold.n_obs]
    shares = fold_shares([fold.sums.weight for fold in filled])

    def tried(targets: Array, grids: Floats) -> list[Search]:
        own, *parts = (_of_targets(moments, targets) for moments in (whole, *filled))
        errors = [held_out_errors(*split, penalty, grids) for split in leave_each_out(parts)]
        slopes = penalised.paths(own, penalty, grids)
        last = _errors(own, own, penalty, slopes[:, -1:], lambda: slopes[:, -1:])
        return searches(grids, slopes, errors, shares, last[:, 0])

    @functools.cache  # it is costly if wide, and often not needed
    def unpenalised() -> Floats:
        least_squares = dataclasses.replace(penalty, l1_ratio=None)
        solution = penalised.solve(whole, least_squares, penalised.per_target(0, whole))[0]
        return solution.ssr / whole.sums.weight

    usual = tried(np.arange(len(whole.schema.targets)), penalised.grids(whole, penalty, alphas))
    if not isinstance(alphas, numbers.Integral):
        return usual
    features, targets = np.split(whole.squares, [whole.n_features])
    depths = [DEEPEST * spread(np.append(features, own)) for own in targets]
    deepest = np.multiply(depths, [search.alphas[0] for search in usual])
    return widened(usual, tried, whole, penalty, deepest, lambda target: unpenalised()[target])


def spread(squares: Floats) -> float:
    """The least of those that are not zero, over the greatest."""
    return squares[squares > 0].min() / squares.max() if squares.any() else 1


def searches(
    grids: Floats, slopes: Floats, by_fold: list[Floats], shares: Floats, last_errors: Floats
) -> list[Search]:
    errors = np.stack(by_fold, axis=-1)
    return list(map(Search, grids, slopes, errors, [shares] * len(grids), last_errors))


def fold_shares(weights: Sequence[float]) -> Floats:
    if len(weights) < 2:
        raise TooFewRows("cross-validation needs rows in at least two folds")
    return np.divide(weights, np.sum(weights))


def widened(
    usual: list[Search],
    tried: Trial,
    whole: Moments,
    penalty: Penalty,
    deepest: Floats,
    unpenalised: Callable[[int], float] = lambda _: 0,
) -> list[Search]:
    """Search again, over a wider range, where a smaller alpha gains more than a negligible amount.

    The held-out error can stay level for decades of alpha and then fall again, when a column in
    small units comes in. So only nearness to the ``unpenalised`` error shows that nothing is left.
    """
    share = 1 / max(whole.n_obs, MIN_ROWS)
    rounding = ROUNDING * penalty.squares(whole)[whole.n_features :] / whole.sums.weight
    least, better = [search.pooled.min() for search in usual], {}

    def goes_on(t: int, last: Search) -> bool:
        beyond = last.last_error - share * least[t] - rounding[t]
        return last.alphas[-1] > deepest[t] and beyond > 0 and beyond > unpenalised(t)

    def of_each(grids: dict[int, Floats]) -> dict[int, Search]:
        found = tried(np.array(list(grids)), np.array(list(grids.values()))) if grids else []
        return dict(zip(grids, found, strict=True))

    last = dict(enumerate(usual))
    while last := of_each({t: s.alphas[-1] * FURTHER for t, s in last.items() if goes_on(t, s)}):
        for t, search in last.items():
            for alpha, error in zip(search.alphas, search.pooled, strict=True):
                if error < (1 - share) * least[t] - rounding[t]:
                    least[t], better[t] = error, alpha
    count, ends = len(usual[0].alphas), sorted(better.items())
    again = of_each({t: np.geomspace(usual[t].alphas[0], best / 10, count) for t, best in ends})
    return [again.get(t, search) for t, search in enumerate(usual)]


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


def held_out_errors(train: Moments, test: Moments, penalty: Penalty, grids: Floats) -> Floats:
    """The mean squared errors on ``test`` of fits on ``train``, (n_targets, n_alphas)."""
    slopes = penalised.paths(train, penalty, grids)

    def refined() -> Floats:
        return penalised.paths(train, penalty, grids, refined=True) if penalty.is_smooth else slopes

    return _errors(train, test, penalty, slopes, refined)


def _errors(
    train: Moments, test: Moments, penalty: Penalty, slopes: Floats, refined: Callable[[], Floats]
) -> Floats:
    """On ``test``, of each target's rows of slopes, with their intercepts on ``train``.

    A nearly perfect fit needs double-double, and slopes with all their digits.
    """
    used = np.flatnonzero(slopes.any(axis=(0, 1)))  # the cost grows with the square of the width
    p, gram, weight = test.n_features, test.sums.gram(), test.sums.weight
    products, with_y = symmetric(gram[np.ix_(used, used)]), gram[used, p:].T
    shift = arithmetic.add(test.sums.means, -train.sums.means * penalty.fit_intercept)[0]
    sizes = test.squares + weight * shift**2
    squares, terms = np.empty((2, *slopes.shape[:2]))
    for pairs in penalised.pieces(np.ones(squares.shape, bool), p):
        own, y = slopes[pairs].take(used, axis=1), p + pairs[0]
        change = np.einsum("ij,ij->i", own, own @ products - 2 * with_y[pairs[0]])
        squares[pairs] = gram[p, y] + change + weight * (shift[y] - own @ shift[used]) ** 2
        terms[pairs] = sizes[y] + own**2 @ sizes[used]
    doubtful = ~(terms <= MAX_CANCELLATION * squares)
    slopes = refined() if doubtful.any() else slopes
    for pairs in penalised.pieces(doubtful, p):
        columns, coef = [*used, *p + pairs[0]], arithmetic.double_double(slopes[pairs][:, used])
        model = ols.with_intercepts(train.sums.means[:, columns], coef, penalty.fit_intercept)
        squares[pairs] = held_out.squared_errors(test.sums.select(columns, len(used)), model)
    return squares / weight


def _of_targets(moments: Moments, targets: Array) -> Moments:
    every = len(targets) == len(moments.schema.targets)
    return moments if every else moments.select(range(moments.n_features), targets.tolist())

"""Cross-validation from the moments of the folds: no row is read again."""

import functools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from linreg_fast import _linalg
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats
from linreg_fast._solvers import penalised


def leave_each_out(folds: Sequence[Moments]) -> Iterator[tuple[Moments, Moments]]:
    """Each fold's training and test moments. Training sums are added up, never subtracted."""

    def within(
        folds: Sequence[Moments], outside: list[Moments]
    ) -> Iterator[tuple[Moments, Moments]]:
        if len(folds) == 1:
            yield outside[0], folds[0]
            return
        front, back = folds[: len(folds) // 2], folds[len(folds) // 2 :]
        yield from within(front, [total([*outside, *back])])
        yield from within(back, [total([*outside, *front])])

    return within(folds, [])


def total(parts: Iterable[Moments]) -> Moments:
    return functools.reduce(Moments.merged, parts)


def held_out_errors(
    splits: Iterable[tuple[Moments, Moments]], penalty: penalised.Penalty, alphas: Floats
) -> Floats:
    """The mean squared error, (n_alphas, n_splits), of one target on each split's test rows."""
    errors = [
        _linalg.held_out_errors(
            train.sums, test.sums, penalty.fit_intercept, penalised.path(train, penalty, alphas)
        )
        for train, test in splits
    ]
    return np.column_stack(errors)

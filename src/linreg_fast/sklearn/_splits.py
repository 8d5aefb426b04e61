"""The moments of the training and test rows of any cross-validation splitter.

Where each split trains on all the rows that it does not test on, and test sets do not overlap,
the training sums are sums of test sums. Such a round of splits reads each row once.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import process_routing

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.types import Array
from linreg_fast._solvers.cv import leave_each_out
from linreg_fast._sums.moments import Moments
from linreg_fast.sklearn._rows import Samples, Selection

# What the sums of one round's folds may take. More folds than that cost further passes.
ROUND_BYTES = 256 << 20

NO_SPLITS = "cv gave no splits; a generator of splits can be used only once"


@dataclass(frozen=True, eq=False)
class Split:
    train: Moments
    test: Moments
    test_rows: Selection
    is_whole: bool  # every row is in one of the two


def routed(estimator: Any, sample_weight: Any, params: Mapping[str, Any]) -> Any:
    """Where the arguments of ``fit`` go under metadata routing; None if that is off."""
    if get_config()["enable_metadata_routing"]:
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return process_routing(estimator, "fit", **weights, **params)
    if params:
        raise ValueError(
            f"{type(estimator).__name__}.fit takes {listing(list(params))} only with "
            "sklearn.set_config(enable_metadata_routing=True)"
        )
    return None


def split_moments(rows: Samples, cv: Any, routes: Any) -> tuple[Moments, Iterator[Split]]:
    """The moments of all rows, and the splits in the splitter's order."""
    splitter = check_cv(cv)
    if type(splitter) is KFold and not splitter.shuffle and splitter.n_splits <= len(rows):
        splits = _consecutive(rows, splitter.n_splits)
    else:
        metadata = {} if routes is None else routes["splitter"]["split"]
        splits = _from_indices(rows, splitter.split(rows.X, rows.y, **metadata))
    first = next(splits, None)
    if first is None:
        raise ValueError(NO_SPLITS)
    total = first.train.merged(first.test) if first.is_whole else rows.moments()
    total.check_solvable()
    return total, itertools.starmap(_checked, enumerate(itertools.chain([first], splits)))


def split_counts(rows: Samples, cv: Any, routes: Any) -> Iterator[tuple[Array, Array]]:
    """For each split, how often each row is among its training rows, and among its test rows."""
    metadata, number = {} if routes is None else routes["splitter"]["split"], -1
    for number, pair in enumerate(check_cv(cv).split(rows.X, rows.y, **metadata)):
        train, test = (np.bincount(_row_numbers(p, len(rows)), minlength=len(rows)) for p in pair)
        _refuse_empty(
            number, *(c if rows.weights is None else c * rows.weights for c in (train, test))
        )
        yield train, test
    if number < 0:
        raise ValueError(NO_SPLITS)


def _each_left_out(rows: Samples, tests: Sequence[Selection]) -> Iterator[Split]:
    """The splits that test on each of these disjoint sets of rows, and train on all others."""
    most = _folds_per_round(rows)
    for start in range(0, len(tests), most):
        chosen = tests[start : start + most]
        folds = [rows.moments(test) for test in chosen]
        untested = np.ones(len(rows), bool)
        for test in chosen:
            untested[test] = False
        if untested.any() or len(folds) == 1:
            folds.append(rows.moments(_compact(np.flatnonzero(untested))))
        for test, pair in zip(chosen, leave_each_out(folds), strict=False):
            yield Split(*pair, test, is_whole=True)


def _consecutive(rows: Samples, n_splits: int) -> Iterator[Split]:
    """``KFold``'s splits as views: the first folds are a row longer than the rest."""
    size, n_longer = divmod(len(rows), n_splits)
    edges = [fold * size + min(fold, n_longer) for fold in range(n_splits + 1)]
    return _each_left_out(rows, [slice(*pair) for pair in itertools.pairwise(edges)])


def _from_indices(rows: Samples, pairs: Iterable[tuple[Any, Any]]) -> Iterator[Split]:
    waiting: list[Selection] = []
    tested = np.zeros(len(rows), bool)
    for pair in pairs:
        train, test = (_row_numbers(part, len(rows)) for part in pair)
        is_whole = _cover_once(train, test, len(rows))
        if not is_whole or tested[test].any():
            yield from _each_left_out(rows, waiting)
            waiting, tested[:] = [], False
        if is_whole:
            waiting.append(_compact(test))
            tested[test] = True
        else:
            yield Split(rows.moments(_compact(train)), rows.moments(_compact(test)), test, False)
    yield from _each_left_out(rows, waiting)


def _row_numbers(part: Any, n_rows: int) -> Array:
    """Row numbers from anything that can index an array: a list, a mask, negative numbers."""
    plain = isinstance(part, np.ndarray) and part.dtype.kind in "iu" and part.size
    if plain and 0 <= part.min() <= part.max() < n_rows:
        return part
    return np.arange(n_rows)[list(part) if isinstance(part, tuple) else part]


def _cover_once(train: Array, test: Array, n_rows: int) -> bool:
    if len(train) + len(test) != n_rows:
        return False
    covered = np.zeros(n_rows, bool)
    covered[train] = covered[test] = True
    return bool(covered.all())


def _compact(positions: Array) -> Selection:
    """A slice if the rows are consecutive, so that they need not be gathered."""
    if not len(positions):
        return slice(0, 0)
    start, stop = int(positions[0]), int(positions[-1]) + 1
    consecutive = stop - start == len(positions) and (np.diff(positions) == 1).all()
    return slice(start, stop) if consecutive else positions


def _folds_per_round(rows: Samples) -> int:
    p, n_targets = rows.n_features, rows.targets.shape[1]
    return max(ROUND_BYTES // (16 * (p + 4) * (p + n_targets) + 2048), 5)


def _checked(number: int, split: Split) -> Split:
    _refuse_empty(number, split.train.n_obs, split.test.n_obs)
    return split


def _refuse_empty(number: int, train: Any, test: Any) -> None:
    for role, weights in ("training", train), ("test", test):
        if not np.any(weights):
            raise DataError(f"split {number} has no {role} rows whose weight is above zero")

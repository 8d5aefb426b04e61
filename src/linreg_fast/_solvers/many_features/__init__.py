"""Penalised fits that never form all p² sums, for rows in memory; and when to take them."""

import dataclasses
import itertools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast._core.chunks import START, Chunk
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats, T
from linreg_fast._formula.vectors import spread
from linreg_fast._solvers import cv, penalised
from linreg_fast._solvers.many_features.dual import Dual
from linreg_fast._solvers.many_features.matrix import TILE_ROWS, Matrix, OutOfReachError
from linreg_fast._solvers.many_features.working_set import WorkingSets
from linreg_fast._solvers.penalised import ALWAYS_NARROW, Penalty
from linreg_fast._sources.arguments import arguments_as_table, width_of
from linreg_fast._sources.designs import PlainDesign, named_design
from linreg_fast._sources.distributed import is_dask
from linreg_fast._sources.frames.sparse import is_sparse
from linreg_fast._sources.frames.table import InMemory, is_in_memory
from linreg_fast._sources.plans import MIN_CHUNK_ROWS
from linreg_fast._sources.request import Request, names_in
from linreg_fast._sums.batch import BATCH_VALUES
from linreg_fast._sums.schema import check_width

__all__ = ["Dual", "OutOfReachError"]

Route = Dual | WorkingSets

# With more rows than features, one lasso is quicker by a working set from this many features on,
# and this many more for each further target.
MIN_SCREENED, SCREENED_PER_TARGET = 1000, 200

# A lasso's search ends at this share of its first alpha, times the ratio of the smallest column's
# norm to the largest's. Below that, X'r in float64 could not tell which columns pull.
DEEPEST = 1e-6


def sums_fit(n_features: int, n_targets: int) -> bool:
    try:
        check_width(n_features, n_targets)
    except DataError:
        return False
    return True


def pays(n: int, p: int, n_targets: int, penalty: Penalty, wants_sums: bool) -> bool:
    """Whether to skip the sums. A search, or a fit that may get more rows, ``wants_sums``."""
    if p <= ALWAYS_NARROW or not n or (penalty.positive and not penalty.l1_ratio):
        return False
    if penalty.is_smooth:
        return n < p and n <= TILE_ROWS
    if n < p or not sums_fit(p, n_targets):
        return True
    few_targets = p >= MIN_SCREENED + SCREENED_PER_TARGET * (n_targets - 1)
    return few_targets and n * p <= BATCH_VALUES and not wants_sums


def without_sums(
    request: Request, penalty: Penalty, work: Callable[[Any], T], *, wants_sums: bool
) -> T | None:
    """The result of ``work``, or None if the fit is better made from all the sums."""
    if not (whole := _in_memory(request)):
        return None
    schema = whole[0].schema
    p, n_targets = len(schema.features), len(schema.targets)
    if not pays(whole[1].n_rows, p, n_targets, penalty, wants_sums):
        return None
    try:
        return work(Matrix.of(*whole))
    except OutOfReachError as error:
        if sums_fit(p, n_targets):
            return None
        raise OutOfReachError(f"{p:,} features are too many for their sums, and {error}") from None


def route_for(matrix: Matrix, penalty: Penalty, whole: Route | None = None) -> Route:
    """``whole`` is the route of all rows, if the matrix has only a fold's training rows."""
    if penalty.is_smooth:
        return Dual(matrix, penalty, whole if isinstance(whole, Dual) else None)
    return WorkingSets(matrix, penalty)


def held_out_errors(
    whole: Route, train: Array, test: Array, penalty: Penalty, grids: Floats, targets: Any = None
) -> Floats:
    """(n_targets, n_alphas), given how often each row is among the training and the test rows."""
    route = route_for(whole.matrix.weighted(train), penalty, whole)
    targets = np.arange(len(grids)) if targets is None else targets
    return route.errors(whole.matrix.weights * test, targets, grids)


def cross_validate(whole: Route, folds: Array, alphas: Any) -> tuple[list[cv.Search], bool]:
    """The search of each target, given each row's fold; and whether it covered all that matters."""
    matrix, penalty, margins = whole.matrix, whole.penalty, whole.matrix.margins
    tests = [folds == fold for fold in np.unique(folds[matrix.weights > 0])]
    shares = cv.fold_shares([matrix.weights @ test for test in tests])

    def tried(targets: Array, grids: Floats) -> list[cv.Search]:
        slopes = np.zeros((*grids.shape, margins.n_features))
        own = whole.errors(matrix.weights, targets, grids, slopes)
        errors = [held_out_errors(whole, ~test, test, penalty, grids, targets) for test in tests]
        return cv.searches(grids, slopes, errors, shares, own[:, -1])

    grids = penalised.grids_for(whole.pulls, margins, penalty, alphas)
    every, counted = np.arange(len(grids)), isinstance(alphas, numbers.Integral)
    if isinstance(whole, Dual):
        # `cv.widened` may try alphas down to 1e-4 of its deepest.
        least = whole.least_alpha
        deepest = np.full(len(grids), max(1e4 * least, cv.DEEPEST * grids.min()))
        if counted and least > grids.min() and not sums_fit(margins.n_features, len(grids)):
            return tried(every, np.geomspace(grids[:, 0], least, alphas, axis=1)), False
    else:
        deepest = DEEPEST * grids[:, 0] * np.sqrt(cv.spread(margins.squares[: margins.n_features]))
    usual = tried(every, grids)
    if not counted:
        return usual, False
    return cv.widened(usual, tried, margins, penalty, deepest), True


def _in_memory(request: Request) -> tuple[PlainDesign, Chunk] | None:
    """The rows as one chunk, if they have many features, and that takes no large copy."""
    X, request = request.X, dataclasses.replace(request, any_width=True)
    if request.data is not None:
        if request.has_formula or not is_in_memory(request.data):
            return None
        names, data = names_in(X, "X"), InMemory(request)
        if len(spread(names, data.find_vectors(names))) <= ALWAYS_NARROW:
            return None
        design = named_design(request, data)
        chunks = list(itertools.islice(data.read(design.wanted), 2))
        return (design, chunks[0]) if len(chunks) == 1 else None
    if not (isinstance(X, np.ndarray) or is_sparse(X) or is_in_memory(X)):
        return None
    if width_of(X) <= ALWAYS_NARROW or any(map(is_dask, request.numbers.values())):
        return None
    request.refuse_csv_options()
    design, columns = arguments_as_table(request, START)
    n = len(columns[design.numbers[0]])
    if not is_sparse(X) and n > MIN_CHUNK_ROWS and any(c.whole is None for c in columns.values()):
        return None
    read = {name: c.read(0, n) if c.whole is None else c.whole for name, c in columns.items()}
    return design, Chunk(read, n, request.threads)

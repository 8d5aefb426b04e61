"""The sums of all rows but one cluster's, for each of some clusters in turn.

Without a cluster, absorbed effects that cross it change too, and so does a first stage. A
cluster's own X'X does not show that, so then each gets its own sums, in one more pass.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, quietly
from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.folds import GATHER_VALUES
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.within import piece_sums
from linreg_fast._solvers.absorbed import absorb
from linreg_fast._solvers.instruments import Columns
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.summed import AnySums


def without_each(
    fitted: Fitted, find: Callable[[Batch], Codes], count: int, rows: Rows
) -> Iterator[Columns | None]:
    """For each of the clusters that ``find`` numbers; None if the others leave nothing to fit."""
    check_memory(count, 4 * len(fitted.moments.schema.columns) ** 2, "clusters that are left out")
    summed: Callable[[Batch], Any] = batch_moments
    if absorbed := fitted.absorbed:
        summed = functools.partial(
            piece_sums, [e.name for e in absorbed.effects], absorbed.named, ()
        )

    def of_batch(batch: Batch) -> dict[int, Any]:
        codes, found = find(batch), dict[int, Any]()
        order, step = np.argsort(codes, kind="stable"), GATHER_VALUES // batch.table.width + 1
        for own in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
            for start in range(0, len(own), step):
                _merge(
                    found, {int(codes[own[0]]): summed(_taken(batch, own[start : start + step]))}
                )
        return found

    found = rows.source.reduce(of_batch, _merge)
    for sums in _others([found[code] for code in range(count)], found.get(-1)):
        with quietly():
            columns = _solved(fitted, sums, rows.n_threads)
        yield columns


def _solved(fitted: Fitted, sums: AnySums, n_threads: int) -> Columns | None:
    try:
        if isinstance(sums, Moments):
            return Columns(*sums.for_fit(fitted.solution.fit_intercept))
        within, absorbed = absorb(sums.for_fit(), n_threads)
    except DataError:
        return None
    return Columns(within, False, absorbed)


def true_shares(fitted: Fitted, others: Columns | None) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors (as rows) of what X'X loses without a cluster."""
    whitening = fitted.classical.whitening
    whole = np.diag(np.append(whitening.constant != 0, whitening.matrix.any(axis=1))).astype(float)
    values, vectors = np.linalg.eigh(
        whole - (fitted.whitened(others.moments.sums) if others else 0)
    )
    return values, vectors.T


def _taken(batch: Batch, chosen: Array) -> Batch:
    keys = {role: tuple(key[chosen] for key in keys) for role, keys in batch.keys.items()}
    return dataclasses.replace(batch, table=batch.table.take(chosen), keys=keys)


def _merge(first: dict[int, Any], later: dict[int, Any]) -> dict[int, Any]:
    for code, sums in later.items():
        first[code] = first[code].merge(sums) if code in first else sums
    return first


def _others(parts: list[Any], outside: Any) -> Iterator[Any]:
    """For each part, all the others and ``outside`` merged. Halving takes n log n merges."""
    if len(parts) == 1:
        yield outside
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, other in halves, halves[::-1]:
        first, *more = other if outside is None else [outside, *other]
        total = first.merged(more[0]) if more else first
        yield from _others(own, functools.reduce(type(first).merge, more[1:], total))

"""The sums of all rows but one cluster's, for each of some clusters in turn.

Without a cluster, absorbed effects that cross it change too, and so does a first stage. A
cluster's own X'X does not show that, so then each gets its own sums, in one more pass.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, quietly
from linreg_fast._core.labels import Codes
from linreg_fast._core.types import Floats
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.within import piece_sums
from linreg_fast._solvers.effects.absorbed import absorb
from linreg_fast._solvers.instruments import Columns
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Rows
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.by_label import for_each_label, merged_by_code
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
        return for_each_label(batch, find(batch), summed)

    found = rows.source.reduce(of_batch, merged_by_code)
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

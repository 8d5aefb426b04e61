"""The moments of each cross-validation fold, in one pass."""

import dataclasses
from typing import Any

import numpy as np

from linreg_fast import _keys
from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups
from linreg_fast._core.moments import Moments
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Array
from linreg_fast._passes.gram import batch_moments
from linreg_fast._sources import Source

# Each fold has sums of its own, and a path of fits.
MAX_FOLDS, MAX_FOLD_BYTES = 1000, 4 << 30

# Values copied at a time to bring one fold's rows together.
GATHER_VALUES = 1 << 20

Folds = dict[Any, Moments]


def fold_moments(source: Source, n_folds: int, seed: int) -> Folds:
    """Moments by the batches' "folds" labels, or else by a seeded hash of the row number."""

    def of_batch(batch: Batch) -> Folds:
        def of_rows(start: int, stop: int, checkpoint: Checkpoint) -> Folds:
            rows = batch.rows(start, stop)
            if "folds" in rows.keys:
                groups = Groups(len(rows.keys["folds"]))
                codes = groups.encode(rows.keys["folds"])
                _check_count(len(groups), batch)
                labels = list(zip(*(column.tolist() for column in groups.columns), strict=True))
            else:
                _check_count(n_folds, batch)
                start_of = seed + (batch.partition << 32)
                codes = _keys.hash_rows(start_of % 2**64, rows.first_row, stop - start, n_folds)
                labels = [(fold,) for fold in range(n_folds)]
            folds = {}
            for code, label in enumerate([None, *labels], -1):  # None: rows without a label
                folds[label] = selected_moments(rows, np.flatnonzero(codes == code), n_threads=1)
                checkpoint()
            return folds

        return batch.reduce(of_rows, _merged)

    return source.reduce(of_batch, _merged)


def selected_moments(batch: Batch, rows: Array, n_threads: int | None = None) -> Moments:
    """The moments of the rows at these positions, copied a few at a time."""
    table = batch.table
    step = max(GATHER_VALUES // (table.n_features + table.n_targets), 8192)
    plain = dataclasses.replace(batch, keys={}, n_threads=n_threads or batch.n_threads)
    total = None
    try:
        for start in range(0, max(len(rows), 1), step):
            part = dataclasses.replace(plain, table=table.take(rows[start : start + step]))
            total = total.merged(batch_moments(part)) if total else batch_moments(part)
    except DataError:
        batch_moments(batch)  # raises the same, with the row's own number
        raise
    assert total is not None
    return total


def _merged(first: Folds, second: Folds) -> Folds:
    for label, moments in second.items():
        first[label] = first[label].merged(moments) if label in first else moments
    if len(first) > MAX_FOLDS + 1:
        raise _too_many(len(first) - 1, MAX_FOLDS)
    return first


def _check_count(n_folds: int, batch: Batch) -> None:
    p, k = batch.table.n_features, batch.table.n_targets
    most = min(MAX_FOLDS, max(MAX_FOLD_BYTES // (16 * (p + 1) * (p + k)), 2))
    if n_folds > most:
        raise _too_many(n_folds, most)


def _too_many(n_folds: int, most: int) -> DataError:
    return DataError(f"there are at least {n_folds:,} folds, and the limit here is {most:,}")

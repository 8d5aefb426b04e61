"""The moments of each cross-validation fold, in one pass."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups
from linreg_fast._core.threads import Checkpoint
from linreg_fast._core.types import Array
from linreg_fast._native import numbering
from linreg_fast._passes import by_code
from linreg_fast._passes.gram import batch_moments
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import warn_of_lost_targets
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

# Each fold has sums of its own, and a path of fits.
MAX_FOLDS, MAX_FOLD_BYTES = 1000, 4 << 30

# Values copied at a time to bring one fold's rows together.
GATHER_VALUES = 1 << 20


@dataclass(eq=False)
class _Labelled:
    """The moments of the folds met so far, by their numbers in ``groups``."""

    groups: Groups
    folds: dict[int, Moments]  # under -1 are the dropped rows that have no label

    def merge(self, other: "_Labelled") -> "_Labelled":
        codes = [*self.groups.merge(other.groups).tolist(), -1]
        _check_count(len(self.groups), self.folds[-1].schema)
        for theirs, moments in other.folds.items():
            code = codes[theirs]
            self.folds[code] = self.folds[code].merge(moments) if code in self.folds else moments
        return self


def fold_moments(source: Source, n_folds: int, seed: int) -> list[Moments]:
    """Moments by the batches' sorted "folds" labels, or else by a seeded hash of the row number."""

    def of_batch(batch: Batch) -> _Labelled:
        def of_rows(start: int, stop: int, checkpoint: Checkpoint) -> _Labelled:
            rows = batch.rows(start, stop)
            if "folds" in rows.keys:
                groups, codes = Groups.of(rows.keys["folds"])
                _check_count(len(groups), batch.schema)
            else:
                _check_count(n_folds, batch.schema)
                groups, _ = Groups.of([np.arange(n_folds)])
                start_of = seed + (batch.place.partition << 32)
                codes = numbering.hash_rows(start_of % 2**64, rows.place.row, stop - start, n_folds)
            folds = {}
            for code in range(-1, len(groups)):
                folds[code] = selected_moments(rows, np.flatnonzero(codes == code), n_threads=1)
                checkpoint()
            return _Labelled(groups, folds)

        return batch.reduce(of_rows, _Labelled.merge, by_code.least_rows(batch.table))

    found = source.reduce(of_batch, _Labelled.merge)
    warn_of_lost_targets(sum(fold.sums.n_lost for fold in found.folds.values()))
    found.groups.warn_of_lookalikes("folds")
    return [found.folds[code] for code in [-1, *found.groups.sorted_order().tolist()]]


def selected_moments(batch: Batch, rows: Array, n_threads: int | None = None) -> Moments:
    """The moments of the rows at these positions, copied a few at a time."""
    table = batch.table
    step = max(GATHER_VALUES, by_code.least_rows(table)) // table.width
    step = max(step, 8192)
    plain = dataclasses.replace(batch, keys={}, n_threads=n_threads or batch.n_threads)
    total = None
    try:
        for start in range(0, max(len(rows), 1), step):
            part = dataclasses.replace(plain, table=table.take(rows[start : start + step]))
            total = total.merge(batch_moments(part)) if total else batch_moments(part)
    except DataError:
        batch_moments(batch)  # raises the same, with the row's own number
        raise
    assert total is not None
    return total


def _check_count(n_folds: int, schema: Schema) -> None:
    fold_bytes = 16 * (len(schema.features) + 1) * len(schema.columns)
    if n_folds > (most := min(MAX_FOLDS, max(MAX_FOLD_BYTES // fold_bytes, 2))):
        raise DataError(f"there are at least {n_folds:,} folds, and the limit here is {most:,}")

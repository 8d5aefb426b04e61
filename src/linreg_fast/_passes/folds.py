"""The moments of each cross-validation fold, in one pass."""

import copy
import dataclasses
import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.types import Array
from linreg_fast._native.labels import numbering
from linreg_fast._native.labels.labelled import SORTED_VALUES
from linreg_fast._native.sums import Sums
from linreg_fast._passes import by_code
from linreg_fast._passes.gram import batch_moments
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.by_label import ByLabel, for_each_label
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

# Each fold has sums of its own, and a path of fits.
MAX_FOLDS, MAX_FOLD_BYTES = 1000, 4 << 30


@dataclass(eq=False)
class Folds(ByLabel):
    """Its array holds ``Moments``."""

    unlabelled: Moments  # the dropped rows that have no label

    def check(self, n_labels: int) -> None:
        schema = self.unlabelled.schema
        fold_bytes = 16 * (len(schema.features) + 1) * len(schema.columns)
        _check_count(n_labels, min(MAX_FOLDS, max(MAX_FOLD_BYTES // fold_bytes, 2)))

    @property
    def schema(self) -> Schema:
        return self.unlabelled.schema

    @property
    def counts(self) -> Sums:
        each = (own.sums.select([], 0) for own in (self.unlabelled, *self.array))
        return functools.reduce(Sums.merge, each)

    @property
    def n_values(self) -> int:
        return len(self.labels) * self.unlabelled.n_values

    def of_targets(self, positions: Array) -> "Folds":
        each = np.fromiter((own.of_targets(positions) for own in self.array), object)
        return Folds(copy.deepcopy(self.labels), each, self.unlabelled.of_targets(positions))

    def in_order(self) -> list[Moments]:
        """By sorted label, after the moments of the rows that have none."""
        self.labels.warn_of_lookalikes("folds")
        return [self.unlabelled, *self.array[self.labels.sorted_order()]]

    def merge(self, other: Self) -> Self:
        self.unlabelled = self.unlabelled.merge(other.unlabelled)
        for code, moments in zip(self.renumber(other), other.array, strict=True):
            own = self.room[code]
            self.room[code] = own.merge(moments) if own else moments
        return self


def fold_moments(n_folds: int, seed: int, rows: Batch) -> Folds:
    """Moments by the "folds" labels, or else by a seeded hash of the row number."""

    def of_piece(batch: Batch) -> Folds:
        folds = Folds(LabelIndex(1), np.zeros(0, object), batch_moments(batch.rows(0, 0)))
        folds.labels, codes = fold_codes(batch, n_folds, seed)
        folds.check(len(folds.labels))
        plain, least = dataclasses.replace(batch, keys={}), by_code.least_rows(batch.table)
        found = for_each_label(plain, codes, batch_moments, least)
        each = (found.get(k) or batch_moments(plain.rows(0, 0)) for k in range(len(folds.labels)))
        folds.room = np.fromiter(each, object)
        folds.unlabelled = found.get(-1, folds.unlabelled)
        return folds

    return functools.reduce(Folds.merge, map(of_piece, rows.labelled_pieces()))


def fold_codes(batch: Batch, n_folds: int, seed: int) -> tuple[LabelIndex, Array]:
    """The folds' labels, and each row's position among them; -1 if it has none."""
    if "folds" in batch.keys:
        labels, codes = LabelIndex.of(batch.keys["folds"], batch.n_threads)
        _check_count(len(labels), MAX_FOLDS)
        return labels, codes
    _check_count(n_folds, MAX_FOLDS)
    labels = LabelIndex(1)
    labels.encode([np.arange(n_folds)])
    start_of = (seed + (batch.place.partition << 32)) % 2**64
    return labels, numbering.hash_rows(start_of, batch.place.row, batch.n_rows, n_folds)


def _check_count(n_folds: int, most: int) -> None:
    if n_folds > most:
        raise DataError(f"there are at least {n_folds:,} folds, and the limit here is {most:,}")


def selected_moments(batch: Batch, rows: Array) -> Moments:
    """The moments of the rows at these positions, copied a few at a time."""
    table = batch.table
    step = max(SORTED_VALUES // table.width, by_code.least_rows(table))
    parts = (rows[start : start + step] for start in range(0, max(len(rows), 1), step))
    copies = (dataclasses.replace(batch, table=table.take(own, batch.n_threads)) for own in parts)
    try:
        return functools.reduce(Moments.merge, map(batch_moments, copies))
    except DataError:
        batch_moments(batch)  # raises the same, with the row's own number
        raise

"""Sums that have a row for each label: of absorbed levels, clusters, groups and folds."""

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Array
from linreg_fast._native.labels.labelled import SORTED_VALUES, LabelledPass
from linreg_fast._native.labels.sorting import sorted_rows
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.guards import check_memory


@dataclass(eq=False)
class ByLabel:
    """Each set of rows numbers its own labels, so that a short one costs nothing for the others."""

    labels: LabelIndex
    room: Array  # a row for each label, and perhaps more of zeros

    what: ClassVar[str] = "labels"

    @property
    def array(self) -> Array:
        return self.room[: len(self.labels)]

    def merge(self, other: Self) -> Self:
        """Add the sums of later rows to these."""
        codes = self.renumber(other)
        self.adding().merge_into(self.room, codes, other.array)
        return self

    def adding(self) -> LabelledPass:
        """The pass that knows how these sums add up."""
        return LabelledPass()

    def renumber(self, other: Self) -> Codes:
        """Make room for the labels of ``other``, if memory allows, and give their numbers here."""
        codes = self.labels.merge(other.labels)
        self.check(len(self.labels))
        self.room = grown(self.room, len(self.labels))
        return codes

    def check(self, n_labels: int) -> None:
        check_memory(n_labels, int(np.prod(self.room.shape[1:])), self.what)


def grown(array: Array, length: int) -> Array:
    """``array`` with room for ``length`` entries, the new ones zero. It grows geometrically."""
    if length <= len(array):
        return array
    larger = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def for_each_label(
    batch: Batch, codes: Codes, summed: Callable[[Batch], Any], least_rows: int = 0
) -> dict[int, Any]:
    """What ``summed`` gives for the rows of each code, -1 included, that has any.

    It serves the sums that need a label's rows together. They merge by their method ``merge``.
    """
    step = max(SORTED_VALUES // max(batch.table.width, 1), least_rows)
    starts = range(0, max(batch.n_rows, 1), step)
    pairs = zip(batch.cut(step), (codes[start : start + step] for start in starts), strict=True)
    try:
        return functools.reduce(merged_by_code, (_each(*pair, summed) for pair in pairs))
    except DataError:
        summed(batch)  # raises the same, with the row's own number
        raise


def _each(batch: Batch, codes: Codes, summed: Callable[[Batch], Any]) -> dict[int, Any]:
    places, _, ends = sorted_rows(codes, int(codes.max(initial=-1)) + 1, batch.n_threads, True)
    starts = np.append(0, ends)
    if places is not None:
        keys = {}
        if batch.keys:
            order = np.argsort(places)
            keys = {role: tuple(key[order] for key in own) for role, own in batch.keys.items()}
        table = batch.table.take(places, batch.n_threads, True)
        batch = dataclasses.replace(batch, table=table, keys=keys)
    present = np.flatnonzero(np.diff(starts)).tolist() or [0]
    shared = dataclasses.replace(batch, n_threads=max(batch.n_threads // len(present), 1))

    def of_label(k: int, _: Checkpoint) -> dict[int, Any]:
        return {present[k] - 1: summed(shared.rows(*starts[present[k] :][:2].tolist()))}

    return ordered_reduce(of_label, len(present), merged_by_code, batch.n_threads, native=True)


def merged_by_code(first: dict[int, Any], later: dict[int, Any]) -> dict[int, Any]:
    for code, sums in later.items():
        first[code] = first[code].merge(sums) if code in first else sums
    return first

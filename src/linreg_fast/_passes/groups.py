"""The sums of each group, in one pass over rows in any order."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linreg_fast._core.labels import Codes, Groups
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import BLOCK_ROWS
from linreg_fast._native import grouping
from linreg_fast._native.totals import grown
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_count, check_memory, check_peaks, no_rows
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import Estimates, SmallFit, check_solved

# The work between two chances to stop.
SLICE_VALUES = 1 << 26

# Below this many values per thread, starting it costs more than it saves.
THREAD_VALUES = 1 << 21

# Values of sums that one thread solves at a time.
TASK_VALUES = 1 << 18


@dataclass(eq=False)
class GroupSums:
    schema: Schema
    roundoff: Annotated[Floats, "p"]
    groups: Groups
    records: Annotated[Floats, "room k record"]  # with room for at least all the groups
    peak: Annotated[Floats, "peaks"]  # each column's largest size

    def make_room(self) -> None:
        check_memory(len(self.groups), self.records.shape[1] * self.records.shape[2], "groups")
        self.records = grown(self.records, len(self.groups))

    def merge(self, other: "GroupSums") -> "GroupSums":
        self.schema = self.schema.merged(other.schema)
        codes = self.groups.encode(other.groups.columns)
        self.make_room()
        grouping.merge(len(self.roundoff), self.records, codes, other.records)
        self.roundoff = np.maximum(self.roundoff, other.roundoff)
        self.peak = np.maximum(self.peak, other.peak)
        return self


def group_sums(source: Source) -> GroupSums:
    """Sums by the batches' "by" labels."""
    total = source.reduce(_of_batch, GroupSums.merge)
    if not len(total.groups):
        raise no_rows(Schema((), ()))
    total.records = total.records[: len(total.groups)]
    check_peaks(total.schema, total.peak)
    check_count(grouping.total_count(total.records))
    return total


def solve_groups(sums: GroupSums, fit: SmallFit, order: Array, n_threads: int) -> Estimates:
    """The fit of each group, in the given order."""
    n_groups, n_targets = len(order), sums.records.shape[1]
    estimates = Estimates.empty(fit, n_targets, n_groups)
    step = max(TASK_VALUES // sums.records.shape[2], 8)
    tasks = [(t, start) for t in range(n_targets) for start in range(0, n_groups, step)]

    def solve(index: int, _: Checkpoint) -> None:
        t, start = tasks[index]
        span = start, min(start + step, n_groups)
        too_small = grouping.solve(fit, sums.records, t, order, *span, estimates)
        check_solved(sums.schema, t, too_small, "group")

    ordered_reduce(solve, len(tasks), lambda *_: None, n_threads, native=True)
    return estimates


def _of_batch(batch: Batch) -> GroupSums:
    table, keys = batch.table, batch.keys["by"]
    shape = table.n_targets, grouping.record_size(table.n_features)
    peak = np.zeros(table.n_features + table.n_targets + table.weighted)
    sums = GroupSums(batch.schema, table.roundoff, Groups(len(keys)), np.zeros((0, *shape)), peak)
    for piece in batch.labelled_pieces():
        codes = sums.groups.encode(piece.keys["by"])
        sums.make_room()
        _scatter(piece, codes, sums)
    return sums


def _scatter(batch: Batch, codes: Codes, sums: GroupSums) -> None:
    """Add the rows to their groups' sums, with a part of the groups per thread."""
    records = sums.records
    width = records.shape[1] * records.shape[2]
    n_parts = max(min(batch.n_threads, len(records), len(codes) * width // THREAD_VALUES), 1)
    step = max(SLICE_VALUES // width, BLOCK_ROWS)

    def of_part(part: int, checkpoint: Checkpoint) -> None:
        for first in range(0, len(codes), step):
            some = codes[first : first + step]
            grouping.add_to_groups(batch.table, first, some, part, n_parts, records, sums.peak)
            checkpoint()

    with batch.naming_bad_values():
        ordered_reduce(of_part, n_parts, lambda *_: None, n_parts, native=True)

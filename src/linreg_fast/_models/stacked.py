"""Many targets with gaps of their own and few features, with no Python work for each target.

Each has a record, as a group does, and the records are solved side by side.
"""

import dataclasses
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, quietly, warn_once
from linreg_fast._core.labels import LabelIndex
from linreg_fast._kernels import LARGEST_SQUARES
from linreg_fast._models.gaps import batch_by_pattern
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.groups import GroupSums, solve_groups, sum_records
from linreg_fast._results.many import ManyFits
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._results.targets.records import TargetRecords
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_count, too_few_for_all
from linreg_fast._sums.patterns import ByPattern, merge, patterns_of
from linreg_fast._sums.small_fits import Estimates, SmallFit

# With more features, summing them again for each target takes longer than a fit for each pattern.
MAX_FEATURES = 8

# So many targets are looked at, in the first rows. With few patterns among them, the sums of each
# pattern are cheaper. Fewer targets cost little either way.
SAMPLED_TARGETS, SAMPLED_ROWS, FEW_PATTERNS = 64, 512, 8


def records_or_sums(source: Source) -> Any:
    return source.reduce(_of_batch, _merge)


def _of_batch(batch: Batch) -> Any:
    if not _suits_records(batch):
        return batch_by_pattern(batch_moments, batch)
    one_group = np.zeros(batch.n_rows, np.int32)
    try:
        with batch.naming_bad_values():
            (records,), _ = sum_records(batch.table, one_group, 1, batch.n_threads, 1, 0)
    except DataError:
        batch_moments(batch)  # raises for the first bad row of all targets
        raise
    return TargetRecords(batch.schema, batch.table.roundoff, records)


def _suits_records(batch: Batch) -> bool:
    table = batch.table
    if table.n_targets < SAMPLED_TARGETS or table.n_features > MAX_FEATURES:
        return False
    if not (table.drop and table.is_plain) or batch.schema.layout:
        return False
    sample = batch.rows(0, min(batch.n_rows, SAMPLED_ROWS))
    sample = sample.of_targets(np.linspace(0, table.n_targets - 1, SAMPLED_TARGETS, dtype=int))
    return len(patterns_of(sample.table)[0]) > min(FEW_PATTERNS, sample.n_rows // 8 + 1)


def _merge(first: Any, second: Any) -> Any:
    if isinstance(first, TargetRecords) and isinstance(second, TargetRecords):
        return first.merge(second)
    return merge(_as_sums(first), _as_sums(second))


def _as_sums(found: Any) -> Any:
    if not isinstance(found, TargetRecords):
        return found
    return ByPattern(found.schema.targets, tuple(map(found.moments, range(len(found.records)))))


def fit_records(found: TargetRecords, fit_intercept: bool, n_threads: int) -> Any:
    schema, records = found.schema, found.records
    sizes = np.einsum("ij,ij->i", records, records)
    for t in np.flatnonzero(~(sizes < LARGEST_SQUARES)).tolist():
        found.moments(t)  # raises if its squares are too large
    check_count(records[:, 0].max())
    fit = SmallFit.of(schema, found.roundoff, fit_intercept, None)
    counts = records[:, :2].T.astype(np.int64, order="C")  # which a record starts with
    if counts[0].max() < fit.min_nobs:
        raise too_few_for_all()
    # The solver gives each group a lane, so the targets go in as the groups of one y.
    of_y = dataclasses.replace(schema, targets=("y",))
    groups = GroupSums(of_y, found.roundoff, LabelIndex(1), records[:, None], np.empty(0))
    solved = solve_groups(groups, fit, np.arange(len(records)), n_threads)
    arrays: list[Any] = [None if own is None else own.swapaxes(0, 1) for own in solved.arrays]
    fits = TargetFits(schema, counts, (), found, ManyFits(schema, fit, Estimates(*arrays)))
    aliased = [own for own in fits._aliased_fits if own._aliasing]
    with quietly() as warnings:
        for own in aliased[:1]:
            own._aliasing.warn()
    warn_once([([own.targets[0] for own in aliased], *warning) for warning in warnings])
    return fits

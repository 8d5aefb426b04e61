"""Many targets with gaps of their own with no Python work for each target.

Each has a record, as a group does, and the records are solved side by side.
"""

import dataclasses
from typing import Any

import numpy as np

from linreg_fast._core.errors import quietly, warn_once
from linreg_fast._native.records.grouping import record_size
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._results.many import ManyFits
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.guards import too_few_for_all
from linreg_fast._sums.patterns import ByPattern, merge, patterns_of
from linreg_fast._sums.small_fits import SmallFit

# The patterns are counted among so many targets, in the first rows.
SAMPLED_TARGETS, SAMPLED_ROWS = 64, 512

# Fewer targets cost little either way.
MIN_TARGETS = 4

# What an ordinary fit of one pattern costs, once and for each value of X. The unit is the time in
# which a row updates one double of a record.
PER_PATTERN, PER_VALUE = 3_000_000, 25


def records_pay(batch: Batch) -> bool:
    table, n, p, k = batch.table, batch.n_rows, batch.table.n_features, batch.table.n_targets
    if k < MIN_TARGETS or batch.remade or not (table.drop and table.is_plain):
        return False
    sample = batch.rows(0, min(n, SAMPLED_ROWS))
    sample = sample.of_targets(np.linspace(0, k - 1, min(k, SAMPLED_TARGETS), dtype=int))
    sizes = list(map(len, patterns_of(sample.table)[0]))
    # A target outside the sample is as likely to have a pattern of its own as one inside.
    n_patterns = len(sizes) + sizes.count(1) * (k / sum(sizes) - 1)
    cheaper = k * (n + p) * record_size(p) < n_patterns * (PER_PATTERN + PER_VALUE * n * (p + 2))
    return len(sizes) > 1 and cheaper and batch_moments(sample).counts.n_lost > 0


def merge_with_records(first: Any, second: Any) -> Any:
    if isinstance(first, TargetRecords) and isinstance(second, TargetRecords):
        return first.merge(second)
    return merge(as_sums(first), as_sums(second))


def as_sums(found: Any) -> Any:
    if not isinstance(found, TargetRecords):
        return found
    return ByPattern(found.schema.targets, tuple(map(found.moments, range(len(found.records)))))


def fit_records(found: TargetRecords, fit_intercept: bool, n_threads: int) -> TargetFits:
    schema = found.schema
    if schema.layout:
        schema = dataclasses.replace(schema, layout=schema.layout.settled(fit_intercept))
    fit = SmallFit.of(schema, found.roundoff, fit_intercept, None)
    estimates = found.solved(fit, n_threads)
    if estimates.nobs.max() < fit.min_nobs:
        raise too_few_for_all()
    counts = found.records[:, :2].T.astype(np.int64, order="C")  # with which a record starts
    fits = TargetFits(schema, counts, (), found, ManyFits(schema, fit, estimates))
    aliased = [own for own in fits._aliased_fits if own._aliasing]
    with quietly() as warnings:
        for own in aliased[:1]:
            own._aliasing.warn()
    warn_once([([own.targets[0] for own in aliased], *warning) for warning in warnings])
    return fits

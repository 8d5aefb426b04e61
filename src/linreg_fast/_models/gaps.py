"""Targets with gaps: sum each pattern's own rows, and then fit each pattern as usual."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import numpy as np

from linreg_fast._core.errors import DataError, TooFewRows, naming_targets, quietly, warn_once
from linreg_fast._core.parts import reducing
from linreg_fast._core.types import Array
from linreg_fast._models.stacked import merge_with_records, records_pay
from linreg_fast._native.records.grouping import record_size
from linreg_fast._passes.folds import selected_moments
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._results.fit import Fit
from linreg_fast._results.targets.fits import TargetFits
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_memory, too_few_for_all
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import (
    ByPattern,
    aligned,
    each_part,
    merge,
    patterns_of,
    whole_schema,
)

F = TypeVar("F", bound=Fit)

# Rows are shared among the patterns this many at a time, since that takes lists of their numbers.
SHARED_ROWS = 1 << 20


def sums_by_pattern(
    source: Source,
    request: Request,
    summing: Callable[[Batch], Any] = batch_moments,
    *,
    or_records: bool = False,
) -> Any:
    """What ``summing`` makes of the rows, or a ``ByPattern`` of that if the targets' gaps differ.

    Its results need ``schema``, ``counts``, ``n_values``, ``merge`` and ``of_targets``.
    With ``or_records``, many patterns may give ``TargetRecords`` instead.
    """
    sums = source.reduce(functools.partial(_of_batch, summing, or_records), merge_with_records)
    layout = sums.schema.layout if isinstance(sums, ByPattern) else None
    if not (layout and layout.formula.learned):
        return sums

    def with_own_constants(part: Any) -> Any:
        """Those of poly(), bs() and their like depend on the rows."""
        with _unless_too_few([part], [], penalised=False):
            own = dataclasses.replace(
                request, only=part.schema.targets, settled_targets=layout.formula.targets
            )
            return open_source(own).reduce(summing, merge)
        return part

    return each_part(sums, with_own_constants)


@contextmanager
def _unless_too_few(
    parts: list[Any], refusals: list[DataError], *, penalised: bool
) -> Iterator[None]:
    """Name the parts' targets in an error. If it comes of too few rows, list it and go on."""
    try:
        with naming_targets(parts[0].schema.targets):
            yield
    except DataError as error:
        enough = sum(part.counts.n_obs for part in parts) > len(parts[0].schema.features)
        if (enough or penalised) and not isinstance(error, TooFewRows):
            raise
        refusals.append(error)


def _of_batch(summing: Callable[[Batch], Any], or_records: bool, batch: Batch) -> Any:
    if or_records and records_pay(batch):
        check_memory(batch.table.n_targets, record_size(batch.table.n_features), "targets")
        with batch.naming_bad_values():
            return TargetRecords.of(batch.schema, batch.table, batch.n_threads)
    # The ordinary pass tells for free whether a row lacks only some of the targets.
    if not (sums := summing(batch)).counts.n_lost:
        return sums
    by_rows = summing is batch_moments and not batch.remade
    size = sums.n_values // len(batch.schema.targets) + 2 * batch.table.n_features**2

    def of_rows(rows: Batch) -> ByPattern:
        groups, gaps = patterns_of(rows.table)
        check_memory(len(groups), size, "targets with different gaps")
        if by_rows:
            in_order = rows.of_targets(np.concatenate(groups))
            parts = _shared(in_order, np.array(list(map(len, groups))), gaps)
        else:
            schemas = map(rows.schema.of_targets, groups)
            parts = map(reducing(rows.batches_for, summing, merge), schemas)
        return ByPattern(rows.schema.targets, tuple(parts))

    return functools.reduce(merge, map(of_rows, batch.cut(SHARED_ROWS) if by_rows else [batch]))


def _shared(
    batch: Batch, widths: Array, gaps: Array, done: Moments | None = None, left: Array | int = 255
) -> Iterator[Moments]:
    """The moments of each pattern, whose targets are the next ``widths`` of the batch's.

    The rows that all of them have are summed once, and then each half goes on in the same way.
    So a few gaps cost little, and nothing is subtracted. ``done`` has the sums so far, and ``left``
    a bit for each row that is not in them.
    """
    lacking = np.bitwise_or.reduce(gaps) if len(gaps) > 1 else np.zeros_like(gaps[0])
    rows = np.flatnonzero(np.unpackbits(left & ~lacking, count=batch.n_rows))
    if done is None or len(rows):
        more = selected_moments(batch, rows)
        done = done.merge(more) if done else more
    if len(gaps) == 1:
        yield done
        return
    half = len(gaps) // 2
    targets = np.split(np.arange(widths.sum()), [widths[:half].sum()])
    for own, some in zip(targets, (slice(half), slice(half, None)), strict=True):
        view = batch.of_targets(own)
        yield from _shared(view, widths[some], gaps[some], done.of_targets(own), lacking)


def fit_each(fit: Callable[..., F], *sums: Any, penalised: bool = False) -> F:
    """``fit(targets, *sums)``, for each pattern if the targets' gaps differ.

    ``targets`` indexes a value per target. The sums are of disjoint rows, such as folds.
    Unless the fit is ``penalised``, a target needs a row for each parameter.
    """
    if not any(isinstance(own, ByPattern) or own.schema.shape for own in sums):
        return fit(slice(None), *sums)
    targets = sums[0].schema.targets
    counts, fits, warned = np.zeros((2, len(targets)), np.int64), [], []
    refusals: list[DataError] = []
    for positions, parts in aligned(*sums):
        counts[0, positions] = sum(part.counts.n_obs for part in parts)
        counts[1, positions] = sum(part.counts.n_dropped for part in parts)
        with quietly() as warnings, _unless_too_few(parts, refusals, penalised=penalised):
            own = fit(positions, *parts)
            counts[0, positions] = own.nobs
            if penalised or own.nobs >= len(own.names):
                fits.append(own)
                warned += [(own.targets, *warning) for warning in warnings]
    if not fits:
        raise refusals[0] if refusals else too_few_for_all()
    warn_once(warned)
    schema = whole_schema(targets, [own._schema for own in fits])
    return cast(F, TargetFits(schema, counts, tuple(fits)))  # it has the attributes of its parts

"""The main pass: rows to moments, by the fast kernel wherever that is accurate enough."""

import contextlib
import math

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.threads import nothing, ordered_reduce
from linreg_fast._core.types import Array
from linreg_fast._kernels import MAX_SQUARED_MEAN
from linreg_fast._native.solving.gain import MAX_ERROR_GAIN, gains
from linreg_fast._native.sums import Sums
from linreg_fast._native.team import BadBlock
from linreg_fast._passes import by_code, probes
from linreg_fast._passes.dependent import Dependence, may_be_few
from linreg_fast._sums import indicators
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.moments import Moments

# A sample of rows from all over the batch foretells whether its fast sums would be kept.
# With two rows per column it overstates the gain twofold.
SAMPLE_ROWS, SAMPLE_ROWS_PER_COLUMN = 512, 2

# Below this many samples' worth of rows, or this many values, sampling costs more than it saves.
MIN_SAMPLES, MIN_SAMPLED_VALUES = 16, 1 << 18

# Fewer rows than either go straight to the exact kernel: the check would cost what it can save.
# A row of more products than the third counts as several.
MIN_FAST_ROWS, MIN_FAST_ROWS_PER_COLUMN, PRODUCTS_PER_ROW = 4096, 1.5, 1 << 9

# So does a row of more targets than this, since the fast kernel reads those in place.
TARGETS_PER_ROW = 32

# Many targets are summed so many at a time. Their sums then stay in cache, and even a few rows
# have work for every thread.
TARGETS_AT_A_TIME = 512


def accumulate(source: Source) -> Moments:
    return source.reduce(batch_moments, Moments.merge)


def batch_moments(batch: Batch, *, exact: bool = False) -> Moments:
    sums, accurate = (None, False) if exact else _fast_sums(batch)
    if not accurate and by_code.pays(batch.table, exact=True):
        sums, missing = by_code.sums_by_code(batch, exact_sums)
    else:
        sums = sums if sums is not None and accurate else exact_sums(batch, sums)
        missing = batch.missing_by_column(sums.missing)
    return Moments(batch.schema, sums, batch.table.roundoff, missing).checked()


def batch_sums(batch: Batch, *, exact: bool, unshifted: Array | None = None) -> Sums:
    if batch.table.n_targets >= 4 * TARGETS_AT_A_TIME and batch.table.is_plain:
        with contextlib.suppress(BadBlock):
            return _by_targets(batch, exact, unshifted)
    with batch.naming_bad_values():
        return _kernels.gram(batch.table, exact, *batch.team(), unshifted)


def _by_targets(batch: Batch, exact: bool, unshifted: Array | None) -> Sums:
    """Gives up at any missing value, since only whole rows show which is the first."""
    table, p, k = batch.table, batch.table.n_features, batch.table.n_targets
    sums = Sums(p, k)

    def of_part(index: int, _: object) -> None:
        start, stop = index * TARGETS_AT_A_TIME, min((index + 1) * TARGETS_AT_A_TIME, k)
        own = None if unshifted is None else unshifted[np.r_[:p, p + start : p + stop]]
        part = _kernels.gram(table.some_targets(range(start, stop)), exact, unshifted=own)
        if part.n_dropped:
            raise BadBlock(0)
        sums.put_targets(start, part)

    ordered_reduce(of_part, -(-k // TARGETS_AT_A_TIME), nothing, batch.n_threads, native=True)
    return sums


def exact_sums(batch: Batch, rough: Sums | None = None) -> Sums:
    """``rough`` sums show which columns have a mean near zero, and so are best left unshifted.

    Block by block the kernel would shift a trend again and again, and each shift costs low parts.
    """
    if rough is not None:
        unshifted = _near_zero(rough, MAX_SQUARED_MEAN / 2)
        sums = batch_sums(batch, exact=True, unshifted=unshifted)
        if _near_zero(sums, MAX_SQUARED_MEAN)[unshifted].all():
            return sums
    return batch_sums(batch, exact=True)


def _near_zero(sums: Sums, most: float) -> Array:
    with np.errstate(all="ignore"):
        return sums.weight * sums.mean * sums.mean <= most * sums.squares


def _fast_sums(batch: Batch) -> tuple[Sums | None, bool]:
    """The fast kernel's sums, and whether they will do for any fit on any of their columns.

    If not, they may be those of a sample, or None.
    """
    table, layout = batch.table, batch.schema.layout
    n, p = table.n_rows, table.n_features
    k = table.n_targets
    if n * max(p * (p + k) // PRODUCTS_PER_ROW, k // TARGETS_PER_ROW, 1) < MIN_FAST_ROWS:
        return None, False
    if n < MIN_FAST_ROWS_PER_COLUMN * p or by_code.pays(table, exact=False):
        return None, False
    allowance, relies = batch.allowance, False
    try:
        for rows in *_sample(batch), batch:
            sums = batch_sums(rows, exact=False)
            derived = indicators.remainders(layout, sums) if layout and layout.has_spares else []
            if not relies:
                check = gains(_without(derived, sums), batch.n_threads, rows is not batch)
                if check.total <= MAX_ERROR_GAIN:
                    continue
                if not derived and probes.will_do(check, rows, batch, sums):
                    continue
            if allowance and sums.n_obs and not (layout and layout.categories):
                ridge, relies = allowance.share(sums, rows.n_rows), True
                check = gains(sums, batch.n_threads, rows is not batch, ridge)
                if check.total <= MAX_ERROR_GAIN or probes.will_do(check, rows, batch, sums):
                    continue
            few = rows is not batch and may_be_few(table, check)
            rebuilt = _by_residuals(batch, rows) if few else None
            return rebuilt or sums, rebuilt is not None
    except DataError:
        return None, False  # the fast kernel skips some checks, so an earlier row may be bad too
    if allowance and relies:
        allowance.relied = True
    if derived:
        indicators.derive(sums, derived)
    return sums, True


def _by_residuals(batch: Batch, sample: Batch) -> Sums | None:
    """The sums that will do, if only a few columns depend on the others."""
    roundoff = batch.table.roundoff

    def rebuilt(rows: Batch, found: Dependence) -> Sums | None:
        with rows.naming_bad_values():
            sums = _kernels.gram(found.added_to(rows.table), False, *rows.team())
        return found.rebuilt(sums, roundoff)

    with np.errstate(all="ignore"):
        sums = batch_sums(sample, exact=True)
        found = Dependence.find(sums, roundoff) if sums.n_obs > sums.n_features else None
        return rebuilt(batch, found) if found and rebuilt(sample, found) else None


def _sample(batch: Batch) -> list[Batch]:
    """The batch's sample, if it is worth taking."""
    table = batch.table
    step = table.n_rows // (SAMPLE_ROWS + SAMPLE_ROWS_PER_COLUMN * table.n_features)
    if step < MIN_SAMPLES or table.n_rows * table.width < MIN_SAMPLED_VALUES:
        return []
    while math.gcd(step, 2 * 3 * 5 * 7) > 1:  # out of step with weeks, hours and the like
        step += 1
    return [Batch(table.rows(0, table.n_rows, step), batch.schema, batch.n_threads)]


def _without(derived: list[indicators.Remainder], sums: Sums) -> Sums:
    if not derived:
        return sums
    kept = sorted(set(range(len(sums.mean))).difference(each.column for each in derived))
    return sums.select(kept, sums.n_features - len(derived))

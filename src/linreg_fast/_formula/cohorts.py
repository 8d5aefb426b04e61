"""``sunab(start, period)``: one category, with a level for each cohort in each period.

A level is named as in fixest: "-2:cohort::2005" is two periods before a start in 2005. Which starts
lie after the last period is known only once all rows are in, so those have levels like the others,
and the final layout leaves out their columns.
"""

import math

import numpy as np

from linreg_fast._core.coded import Coded
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import LabelIndex
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.levels import Level, Levels
from linreg_fast._formula.slices import Slice


def read_cells(rows: Slice, factor: Factor, fitted: Levels | None) -> Coded:
    """Given the ``fitted`` levels, a row that is never treated needs no level of its own."""
    columns = [rows.for_kernels(name) for _, name in factor.tree[1:]]
    starts, periods = (np.ma.filled(own.astype(float, copy=False), np.nan) for own in columns)
    index, codes = LabelIndex.of([np.fmin(starts, np.inf), periods], rows.chunk.n_threads)
    starts, periods = map(np.asarray, index.keys(np.arange(len(index))))
    values = np.append(starts[starts < np.inf], periods)
    if (
        any(own.dtype.kind in "mM" for own in columns)
        or (values.clip(-1e15, 1e15) // 1 != values).any()
    ):
        raise DataError(f"{factor.name} needs whole numbers that count the periods, such as years")
    labels = np.array(list(map(_level, starts.tolist(), periods.tolist())), object)
    if fitted and (blank := sorted(set(fitted.values) - set(since_start(factor, fitted)))):
        last = max(period for _, period in map(start_and_period, fitted.values))
        labels[starts > np.maximum(periods, last)] = blank[0]
    return Coded(codes, labels)


def _level(start: float, period: float) -> str:
    if start == math.inf:
        return f"{int(period)}:cohort::never"
    return f"{int(period - start)}:cohort::{int(start)}"


def start_and_period(level: Level) -> tuple[float, int]:
    since, start = str(level).split(":cohort::")
    return (math.inf, int(since)) if start == "never" else (int(start), int(start) + int(since))


def since_start(factor: Factor, levels: Levels) -> dict[Level, int]:
    """The levels that have a column, and how many periods each is after its cohort's start."""
    cells = dict(zip(levels.values, map(start_and_period, levels.values), strict=True))
    last = max((period for _, period in cells.values()), default=0)
    treated = {level: int(at - start) for level, (start, at) in cells.items() if start <= last}
    return {level: since for level, since in treated.items() if since != factor.reference}


def check_references(factor: Factor, levels: Levels) -> None:
    """Without its reference period, a cohort's effects would be measured against any other."""
    starts = {start_and_period(level)[0] for level in since_start(factor, levels)}
    if not starts:
        raise DataError(f"{factor.name} has no cohort that starts by the last period")
    wanted = {start: _level(start, start + int(factor.reference or 0)) for start in sorted(starts)}
    if lacking := [start for start, level in wanted.items() if level not in levels.values]:
        raise DataError(
            f"in {factor.name}, the cohorts that start in {listing(lacking)} have no rows in their "
            f"reference period, {factor.reference}. Choose another ref=, or leave them out with "
            f'where="`{factor.start}`.isna() | ~`{factor.start}`.isin({lacking})"'
        )

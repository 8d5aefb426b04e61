"""The functions that fit many regressions at once."""

from typing import Any, Unpack

from linreg_fast._core.errors import check_choice, check_positive
from linreg_fast._passes.groups import group_sums, solve_groups
from linreg_fast._passes.windows.length import Length
from linreg_fast._passes.windows.roller import fit_windows
from linreg_fast._results.many import GroupFits, RollingFits
from linreg_fast._sources.distributed import check_sequential
from linreg_fast._sources.frames.indexes import shared_index
from linreg_fast._sources.frames.table import passing_index
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request
from linreg_fast._sums.small_fits import SmallFit


def ols_by(
    X: Any,
    y: Any = None,
    *,
    by: Any,
    fit_intercept: bool = True,
    min_nobs: int | None = None,
    **options: Unpack[Options],
) -> GroupFits:
    """Fit least squares for each group of rows, in one pass over rows in any order.

    Parameters
    ----------
    by : labels of shape (n_rows,), a column name, or several of either
        Integers, text, dates or categories.
    fit_intercept : bool
    min_nobs : int, optional
        A group with fewer usable rows gives NaN. By default, the number of parameters.

    The data arguments are those of :func:`ols`, but each target drops its own missing rows.
    """
    check_positive("min_nobs", min_nobs)
    if by is None:
        raise TypeError("by is required")
    request = Request.of(X, y, options, keys={"by": by}, **_fixed_model(fit_intercept))
    sums = group_sums(open_source(request), request.threads)
    fit = SmallFit.of(sums.schema, sums.roundoff, fit_intercept, min_nobs)
    columns = None if request.data is None else tuple(request.key_columns()["by"])
    order = sums.groups.sorted_order()
    estimates = solve_groups(sums, fit, order, request.threads)
    return GroupFits(sums.schema, fit, estimates, sums, order, columns)


def rolling_ols(
    X: Any,
    y: Any = None,
    *,
    window: Any = None,
    halflife: Any = None,
    time: Any = None,
    by: Any = None,
    fit_intercept: bool = True,
    min_nobs: int | None = None,
    expanding: bool = False,
    **options: Unpack[Options],
) -> RollingFits:
    """Fit least squares on the window that ends at each row, that row included.

    The cost per row does not depend on the window, and a row that has left it leaves no trace.

    Parameters
    ----------
    window : int, duration or float, optional
        A number of rows, of which the first ``window - 1`` give NaN. Or, with ``time``, the
        length of the period ``(t - window, t]``: a duration such as ``"30D"`` for dates, and a
        float for numbers. Without it, the window expands.
    halflife : number or duration, optional
        In place of ``window``: all earlier rows count, with a weight that halves over this many
        rows or this much time.
    time : array of shape (n_rows,), or a column name, optional
        Dates or numbers, which must not decrease within a group.
    by : labels of shape (n_rows,), a column name, or several of either, optional
        A window then holds only rows of its own group. Groups may be interleaved.
    fit_intercept : bool
    min_nobs : int, optional
        A window with fewer usable rows gives NaN. By default, the number of parameters, and at
        least half of a ``window`` that counts rows.
    expanding : bool
        Fit the first ``window - 1`` rows too, each on the rows so far, once those are
        ``min_nobs``. Windows that do not count rows always start in this way.

    The data arguments are those of :func:`ols`, but each target drops its own missing rows.
    A dropped row still takes its place in a window.
    """
    check_positive("min_nobs", min_nobs)
    check_choice("expanding", expanding, (True, False))
    length = Length.of("window", window, expanding=bool(expanding))
    half = Length.of("halflife", halflife)
    if length and half:
        raise ValueError("give window or halflife, not both")
    counted = length and not length.is_duration and time is None
    if counted and min_nobs and min_nobs > window and options.get("weights") is None:
        raise ValueError(f"a window of {window} rows can never hold min_nobs={min_nobs}")
    request = Request.of(
        X, y, options, keys={"by": by, "time": time}, in_windows=True, **_fixed_model(fit_intercept)
    )
    if time is None and (given := length or half):
        given.in_time(None)
    elif len(request.key_columns().get("time", [None])) != 1:
        raise ValueError("time must be one column")
    check_sequential(request.data)
    windows = fit_windows(open_source(request), length, half, fit_intercept, min_nobs)
    return RollingFits(*windows, passing_index(request, shared_index(request.data, X, y)))


def _fixed_model(fit_intercept: bool) -> dict[str, Any]:
    """Small fits sum only the model's own columns, so a formula must settle them beforehand."""
    return {"fixed_columns": True, "intercept": None if fit_intercept else False}

"""The functions that fit many regressions at once."""

import dataclasses
import numbers
from typing import Any, Unpack

import numpy as np

from linreg_fast._core.errors import check_choice, check_positive
from linreg_fast._models.second_pass import open_for_two_passes
from linreg_fast._passes.groups import group_sums, solve_groups
from linreg_fast._passes.windows.length import Length
from linreg_fast._passes.windows.roller import fit_windows
from linreg_fast._results.many import GroupFits, RollingFits
from linreg_fast._sources.distributed import check_sequential
from linreg_fast._sources.frames.indexes import shared_index
from linreg_fast._sources.frames.table import passing_index
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request
from linreg_fast._standard_errors import CLASSICAL, choose_errors
from linreg_fast._standard_errors.by_group import GroupKind, group_errors
from linreg_fast._sums.small_fits import SmallFit


def ols_by(
    X: Any,
    y: Any = None,
    *,
    by: Any,
    fit_intercept: bool = True,
    min_nobs: int | None = None,
    alpha: float = 0.0,
    cov_type: str | None = None,
    cluster: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    **options: Unpack[Options],
) -> GroupFits:
    """Fit least squares for each group of rows, in one pass over rows in any order.

    Parameters
    ----------
    by : labels of shape (n_rows,), a column name, or several of either
        Integers, text, dates or categories.
    fit_intercept : bool
    min_nobs : int, optional
        A group with fewer usable rows gives NaN. By default, the number of parameters; 1 for ridge.
    alpha : float
        If positive, each fit is that of :func:`ridge`, and its standard errors are NaN.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "CRV1"}, optional
    cluster, maxlags, time : optional
        Each group gets the errors that :func:`ols` gives its rows alone, from a second pass. They
        are NaN for a group with one cluster, or with no more rows than ``maxlags``. Two-way
        clusters are refused.

    The data arguments are those of :func:`ols`.

    Examples
    --------
    >>> fits = lf.ols_by([0, 1, 0, 1], [1, 3, 5, 4], by=["a", "a", "b", "b"])
    >>> fits.keys.tolist(), fits.params.round(6).tolist()
    (['a', 'b'], [[1.0, 2.0], [5.0, -1.0]])
    """
    check_positive("min_nobs", min_nobs)
    if by is None:
        raise TypeError("by is required")
    keys = {"by": by, "cluster": cluster, "time": time}
    request = Request.of(X, y, options, keys=keys, **_fixed_model(fit_intercept, alpha))
    kind, threads = choose_errors(request, cov_type, maxlags), request.threads
    if kind is not CLASSICAL and alpha:
        raise ValueError("ridge has no standard errors; give alpha= or a kind of errors, not both")
    if not (kind is CLASSICAL or isinstance(kind, GroupKind)):
        raise ValueError("ols_by has no two-way, CRV3 or DK errors; call ols on each group's rows")
    source = open_source(request) if kind is CLASSICAL else open_for_two_passes(request)
    sums, seen = group_sums(source, threads)
    fit = SmallFit.of(sums.schema, sums.roundoff, fit_intercept, min_nobs, float(alpha))
    columns = None if request.data is None else tuple(request.key_columns()["by"])
    order = sums.groups.sorted_order()
    if not isinstance(kind, GroupKind):
        estimates = solve_groups(sums, fit, order, threads)
        return GroupFits(sums.schema, fit, estimates, sums, order, columns)
    plain = solve_groups(sums, fit, np.sort(order), threads)  # by code, as the errors are
    errors, bse, degrees = group_errors(source, seen, sums, fit, plain, kind, threads)
    estimates = dataclasses.replace(plain, bse=bse)[:, order]
    return GroupFits(sums.schema, fit, estimates, sums, order, columns, errors, degrees[:, order])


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
    alpha: float = 0.0,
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
        A window with fewer usable rows gives NaN. By default, the number of parameters (1 for
        ridge), and at least half of a ``window`` that counts rows.
    expanding : bool
        Fit the first ``window - 1`` rows too, each on the rows so far, once those are
        ``min_nobs``. Windows that do not count rows always start in this way.
    alpha : float
        If positive, each fit is that of :func:`ridge`, and its standard errors are NaN.

    The data arguments are those of :func:`ols`. A dropped row still takes its place in a window.

    Examples
    --------
    >>> fits = lf.rolling_ols([0, 1, 2, 3], [0, 1, 4, 9], window=2)
    >>> fits.params[:, 1].round(6).tolist()  # the slopes
    [nan, 1.0, 3.0, 5.0]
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
    model = _fixed_model(fit_intercept, alpha)
    request = Request.of(X, y, options, keys={"by": by, "time": time}, in_windows=True, **model)
    if time is None and (given := length or half):
        given.in_time(None)
    elif len(request.key_columns().get("time", [None])) != 1:
        raise ValueError("time must be one column")
    check_sequential(request.data)
    windows = fit_windows(open_source(request), length, half, fit_intercept, min_nobs, float(alpha))
    return RollingFits(*windows, passing_index(request, shared_index(request.data, X, y)))


def _fixed_model(fit_intercept: bool, alpha: Any) -> dict[str, Any]:
    """Small fits sum only the model's own columns, so a formula must settle them beforehand."""
    if not (isinstance(alpha, numbers.Real) and 0 <= float(alpha) < 1e250):
        raise ValueError(f"alpha must be one number from 0 to 1e250, not {alpha!r}")
    intercept = None if fit_intercept else False
    return {"fixed_columns": True, "every_level": bool(alpha), "intercept": intercept}

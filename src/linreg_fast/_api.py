"""The functions that take rows."""

from typing import Any

from linreg_fast._core.types import Missing, WeightsType
from linreg_fast._passes import gram
from linreg_fast._results.ols import OLSFit, fit_ols
from linreg_fast._sources import Request, open_source
from linreg_fast._stats import SufficientStats


def ols(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    weights_type: WeightsType = "analytic",
    fit_intercept: bool = True,
    missing: Missing = "raise",
    n_threads: int | None = None,
) -> OLSFit:
    """Fit ordinary or weighted least squares in one pass, without copying the data.

    Parameters
    ----------
    X : array of shape (n_rows, n_features) or (n_rows,), or column names
        The features, of any real or boolean dtype and any layout.
    y : array of shape (n_rows,) or (n_rows, n_targets), or column names
        The target. With several, results gain a last axis.
    data : mapping of arrays, or structured array, optional
        The table in which ``X``, ``y`` and ``weights`` name columns.
    weights : array of shape (n_rows,), or a column name, optional
        Rows of weight zero are not observations.
    weights_type : {"analytic", "frequency"}
        Analytic weights are inversely proportional to the errors' variances. Frequency
        weights are counts, and give what the repeated rows would give.
    fit_intercept : bool
    missing : {"raise", "drop"}
        What to do with a row that holds NaN, None or a masked value. Infinity is always an error.
    n_threads : int, optional
        By default, what CPU affinity, container quotas and ``OMP_NUM_THREADS`` allow.
        The result does not depend on it.

    Returns
    -------
    OLSFit

    Raises
    ------
    DataError
        If the data cannot be fitted. The message names the column and row, where there is one.

    Warns
    -----
    AliasedWarning
        If columns depend on earlier ones.
    """
    source = open_source(Request(X, y, data, weights, weights_type, missing, n_threads))
    return fit_ols(gram.accumulate(source), fit_intercept)


def accumulate(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    weights_type: WeightsType = "analytic",
    missing: Missing = "raise",
    n_threads: int | None = None,
) -> SufficientStats:
    """Reduce rows to statistics that can be updated, merged, saved and solved later.

    The arguments are those of :func:`ols`.
    """
    source = open_source(Request(X, y, data, weights, weights_type, missing, n_threads))
    return SufficientStats._of(gram.accumulate(source))

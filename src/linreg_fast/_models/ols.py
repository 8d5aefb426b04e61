"""Least squares."""

import dataclasses
from typing import Any, Unpack, cast

from linreg_fast._models.gaps import fit_each, sums_by_pattern
from linreg_fast._models.second_pass import open_for_two_passes, second_pass
from linreg_fast._models.stacked import fit_records
from linreg_fast._models.summing import as_ols_fit, first_pass, least_squares_of
from linreg_fast._passes.groups import TargetRecords
from linreg_fast._results.ols import OLSFit
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request
from linreg_fast._standard_errors import CLASSICAL, choose_errors
from linreg_fast._sums.summed import AnySums


def ols(
    X: Any,
    y: Any = None,
    *,
    fit_intercept: bool = True,
    absorb: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    maxlags: int | None = None,
    time: Any = None,
    panel: Any = None,
    diagnostics: bool = False,
    **options: Unpack[Options],
) -> OLSFit:
    """Fit ordinary or weighted least squares in one pass, without copying the data.

    Parameters
    ----------
    X : array of shape (n_rows, n_features) or (n_rows,), column names, or a formula
        The features: an array of any real dtype and layout, a sparse matrix, a frame or a Dask
        array. Without ``y`` and ``data``, a stream of ``(X, y)`` pairs.
    y : array of shape (n_rows,) or (n_rows, ...), or column names
        The target. With several, results gain their axes, last.
    fit_intercept : bool
    absorb : labels of shape (n_rows,), a column name, or several of either, optional
        Gives each level a fixed effect in place of the intercept, with no dummy columns.
        ``"state^year"`` is each combination of two columns. A formula may list the effects
        after a bar instead: ``"y ~ x | firm + state^year"``. With ``data``, ``"firm[year]"``
        also gives each firm a slope on year.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC", "DK", "CRV1", "CRV3"}, optional
        The kind of standard errors. The robust kinds read the rows a second time. "HAC" is
        Newey-West, and "DK" Driscoll-Kraay. With ``cluster``, "CRV1" is the textbook's estimator
        and "CRV3" the jackknife.
    cluster : labels of shape (n_rows,), a column name, or a pair of either, optional
        Gives one-way or two-way clustered errors, from a second pass. By default they are "CRV1",
        but corrected for a coefficient that rests on few clusters, and NaN if it rests on one.
    maxlags : int, optional
        For "HAC", by default ⌊4 (n / 100)^(2/9)⌋; in a panel, ⌊T^(1/4)⌋ of the T periods.
    time : numbers or dates of shape (n_rows,), or a column name, optional
        Each row's period, for "DK" and "HAC". Without it, "HAC" takes the rows in their order.
    panel : labels of shape (n_rows,), or column names, optional
        Each row's unit, within which "HAC" takes its lags.
    diagnostics : bool
        Whether to test the residuals and find the most influential rows, in a second pass.
    data : table, optional
        A frame, a mapping of arrays, Parquet or CSV files, a query, a stream of tables, or a Dask
        or Spark frame. ``X``, ``y`` and every other argument with a value per row then name its
        columns.
    where : str, optional
        With ``data``, a condition such as ``"(month > 6) & (shop == 'north')"``. Only the rows in
        which it is true are observations.
    weights : array of shape (n_rows,), or a column name, optional
        Rows of weight zero are not observations.
    weights_type : {"analytic", "frequency"}, default "analytic"
        Analytic weights are inversely proportional to the errors' variances. Frequency
        weights are counts, and give what the repeated rows would give.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that holds NaN, None or a masked value. Infinity is always an error.
        A row that lacks one target is dropped for that one alone.
    n_threads : int, optional
        By default, what CPU affinity, container quotas and ``OMP_NUM_THREADS`` allow.
        The result does not depend on it.
    progress : bool, optional
        Whether to show a progress bar. By default, for long work in a terminal or notebook.
    na_values, keep_default_na, encoding, decimal, date_order : optional
        For CSV files: more spellings of a missing value, False if text such as "NA" is a label,
        the text encoding, "." or ",", and "dmy" or "mdy".

    Returns
    -------
    OLSFit
        Or a :class:`TargetFits`, if the targets lack different rows or y has over two axes.

    Raises
    ------
    DataError
        If the data cannot be fitted. The message names the column and row, where there is one.

    Warns
    -----
    AliasedWarning
        If columns depend on earlier ones.

    Examples
    --------
    >>> lf.ols([0, 1, 2], [1, 3, 5]).params.round(6).tolist()
    [1.0, 2.0]
    >>> data = {"x": [0, 1, 0, 1], "g": ["a", "a", "b", "b"], "y": [1, 3, 11, 13]}
    >>> fit = lf.ols("y ~ x + C(g)", data=data)
    >>> fit.names, fit.params.round(6).tolist()
    (['Intercept', 'C(g)[T.b]', 'x'], [1.0, 10.0, 2.0])
    """
    keys = {"cluster": cluster, "time": time, "panel": panel}
    request = Request.of(X, y, options, keys=keys).with_effects(absorb)
    errors = choose_errors(request, cov_type, maxlags)
    reads_twice = diagnostics or errors is not CLASSICAL

    source = open_for_two_passes(request) if reads_twice else open_source(request)

    def fit(_: Any, sums: AnySums) -> OLSFit:
        fitted = least_squares_of(sums, fit_intercept, request.n_threads)
        if not reads_twice:
            return as_ols_fit(fitted)
        again = open_source(dataclasses.replace(request, known=fitted.moments.schema))
        return as_ols_fit(fitted, *second_pass(again, fitted, errors, diagnostics, request.threads))

    if reads_twice or "absorb" in request.keys:
        return fit_each(fit, first_pass(source, request))
    if isinstance(sums := sums_by_pattern(source, request, or_records=True), TargetRecords):
        return cast(OLSFit, fit_records(sums, fit_intercept, request.threads))
    return fit_each(fit, sums)

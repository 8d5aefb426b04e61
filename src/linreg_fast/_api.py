"""The functions that take rows."""

import dataclasses
import numbers
from typing import Any, Unpack

from linreg_fast._core.guards import warn_of_lost_targets
from linreg_fast._models.second_pass import fit_for_second_pass, read_again
from linreg_fast._passes import gram
from linreg_fast._passes.folds import fold_moments
from linreg_fast._passes.within import demeaning, within_sums
from linreg_fast._results.absorbed import fit_absorbed
from linreg_fast._results.ols import OLSFit, fit_ols
from linreg_fast._results.penalised import PenalisedFit, fit_cross_validated, fit_penalised
from linreg_fast._solvers.penalised import Penalty, as_alphas
from linreg_fast._sources import Options, Request, open_source
from linreg_fast._standard_errors import CLASSICAL, choose_errors
from linreg_fast._stats import SufficientStats


def ols(
    X: Any,
    y: Any = None,
    *,
    fit_intercept: bool = True,
    absorb: Any = None,
    cov_type: str | None = None,
    cluster: Any = None,
    diagnostics: bool = False,
    **options: Unpack[Options],
) -> OLSFit:
    """Fit ordinary or weighted least squares in one pass, without copying the data.

    Parameters
    ----------
    X : array of shape (n_rows, n_features) or (n_rows,), column names, or a formula
        The features: an array of any real dtype and layout, a sparse matrix, a frame or a Dask
        array. Without ``y`` and ``data``, a stream of ``(X, y)`` pairs.
    y : array of shape (n_rows,) or (n_rows, n_targets), or column names
        The target. With several, results gain a last axis.
    fit_intercept : bool
    absorb : labels of shape (n_rows,), or a column name, optional
        Gives each level a fixed effect in place of the intercept, with no dummy columns.
    cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3"}, optional
        The kind of standard errors. The robust kinds read the rows a second time.
    cluster : labels of shape (n_rows,), a column name, or a pair of either, optional
        Gives one-way or two-way clustered errors, from a second pass.
    diagnostics : bool
        Whether to test the residuals and find the most influential rows, in a second pass.
    data : table, optional
        A frame, a mapping of arrays, Parquet or CSV files, a query, a stream of tables, or a Dask
        or Spark frame. ``X``, ``y`` and every other argument with a value per row then name its
        columns.
    weights : array of shape (n_rows,), or a column name, optional
        Rows of weight zero are not observations.
    weights_type : {"analytic", "frequency"}, default "analytic"
        Analytic weights are inversely proportional to the errors' variances. Frequency
        weights are counts, and give what the repeated rows would give.
    missing : {"raise", "drop"}, default "raise"
        What to do with a row that holds NaN, None or a masked value. Infinity is always an error.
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

    Raises
    ------
    DataError
        If the data cannot be fitted. The message names the column and row, where there is one.

    Warns
    -----
    AliasedWarning
        If columns depend on earlier ones.
    """
    keys = {"cluster": cluster, "absorb": absorb}
    request = Request.of(X, y, options, keys=keys, fixed_columns=absorb is not None)
    request = request if absorb is None else request.with_intercept(True)
    columns = request.key_columns()
    if len(columns.get("absorb", ())) > 1:
        raise ValueError("absorb takes one column of labels; put C(...) in a formula for others")
    names = None if request.data is None or absorb is None else tuple(columns["absorb"])
    by_level = absorb is not None and (cluster is absorb or names == (str(cluster),))
    errors = choose_errors(cov_type, len(columns.get("cluster", ())), by_level)
    twice = diagnostics or errors is not CLASSICAL
    source = fit_for_second_pass(open_source(request)) if twice else open_source(request)
    if absorb is None:
        fit, demeaned = fit_ols(gram.accumulate(source), fit_intercept), None
    else:
        fit = fit_absorbed(within_sums(source), names)
        demeaned = demeaning(fit._absorbed.levels, fit._absorbed.means, fit._absorbed.count)
    if not twice:
        return fit
    again = open_source(dataclasses.replace(request, known=fit._schema))
    first = fit._moments, fit._solution, fit._covariance
    covariance, found = read_again(again, *first, errors, diagnostics, demeaned)
    return dataclasses.replace(fit, _covariance=covariance, diagnostics=found)


def accumulate(X: Any, y: Any = None, **options: Unpack[Options]) -> SufficientStats:
    """Reduce rows to statistics that can be updated, merged, saved and solved later.

    The data arguments are those of :func:`ols`.
    """
    return SufficientStats._of(gram.accumulate(open_source(Request.of(X, y, options))))


class CrossValidation(Options, total=False):
    """The keywords of a penalised fit."""

    fit_intercept: bool
    standardize: bool
    positive: bool
    cv: int
    folds: Any
    alphas: Any
    seed: int


def elastic_net(
    X: Any,
    y: Any = None,
    *,
    alpha: Any = 1.0,
    l1_ratio: float = 0.5,
    **options: Unpack[CrossValidation],
) -> PenalisedFit:
    """Minimise ``ssr / (2 n) + alpha * (l1_ratio * |b|₁ + (1 - l1_ratio) * |b|² / 2)``.

    n is the total weight. The intercept is never penalised. The result is the optimum, with
    exact zeros, and takes one pass over the rows even with cross-validation.

    Parameters
    ----------
    alpha : float, one float per target, or "cv"
        With "cv", the one of ``alphas`` whose mean held-out squared error is least.
    l1_ratio : float
    fit_intercept : bool, default True
    standardize : bool, default False
        Whether b is per standard deviation of each feature. ``coef`` is in the original units
        either way.
    positive : bool, default False
        Whether the slopes must not be negative.
    cv : int, default 5
        The number of folds. A row's fold is a hash of ``seed`` and its number.
    folds : labels of shape (n_rows,), or a column name, optional
        Each row's fold, in place of ``cv``.
    alphas : int or array, default 100
        The alphas to try, or how many.
    seed : int, default 0

    The data arguments are those of :func:`ols`.
    """
    if l1_ratio is None:
        raise ValueError("l1_ratio must be a number from 0 to 1, not None")
    return _penalised(X, y, alpha, l1_ratio, dict(options))


def lasso(
    X: Any, y: Any = None, *, alpha: Any = 1.0, **options: Unpack[CrossValidation]
) -> PenalisedFit:
    """Minimise ``ssr / (2 n) + alpha * |b|₁``. The arguments are those of :func:`elastic_net`."""
    return _penalised(X, y, alpha, 1.0, dict(options))


def ridge(
    X: Any, y: Any = None, *, alpha: Any = 1.0, **options: Unpack[CrossValidation]
) -> PenalisedFit:
    """Minimise ``ssr + alpha * |b|²``. The arguments are those of :func:`elastic_net`."""
    return _penalised(X, y, alpha, None, dict(options))


def _penalised(
    X: Any, y: Any, alpha: Any, l1_ratio: float | None, options: dict[str, Any]
) -> PenalisedFit:
    def taken(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    flags = taken("fit_intercept", "standardize", "positive")
    penalty = Penalty(l1_ratio, **{name: bool(value) for name, value in flags.items()})
    search = {k: v for k, v in taken("cv", "folds", "alphas", "seed").items() if v is not None}
    request = Request.of(X, y, options, keys={"folds": search.get("folds")})
    if not (isinstance(alpha, str) and alpha == "cv"):
        if search:
            raise ValueError(f'{next(iter(search))}= applies only with alpha="cv"')
        as_alphas(alpha, 'alpha, unless it is "cv",')
        return fit_penalised(gram.accumulate(open_source(request)), penalty, alpha)
    n_folds, alphas = search.get("cv", 5), search.get("alphas", 100)
    if not isinstance(n_folds, numbers.Integral) or n_folds < 2:
        raise ValueError(
            f"cv must be a whole number from 2 up, not {n_folds!r}; folds= takes labels"
        )
    as_alphas(alphas, "alphas")
    folds = fold_moments(open_source(request), int(n_folds), int(search.get("seed", 0)))
    warn_of_lost_targets(sum(fold.sums.n_lost for fold in folds.values()))
    return fit_cross_validated(folds, penalty, alphas)

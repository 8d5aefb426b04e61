"""Groups and windows must give what a fit of their own rows gives."""

import warnings

import numpy as np
from numpy.testing import assert_allclose

import linreg_fast as lf

KINDS = ["plain", "timestamps", "int64", "collinear", "outlier", "dummies", "float32", "own ones"]


def problem(kind, rng, n):
    """Features, a target, and whether to fit an intercept."""
    X = rng.standard_normal((n, int(rng.integers(2, 9))))
    y = X.sum(axis=1) + rng.standard_normal(n)
    if kind in ("timestamps", "own ones"):
        X[:, 0] = 1.8e12 + np.cumsum(rng.integers(1, 500, n))
    if kind == "own ones":
        X[:, 1] = 1
    elif kind == "int64":
        X = 1_800_000_000_000_000_001 + (X * 1000).astype(np.int64)
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    elif kind == "outlier":
        X[n // 3, 0] = y[n // 2] = 1e13
    elif kind == "dummies":
        X[:, 0], X[:, 1] = rng.random(n) < 0.05, np.arange(n) > n // 2
    elif kind == "float32":
        X = X.astype(np.float32)
        X = np.c_[X, X[:, 0] + X[:, 1]]
    return X, y, kind != "own ones" and rng.random() < 0.8


def weighting(kind, rng, n):
    return {
        None: {},
        "analytic": {"weights": rng.random(n) * (rng.random(n) > 0.1)},
        "wild": {"weights": 10.0 ** rng.uniform(-5, 5, n)},
        "frequency": {"weights": rng.integers(0, 4, n), "weights_type": "frequency"},
    }[kind]


def own_fit(X, y, rows, fit_intercept, options, min_nobs=None):
    """The count of the rows' observations, and their fit if there are enough."""
    options = {**options, "weights": options["weights"][rows]} if options else {}
    stats = lf.accumulate(X[rows], y[rows], missing="drop", **options)
    if stats.nobs < (min_nobs or X.shape[1] + fit_intercept):
        return stats.nobs, None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.AliasedWarning)
        return stats.nobs, stats.ols(fit_intercept=fit_intercept)


def assert_agrees(result, index, nobs, fit, errors=True):
    assert result.nobs[index] == nobs
    if fit is None:
        assert np.isnan([*result.params[index], *result.bse[index], result.rsquared[index]]).all()
        return
    if np.nansum(fit.vif) > 1e18:  # beyond the promised conditioning
        return
    expected = np.where(np.isin(fit.names, fit.aliased), np.nan, fit.params)
    noise = 1e-12 * np.nan_to_num(fit.bse)
    found = result.params[index]
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert not (abs(found - expected) > noise + 1e-8 * abs(expected)).any(), (found, expected)
    assert_allclose(result.rsquared[index], fit.rsquared, rtol=1e-8, atol=1e-14)
    size = max(fit.centered_tss, np.sum(fit.coef_standardized**2) * fit._moments.sums.weight)
    if errors and fit.ssr >= 1e-18 * size > 0:
        assert_allclose(result.bse[index], fit.bse, rtol=1e-8)

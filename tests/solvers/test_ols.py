"""Rank, the constant, and the two routes through the solve."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import X, a, conditioned, e, gaussian, i, repeat, y


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_float64_and_double_double_agree(monkeypatch, fit_intercept):
    stats = lf.accumulate(*gaussian(400, 37))
    first = stats.ols(fit_intercept=fit_intercept)
    monkeypatch.setattr("linreg_fast._solvers.ols.MAX_TRACE_PER_COLUMN", 0)
    second = stats.ols(fit_intercept=fit_intercept)
    assert_allclose(first.params, second.params, rtol=1e-15)
    assert_allclose(first.bse, second.bse, rtol=1e-13)


@pytest.mark.parametrize("condition", np.geomspace(3, 3e4, 13))
def test_both_sides_of_the_switch_between_them(condition):
    rng = np.random.default_rng(0)
    features = conditioned(rng, 100, 8, condition)
    target = rng.standard_normal(100)
    fit, truth = lf.ols(features, target), exact.fit(features, target)
    assert_allclose(fit.params, truth.params, rtol=1e-15)
    assert_allclose(fit.bse, truth.bse, rtol=1e-10)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("times", [1, 3000])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_rounded_total_is_aliased_at_any_row_count(dtype, times, fit_intercept):
    parts, target = gaussian(60, 3)
    parts = (parts + 20).astype(dtype)
    features = repeat(np.c_[parts, parts.sum(axis=1), parts[:, 0] ** 2], times)
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(features, repeat(target, times), fit_intercept=fit_intercept)
    assert fit.aliased == ["x3"]
    without = lf.ols(np.delete(features[:60], 3, axis=1), target, fit_intercept=fit_intercept)
    assert_allclose(np.delete(fit.coef, 3), without.coef, rtol=1e-12)


def test_a_merge_remembers_the_coarsest_dtype():
    parts, target = gaussian(60, 2)
    narrow = parts.astype(np.float32)
    features = np.c_[narrow, narrow.sum(axis=1)]
    wide = lf.accumulate(features.astype(float), target)
    assert wide.ols().aliased == []
    with pytest.warns(lf.AliasedWarning):
        assert (wide + lf.accumulate(features, target)).ols().aliased == ["x2"]


def test_timestamps_that_differ_by_a_few_units_in_the_last_place_are_kept():
    start = 1.8e15 + 40 * i
    features = np.c_[start, start + i % 2]
    exact.assert_accurate(lf.ols(features, y + e), exact.fit(features, y + e))


def test_more_columns_than_rows():
    features, target = gaussian(4, 9)
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(features, target)
    assert (fit.rank, fit.df_resid, len(fit.aliased)) == (4, 0, 6)
    assert_allclose(fit.predict(features), target, rtol=1e-14)


def test_a_single_row():
    with pytest.warns(lf.AliasedWarning):
        assert list(lf.ols([[3, 4]], [5]).params) == [5, 0, 0]
    assert lf.ols([2], [5], fit_intercept=False).params == [2.5]


def test_no_features():
    fit = lf.ols(X[:, :0], y)
    assert_allclose([*fit.params, *fit.bse], [y.mean(), y.std(ddof=1) / 60**0.5])
    assert fit.rsquared == 0
    assert_allclose(fit.predict(X[:2, :0]), y.mean())


@pytest.mark.parametrize(
    ("columns", "centred"),
    [
        (np.c_[a, np.eye(3)[i % 3]], True),
        (np.c_[a, np.full(60, 0.1)], True),
        (np.c_[a / 11, 1 - a / 11], True),
        (np.c_[a / 11, 1 - a / 11].astype(np.float32), True),
        (np.c_[a, np.eye(3)[i % 3, :2]], False),
        (1.8e12 + a, False),
    ],
)
def test_rsquared_is_centred_if_the_columns_span_a_constant(columns, centred):
    fit, truth = lf.ols(columns, y, fit_intercept=False), exact.fit(columns, y, fit_intercept=False)
    assert fit.rsquared == pytest.approx(1 - truth.ssr / (truth.tss if centred else y @ y))
    assert_allclose(fit.params, truth.params, rtol=1e-12)


def test_without_an_intercept_zeros_and_a_second_constant_are_aliased():
    features = np.c_[np.zeros(60), np.full(60, 2), a, np.full(60, 0.1)]
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(features, 3 + 2 * a, fit_intercept=False)
    assert fit.aliased == ["x0", "x3"]
    assert_allclose(fit.params, [0, 1.5, 2, 0], rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("times", [1, 200])
def test_a_column_that_is_constant_but_for_its_rounding_is_aliased(dtype, times):
    parts = np.random.default_rng(0).random((60, 5)).astype(dtype)
    total = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(set(total)) > 1
    features, target = repeat(np.c_[X.astype(dtype), total], times), repeat(y + e, times)
    with pytest.warns(lf.AliasedWarning, match="'x2'"):
        assert_allclose(lf.ols(features, target).params[:3], lf.ols(X, y + e).params)
    assert np.isnan(lf.ols_by(features, target, by=target * 0).params[0, 3])

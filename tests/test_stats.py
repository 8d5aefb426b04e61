import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import X, a, b, conditioned, e, gaussian, i, y


@pytest.mark.parametrize("weights", [None, 1 + i % 3])
def test_raw_sums_of_whole_numbers_are_exact(weights):
    stats = lf.accumulate(X, y, weights=weights)
    w = np.ones(60) if weights is None else weights
    assert np.array_equal(stats.sum_x, w @ X)
    assert stats.sum_y == w @ y
    assert np.array_equal(stats.sum_x2, w @ X**2)
    assert np.array_equal(stats.sum_xy, (w * y) @ X)
    assert np.array_equal(stats.xtx, w * X.T @ X)
    assert_allclose([*stats.mean_x, stats.mean_y], np.average(np.c_[X, y], 0, w), rtol=1e-15)


def test_covariance_and_correlation_have_y_last():
    rows, counts = np.c_[X, y + e], 1 + i % 3
    stats = lf.accumulate(X + 1e12, y + e)
    assert_allclose(stats.cov(), np.cov(rows.T), rtol=1e-13)
    assert_allclose(stats.cov(ddof=0), np.cov(rows.T, ddof=0), rtol=1e-13)
    assert_allclose(stats.corr(), np.corrcoef(rows.T), rtol=1e-13)
    counted = lf.accumulate(X, y + e, weights=counts, weights_type="frequency")
    assert_allclose(counted.cov(), np.cov(rows.T, fweights=counts), rtol=1e-13)


def test_what_is_not_defined_is_nan():
    corr = lf.accumulate(np.c_[a, np.ones(60)], np.c_[y, e]).corr()
    assert np.array_equal(np.isnan(corr), [[0, 1, 0, 0], [1] * 4, [0, 1, 0, 1], [0, 1, 1, 0]])


def test_adding_makes_a_new_object_and_updating_does_not():
    first, second = lf.accumulate(X[:20], y[:20]), lf.accumulate(X[20:], y[20:])
    total, alone, copied = first + second, sum([first]), copy.copy(first)
    assert first.update(X, y) is first
    assert [s.nobs for s in (first, second, total, alone, copied)] == [80, 40, 60, 20, 20]


@pytest.mark.parametrize("features", [[3, 0], [2], [], [4, 3, 2, 1, 0]])
def test_a_subset_is_the_fit_of_those_columns(features):
    rng = np.random.default_rng(0)
    columns, target = conditioned(rng, 200, 5, 1e7) + 3, rng.standard_normal(200)
    stats = lf.accumulate(columns, target)
    exact.assert_accurate(stats.ols(features), exact.fit(columns[:, features], target))
    assert stats.ols([f"x{j}" for j in features]).names[1:] == [f"x{j}" for j in features]


@pytest.mark.parametrize("features", [["c"], [2], [-1], ["x0", 0], [True, False]])
def test_a_bad_subset_is_refused(features):
    with pytest.raises(lf.DataError, match=r"no such feature|more than once"):
        lf.accumulate(X, y).ols(features)


def test_named_columns_are_matched_at_update_and_merge():
    data = {"a": a, "b": b, "y": y + e, "z": e, "w": 1 + i % 3}
    head, tail = ({k: v[rows] for k, v in data.items()} for rows in (i < 25, i >= 25))
    options = {"weights": "w", "weights_type": "frequency"}
    whole = lf.ols(["a", "b"], ["y", "z"], data=data, **options)
    first = lf.accumulate(["a", "b"], ["y", "z"], data=head, **options)
    merged = first + lf.accumulate(["b", "a"], ["z", "y"], data=tail, **options)
    for stats in merged, copy.copy(first).update(data=tail), first.update(["b", "a"], data=tail):
        assert_allclose(stats.ols().params, whole.params, rtol=1e-14)
        assert_allclose(stats.ols().bse, whole.bse, rtol=1e-14)


def test_different_columns_do_not_merge():
    data = {"a": a, "b": b, "y": y}
    with pytest.raises(lf.DataError, match="expected the features 'a', but got 'b'"):
        lf.accumulate("a", "y", data=data) + lf.accumulate("b", "y", data=data)
    with pytest.raises(lf.DataError, match="expected 2 feature column"):
        lf.accumulate(X, y) + lf.accumulate(*gaussian(5, 3))
    with pytest.raises(TypeError):
        lf.accumulate(X, y) + 1


def test_an_update_drops_rows_if_the_first_rows_did():
    stats = lf.accumulate(X, y, missing="drop").update([[1, np.nan]], [2])
    assert (stats.nobs, stats.n_dropped) == (60, 1)


def test_empty_statistics_say_so():
    assert repr(lf.SufficientStats()) == "SufficientStats (empty)"
    assert repr(lf.accumulate(X, y)) == "SufficientStats of 60 rows: 'y' on 'x0', 'x1'"
    with pytest.raises(lf.DataError, match="no rows"):
        lf.SufficientStats().ols()

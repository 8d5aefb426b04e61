"""Worked examples, and awkward inputs that other regression libraries have got wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import (
    BASE,
    LAYOUTS,
    NOISY,
    NOISY_BSE,
    STUDY,
    STUDY_FEATURES,
    X,
    a,
    b,
    e,
    i,
    repeat,
    y,
)

pytestmark = pytest.mark.usefixtures("kernel")

# Sixty rows take the exact kernel. With noise, 300,000 take the fast one.
SIZES = [1, 5000]
sizes = pytest.mark.parametrize("times", SIZES)


def fit_repeated(features, target, times, weights=None, **options):
    weights = None if weights is None else repeat(weights, times)
    return lf.ols(repeat(features, times), repeat(target, times), weights=weights, **options)


def assert_noisy(fit, times=1):
    assert_allclose(fit.params[:3], NOISY, rtol=0, atol=1e-10)
    assert fit.df_resid == 60 * times - 3
    assert_allclose(fit.bse[:3], NOISY_BSE * np.sqrt(57 / fit.df_resid), rtol=1e-8)


def test_trades_and_fails():
    stats = lf.accumulate([8, 10, 12, 14, 16], [70, 85, 92, 110, 118])
    fit = stats.ols()
    assert_allclose([*fit.params, fit.ssr, *fit.predict([13])], [22.4, 6.05, 23.9, 101.05], 1e-15)
    assert fit.rsquared == pytest.approx(1 - 23.9 / 1488, rel=1e-15)
    assert (stats.sum_xy, stats.sum_x2) == ([5942], [760])


def test_hours_and_marks():
    stats = lf.accumulate([2, 4, 6, 8, 10], [40, 50, 65, 70, 85])
    fit = stats.ols()
    assert [*fit.params, fit.ssr, fit.rmse, *fit.predict([7])] == [29, 5.5, 20, 2, 67.5]
    assert_allclose([fit.rsquared, stats.corr()[0, 1]], [0.98374, 0.99184], atol=5e-6)
    assert (stats.sum_xy, stats.sum_x2) == ([2080], [220])


def test_three_predictors_of_marks():
    fit = lf.ols(STUDY_FEATURES, "marks", data=STUDY)
    assert fit.names == ["Intercept", *STUDY_FEATURES]
    assert_allclose(fit.params, [-69.3450636, -1.5078128, 0.8656411, 1.0865575], atol=5e-8)
    assert_allclose(fit.bse, [13.7435267, 0.9949220, 0.1842952, 0.2140839], atol=5e-8)
    assert fit.rsquared == pytest.approx(0.9990402, abs=5e-8)


OFFSETS = {
    "timestamps": (1_800_000_000_000 + 250.0 * i, 5 + i / 2, [5 - 3.6e9, 0.002]),
    "int64": (1_800_000_000_000_000_001 + 3 * i, 5 + 6 * i, [-3.6e18, 2]),
    "float32": ((X + np.array([4096, 0])).astype("f4"), y.astype("f4"), [-8189, 2, -1]),
    "int32": ((50_000 + 1000 * i).astype("i4"), (150_007 + 3000 * i).astype("i4"), [7, 3]),
    "int8": (X.astype("i1"), y.astype("i1"), BASE),
    "float16": (X.astype("f2"), y.astype("f2"), BASE),
}


@sizes
@pytest.mark.parametrize("case", OFFSETS)
def test_offsets_and_narrow_dtypes(case, times, passes):
    features, target, answer = OFFSETS[case]
    fit = fit_repeated(features, target, times)
    assert_allclose(fit.params, answer, rtol=1e-15)
    assert fit.rank == len(answer)
    noisy = target + e * np.std(target)
    truth = exact.fit(features, noisy, np.full(60, times), n_obs=60 * times)
    exact.assert_accurate(fit_repeated(features, noisy, times), truth)
    assert passes == ["exact", "exact" if times == 1 else "fast"]


@sizes
def test_units_do_not_change_t_values(times):
    fit = fit_repeated(X * [2.0**30, 2.0**-30], y + e, times)
    t_values = NOISY / NOISY_BSE * np.sqrt(fit.df_resid / 57)
    assert_allclose(fit.params / fit.bse, t_values, rtol=1e-8)


@sizes
@pytest.mark.parametrize(("power", "too"), [(600, "large"), (-600, "small"), (-500, "small")])
def test_values_whose_squares_leave_float64_are_refused(power, too, times):
    with pytest.raises(lf.DataError, match=f"column '.*' .* is too {too}.*rescale"):
        fit_repeated(X * 2.0**power, (y + e) * 2.0**power, times)


@sizes
@pytest.mark.parametrize("x_power", [-395, 395])
@pytest.mark.parametrize("y_power", [-395, 395])
@pytest.mark.parametrize("noise", [1, 2.0**-20])
def test_values_near_those_limits_are_fitted(x_power, y_power, noise, times):
    fit = fit_repeated(X * 2.0**x_power, (y + noise * e) * 2.0**y_power, times)
    plain = fit_repeated(X, y + noise * e, times)
    assert_allclose(fit.coef * 2.0 ** (x_power - y_power), plain.coef, rtol=1e-12)
    assert_allclose(fit.bse[1:] * 2.0 ** (x_power - y_power), plain.bse[1:], rtol=1e-9)


@sizes
def test_a_shifted_copy_of_a_column_is_aliased(times):
    with pytest.warns(lf.AliasedWarning, match="'x2'") as caught:
        fit = fit_repeated(np.c_[X, a + 0.1], y + e, times)
    assert [warning.filename for warning in caught] == [__file__]
    assert (fit.aliased, fit.rank, fit.params[3]) == (["x2"], 3, 0)
    assert np.isnan(fit.bse[3])
    assert_noisy(fit, times)


@sizes
def test_a_full_set_of_indicators_is_aliased(times):
    features = np.c_[a, np.eye(3)[i % 3]]
    target = 3 + 2 * a + i % 3
    with pytest.warns(lf.AliasedWarning, match="'x3'"):
        fit = fit_repeated(features, target, times)
    assert fit.aliased == ["x3"]
    assert_allclose(fit.predict(features), target, rtol=1e-15)


@pytest.mark.parametrize("times", [1, 2, 7, 70, 5000])
@pytest.mark.parametrize("n_chunks", [1, 3, 17])
@pytest.mark.parametrize("weight", [None, 0.3])
def test_a_constant_column_is_always_aliased(times, n_chunks, weight):
    rows = repeat(np.c_[X, np.full(60, 0.1), y, y + e], times)
    for target, answer in (3, BASE), (4, NOISY):
        stats = lf.SufficientStats()
        for chunk in np.array_split(rows, n_chunks):
            weights = weight and np.full(len(chunk), weight)
            stats.update(chunk[:, :3], chunk[:, target], weights=weights)
        with pytest.warns(lf.AliasedWarning, match="'x2'"):
            assert_allclose(stats.ols().params, [*answer, 0], rtol=0, atol=1e-10)


@sizes
def test_a_constant_target(times):
    fit = fit_repeated(X, np.full(60, 0.1), times)
    assert [*fit.params, fit.ssr] == [0.1, 0, 0, 0]
    assert np.isnan(fit.rsquared)


def test_no_spare_rows():
    fit = lf.ols([2, 6], [1, 9])
    assert list(fit.params) == [-3, 2]
    assert np.isnan(fit.bse).all()


@sizes
def test_a_nearly_perfect_fit_keeps_its_standard_errors(times):
    fit = fit_repeated(X, y + 2.0**-30 * e, times)
    assert_allclose(fit.bse * 2.0**30, NOISY_BSE * np.sqrt(57 / fit.df_resid), rtol=1e-8)


@sizes
def test_rows_of_weight_zero_are_not_observations(times):
    fit = fit_repeated(X, y + e, times, weights=i % 3)
    assert (fit.df_resid, fit.n_dropped) == (40 * times - 3, 0)
    assert_allclose(fit.params, [3.0109316048, 1.9921221710, -0.9954424501], rtol=0, atol=1e-10)
    errors = [0.1466035985, 0.0178864060, 0.0156018805]
    assert_allclose(fit.bse * np.sqrt(fit.df_resid / 37), errors, rtol=1e-8)


@sizes
def test_frequency_weights_give_what_repeated_rows_give(times):
    counts = 1 + i % 3
    fit = fit_repeated(X, y + e, times, weights=counts, weights_type="frequency")
    plain = fit_repeated(X.repeat(counts, axis=0), (y + e).repeat(counts), times)
    assert fit.df_resid == 120 * times - 3
    for name in "params", "bse", "ssr", "rsquared", "rmse", "nobs":
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-11)


@sizes
def test_no_intercept(times):
    fit = fit_repeated(np.arange(1, 5), np.array([11, 10, 12, 11]), times, fit_intercept=False)
    assert (fit.names, fit.intercept) == (["x0"], 0)
    assert_allclose([*fit.params, fit.rsquared], [3.7, 0.8450617284], rtol=1e-10)


@sizes
def test_an_own_column_of_ones_gives_the_centred_rsquared(times):
    fit = fit_repeated(np.c_[np.ones(60), X], y + e, times, fit_intercept=False)
    assert_noisy(fit, times)
    assert fit.rsquared == pytest.approx(lf.ols(X, y + e).rsquared, rel=1e-13)


@sizes
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("column", "name"), [(1, "x1"), (2, "y")])
@pytest.mark.parametrize("first", [0, 1], ids=["two features", "one feature"])
def test_a_bad_value_in_the_last_row_is_named(times, value, column, name, first):
    rows = repeat(np.c_[X, y + e], times)
    rows[-1, column] = value
    name = "x0" if first and name == "x1" else name
    cause = "missing value" if np.isnan(value) else "infinite value"
    with pytest.raises(lf.DataError, match=f"{cause}.*'{name}', row {60 * times - 1}"):
        lf.ols(rows[:, first:2].copy(), rows[:, 2].copy())


def test_dropped_rows():
    fit = lf.ols([1, 2, 3, 50, None], [4, 7, 10, None, -20], missing="drop")
    assert (fit.nobs, fit.n_dropped) == (3, 2)
    assert_allclose(fit.params, [1, 3], rtol=1e-15)


@sizes
@pytest.mark.parametrize("dtype", [float, int])
def test_masked_values_are_missing(times, dtype):
    masked = np.ma.masked_equal(np.where(i % 10 == 9, -9999, y).astype(dtype), -9999)
    with pytest.raises(lf.DataError, match=r"missing value.*'y', row 9;"):
        fit_repeated(X, masked, times)
    fit = fit_repeated(X, masked, times, missing="drop")
    assert (fit.nobs, fit.n_dropped) == (54 * times, 6 * times)
    assert_allclose(fit.params, BASE, rtol=1e-15)
    noisy, kept = fit_repeated(X, masked + e, times, missing="drop"), i % 10 != 9
    assert_allclose(noisy.params, exact.fit(X[kept], (y + e)[kept]).params, rtol=1e-12)


@sizes
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout, times):
    features, target, noisy = (LAYOUTS[layout](repeat(v, times)) for v in (X, y, y + e))
    assert_allclose(lf.ols(features, target).params, BASE, rtol=1e-15)
    assert_noisy(lf.ols(features, noisy), times)


@sizes
def test_a_read_only_memmap_of_packed_records(tmp_path, times):
    records = np.zeros(60, [("flag", "?"), ("a", ">f8"), ("b", "i2"), ("y", "f4")])
    records["a"], records["b"], records["y"] = a, b, y + e
    np.save(tmp_path / "rows.npy", repeat(records, times))
    assert_noisy(lf.ols(["a", "b"], "y", data=np.load(tmp_path / "rows.npy", "r")), times)


def test_tiny_chunks():
    stats = lf.SufficientStats() + lf.SufficientStats()
    for rows in np.split(i, np.cumsum([0, 1, 0, 2, 57])):
        stats.update(X[rows], (y + e)[rows])
    assert_noisy(stats.ols())


def test_statistics_added_to_themselves_26_times():
    stats = lf.accumulate(X, y + e)
    for _ in range(26):
        stats = stats + stats
    assert stats.nobs == 60 * 2**26
    assert_noisy(stats.ols(), 2**26)


def test_named_columns_are_matched_at_predict():
    fit = lf.ols(["a", "b"], "y", data={"a": a, "b": b, "y": y})
    assert fit.predict({"b": [1], "a": [10]}) == [22]

import datetime
import tracemalloc

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from statsmodels.regression.rolling import RollingOLS

import linreg_fast as lf
from catalogue import BASE, X, e, gaussian, i, y
from kernels import each_kernel
from linreg_fast._native.records import rolling
from many.oracle import KINDS, assert_agrees, own_fit, problem, weighting
from tuning import tune

N = 120


def in_small_pieces(patch, size):
    tune(patch, BATCH_VALUES=size)
    patch.setattr("linreg_fast._passes.windows.roller.PIECE_VALUES", size // 2 * 3)
    patch.setattr("linreg_fast._passes.windows.roller.TASK_VALUES", size * 3)


@pytest.mark.every_kernel
@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from(["rows", "rows", "time", "expanding", "halflife", "halflife in time"]),
    st.sampled_from([1, 2, 11, 16, 30, 200]),
    st.sampled_from([None, None, "analytic", "wild", "frequency"]),
    st.sampled_from([1, 1, 3]),
    st.sampled_from([70, 300, 10**9]),
)
def test_each_window_is_the_exact_fit_of_its_rows(seed, kind, mode, size, weights, n_groups, piece):
    rng = np.random.default_rng(seed)
    features, target, intercept = problem(kind, rng, N)
    target[rng.random(N) < 0.1] = target[70 : 70 + rng.integers(0, 25)] = np.nan
    by, time = rng.integers(0, n_groups, N), np.cumsum(rng.integers(0, 3, N))
    fading = mode.startswith("halflife")
    options = weighting(weights, rng, N)
    dates = np.datetime64("2027-01-01") + time.astype("m8[D]")
    window = {
        "rows": {"window": size},
        "time": {"window": f"{size}D", "time": dates},
        "expanding": {"time": time},
        "halflife": {"halflife": size + 4},
        "halflife in time": {"halflife": size + 4.0, "time": time},
    }[mode]
    labels = by if n_groups > 1 else None
    arguments = {"by": labels, "fit_intercept": intercept, "missing": "drop", **window, **options}
    with pytest.MonkeyPatch.context() as patch:
        in_small_pieces(patch, piece)
        results = [lf.rolling_ols(features, target, **arguments) for _ in each_kernel()]
    truths = []
    for row in range(N):
        rows = np.flatnonzero(by[: row + 1] == by[row])
        earlier = rows[time[rows] < time[row]] if "time" in window else rows[:-1]
        age = time[row] - time[rows] if "time" in mode else np.arange(len(rows))[::-1]
        warming, fade = mode == "rows" and len(rows) < size, 2.0 ** (-age / (size + 4))
        rows = {"rows": rows[-size:], "time": rows[time[rows] > time[row] - size]}.get(mode, rows)
        nobs, truth = own_fit(features, target, rows, intercept, options, fade if fading else None)
        truths.append(None if warming or (mode == "rows" and nobs < size / 2) else truth)
        before = truths[earlier[-1]] if len(earlier) else None
        for fits in results:
            assert_agrees(fits, row, nobs, truths[row])
            expected = before.predict(features[row]) if before else np.nan
            assert_allclose(fits.forecast[row], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("value", [1e11, 1e13, 1e100])
def test_an_outlier_leaves_no_trace(value):
    features = X.copy()
    features[15, 0] = value
    assert_allclose(lf.rolling_ols(features, y, window=8).params[23:], [BASE] * 37, rtol=1e-14)


@pytest.mark.usefixtures("kernel")
def test_a_faraway_row_of_tiny_weight_costs_no_digits():
    features, target = gaussian(N, 2)
    weights = np.ones(N)
    features[9::10], target[9::10], weights[9::10] = 1e15, -1e15, 1e-31
    fits = lf.rolling_ols(features, target, window=10, weights=weights)
    for row in range(9, N):
        rows = slice(row - 9, row + 1)
        assert_agrees(fits, row, *own_fit(features, target, rows, True, {"weights": weights}))


def test_a_gap():
    target = np.where((i >= 20) & (i < 30), np.nan, y)
    fits = lf.rolling_ols(X, target, window=8, min_nobs=8, missing="drop")
    known = ((i >= 7) & (i < 20)) | (i >= 37)
    assert_allclose(fits.params, np.where(known[:, None], BASE, np.nan), rtol=1e-14)
    assert fits.forecast[20] == pytest.approx(y[20])


def test_warming_up():
    x = np.arange(5)
    assert_allclose(lf.rolling_ols(x, x**2, window=2).params[:, 1], [np.nan, 1, 3, 5, 7])
    assert np.isnan(lf.rolling_ols(x, x**2, window=9).params).all()


def test_each_target_has_its_own_gaps():
    fits = lf.rolling_ols(X, np.c_[y, np.where(i == 30, np.nan, y)], window=8, missing="drop")
    assert_allclose(fits.params[7:], np.broadcast_to(np.c_[BASE, BASE], (53, 3, 2)), rtol=1e-14)
    assert fits.nobs[29:39].T.tolist() == [[8] * 10, [8] + [7] * 8 + [8]]
    assert fits.to_frame()["y1", "params"].shape == (60, 3)
    assert fits.conf_int().shape == (60, 3, 2, 2)


@pytest.mark.parametrize("feature", ["noise", "trend"])
def test_errors_under_fading_weights_are_the_spread_of_the_estimates(feature):
    rng, n_series, length = np.random.default_rng(0), 1500, 500
    series, step = np.divmod(np.arange(n_series * length), length)
    x = rng.standard_normal(len(step)) if feature == "noise" else step
    fits = lf.rolling_ols(x, 1 + 2 * x + rng.standard_normal(len(x)), halflife=50, by=series)
    last = step == length - 1
    assert_allclose(fits.bse[last].mean(axis=0), fits.params[last].std(axis=0), rtol=0.05)


@pytest.mark.parametrize("window", [{"halflife": "1D"}, {"window": "3D"}, {"window": 70}, {}])
@pytest.mark.parametrize("piece", [200, 10**9])
def test_a_forecast_uses_no_row_of_its_own_time(window, piece, monkeypatch):
    in_small_pieces(monkeypatch, piece)
    rng, day = np.random.default_rng(0), np.arange(2000) // 50
    x, shocks = rng.standard_normal(2000), rng.standard_normal(40)[day]
    forecasts = [
        lf.rolling_ols(x, target, time=day.astype("M8[D]"), **window).forecast
        for target in (shocks, shocks + 9 * (day >= 20))
    ]
    assert np.array_equal(*(each[day <= 20] for each in forecasts), equal_nan=True)
    assert np.isnan(forecasts[0][day == 0]).all()
    assert np.isfinite(forecasts[0][day >= 2]).all()
    assert np.corrcoef(forecasts[0][day >= 2], shocks[day >= 2])[0, 1] < 0.3


def test_what_has_faded_away_is_no_longer_estimated():
    features, target = gaussian(3000, 2)
    features[100:, 1] = 0
    fits = lf.rolling_ols(features, target, halflife=2)
    assert np.isnan(fits.params[-1]).tolist() == [False, False, True]
    time = np.arange(3000.0) + 1e6 * (np.arange(3000) >= 50)
    later = lf.rolling_ols(features, target, halflife=2.0, time=time)
    assert_allclose(
        later.params[60], lf.rolling_ols(features[50:], target[50:], halflife=2).params[10]
    )


@pytest.mark.parametrize(
    ("window", "time"),
    [
        ("1w 1D", i.astype("M8[D]")),
        ("7.5d", i.astype("M8[D]").astype("M8[ns]")),
        (datetime.timedelta(hours=8), i.astype("M8[h]")),
        (np.timedelta64(8, "ns"), i.astype("m8[ns]")),
        ("8min", i.astype("M8[m]").astype(str)),
        ("8D", [datetime.date(2027, 1, 1) + datetime.timedelta(int(k)) for k in i]),
        (8.0, i),
        (7.5, i + 2**62),
        (2.0, i / 4),
        (0.8, i / 10),
        (8, i.astype("M8[Y]")),
    ],
)
def test_periods_may_be_spelled_in_many_ways(window, time):
    fits = lf.rolling_ols(X, y + e, window=window, time=time)
    assert_allclose(fits.params[7:], lf.rolling_ols(X, y + e, window=8).params[7:], rtol=1e-13)


@pytest.mark.parametrize("window", [5.0, None])
@pytest.mark.parametrize("row", [1, 35, 59])
def test_unsorted_times_are_an_error(monkeypatch, window, row):
    in_small_pieces(monkeypatch, 15)
    with pytest.raises(lf.DataError, match=f"must not decrease, but it does in row {row};"):
        lf.rolling_ols(X, y, window=window, time=np.where(i == row, i - 2, i))
    assert len(lf.rolling_ols(X, y, window=window, time=i % 30, by=i // 30)) == 60


def test_rows_without_a_label_or_time_are_in_no_window():
    by, time = np.where(i == 20, None, "g"), np.where(i == 40, np.nan, i)
    fits = lf.rolling_ols(X, y + e, window=9.0, by=by, time=time, missing="drop")
    kept = ~np.isin(i, [20, 40])
    alone = lf.rolling_ols(X[kept], (y + e)[kept], window=9.0, time=i[kept])
    assert_allclose(fits.forecast[kept], alone.forecast)
    assert np.isnan(fits.params[~kept]).all()
    assert fits.by[0].tolist() == by.tolist()
    assert fits.time.tolist()[39:42] == [39, None, 41]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "window must be a positive"),
        ({"window": "1M", "time": i.astype("M8[D]")}, "window must be a positive"),
        ({"window": 2.5}, "must be an integer"),
        ({"window": "3D"}, "needs time="),
        ({"window": "3D", "time": i}, "needs time= with dates"),
        ({"window": 5, "time": i}, "could count rows or time"),
        ({"window": 5, "halflife": 5}, "not both"),
        ({"window": "3D", "time": ["soon"] * 60}, "ISO 8601"),
        ({"window": "3D", "time": ["20270101"] * 60}, "holds '20270101'"),
        ({"window": 5, "min_nobs": 6}, "can never hold"),
        ({"min_nobs": 0}, "min_nobs must be"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lf.rolling_ols(X, y, **options)


@pytest.mark.parametrize("options", [{"window": 250}, {}, {"halflife": 30}])
def test_any_thread_count_gives_the_same_bits(options):
    features, target = gaussian(100_000, 3)
    first, second = (lf.rolling_ols(features, target, n_threads=n, **options) for n in (1, 3))
    assert np.array_equal(first.bse, second.bse, equal_nan=True)
    assert np.array_equal(first.forecast, second.forecast, equal_nan=True)


def test_memory_beyond_the_outputs_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr("linreg_fast._passes.windows.roller.PIECE_VALUES", 20_000)
    features, target = gaussian(1_000_000, 1)
    tracemalloc.start()
    try:
        fits = lf.rolling_ols(features, target, window=50, n_threads=1)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak - kept < 4 * len(fits)


def test_the_frame_keeps_the_index_of_its_input():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": X[:, 0], "y": y}, index=i[::-1])
    for fits in lf.rolling_ols("x", "y", data=frame), lf.rolling_ols(frame[["x"]], frame.y):
        assert fits.to_frame().index.equals(frame.index)


def test_a_long_window_can_be_stopped_before_it_is_done(monkeypatch):
    calls = []

    def checkpoint():
        calls.append(1)
        raise KeyboardInterrupt

    monkeypatch.setattr("linreg_fast._core.threads._carry_on", checkpoint)
    with pytest.raises(KeyboardInterrupt):
        lf.rolling_ols(*gaussian(2000, 100), window=1000, n_threads=1)
    assert calls == [1]


@pytest.mark.parametrize("expanding", [False, True])
def test_the_first_windows_and_their_tests_are_those_of_statsmodels(expanding):
    features, target = gaussian(120, 2)
    target[[5, 70]] = np.nan
    options = {"window": 40, "min_nobs": 12, "expanding": expanding}
    fits = lf.rolling_ols(features, target, missing="drop", **options)
    peer = RollingOLS(target, np.c_[np.ones(120), features], **options).fit(use_t=True)
    assert np.isnan(fits.params[:, 0]).sum() == (12 if expanding else 39)
    for name in "params", "bse", "tvalues":
        assert_allclose(getattr(fits, name), getattr(peer, name), rtol=1e-8)
    expected = 2 * scipy.stats.t.sf(abs(peer.tvalues), peer.df_resid[:, None])
    assert_allclose(fits.pvalues, expected, rtol=1e-6)


def test_each_group_expands_until_its_window_is_full():
    features, target = gaussian(90, 2)
    features += 1e12
    by = np.arange(90) % 3
    fits = lf.rolling_ols(features, target, by=by, window=12, min_nobs=3, expanding=True)
    for row in range(90):
        rows = slice(max(row - 33, row % 3), row + 1, 3)
        assert_agrees(fits, row, *own_fit(features, target, rows, True, {}))
    with pytest.raises(ValueError, match="expanding must be one of"):
        lf.rolling_ols(features, target, window=12, expanding=60)


def test_fading_pvalues_agree_with_the_intervals():
    fits = lf.rolling_ols(*gaussian(50, 2), halflife=5)
    assert_allclose(abs(fits.conf_int(fits.pvalues[20, 0])[20, 0]).min(), 0, atol=1e-7)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("window", "n_groups"), [(1, 1), (2, 1), (9, 1), (9, 2), (16, 1)])
def test_steady_stretches_give_the_exact_fits_too(monkeypatch, kind, window, n_groups):
    """Tasks are long enough for a window in each lane. One has a gap, and takes the other path."""
    rng, n = np.random.default_rng(window), 700
    features, target, intercept = problem(kind, rng, n)
    target[450] = np.nan
    size = rolling.window_record_size(features.shape[1], 1)
    monkeypatch.setattr("linreg_fast._passes.windows.roller.TASK_VALUES", size * (8 * window + 5))
    by = np.arange(n) % n_groups
    options = {"window": window, "by": by, "fit_intercept": intercept, "missing": "drop"}
    fits = lf.rolling_ols(features, target, **options)
    for row in range(window * n_groups, n - n_groups, 13):
        rows = np.arange(row, -1, -n_groups)[:window][::-1]
        nobs, truth = own_fit(features, target, rows, intercept, {}, None)
        assert_agrees(fits, row, nobs, truth)
        expected = truth.predict(features[row + n_groups]) if truth else np.nan
        assert_allclose(fits.forecast[row + n_groups], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("n_features", [0, 1, 2, 7])
def test_a_long_series_is_the_same_with_weights_of_one(n_features):
    """Weights keep a stretch from counting as steady. An outlier must leave no trace in either."""
    rng, n = np.random.default_rng(0), 30_011
    features, targets = rng.standard_normal((n, n_features)) + 1e6, rng.standard_normal((n, 2))
    features[20_000] = targets[25_000] = 1e40
    fits = lf.rolling_ols(features, targets, window=50)
    others = lf.rolling_ols(features, targets, window=50, weights=np.ones(n))
    usual = np.r_[:20_000, 20_051:25_000, 25_051:n]
    for name in "params", "bse", "rsquared", "nobs", "forecast":
        ours, theirs = getattr(fits, name)[usual], getattr(others, name)[usual]
        assert_allclose(ours, theirs, rtol=1e-12, atol=1e-20)


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_row_of_no_weight_has_no_forecast_if_its_features_have_no_value(missing):
    rng = np.random.default_rng(0)
    data = {"y": rng.random(30), "x": rng.random(30), "g": list("ab" * 15), "w": np.ones(30)}
    data["w"][[20, 22, 24]], data["g"][20], data["x"][22] = 0, "new", -1
    options = {"data": data, "weights": "w", "window": 12, "missing": missing}
    fits = lf.rolling_ols("y ~ np.log(x) + g", **options)
    assert np.isnan(fits.forecast[20:25]).tolist() == [True, False, True, False, False]
    assert fits.nobs[-1] == 9
    for name in "wy" * (missing == "raise"):
        data[name][5] = np.nan
        with pytest.raises(lf.DataError, match=r"missing value.*row 5"):
            lf.rolling_ols("y ~ np.log(x) + g", **options)
        data[name][5] = 1

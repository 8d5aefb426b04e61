import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import X, a, b, e, i, y
from effects.panels import feols


def series(n=400, seed=0):
    rng = np.random.default_rng(seed)
    smooth = pd.DataFrame(rng.standard_normal((n, 4))).ewm(halflife=3).mean().to_numpy()
    return smooth[:, :3], smooth @ [1, -1, 2, 1], rng.uniform(0.5, 2, n)


def test_the_known_answer():
    target = 3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4
    fit = lf.ols(X, target, cov_type="HAC", maxlags=3)
    assert_allclose(fit.coef, [1.9960512246, -0.9956655858], rtol=1e-10)
    assert_allclose(fit.bse[1:], [0.0203878346, 0.0186917251], rtol=3e-9)


@pytest.mark.parametrize("lags", [None, 0, 1, 7, 399])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
def test_newey_west_is_that_of_statsmodels(lags, weighted, intercept):
    features, target, w = series()
    options = {"weights": w if weighted else None, "fit_intercept": intercept, "maxlags": lags}
    fit = lf.ols(features, target, cov_type="HAC", **options)
    assert fit.maxlags == (5 if lags is None else lags)
    peer = sm.WLS(
        target, sm.add_constant(features) if intercept else features, w if weighted else 1
    )
    peer = peer.fit(cov_type="HAC", cov_kwds={"maxlags": fit.maxlags}, use_t=True)
    assert_allclose(fit.cov_params(), peer.cov_params(), rtol=1e-8)
    assert_allclose(fit.conf_int(), peer.conf_int(), rtol=1e-8)
    assert_allclose([fit.fvalue, fit.f_pvalue], [peer.fvalue, peer.f_pvalue], rtol=1e-7)


@pytest.mark.usefixtures("kernel")
@given(st.integers(0, 2**32), st.integers(0, 25), st.lists(st.integers(0, 40), max_size=12))
def test_newey_west_is_exact_across_any_borders_gaps_and_offsets(seed, lags, cuts):
    rng, (features, target, w) = np.random.default_rng(seed), series(40, seed)
    features, w = features[:, :2] + np.array([1e9, 0]), np.round(4 * w) * (rng.random(40) > 0.1)
    targets = np.c_[target + 1e8, -2 * target]
    frame = pd.DataFrame(np.c_[features, targets, w], columns=list("abyzw"))
    frame.loc[rng.integers(40), "b"] = np.nan
    chunks = [frame.iloc[rows] for rows in np.split(np.arange(40), sorted(cuts))]
    options = {"weights": "w", "missing": "drop", "cov_type": "HAC", "maxlags": lags}
    fit = lf.ols("y + z ~ a + b", data=chunks, **options)

    kept = frame.dropna().query("w > 0").to_numpy()
    design = exact.fractions(np.c_[np.ones(len(kept)), kept[:, :2]])
    gaps = abs(np.subtract.outer(*[np.arange(len(kept))] * 2))
    for t in range(2):
        truth = exact.fit(kept[:, :2], kept[:, 2 + t], kept[:, 4])
        residuals = exact.fractions(kept[:, 2 + t]) - design @ truth.exact_params
        pulls = (
            design @ truth.inverse * (residuals * exact.fractions(kept[:, 4]))[:, None]
        ).astype(float)
        expected = np.diag(pulls.T @ np.maximum(1 - gaps / (lags + 1), 0) @ pulls)
        assert_allclose(fit.bse[:, t] ** 2, expected, rtol=1e-9)


def test_long_series_give_the_same_bits_on_any_threads():
    features, target, _ = series(200_000)
    fits = [lf.ols(features, target, cov_type="HAC", n_threads=n) for n in (1, 3)]
    assert np.array_equal(fits[0].bse, fits[1].bse)
    peer = sm.OLS(target, sm.add_constant(features)).fit(cov_type="HAC", cov_kwds={"maxlags": 21})
    assert_allclose(fits[0].bse, peer.bse, rtol=1e-10)


def test_no_lags_give_hc0_also_for_a_row_of_leverage_one():
    features = np.c_[X, i == 7]
    found, expected = (
        lf.ols(features, y + e, weights=1 + i % 3, **options)
        for options in ({"cov_type": "HAC", "maxlags": 0}, {"cov_type": "HC0"})
    )
    assert_allclose(found.cov_params(), expected.cov_params(), rtol=1e-9)


def test_newey_west_with_effects_is_that_of_dummies():
    data = {"a": a, "y": y + e, "f": i % 6, "t": i // 12}
    formulas = "y ~ a | f + t", "y ~ C(f) + C(t) + a"
    options = {"data": {**data, "row": i}, "cov_type": "HAC", "maxlags": 4, "time": "row"}
    found, expected = (lf.ols(f, **options).bse[-1] for f in formulas)
    assert found == pytest.approx(expected, rel=1e-10)


@pytest.fixture(scope="module")
def panel():
    rng, (features, target, w) = np.random.default_rng(1), series(900)
    frame = pd.DataFrame({"u": features[:, 0], "v": features[:, 1], "y": target, "w": w})
    frame["year"], frame["firm"] = np.divmod(np.arange(900), 30)
    return frame[frame.year != 11].sample(frac=0.9, random_state=rng)


@pytest.mark.parametrize("lags", [None, 0, 4])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["", "| firm", "| firm + year"])
def test_driscoll_kraay_is_that_of_pyfixest(panel, effects, weights, lags):
    formula, chunks = f"y ~ u + v {effects}", [panel[:100], panel[100:101], panel[101:]]
    fit = lf.ols(formula, data=chunks, weights=weights, cov_type="DK", time="year", maxlags=lags)
    names = {"time_id": "year", "panel_id": "firm", "lag": 2 if lags is None else lags}
    peer = feols(formula, panel, weights=weights, vcov="DK", vcov_kwargs=names)
    assert_allclose(fit.bse, peer.se(), rtol=1e-6)
    assert_allclose(fit.conf_int(), peer.confint(), rtol=1e-6)
    assert f"Driscoll-Kraay ({names['lag']} lags)" in str(fit.summary())


def test_driscoll_kraay_takes_dates_arrays_offsets_and_counts(panel):
    expected = lf.ols("y ~ u", data=pd.concat([panel] * 2), cov_type="DK", time="year")
    dates = np.datetime64("2000-01-01") + panel.year.to_numpy().astype("m8[D]")
    twice = np.full(len(panel), 2)
    options = {"weights": twice, "weights_type": "frequency", "cov_type": "DK", "time": dates}
    fit = lf.ols(panel.u.to_numpy() + 1e4, panel.y, **options)
    assert fit.bse[1] == pytest.approx(expected.bse[1], rel=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "DK"}, "pass time="),
        ({"cov_type": "HAC", "panel": i % 6}, "pass time="),
        ({"cov_type": "HAC", "absorb": i % 6}, "pass time="),
        ({"cov_type": "HC1", "time": i}, "applies only"),
        ({"cov_type": "DK", "time": i // 6, "panel": i % 6}, "applies only"),
        ({"cov_type": "HAC", "time": i // 6}, "several rows have the time 0; .* panel="),
        ({"cov_type": "HAC", "time": i // 6, "panel": i % 5}, "unit 0 has several rows at the"),
        ({"maxlags": 2}, "applies only"),
        ({"cov_type": "HAC", "maxlags": -1}, "whole number"),
        ({"cov_type": "HAC", "maxlags": 1.5}, "whole number"),
        ({"cov_type": "HAC", "maxlags": 60}, "less than the 60 rows"),
        ({"cov_type": "DK", "time": i % 3, "maxlags": 3}, "less than the 3 periods"),
        ({"cov_type": "DK", "time": 0 * i}, "two periods"),
        ({"cov_type": "DK", "time": np.array(["Jan", "Feb", "Mar"])[i % 3]}, "numbers or dates"),
        ({"cov_type": "HAC", "weights": 1 + i % 2, "weights_type": "frequency"}, "place in the"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lf.ols(X, y + e, **options)


def test_the_summary_points_to_them_when_the_residuals_are_correlated():
    features, target, _ = series()
    order = np.random.default_rng(0).permutation(400)

    def advised(rows, **options):
        fit = lf.ols(features[rows], target[rows], diagnostics=True, **options)
        return 'cov_type="HAC"' in str(fit.summary())

    assert advised(slice(None))
    assert not advised(order)
    assert not advised(slice(None), cov_type="HAC")


def test_two_way_clustering_has_no_negative_variance_in_any_coding():
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(60, 8)), rng.normal(size=60)
    mixing, options = rng.normal(size=(8, 8)), {"cluster": (i % 4, i % 5)}
    fit, mixed = (lf.ols(columns, target, **options) for columns in (features, features @ mixing))
    assert np.linalg.eigvalsh(fit.cov_params())[0] == pytest.approx(0, abs=1e-15)
    assert_allclose(fit.predict_interval(features), mixed.predict_interval(features @ mixing))


def table_e():
    rows = pd.DataFrame({"a": 7 * i % 11, "b": 5 * i % 13, "f": i % 6, "t": i // 6, "w": 1 + i % 4})
    noise = (i**2 % 7 - 2) / 4 + i**3 % 5 / 4
    return rows.assign(y=3 + 2 * rows.a - rows.b + noise, z=rows.a + 3 * i % 4)


@pytest.mark.parametrize(
    ("formula", "kept", "options", "expected"),
    [
        ("y ~ a + b | f", i >= 0, {"maxlags": 2}, [0.027363646267, 0.021731387624]),
        ("y ~ a + b | f", i >= 0, {}, [0.025566674489, 0.021086319681]),
        ("y ~ a + b", i >= 0, {"maxlags": 2}, [0.195200856844, 0.026537803136, 0.020800193037]),
        ("y ~ a + b | f + t", i >= 0, {"maxlags": 2}, [0.029505357881, 0.024582130293]),
        ("y ~ a + b | f", i % 7 != 3, {"maxlags": 2}, [0.031446307528, 0.024993313282]),
        ("y ~ a + b | f", i // 6 != 4, {"maxlags": 2}, [0.029301776950, 0.022866806032]),
        ("y ~ a + b | f", i % 7 != 3, {"maxlags": 3, "weights": "w"}, [0.0338166066, 0.0236164267]),
        ("y ~ b | f | a ~ z", i >= 0, {"maxlags": 2}, [0.021738125265, 0.029776720899]),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_newey_west_in_a_panel_is_fixest_s_in_any_order(formula, kept, options, expected, seed):
    """The errors are those of R's fixest 0.14, with ``vcov = NW(lags) ~ f + t``."""
    rows = table_e().assign(y=lambda rows: rows.y.where(kept)).sample(frac=1, random_state=seed)
    model, parts = lf.iv if "z" in formula else lf.ols, [rows[:7], rows[7:8], rows[8:]]
    options = {"cov_type": "HAC", "time": "t", "panel": "f", "missing": "drop", **options}
    fit = model(formula, data=parts if seed else rows, **options)
    assert_allclose(fit.bse, expected, rtol=1e-8)
    assert fit.df_resid_inference == rows.dropna().t.nunique() - 1


def test_newey_west_by_time_is_that_of_the_sorted_rows(monkeypatch):
    monkeypatch.setattr("linreg_fast._passes.series.PIECE_VALUES", 100)
    rng = np.random.default_rng(0)
    features, targets, order = (
        rng.normal(size=(999, 3)),
        rng.normal(size=(999, 2)),
        rng.permutation(999),
    )
    days = np.datetime64("2020-01-01") + np.cumsum(rng.integers(1, 4, 999)).astype("m8[D]")
    fit = lf.ols(features[order], targets[order], cov_type="HAC", time=days[order])
    expected = lf.ols(features, targets, cov_type="HAC")
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-9)
    assert (fit.maxlags, fit.df_resid_inference) == (expected.maxlags, expected.df_resid)

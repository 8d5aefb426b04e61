"""What the rows cannot tell is NaN or an error, and what they can does not depend on their form."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import X, a, b, e, i, y


def words(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weight", [None, 4.0])
def test_a_row_of_leverage_one_counts_with_the_residual_variance(cov_type, weight):
    rng = np.random.default_rng(0)
    data = {"g": np.where(np.arange(1000) == 7, "rare", "common"), "y": rng.standard_normal(1000)}
    data["w"] = np.where(np.arange(1000) == 7, weight or 1, 1)
    options = {"data": data, "weights": weight and "w"}
    robust, classical = lf.ols("y ~ g", cov_type=cov_type, **options), lf.ols("y ~ g", **options)
    assert_allclose(robust.bse, classical.bse, rtol=0.01)
    assert robust.bse[1] == pytest.approx((weight or 1) ** -0.5, rel=0.05)


@pytest.fixture
def two_states():
    return {"state": np.where(i < 30, "NJ", "PA"), "post": i % 2, "y": e + i / 50}


def test_errors_that_vanish_are_nan_everywhere(two_states):
    fit = lf.ols("y ~ state * post", data=two_states, cluster="state")
    assert np.isnan([fit.bse, fit.tvalues, fit.pvalues, *fit.conf_int().T, *fit.cov_params()]).all()
    assert fit.to_dict()["bse"] == fit.to_dict()["pvalues"] == [None] * 4
    assert np.isnan([fit.wald_test("post").pvalue, fit.f_pvalue]).all()
    assert np.isnan(fit.predict_interval(two_states, "confidence")).all()


def test_only_the_errors_that_vanish_are_nan():
    data = {"g": np.where(i < 5, "same", "varied"), "y": np.where(i < 5, 3, e)}
    assert np.isnan(lf.ols("y ~ 0 + g", data=data, cov_type="HC1").bse).tolist() == [True, False]


@pytest.fixture
def stores():
    """Store 1 has no row of the first plan, and store 2 none of the last."""
    rng, row = np.random.default_rng(0), np.arange(600)
    store, plan = row // 200, row % 3
    plan = np.where(store == 1, 1 + row % 2, np.where(store == 2, row % 2, plan))
    x, effect = rng.standard_normal(600), np.array([0, 10, 30])[plan]
    names = np.array(["basic", "plus", "pro"])[plan]
    return {"store": store, "plan": names, "x": x, "y": effect + 2 * x + rng.normal(0, 0.3, 600)}


@pytest.mark.usefixtures("kernel")
def test_a_group_without_the_reference_level_has_nothing_measured_against_it(stores):
    fits = lf.ols_by("y ~ plan + x", data=stores, by="store")
    expected = [[0, 10, 30, 2], [np.nan, np.nan, np.nan, 2], [0, 10, np.nan, 2]]
    assert_allclose(fits.params, expected, atol=0.15)
    assert np.array_equal(np.isnan(fits.bse), np.isnan(expected))
    alone = lf.ols("y ~ plan + x", data={name: column[200:400] for name, column in stores.items()})
    assert_allclose(fits.conf_int()[1, 3], alone.conf_int()[2], rtol=1e-12)
    with pytest.warns(lf.AliasedWarning):
        fit = fits[1]
    assert_allclose([fit.params, fit.bse], [[np.nan, np.nan, 0, alone.params[2]], fits.bse[1]])
    assert np.isnan([fit.intercept, fit.coef[0]]).all()
    new = {"plan": ["plus", "pro"], "x": [0, 1]}
    assert_allclose(fit.predict_interval(new), alone.predict_interval(new))
    with pytest.raises(lf.DataError, match="plan is 'basic', which the fit has not seen"):
        fit.predict({"plan": ["basic"], "x": [0]})


def test_slopes_by_level_need_their_reference_too(stores):
    fits = lf.ols_by("y ~ plan * x", data=stores, by="store")
    assert np.isnan(fits.params[1]).all()
    whole = lf.ols_by("y ~ 0 + plan + plan:x", data=stores, by="store")
    assert_allclose(whole.params[1], [np.nan, 10, 30, np.nan, 2, 2], atol=0.15)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("window", [{"window": 40}, {"halflife": 1.5}])
def test_a_window_without_the_reference_level_still_forecasts_the_others(stores, window):
    fits = lf.rolling_ols("y ~ plan + x", data=stores, **window)
    assert np.isnan(fits.params[399]).tolist() == [True, True, True, False]
    assert np.median(abs(fits.forecast - stores["y"])[360:400]) < 0.5
    assert np.isnan(fits.forecast[400])  # the first "basic" in 200 rows


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("empty", list(itertools.product("ab", "pq")))
@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ g:h + x", "y ~ 0 + g:h"])
def test_a_cell_without_rows_is_an_unseen_level(formula, empty):
    frame = pd.DataFrame({"g": np.where(i % 2, "a", "b"), "h": np.where(i % 3, "p", "q")})
    frame = frame.assign(x=1.8e12 + a, y=e + 10 * (i % 2))
    inside = (frame.g == empty[0]) & (frame.h == empty[1])
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(formula, data=frame[~inside])
    assert np.isfinite(fit.predict_interval(frame[~inside])).all()
    message = f"in row {inside.argmax()}, g is '{empty[0]}' and h is '{empty[1]}', .* not seen"
    for method in fit.predict, fit.predict_interval, fit.residuals, fit.score:
        with pytest.raises(lf.DataError, match=message):
            method(data=frame)
    assert np.isfinite(lf.ridge(formula, data=frame[~inside]).predict(frame[~inside])).all()


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_a_row_that_breaks_an_aliasing_warns_and_has_no_interval(dtype, fit_intercept):
    scale = 1 if dtype == "i8" else 0.1
    features = (np.c_[a, b, a + b, 0 * a] * scale).astype(dtype)
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(features, y + e, fit_intercept=fit_intercept)
    assert np.isfinite(fit.predict_interval(features)).all()
    features[3, 2] += 1
    features[5, 3] = 1
    with pytest.warns(lf.ExtrapolationWarning, match="2 of 60 row.* 'x2', 'x3' was aliased"):
        lower, _ = fit.predict_interval(features)
    assert np.flatnonzero(np.isnan(lower)).tolist() == [3, 5]
    with pytest.warns(lf.ExtrapolationWarning):
        assert_allclose(fit.predict(features), features @ fit.coef + fit.intercept)


def test_a_row_that_moves_what_is_constant_within_its_level_warns():
    features = np.c_[a, i % 4 / 10]
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(features, y + e, absorb=i % 4)
    fit.predict(features, absorb=i % 4)
    with pytest.warns(lf.ExtrapolationWarning, match="60 of 60 row.*'x1' was aliased"):
        fit.predict(features, absorb=(i + 1) % 4)


def test_a_slope_that_one_row_cannot_give_predicts_nan():
    data = {"g": np.where(i == 1, "a", "b"), "x": a, "y": y + e}
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols("y ~ g * x", data=data)
    with pytest.warns(lf.ExtrapolationWarning):
        found = fit.predict({"g": ["a", "a", "b"], "x": [a[1], 3, 3]})
    assert np.isnan(found).tolist() == [False, True, False]


def test_an_aliased_column_is_named_with_its_causes():
    data = {"t": i % 6, "late": i % 6 >= 3, "x": a, "y": y + e}
    causes = r"'C\(t\)\[T.5\]' depends on 'late\[T.True\]', 'C\(t\)\[T.3\]', 'C\(t\)\[T.4\]'$"
    with pytest.warns(lf.AliasedWarning, match=causes):
        fit = lf.ols("y ~ late + C(t) + x", data=data)
    assert "C(t)[T.5] depends on late[T.True], C(t)[T.3], C(t)[T.4]." in words(fit)
    rounded = np.c_[a / 7, i, b / 3, a / 7 + b / 3].astype(np.float32)
    with pytest.warns(lf.AliasedWarning, match="'x3' depends on 'x0', 'x2'$"):
        lf.ols(rounded, y + e, absorb=i % 2)


def test_prediction_intervals_take_the_weights_of_the_fit():
    data = {"x": a, "y": y + e, "w": 1000.0 + 100 * b}
    fit = lf.ols("x", "y", data=data, weights="w")
    stated = fit.predict_interval(a, weights=data["w"])
    assert_allclose(fit.predict_interval(data), stated)
    assert_allclose(fit.predict_interval(data=iter([data])), stated)
    usual = fit.predict_interval(a, weights=np.full(60, data["w"].mean()))
    assert_allclose(fit.predict_interval({"x": a}), usual)
    assert_allclose(lf.ols(a, y + e, weights=data["w"]).predict_interval(a), usual)
    counted = lf.ols("x", "y", data=data, weights="w", weights_type="frequency")
    assert_allclose(counted.predict_interval(data), counted.predict_interval(a, weights=1 + 0 * a))


@pytest.mark.parametrize("term", ["g", "C(g, levels=['c', 'a', 'b'])", "C(g, Treatment('b'))"])
def test_a_penalty_treats_all_levels_alike(term):
    data = {"g": list("aabbcc"), "y": [0, 0, 0, 0, 9, 9]}
    stats = lf.accumulate(f"y ~ {term}", data=data)
    for fit in (
        lf.ridge(f"y ~ {term}", data=data, alpha=2),
        stats.ridge(2),
        stats.ridge(2, features=[term]),
    ):
        assert_allclose(fit.predict({"g": list("abc")}), [1.5, 1.5, 6])
        assert len(fit.coef) == 3


def shop(rng, n):
    frame = pd.DataFrame({"g": rng.choice(list("abc"), n), "flag": rng.random(n) < 0.5})
    frame = frame.assign(h=rng.choice(list("pq"), n), x=rng.normal(5, 2, n))
    frame["w"] = rng.uniform(0.5, 2, n)
    return frame.assign(y=frame.x * (frame.g == "a") + 3 * frame.flag + rng.standard_normal(n))


FORMULAS = ["y ~ {g} + x", "y ~ {g} * x + {flag}", "y ~ {g} * {flag} + h", "y ~ 0 + h + x:{g}"]
MODELS = {
    "ols": lf.ols,
    "HC3": lambda *formula, **options: lf.ols(*formula, cov_type="HC3", **options),
    "ridge": lambda *formula, **options: lf.ridge(*formula, alpha="cv", alphas=9, **options),
    "lasso": lambda *formula, **options: lf.lasso(*formula, alpha=0.05, **options),
    "net": lambda *formula, **options: lf.elastic_net(*formula, standardize=True, **options),
}
SOURCES = {
    "pandas": lambda frame, _: frame,
    "Polars": lambda frame, _: pl.from_pandas(frame),
    "Arrow": lambda frame, _: pa.table(frame),
    "chunks": lambda frame, _: [frame[:3], frame[3:50], frame[50:]],
    "Parquet": lambda frame, path: frame.to_parquet(path / "rows.pq") or path / "rows.pq",
    "CSV": lambda frame, path: frame.to_csv(path / "rows.csv", index=False) or path / "rows.csv",
}


@given(
    seed=st.integers(0, 2**32),
    formula=st.sampled_from(FORMULAS),
    model=st.sampled_from(list(MODELS)),
    levels=st.permutations("abc"),
    truths=st.permutations([False, True]),
    unit=st.sampled_from([1e-9, 0.3, 1000, 1e12]),
    source=st.sampled_from(list(SOURCES)),
)
def test_predictions_depend_on_no_order_of_levels_unit_of_weights_or_source(
    seed, formula, model, levels, truths, unit, source, tmp_path
):
    frame = shop(np.random.default_rng(seed), 150)
    data = SOURCES[source](frame.assign(w=frame.w * unit), tmp_path)
    terms = {"g": f"C(g, levels={levels})", "flag": f"C(flag, levels={truths})"}
    plain = MODELS[model](formula.format(g="g", flag="flag"), data=frame, weights="w")
    other = MODELS[model](formula.format(**terms), data=data, weights="w")
    assert_allclose(other.predict(data=data), plain.predict(frame), rtol=1e-8, atol=1e-8)
    for kind in ("prediction", "confidence") * isinstance(plain, lf.OLSFit):
        assert_allclose(other.predict_interval(data, kind), plain.predict_interval(frame, kind))
        bare = frame.drop(columns="w")
        assert_allclose(other.predict_interval(bare, kind), plain.predict_interval(bare, kind))


@given(st.integers(0, 2**32), st.sampled_from(FORMULAS), st.permutations("abc"))
def test_small_windows_forecast_the_same_under_any_order_of_levels(seed, formula, levels):
    frame = shop(np.random.default_rng(seed), 150)
    plain, other = (
        lf.rolling_ols(formula.format(g=g, flag="flag"), data=frame, window=9, min_nobs=1).forecast
        for g in ("g", f"C(g, levels={levels})")
    )
    assert_allclose(other, plain, rtol=1e-8, atol=1e-8)
    assert np.isfinite(plain).any()


N_TRIALS = 2000  # each is a target


def share_covered(limits, truth):
    return np.mean((limits[0] <= truth) & (truth <= limits[1]))


@pytest.mark.parametrize(
    "errors", ["classical", "HC3", "HC3 with a lone row", "one-way", "two-way"]
)
def test_intervals_cover_95_in_100(errors):
    rng, n = np.random.default_rng(1), 600
    firm, year = np.divmod(np.arange(n), 20)
    x, noise = rng.standard_normal(n), rng.standard_normal((n, N_TRIALS))
    options = {"cov_type": "HC3"} if errors.startswith("HC3") else {}
    if errors == "HC3":
        noise *= 0.5 + abs(x)[:, None]
    elif errors == "HC3 with a lone row":
        x = np.arange(n) == 7
    elif errors != "classical":
        ways = [firm, year][: 1 + (errors == "two-way")]
        x = x + sum(rng.standard_normal(30)[way] for way in ways)
        noise += sum(rng.standard_normal((30, N_TRIALS))[way] for way in ways)
        options = {"cluster": ways}
    fit = lf.ols(x, 1 + 2 * x[:, None] + noise, **options)
    assert share_covered(fit.conf_int()[1], 2) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("halflife", [8, 30])
def test_intervals_under_fading_weights_cover_95_in_100(halflife):
    rng = np.random.default_rng(1)
    x = np.c_[rng.standard_normal(200), np.arange(200)]
    target = (x @ [2, -1])[:, None] + rng.standard_normal((200, N_TRIALS))
    limits = lf.rolling_ols(x, target, halflife=halflife).conf_int()[-1]
    for own, truth in zip(limits, [0, 2, -1], strict=True):
        assert share_covered(own, truth) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("gap", ["y", "x", "weight"])
def test_a_level_without_observations_has_nan_residuals(gap):
    data = {"x": a.copy(), "y": y + e, "weight": np.ones(60), "firm": i % 5}
    data[gap][i % 5 == 2] = 0 if gap == "weight" else np.nan
    options = {"weights": "weight", "missing": "raise" if gap == "weight" else "drop"}
    fit = lf.ols("x", "y", data=data, absorb="firm", **options)
    assert np.array_equal(np.isnan(fit.residuals(data=data)), i % 5 == 2)
    assert fit.score(data=data) == pytest.approx(fit.rsquared)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("times", [1, 100])
@pytest.mark.parametrize(
    "fit",
    [
        lambda **options: lf.ols(["a", "b"], "y", **options),
        lambda **options: lf.ols("y ~ a + b", **options),
        lambda **options: lf.ols("y ~ np.log(a + 1) * b", **options),
        lambda **options: lf.ols(["a", "b"], "y", absorb="firm", **options),
        lambda **options: lf.lasso(["a", "b"], "y", alpha="cv", **options),
        lambda **options: (lf.accumulate("y ~ a + b", **options) + lf.SufficientStats()).ols(),
    ],
)
def test_the_note_on_dropped_rows_counts_them_by_column(fit, times):
    frame = pd.DataFrame({"a": a, "b": pd.array(X[:, 1], "Int32"), "y": y + e, "firm": i % 3})
    frame.loc[:4, "b"], frame.loc[20:22, "y"], frame.loc[40, "a"] = None, np.nan, np.nan
    text = words(fit(data=pd.concat([frame] * times, ignore_index=True), missing="drop"))
    assert f"By column: b ({5 * times}), y ({3 * times}), a ({times})." in text

"""Formulas mean what they mean to statsmodels, and name their columns as it does."""

import pickle
import subprocess
import sys
import warnings
from fractions import Fraction

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import linreg_fast as lf

FORMULAS = [
    "y ~ 1",
    "y ~ x + z",
    "y ~ x - 1",
    "y ~ x + g",
    "y ~ 0 + g + x",
    "y ~ 0 + b + h",
    "y ~ x * g",
    "y ~ x:g",
    "y ~ g:h",
    "y ~ g:h - 1",
    "y ~ g / x",
    "y ~ g / h",
    "y ~ h + g:h + x:z + z",
    "y ~ g:h:b",
    "y ~ x * h * C(k)",
    "y ~ x:z:h + u + b",
    "y ~ b * x + g:b",
    "y ~ (x + z + u) ** 2",
    "y ~ (x + z + h) ** 3 - x:z",
    'y ~ C(g, Treatment(reference="q")) * x',
    "y ~ C(g, Treatment('r')) + C(k,Treatment(10)) + C(h, Treatment(-1))",
    "y ~ C(g, levels=['r', 'q', 'p', 'a']) * h",
    "y ~ C(g, levels=['r', 'q', 'p', 'a']):x",
    "y ~ C(k // 5) + C(np.floor(z)) + C((u > 0).astype(int)) + I(1 <= x)",
    "np.log(y) ~ np.log(z) + I(x**2) + I(u/(z**2)) + I(-x*2+1e-1*z)",
    "y ~ I(x > 0) + I((g == 'p') | (z <= 2)) + np.where(u > 0, u, 0) + np.abs(x)",
    "y ~ I(g.isin(['p', 'q'])) + I((x > 1).astype(int)) + np.clip(z, 2, 4) + Q('u')",
    "y ~ C(np.where(x > 0, 'up', 'down')) + np.sin(2 * np.pi * z)",
    "y ~ center(x) * g + standardize(z) + I(center(u) ** 2)",
    "y ~ bs(z, df=6) + bs(x, knots=[0], degree=2):h",
    "y ~ bs(z, knots=[2, 3], lower_bound=0, upper_bound=6, include_intercept=True) - 1",
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_is_statsmodels_own_in_any_chunking(frame, cut, formula):
    expected = smf.ols(formula, frame).fit()
    for data in frame, cut(frame, 0, 1, 3, 200, 340):
        fit = lf.ols(formula, data=data)
        assert fit.names == list(expected.params.index)
        assert_allclose(fit.params, expected.params, rtol=1e-8)
        assert_allclose(fit.bse, expected.bse, rtol=1e-8)
        assert_allclose(fit.rsquared, expected.rsquared, atol=1e-10)
    assert_allclose(fit.predict(frame[::7]), expected.fittedvalues[::7], atol=1e-9)
    assert_allclose(fit.predict(frame[5:6]), expected.fittedvalues[5:6], atol=1e-9)
    assert_allclose(fit.residuals(frame), expected.resid, atol=1e-9)


@pytest.mark.parametrize(
    "terms", ["poly(z, 4)", "scale(x) + scale(z, center=False)", "scale(center(np.log(z)) ** 2)"]
)
def test_transforms_that_statsmodels_lacks_are_formulaics(frame, cut, terms):
    y, X = formulaic.model_matrix(f"y ~ {terms}", frame)
    fit = lf.ols(f"y ~ {terms}", data=cut(frame, 2, 300))
    assert fit.names == list(X.columns)
    assert_allclose(fit.params, sm.OLS(y.to_numpy(), X.to_numpy()).fit().params, rtol=1e-9)


def test_raw_powers(frame):
    fit = lf.ols("y ~ poly(z, 2, raw=True)", data=frame)
    assert_allclose(fit.params, smf.ols("y ~ z + I(z**2)", frame).fit().params)


def test_weights_robust_errors_and_intervals(frame, cut):
    formula, data = "y ~ x * g + np.log(z)", cut(frame, 100, 340)
    model = smf.wls(formula, frame, weights=frame["w"])
    fit = lf.ols(formula, data=data, weights="w", cov_type="HC3")
    assert_allclose(fit.bse, model.fit(cov_type="HC3").bse)
    assert_allclose(fit.score(frame), model.fit().rsquared)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": frame["firm"]})
    assert_allclose(lf.ols(formula, data=data, weights="w", cluster="firm").bse, clustered.bse)
    expected = smf.ols(formula, frame).fit().get_prediction(frame[:9]).conf_int(obs=True)
    assert_allclose(lf.ols(formula, data=data).predict_interval(frame[:9]), expected.T)


def test_a_category_can_be_the_cluster_too(frame):
    groups = {"groups": frame["firm"]}
    expected = smf.ols("y ~ x + C(firm)", frame).fit(cov_type="cluster", cov_kwds=groups)
    assert_allclose(
        lf.ols("y ~ x + C(firm)", data=frame, cluster="firm", cov_type="CRV1").bse, expected.bse
    )


def test_no_intercept_is_the_same_however_it_is_asked_for(frame):
    expected = smf.ols("y ~ x + b + g - 1", frame).fit(cov_type="HC1")
    fit = lf.ols("y ~ x + b + g", data=frame, fit_intercept=False, cov_type="HC1")
    assert fit.names == list(expected.params.index)
    assert_allclose(fit.bse, expected.bse)
    stats = lf.accumulate("y ~ x + b + g", data=frame)
    assert_allclose(stats.ols(fit_intercept=False).params, expected.params)
    for fit in lf.ridge("y ~ x - 1", data=frame), lf.lasso("y ~ x - 1", data=frame, alpha="cv"):
        assert (fit.names, fit.intercept) == (["x"], 0)


def with_every_level(formula, frame):
    return formulaic.model_matrix(f"0 + {formula}", frame, ensure_full_rank=False).to_numpy(float)


@pytest.mark.parametrize("search", [{"folds": "firm"}, {"cv": 3}, {"folds": "g"}])
def test_cross_validation_is_that_of_the_model_matrix(frame, cut, search):
    X, options = with_every_level("x * g + C(b)", frame), {"alpha": "cv", "alphas": 6}
    fit = lf.elastic_net("y ~ x * g + b", data=cut(frame, 50, 340), **options, **search)
    search = {name: frame.get(value, value) for name, value in search.items()}
    expected = lf.elastic_net(X, frame["y"].to_numpy(), **options, **search)
    assert_allclose(fit.mse_path, expected.mse_path)
    assert_allclose(fit.predict(frame), expected.predict(X))


def test_several_targets(frame, cut):
    fit = lf.ols("y + np.log(z) ~ x + g", data=cut(frame, 340), cov_type="HC1")
    for t, target in enumerate(["y", "np.log(z)"]):
        expected = smf.ols(f"{target} ~ x + g", frame).fit(cov_type="HC1")
        assert_allclose(fit.bse[:, t], expected.bse)
        assert_allclose(fit.predict(frame)[:, t], expected.fittedvalues)


def test_a_boolean_target_is_zero_or_one(frame):
    expected = lf.ols(frame["x"].to_numpy(), (frame["u"] > 0).to_numpy())
    for target in "I(u > 0)", "up":
        fit = lf.ols(f"{target} ~ x", data=frame.assign(up=frame["u"] > 0))
        assert_allclose(fit.params, expected.params)


def test_a_dot_is_every_column_without_another_job(frame):
    data = frame[["x", "g", "y", "w", "firm", "z"]]
    fit = lf.ols("np.log(y) ~ . - z", data=data, weights="w", cluster="firm")
    assert fit.names == ["Intercept", "g[T.p]", "g[T.q]", "g[T.r]", "x"]


@pytest.mark.parametrize(
    "names",
    [
        ("`a b`", "`a_b`", "`a-b`"),
        ("`it's`", '`say "hi")`', "`50% ~ off`"),
        ("scale", "lag", "log"),
        ("yield", "class", "µg"),
        ("`1`", "`.`", "`Sepal.Length`"),
    ],
)
def test_awkward_column_names(frame, names):
    a, b, c = names
    data = frame.rename(columns=dict(zip("xzg", [n.strip("`") for n in names], strict=True)))
    fit = lf.ols(f"y ~ {a} + np.log({b} + {a} ** 2) + C({c})", data=data)
    assert fit.names[3:] == [f"C({c})[T.r]", a.strip("`"), f"np.log({b} + {a} ** 2)"]
    assert_allclose(fit.params, lf.ols("y ~ x + np.log(z + x**2) + C(g)", data=frame).params)


def test_a_fit_is_pickled_and_predicts_on_another_library(frame):
    fit = lf.ols("y ~ center(x) * g + b + C(k)", data=frame)
    copy, columns = pickle.loads(pickle.dumps(fit)), frame.drop(columns="y").to_dict("list")
    for data in pl.DataFrame(columns), columns:
        assert np.array_equal(copy.predict(data), fit.predict(frame))


def test_a_subset_reads_only_its_own_columns(frame):
    fit = lf.accumulate("y ~ x * g + np.log(z)", data=frame).ols(["g", "x"])
    expected = smf.ols("y ~ g + x", frame).fit()
    assert fit.names == list(expected.params.index)
    assert_allclose(fit.predict(frame[["x", "g"]]), expected.fittedvalues)


def test_statistics_show_the_models_own_columns(frame):
    stats, model = lf.accumulate("y ~ x * g", data=frame), smf.ols("y ~ x * g", frame)
    assert (stats.formula, stats.features) == ("y ~ x * g", model.exog_names[1:])
    assert_allclose(stats.xtx, model.exog[:, 1:].T @ model.exog[:, 1:], atol=1e-12)
    X = with_every_level("x * g", frame)
    assert_allclose(stats.ridge(2.0).predict(frame), lf.ridge(X, model.endog, alpha=2).predict(X))


def test_small_integers_do_not_overflow():
    x = (50_000 + 1000 * np.arange(60)).astype(np.int32)
    data = {"x": x, "z": x[::-1] + x % 7, "y": 3.0 * x * x}
    assert_allclose(lf.ols("y ~ I(x**2) + x:z - 1", data=data).params, [3, 0], atol=1e-12)
    data = {"x": x.astype(np.int64) * 10**9, "y": data["y"]}
    assert_allclose(lf.ols("y ~ I(x * x) - 1", data=data).params, [3e-18])


@pytest.mark.parametrize("term", ["t", "center(t)", "I(t - 1800000000000000000)"])
def test_large_integers_keep_their_last_digits(term):
    i = np.arange(60)
    data = {"t": 1_800_000_000_000_000_001 + 3 * i, "y": 5 + 6 * i + i % 2, "odd": i % 2 == 1}
    assert_allclose(lf.ols(f"y ~ {term} + odd", data=data).coef, [1, 2], rtol=1e-12)


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_times_are_seconds(frame, unit):
    seconds = 1_700_000_000 + 3600 * np.arange(len(frame))
    times = seconds.astype("M8[s]").astype(f"M8[{unit}]")
    dated = frame.assign(t=times, start=times[0], day=times.astype("M8[M]").astype(times.dtype))
    plain = frame.assign(t=seconds, start=seconds[0])
    for formula in "y ~ t * h", "y ~ np.sqrt(t - start) + t:x":
        assert_allclose(lf.ols(formula, data=dated).params, lf.ols(formula, data=plain).params)
    fit = lf.ols("y ~ C(day)", data=dated)
    assert fit.names == ["Intercept", "C(day)[T.2023-12-01]"]
    assert_allclose(lf.ols("y ~ I(t >= '2023-12-01')", data=dated).params, fit.params)


def test_a_rounded_float32_total_is_aliased(frame):
    data = frame.astype({"x": "f4", "z": "f4"}).eval("total = x + z")
    with pytest.warns(lf.AliasedWarning):
        assert lf.ols("y ~ g + x + z + total", data=data).aliased == ["total"]


@pytest.mark.parametrize("term", ["I(f == 0.1)", "I(0.1 < f)", "I(f.isin([0.1, 0.3]))"])
def test_a_float32_is_compared_in_its_own_precision(frame, term):
    tenths = frame.assign(f=frame["firm"] % 4 / 10)
    fit = lf.ols(f"y ~ {term}", data=tenths.astype({"f": "f4"}))
    assert_allclose(fit.params, smf.ols(f"y ~ {term}", tenths).fit().params)


def test_a_categorical_of_numbers_is_a_category(frame):
    fit = lf.ols("y ~ k", data=frame.assign(k=pd.Categorical(frame["k"], [4, 5, 6, 10])))
    assert fit.names == ["Intercept", "k[T.6]", "k[T.10]"]
    assert_allclose(fit.predict(frame), smf.ols("y ~ C(k)", frame).fit().fittedvalues)


def test_array_fits_import_neither_formulaic_nor_pandas():
    code = (
        "import sys, linreg_fast as lf; lf.ols([1, 2, 4], [1, 2, 3]);"
        "assert not {'formulaic', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_time_in_text_is_local_unless_it_states_an_offset(frame):
    times = pd.date_range("2024-03-01", periods=len(frame), freq="h", tz="Asia/Tokyo")
    frame = frame.assign(t=times)
    for text, first in ("2024-03-02", 24), ("2024-03-02T00:00+09:00", 24), ("2024-03-02T00Z", 33):
        fit = lf.ols(f"y ~ I(t >= '{text}')", data=frame)
        assert_allclose(fit.intercept, frame["y"][:first].mean())


@pytest.mark.parametrize("degree", range(3, 9))
def test_a_whole_power_is_rounded_once(degree):
    x = np.random.default_rng(0).normal(size=50) * 3
    fit = lf.ols(f"y ~ 0 + I(x ** {degree})", data={"x": [1.0, 1.0], "y": [1.0, 1.0]})
    with warnings.catch_warnings(action="ignore", category=lf.ExtrapolationWarning):
        assert fit.predict({"x": x}).tolist() == [float(Fraction(own) ** degree) for own in x]

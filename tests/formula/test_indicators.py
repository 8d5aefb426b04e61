"""fixest's i(g, x, ref=)."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from effects.panels import feols

TERM = "i(year, treated, ref=2007)"
STUDY = f"y ~ {TERM} | firm + year"
YEARS = [2004, 2005, 2006, 2008, 2009]


def panel():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"firm": np.arange(360) // 6, "year": 2004 + np.arange(360) % 6})
    d["treated"], d["x"], d["kind"] = d.firm % 2, rng.normal(size=360), rng.choice([*"abc"], 360)
    d["y"] = d.firm / 9 + d.year % 4 + d.treated * (d.year > 2007) + d.x + rng.normal(size=360)
    return d


D = panel()
BY_HAND = {f"d{year}": D.treated * (D.year == year) for year in YEARS}


@pytest.mark.parametrize(
    "formula",
    [
        STUDY,
        f"y ~ x + treated + {TERM}",
        "y ~ i(year, x)",
        "y ~ i(year, x) | firm",
        "y ~ i(year)",
        "y ~ i(year) + x | firm",
        "y ~ 0 + i(year)",
        "y ~ i(year, ref=2007)",
        "y ~ 0 + i(year, ref=2007)",
        "y ~ i(kind, x, ref='b') + i(year, ref=2009)",
    ],
)
def test_names_and_numbers_are_those_of_pyfixest(formula):
    theirs = feols(formula, D, vcov={"CRV1": "firm"})
    fit = lf.ols(formula, data=D, cluster="firm")
    assert sorted(fit.names) == sorted(theirs.coef().index)
    assert_allclose(fit.params, theirs.coef()[fit.names], rtol=1e-7)
    assert_allclose(fit.bse, theirs.se()[fit.names], rtol=1e-7)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (lf.ols, {"absorb": ["firm", "year"], "cluster": "firm"}),
        (lf.ridge, {"alpha": 3.0, "absorb": ["firm", "year"]}),
        (lf.lasso, {"alpha": 0.01}),
        (lf.ols_by, {"by": "kind"}),
        (lf.rolling_ols, {"window": 60}),
    ],
)
def test_every_model_takes_it_for_the_columns_made_by_hand(model, options):
    expected = model(list(BY_HAND), "y", data=D.assign(**BY_HAND), **options)
    fit = model(f"y ~ {TERM}", data=D, **options)
    assert fit.names[-5:] == [f"year::{year}:treated" for year in YEARS]
    assert_allclose(fit.params[..., -5:][-50:], expected.params[..., -5:][-50:], atol=1e-10)


@pytest.mark.parametrize("dtype", [bool, "boolean", object, "csv"])
def test_a_boolean_is_zero_or_one(dtype, tmp_path):
    data = D.assign(treated=(D.treated > 0).astype(bool if dtype == "csv" else dtype))
    if dtype == "csv":
        data.to_csv(data := tmp_path / "panel.csv", index=False)
    fit, expected = lf.ols(STUDY, data=data), lf.ols(STUDY, data=D)
    assert fit.names == expected.names
    assert_allclose(fit.params, expected.params)
    beside = lf.ols(f"y ~ treated + {TERM}", data=data)
    assert_allclose(beside.params, lf.ols(f"y ~ treated + {TERM}", data=D).params)


@pytest.mark.parametrize(
    "formula",
    [STUDY, f"y ~ treated + {TERM}", "y ~ i(year) + i(year, x)", "y ~ i(x > 0, ref=True)"],
)
def test_levels_and_the_reference_may_arrive_late(formula, tmp_path):
    for year, rows in D.groupby("year"):
        lf.accumulate(formula, data=rows).save(tmp_path / f"{year}.npz")
    stats = sum(lf.load(tmp_path / f"{year}.npz") for year in (2008, 2005, 2009, 2006, 2004))
    stats = pickle.loads(pickle.dumps(stats)).update(data=D[D.year == 2007])
    stats.ols().save(tmp_path / "fit.npz")
    fit, expected = lf.load(tmp_path / "fit.npz"), lf.ols(formula, data=D)
    assert fit.names == expected.names
    assert_allclose(fit.params, expected.params)
    assert_allclose(fit.predict(D), expected.predict(D))
    assert_allclose(stats.ridge(alpha=1.0).params, lf.ridge(formula, data=D, alpha=1.0).params)


def test_the_call_stands_for_all_its_columns():
    formula = f"y ~ x + {TERM} | firm + year"
    fit = lf.ols(formula, data=D)
    test = fit.wald_test("i(year,treated, ref = 2007)")
    assert test.df_num == 5
    assert test.pvalue == pytest.approx(fit.compare(lf.ols("y ~ x | firm + year", data=D)).pvalue)
    assert fit.t_test("year::2008:treated").effect == pytest.approx(fit.params[4])
    chosen = lf.accumulate(formula, data=D).ols(features=[TERM])
    assert_allclose(chosen.params, lf.ols(STUDY, data=D).params)


def test_without_its_reference_it_does_not_stand_in_for_the_intercept():
    assert lf.ols("y ~ 0 + i(year, ref=2007) + kind", data=D).rank == 5 + 3
    with pytest.raises(lf.DataError, match="later rows"):
        lf.rolling_ols("y ~ 0 + i(year, ref=2007) + center(x)", data=D, window=50)


def test_it_interacts_like_its_columns():
    fit = lf.ols("y ~ i(year, ref=2007):x", data=D)
    assert_array_equal(fit.params, lf.ols("y ~ i(year, x, ref=2007)", data=D).params)


def test_the_reference_is_a_level_and_never_a_position():
    data = D.assign(t=(D.year - 2008).astype(str))
    assert "t::-1" not in lf.ols("y ~ i(t, ref=-1)", data=data).names
    with pytest.raises(lf.DataError, match="no row has the reference level 0"):
        lf.ols("y ~ i(kind, ref=0)", data=D)


def test_groups_of_a_stream_take_listed_levels():
    formula = "y ~ i(kind, x, ref='b', levels=['c', 'b', 'a'])"
    fits = lf.ols_by(formula, data=iter([D[:100], D[100:]]), by="treated")
    assert fits.names == ["Intercept", "kind::c:x", "kind::a:x"]
    assert_allclose(fits.params[0], lf.ols(formula, data=D[D.treated == 0]).params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ i(year, treated, ref=1999)", "no row has the reference level 1999"),
        ("y ~ i(year, 2007)", r"as in i\(g, ref=2007\)"),
        ("y ~ i(year, ref=[2004, 2007])", "takes one level"),
        ("y ~ i(year, kind)", "column 'kind'"),
        ("y ~ i(year, keep=2007)", "unexpected keyword"),
        ("y ~ i(year, poly(x, 2))", "several columns"),
        ("y ~ np.log(i(year))", "inside another function"),
        ("i(year) ~ x", "one column of numbers"),
    ],
)
def test_bad_calls_are_refused(formula, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(formula, data=D)

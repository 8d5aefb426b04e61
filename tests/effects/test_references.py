"""Which level the others are measured against, where effects make a term's columns dependent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf

pytestmark = pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")


def by_name(fit, values="params"):
    return dict(zip(fit.names, np.asarray(getattr(fit, values)), strict=True))


def test_a_difference_in_differences_has_its_sign():
    unit, t = np.arange(8) // 2, np.arange(8) % 2
    data = {"id": unit, "t": t, "y": [1, 7, 2, 6, 1, 1, 3, 3], "treated": unit < 2, "post": t > 0}
    formula = "y ~ treated:post | id + t"
    for fit in lf.ols(formula, data=data), lf.accumulate(formula, data=data).ols():
        assert fit.names[1:] == ["treated[T.True]:post[False]", "treated[T.True]:post[True]"]
        assert_allclose(fit.params, [0, 0, 5], atol=1e-12)
        assert np.isnan(fit.bse).tolist() == [True, True, False]


@pytest.fixture
def panel():
    rng, (unit, t) = np.random.default_rng(0), np.divmod(np.arange(200), 5)
    x, z, noise = rng.normal(size=(3, 200))
    rows = {"id": unit, "t": t, "tr": (unit < 20) * 1.0, "x": x, "z": z, "d": z + noise}
    return pd.DataFrame(rows).assign(y=x + (unit < 20) * t + noise + rng.normal(size=200))


@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC1"}, {"cluster": "id"}])
@pytest.mark.parametrize(("category", "ref"), [("C(t)", 0), ("C(t, Treatment(3))", 3)])
@pytest.mark.parametrize(("fit", "rest"), [(lf.ols, ""), (lf.iv, "| d ~ z")])
def test_the_reference_is_the_column_that_is_aliased(panel, fit, rest, category, ref, errors):
    found = fit(f"y ~ tr:{category} + x | id + t {rest}", data=panel, **errors)
    expected = fit(f"y ~ i(t, tr, ref={ref}) + x | id + t {rest}", data=panel, **errors)
    assert found.names[ref] == f"tr:{category}[{ref}]"
    assert found.params[ref] == 0
    assert_allclose(np.delete(found.params, ref), expected.params)
    assert_allclose(np.delete(found.bse, ref), expected.bse)
    assert_allclose(found.predict(data=panel), expected.predict(data=panel))


def test_such_a_fit_is_saved_and_compared_like_any_other(panel, tmp_path):
    lf.ols("y ~ tr:C(t, Treatment(2)) + x | id + t", data=panel).save(tmp_path / "fit.npz")
    found, smaller = lf.load(tmp_path / "fit.npz"), lf.ols("y ~ x | id + t", data=panel)
    expected = lf.ols("y ~ i(t, tr, ref=2) + x | id + t", data=panel)
    assert_allclose(found.compare(smaller).statistic, expected.compare(smaller).statistic)
    assert_allclose(expected.compare(smaller).df_num, found.compare(smaller).df_num)
    with pytest.warns(lf.ExtrapolationWarning, match="break a relation"):
        assert np.isnan(found.predict(data=panel[:1].assign(tr=0.0))).all()


@pytest.fixture
def with_singletons(panel):
    panel["g"] = np.array(["b", "c", "d"])[(panel["id"] + panel["t"] ** 2) % 3]
    return pd.concat([panel, panel[:3].assign(id=[97, 98, 99], g="a")], ignore_index=True)


@pytest.mark.parametrize("effects", ["id", "id + t"])
@pytest.mark.parametrize("terms", ["g + x", "g * x"])
def test_a_level_that_only_singletons_have_is_not_the_reference(with_singletons, terms, effects):
    formula = f"y ~ {terms} | {effects}"
    found, expected = (lf.ols(formula, data=with_singletons[:n]) for n in (203, 200))
    for values in "params", "bse":
        own = by_name(found, values)
        assert_allclose([own[name] for name in expected.names], getattr(expected, values))
    assert by_name(found)["g[T.b]"] == 0
    assert_allclose(
        found.residuals(data=with_singletons[:200]), expected.residuals(data=with_singletons[:200])
    )


@pytest.mark.parametrize("term", ["C(g, Treatment('a'))", "i(g, ref='a')"])
@pytest.mark.parametrize(("fit", "rest"), [(lf.ols, ""), (lf.iv, "| d ~ z")])
def test_nothing_is_measured_against_a_stated_reference_that_only_singletons_have(
    with_singletons, fit, rest, term, tmp_path
):
    with pytest.warns(lf.AliasedWarning) as caught:
        fit(f"y ~ {term} + x | id {rest}", data=with_singletons).save(tmp_path / "fit.npz")
    assert "no rows compare its levels with the reference 'a'" in str(caught[-1].message)
    found = lf.load(tmp_path / "fit.npz")
    expected = fit(f"y ~ g + x | id {rest}", data=with_singletons[:200])
    assert np.isnan([found.params[:3], found.bse[:3]]).all()
    assert_allclose(found.params[3:], expected.params[2:])
    assert_allclose(found.predict(with_singletons[:200]), expected.predict(with_singletons[:200]))


def test_a_trend_among_the_leads_and_lags_is_still_aliased_last(panel):
    """With no unit that is never treated, the time since treatment is a unit's and a period's."""
    panel["since"] = panel["t"] - 1 - panel["id"] % 3
    fit = lf.ols("y ~ i(since, ref=-1) | id + t", data=panel)
    assert np.isnan(fit.bse).tolist() == [False] * 5 + [True]


@pytest.mark.parametrize("effects", ["u", "u + t", "t + u"])
@pytest.mark.parametrize("term", ["C(c)", "C(c % 40) + only", "C(c % 40) + I(only + 5.1)"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("route", ["as columns", "by code"])
def test_a_column_that_only_singletons_vary_is_aliased(
    effects, term, weights, seed, route, request
):
    if route == "by code":
        request.getfixturevalue("by_code")
    rng, row = np.random.default_rng(seed), np.arange(4001)
    rows = {"y": rng.normal(size=4001), "w": rng.random(4001) + 0.5, "u": row // 4, "t": row % 3}
    rows |= {"c": np.append(rng.integers(0, 40, 4000), 40), "only": (row == 4000) * 0.7}
    options = {"weights": weights, "cluster": "u"}
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(f"y ~ {term} | {effects}", data=rows, **options)
    without = {name: column[:-1] for name, column in rows.items()}
    expected = lf.ols(f"y ~ C(c) | {effects}", data=without, **options)
    assert (fit.aliased, fit.params[-1]) == ([fit.names[-1]], 0)
    assert fit.df_resid == expected.df_resid
    assert_allclose([fit.params[:-1], fit.bse[:-1]], [expected.params, expected.bse], 1e-9)

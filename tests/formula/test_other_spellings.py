"""The dot beside instruments, effects as other libraries write them, and the limit on nesting."""

import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.fixture
def market():
    z, g, shock, noise = np.random.default_rng(0).normal(size=(4, 300))
    price = np.exp(z + shock)
    return pd.DataFrame({"y": g + shock + noise - np.log(price), "price": price, "z": z, "g": g})


@pytest.mark.parametrize(
    "stage",
    [
        "np.log(price) ~ z",
        "price ~ np.exp(z)",
        "np.log(price) + np.log(price):g ~ z + z:g",
        "price + I(price * g) ~ np.exp(z):g + z",
    ],
)
@pytest.mark.parametrize("features", [".", ". - price"])
def test_a_dot_leaves_out_endogenous_columns_and_instruments(market, features, stage):
    found, expected = (
        lf.iv(f"y ~ {f} | {stage}", data=market, cov_type="HC1") for f in (features, "g")
    )
    assert found.names == expected.names
    assert_allclose(found.params, expected.params)


def test_a_dot_beside_instruments_may_stand_for_nothing(market):
    fit = lf.iv("y ~ . | np.log(price) ~ z", data=market.drop(columns="g"))
    assert fit.names == ["Intercept", "np.log(price)"]


i = np.arange(60)
ROWS = pd.DataFrame({"x": 7 * i % 11, "y": i * i % 7, "a": i % 3, "b": i // 6})


@pytest.mark.parametrize(
    ("written", "usual"), [("C(b)", "b"), ("a:b", "a^b"), ("C(a) : C( b )", "a^b")]
)
def test_effects_and_clusters_may_be_written_as_terms(written, usual, tmp_path):
    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    expected = lf.ols("y ~ x", data=ROWS, absorb=usual, cluster=usual)
    for data in ROWS, path, [ROWS[:9], ROWS[9:]]:
        for fit in (
            lf.ols(f"y ~ x | {written}", data=data, cluster=written),
            lf.ols("y ~ x", data=data, absorb=written, cluster=written),
        ):
            assert_allclose(fit.bse, expected.bse)
            assert_allclose(fit.predict(ROWS.iloc[7].to_dict()), expected.predict(ROWS[7:8]))


def test_c_is_no_part_of_an_effect_s_name_after_the_bar():
    assert list(lf.ols("y ~ . | C(a) + C(`b`)", data=ROWS).effects) == ["a", "b"]


@pytest.mark.parametrize("name", ["a:b", "C(a)"])
def test_a_column_of_that_very_name_goes_first(name):
    data = ROWS.assign(**{name: i % 2})
    assert lf.ols("y ~ x", data=data, absorb=name).n_levels == 2
    fit = lf.ols(f"y ~ x | `{name}`:a", data=data)
    assert fit.n_levels == 6
    assert_allclose(fit.predict(data.iloc[7].to_dict()), fit.predict(data[7:8]))


@pytest.mark.parametrize("effect", ["C(a, Treatment(1))", "C()", "C(a", "a:", "np.log(a)"])
def test_other_calls_are_no_effects(effect):
    with pytest.raises(lf.DataError, match=r"after \| come the columns of labels"):
        lf.ols(f"y ~ x | {effect}", data=ROWS)


NESTED = {
    "brackets": lambda n: "(" * (n // 4) + "x" + ")" * (n // 4),
    "calls": lambda n: "np.abs(" * (n // 4) + "x" + ")" * (n // 4),
    "signs": lambda n: f"I({'-' * (n - 1)}x)",
    "powers": lambda n: f"I(x{' ** 1' * (n - 1)})",
    "sum": lambda n: f"I(x{' + a' * (n - 1)})",
}


@pytest.mark.parametrize("kind", NESTED)
def test_a_formula_at_the_limit_is_fitted_saved_and_loaded(kind, tmp_path):
    fit = lf.ols(f"y ~ {NESTED[kind](400)}", data=ROWS, cov_type="HC1")
    fit.save(tmp_path / "fit.npz")
    assert_allclose(lf.load(tmp_path / "fit.npz").predict(ROWS), fit.predict(ROWS))


@pytest.mark.parametrize("depth", [404, 7000, 60_000])
@pytest.mark.parametrize("kind", [*NESTED, "interaction"])
def test_a_formula_past_the_limit_is_refused_quickly(kind, depth):
    term = NESTED[kind](depth) if kind in NESTED else ":".join(f"x{k}" for k in range(depth))
    start = time.process_time()
    with pytest.raises(lf.DataError, match="the limit is 100 brackets, or 400 operations") as error:
        lf.ols(f"y ~ {term}", data=ROWS)
    assert time.process_time() - start < 3
    assert len(str(error.value)) < 500


def test_a_dot_does_not_guess_the_roles_in_a_function_of_several_columns(market):
    market = market.assign(n=2 + np.arange(len(market)) % 5)
    with pytest.raises(lf.DataError, match="features of 'n', 'z'"):
        lf.iv("y ~ . | price ~ I(z / n)", data=market)
    assert "z" not in lf.iv("y ~ . - z + n | price ~ I(z / n)", data=market).names
    assert "n" in lf.iv("y ~ . | price + price:n ~ z + I(z**2)", data=market).names


@pytest.mark.parametrize("table", [lambda rows: rows, lambda rows: rows.to_dict("list")])
@pytest.mark.parametrize("features", [["a"], "a"])
def test_a_frame_of_instruments_may_repeat_a_feature(table, features):
    found, expected = (
        lf.iv(ROWS[features], ROWS.y, endog=ROWS.x, instruments=table(ROWS[names]), cluster=ROWS.b)
        for names in (["a", "b"], ["b"])
    )
    assert (found.names, found.instruments) == (expected.names, ["b"])
    assert_allclose([found.params, found.bse], [expected.params, expected.bse])


def test_the_advice_to_write_a_category_is_a_formula():
    rows = {"y": i % 7, "Change %": [f"{k}K" for k in np.minimum(i, 50)]}
    with pytest.raises(lf.DataError, match="write C\\(`Change %`\\)"):
        lf.ols("y ~ `Change %`", data=rows)

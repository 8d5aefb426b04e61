"""The tables of An Introduction to Statistical Learning, chapter 3, to their printed digits."""

import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.fixture
def advertising(reference_data):
    return reference_data / "islp" / "Advertising.csv"


@pytest.fixture
def auto(reference_data):
    return reference_data / "islp" / "Auto.csv"


def assert_prints_as(values, text):
    for value, printed in zip(values, text.split(), strict=True):
        assert f"{value:.{len(printed.partition('.')[2])}f}" == printed


def test_sales_on_tv(advertising):
    fit = lf.ols("sales ~ TV", data=advertising)
    values = [*fit.params, *fit.bse, fit.scale**0.5, fit.rsquared, fit.fvalue]
    assert_prints_as(values, "7.0326 0.0475 0.4578 0.0027 3.26 0.612 312.1")


@pytest.mark.parametrize("formula", ["sales ~ TV + radio + newspaper", "sales ~ ."])
def test_sales_on_all_media(advertising, formula):
    fit = lf.ols(formula, data=advertising)
    assert_prints_as(
        [*fit.params, *fit.bse], "2.939 0.046 0.189 -0.001 0.3119 0.0014 0.0086 0.0059"
    )
    values = [fit.pvalues[3], fit.scale**0.5, fit.rsquared, fit.fvalue]
    assert_prints_as(values, "0.8599 1.69 0.897 570")


def test_an_interaction(advertising):
    fit = lf.ols("sales ~ TV * radio", data=advertising)
    values = [*fit.params, *fit.tvalues, fit.rsquared]
    assert_prints_as(values, "6.7502 0.0191 0.0289 0.0011 27.23 12.70 3.24 20.73 0.968")


def test_a_square(auto):
    fit = lf.ols("mpg ~ horsepower + I(horsepower**2)", data=auto, na_values=["?"], missing="drop")
    values = [fit.nobs, *fit.params, *fit.bse, fit.rsquared]
    assert_prints_as(values, "392 56.9001 -0.4662 0.0012 1.8004 0.0311 0.0001 0.688")


def test_question_marks_do_not_make_horsepower_a_category(auto):
    with pytest.raises(lf.DataError, match=r"'horsepower'.*'\?'.*na_values="):
        lf.ols("mpg ~ horsepower", data=auto, missing="drop")


def test_intervals(advertising):
    fit, new = lf.ols("sales ~ TV + radio", data=advertising), {"TV": [100], "radio": [20]}
    assert_allclose(fit.predict_interval(new, "confidence"), [[10.985], [11.528]], atol=5e-4)
    assert_allclose(fit.predict_interval(new), [[7.930], [14.583]], atol=5e-4)

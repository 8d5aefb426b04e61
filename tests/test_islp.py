"""The tables of An Introduction to Statistical Learning, chapter 3, to their printed digits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


def read(folder, name, columns):
    return np.genfromtxt(folder / "islp" / name, delimiter=",", skip_header=1, usecols=columns).T


@pytest.fixture
def advertising(reference_data):
    columns = read(reference_data, "Advertising.csv", (1, 2, 3, 4))
    return dict(zip(["TV", "radio", "newspaper", "sales"], columns, strict=True))


def assert_prints_as(values, text):
    for value, printed in zip(values, text.split(), strict=True):
        assert f"{value:.{len(printed.partition('.')[2])}f}" == printed


def test_sales_on_tv(advertising):
    fit = lf.ols("TV", "sales", data=advertising)
    values = [*fit.params, *fit.bse, fit.scale**0.5, fit.rsquared, fit.fvalue]
    assert_prints_as(values, "7.0326 0.0475 0.4578 0.0027 3.26 0.612 312.1")


def test_sales_on_all_media(advertising):
    fit = lf.ols(["TV", "radio", "newspaper"], "sales", data=advertising)
    assert_prints_as(
        [*fit.params, *fit.bse], "2.939 0.046 0.189 -0.001 0.3119 0.0014 0.0086 0.0059"
    )
    values = [fit.pvalues[3], fit.scale**0.5, fit.rsquared, fit.fvalue]
    assert_prints_as(values, "0.8599 1.69 0.897 570")


def test_an_interaction(advertising):
    data = {**advertising, "both": advertising["TV"] * advertising["radio"]}
    fit = lf.ols(["TV", "radio", "both"], "sales", data=data)
    values = [*fit.params, *fit.tvalues, fit.rsquared]
    assert_prints_as(values, "6.7502 0.0191 0.0289 0.0011 27.23 12.70 3.24 20.73 0.968")


def test_a_square(reference_data):
    mpg, horsepower = read(reference_data, "Auto.csv", (0, 3))
    fit = lf.ols(np.c_[horsepower, horsepower**2], mpg, missing="drop")
    values = [fit.nobs, *fit.params, *fit.bse, fit.rsquared]
    assert_prints_as(values, "392 56.9001 -0.4662 0.0012 1.8004 0.0311 0.0001 0.688")


def test_intervals(advertising):
    fit, new = lf.ols(["TV", "radio"], "sales", data=advertising), {"TV": [100], "radio": [20]}
    assert_allclose(fit.predict_interval(new, "confidence"), [[10.985], [11.528]], atol=5e-4)
    assert_allclose(fit.predict_interval(new), [[7.930], [14.583]], atol=5e-4)

"""Restrictions whose text is long."""

import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from catalogue import X, e, gaussian, y
from linreg_fast._solvers.restrictions import parse

FIT = lf.ols(X, y + e)


def test_a_sum_of_1200_names():
    fit = lf.ols(*gaussian(1300, 1200))
    text = " + ".join(fit.names[1:])
    test = fit.t_test(text)
    assert_allclose(test.effect, fit.coef.sum())
    assert_allclose(fit.wald_test(f"({text}) / 1200 = 0").statistic, test.tvalue**2)


def test_all_the_names_that_a_fit_can_have_are_read_quickly():
    names, start = [f"C(firm)[T.{j}]" for j in range(8192)], time.process_time()
    matrix, values = parse(
        " - ".join(f"{j}*{n}" for j, n in enumerate(names)) + " = 3", names, (), list
    )
    assert_array_equal(matrix, [-np.arange(8192)])
    assert_array_equal(values, [3])
    assert_array_equal(parse(names[:1000], names[:1000], (), list)[0], np.eye(1000))
    assert time.process_time() - start < 3


@pytest.mark.parametrize(
    "text",
    ["-" * 20_000 + "x0", "x0" + " * 1" * 5000, "(" * 200 + "x0" + ")" * 200, "x1\n+ x0 - x1"],
    ids=["signs", "factors", "parentheses", "lines"],
)
def test_long_chains_of_any_operator(text):
    assert_allclose(FIT.t_test(text).effect, FIT.coef[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("(" * 10**5 + "x0" + ")" * 10**5, "nested more than 200 deep"),
        ("[" * 10**5, "out of place"),
        ("x0 + " * 2000 + "g[T.x2]", r"no parameter 'g\[T.x2\]'"),
        ("x0 + " * 2000, "ends too soon"),
        ("x0 * " + "9" * 5000, "not finite"),
        ("_1", "no parameter '_1'"),
        ("x0 x1", "'x1' is out of place"),
        ("x0**2", "not linear"),
        ("x0 / (1 - 1)", "not linear"),
    ],
    ids=lambda text: text[:12],
)
def test_what_cannot_be_read_gets_a_short_error(text, cause):
    with pytest.raises(ValueError, match=cause) as error:
        FIT.t_test(text)
    assert len(str(error.value)) < 400


def test_a_name_with_a_comma_may_stand_beside_a_term():
    fit = lf.ols("y ~ C(g) + `a,b`", data={"y": y + e, "a,b": X[:, 0], "g": np.arange(60) % 3})
    assert fit.wald_test(f"C(g), {fit.names[-1]}").statistic == pytest.approx(fit.fvalue)

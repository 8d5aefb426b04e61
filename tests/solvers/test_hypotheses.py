import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.fixture(scope="module")
def frame():
    rng, n = np.random.default_rng(0), 300
    frame = pd.DataFrame({"a": rng.uniform(40, 230, n), "b": rng.standard_normal(n)})
    frame["g"], frame["year"] = rng.choice(list("pqrs"), n), rng.integers(2001, 2007, n)
    return frame.assign(y=np.log(frame.a) + frame.b + rng.standard_normal(n))


@pytest.mark.parametrize("errors", ["nonrobust", "HC1"])
@pytest.mark.parametrize("text", ["a + 2*b = 1", "b", "a = b, a + b = 0, g[T.q] = g[T.r]"])
def test_t_tests_are_those_of_statsmodels(frame, text, errors):
    test = lf.ols("y ~ a + b + g", data=frame, cov_type=errors).t_test(text)
    peer = smf.ols("y ~ a + b + g", frame).fit(cov_type=errors, use_t=True).t_test(text)
    for name in "effect", "sd", "tvalue", "pvalue":
        assert_allclose(getattr(test, name), np.ravel(getattr(peer, name)), 1e-8, err_msg=name)
    assert_allclose(test.conf_int(0.1), peer.conf_int(0.1))
    assert "pvalue=" in repr(test)


def test_a_t_test_keeps_its_digits_under_an_offset_and_has_an_axis_for_targets(frame, tmp_path):
    frame = frame.assign(a=frame.a.round())
    near = lf.ols("y ~ a", data=frame).t_test("Intercept + 100*a")
    far = lf.ols("y + b ~ a", data=frame.assign(a=frame.a + 1e12))
    far.t_test("Intercept + 1000000000100*a").save(tmp_path / "test.npz")
    found = lf.load(tmp_path / "test.npz")
    assert found.conf_int().shape == (1, 2, 2)
    assert_allclose([found.effect[:, 0], found.sd[:, 0]], [near.effect, near.sd], rtol=1e-9)


@pytest.mark.parametrize("errors", ["nonrobust", "HC3"])
def test_a_term_stands_for_all_its_columns(frame, errors):
    fit = lf.ols("y ~ C(g, Treatment('q')) * b + poly(a, 2)", data=frame, cov_type=errors)

    def of_columns(*starts):
        chosen = [name.startswith(starts) and ":" not in name for name in fit.names]
        return fit.wald_test(np.eye(len(chosen))[chosen])

    assert fit.wald_test("C(g, Treatment('q'))") == of_columns("C(")
    assert fit.wald_test("poly(a,2) = 0") == of_columns("poly")
    assert (
        fit.wald_test("b, poly(a, 2)")
        == fit.wald_test(["b", "poly(a, 2)"])
        == of_columns("b", "poly")
    )
    assert fit.wald_test('b:C(g, Treatment("q"))').df_num == 3


def test_the_test_of_a_term_leaves_out_its_aliased_columns(frame):
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols("y ~ I(g == 'p') + g + C(g)", data=frame)
    smaller = lf.ols("y ~ I(g == 'p')", data=frame)
    assert fit.wald_test("g").statistic == pytest.approx(fit.compare(smaller).statistic)
    with pytest.raises(ValueError, match="no coefficient that is not aliased"):
        fit.wald_test("C(g)")


@pytest.mark.parametrize(
    ("larger", "smaller", "by_name"),
    [
        ("poly(a, 2)", "a", "a + I(a**2)"),
        ("poly(a, 3) + b", "center(a)", "center(a) + I(a**2) + I(a**3) + b"),
        ("a + I(a**2) + I(a**3)", "poly(a, 2)", "poly(a, 2) + I(a**3)"),
        ("bs(a, df=3)", "a", "a + I(a**2) + I(a**3)"),
        ("a + b", "I(a + 2*b)", "I(a + 2*b) + b"),
        ("C(year)", "year", "year + " + " + ".join(f"I(year == {y})" for y in range(2001, 2005))),
        ("g:b", "b", "b + g:b"),
    ],
)
@pytest.mark.parametrize("errors", ["nonrobust", "HC1"])
@pytest.mark.parametrize("absorb", [None, "half"])
def test_models_are_nested_by_span(frame, larger, smaller, by_name, errors, absorb):
    options = {"data": frame.assign(half=frame.index % 2), "cov_type": errors, "absorb": absorb}
    larger, smaller, by_name = (lf.ols(f"y ~ {x}", **options) for x in (larger, smaller, by_name))
    extra = [name not in smaller.names for name in by_name.names]
    found, expected = larger.compare(smaller), by_name.wald_test(np.eye(len(extra))[extra])
    assert (found.df_num, found.df_denom) == (expected.df_num, expected.df_denom)
    assert found.statistic == pytest.approx(expected.statistic, rel=1e-6)


@pytest.mark.parametrize(
    ("larger", "smaller"),
    [("poly(a, 4)", "np.log(a)"), ("bs(a, df=6)", "b"), ("a + g", "I(a > 99)"), ("a + b", "a:b")],
)
def test_models_that_are_not_nested_are_refused(frame, larger, smaller):
    with pytest.raises(ValueError, match="not nested"):
        lf.ols(f"y ~ {larger}", data=frame).compare(lf.ols(f"y ~ {smaller}", data=frame))


def test_a_column_of_the_same_name_but_other_values_is_not_spanned(frame):
    other = lf.ols("y ~ a", data=frame.assign(a=frame.a.to_numpy()[::-1]))
    with pytest.raises(ValueError, match="not nested"):
        lf.ols("y ~ poly(a, 2)", data=frame).compare(other)


def test_two_dummies_with_the_same_sums_are_not_twins():
    data = {"a": [0, 1] * 4, "b": [0] * 4 + [1] * 4, "x": [3, 1, 4, 1, 5, 9, 2, 6]}
    data["y"] = [1, 1, 0, 0, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="not nested"):
        lf.ols("y ~ a + x", data=data).compare(lf.ols("y ~ b", data=data))

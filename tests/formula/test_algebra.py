"""Outside a function the signs work on terms, and each must do something."""

import random
import sys

import numpy as np
import patsy
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast._formula.parsing import parse


@pytest.mark.parametrize(
    "formula",
    [
        *("y**2 ~ x", "y^2 ~ x", "(y + u)**2 ~ x", "y ~ x + (x - 5)**2", "y ~ (x)**2"),
        *("y ~ (x + 1)**2", "y ~ (x - 1)**2", "y ~ (x - z)**2", "y ~ (x / z)**2", "y ~ (x:z)**3"),
        *("y ~ x * x", "y ~ x:x", "y ~ z * x * x", "y ~ x / x", "y ~ np.log(z):np.log(z)"),
        *("y ~ np.log(z)**2", "y ~ (x + z)**0.5", "y ~ x**-1", "y ~ (x + z)**u"),
    ],
)
def test_a_power_never_vanishes(frame, formula):
    with pytest.raises(lf.DataError, match=r"a power of a column belongs in I\(\), as in I\(x \*"):
        lf.ols(formula, data=frame)


@pytest.mark.parametrize(
    "formula",
    [
        *("y * 2 ~ x", "y * 1 ~ x", "y / z ~ x", "y / y ~ x", "y + 0 ~ x"),
        *("y ~ x - 5", "y ~ x - z", "y ~ -x", "y ~ z + (x - 1)", "y ~ . - misspelt"),
        *("y ~ 1 / x", "y ~ x / (1 + z)", "y ~ x * (1 - z)", "y ~ x * 1e3", "y ~ x % 2"),
        "y ~ x > 0",
    ],
)
def test_other_arithmetic_is_not_taken_for_terms(frame, formula):
    with pytest.raises(lf.DataError, match=r"belongs in I\(\)"):
        lf.ols(formula, data=frame)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("x + z - z", "x"),
        ("x * z + x", "x + z + x:z"),
        ("(x + z)**1", "x + z"),
        ("(x + z)**9", "x * z"),
        ("(1 + x):h", "h + x:h"),
        ("(1 + x) * h", "x + h + x:h"),
        ("x %in% h", "h / x"),
        ("-1 + x - 1", "0 + x"),
        (". * x", "x + z + x:z"),
        (". - w - y", "x + z"),
        ("{x * 2}", "{x*2}"),
    ],
)
def test_what_does_something_keeps_its_meaning(frame, written, meant):
    data = frame[["x", "z", "w", "y"]] if "." in written else frame
    fit, expected = (lf.ols(f"y ~ {terms}", data=data, weights="w") for terms in (written, meant))
    assert_allclose(fit.params, expected.params)


def random_terms(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice([*"abcdefghijkl", "np.log(a+1e-3)", "C(b,Treatment('p q'))"])
    left, right = (rng.choice(["{}", "({})"]).format(random_terms(rng, depth - 1)) for _ in "lr")
    if rng.random() < 0.15:
        return f"({left} + {right})**{rng.randint(2, 3)}"
    return f"{left} {rng.choice('+++-:*/')} {right}"


def test_random_formulas_have_the_terms_that_patsy_finds():
    rng, n_compared = random.Random(0), 0
    for _ in range(400):
        text = f"y ~ {random_terms(rng, 3)}{rng.choice(['', ' - 1', ' + 0'])}"
        try:
            formula = parse(text, None)
        except lf.DataError:
            continue
        terms = patsy.ModelDesc.from_formula(text).rhs_termlist
        expected = {frozenset(factor.code for factor in term.factors) for term in terms}
        assert set(map(frozenset, [*formula.terms, *[()] * formula.intercept])) == expected
        n_compared += 1
    assert n_compared > 150


def test_a_name_with_dots_is_a_column_in_an_expression_too(frame):
    names = {"y": "Leaf.Area", "z": "Leaf.Width", "x": "X.1", "g": "größe.class", "u": "Mean.."}
    terms = (
        "np.log({y}) ~ np.log({z}) + I({x} * {u}) + C({g}) + {z}.astype(int) + {g}.isin(['p']):{x}"
    )
    fit = lf.ols(terms.format(**names), data=frame.rename(columns=names))
    assert_allclose(fit.params, lf.ols(terms.format(**{n: n for n in names}), data=frame).params)
    assert {"np.log(Leaf.Width)", "I(X.1 * Mean..)"} < set(fit.names)


class TooMuchWorkError(BaseException):
    pass


def count_calls(work, most=10**7):
    """The calls of Python and C functions that ``work`` makes."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event in ("call", "c_call")
        if count > most:
            raise TooMuchWorkError

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


def table(width):
    columns = np.random.default_rng(0).random((width + 1, 3))
    return dict(zip(["y", *(f"x{j}" for j in range(width))], columns, strict=True))


@pytest.mark.parametrize(
    "terms", [".**3", ".**200", ".:.:.", ". * . * .", "*".join(f"x{j}" for j in range(30))]
)
def test_too_many_terms_are_refused_before_they_are_made(terms):
    def refuse():
        with pytest.raises(lf.DataError, match="over 8,192 terms"):
            lf.ols(f"y ~ {terms}", data=table(200))

    assert count_calls(refuse, most=10**6) < 10**6


def test_too_many_columns_are_refused_before_a_row_is_read():
    stream = iter([table(2)])
    with pytest.raises(lf.DataError, match="at least 10,000 columns"):
        lf.ols("y ~ bs(x0, df=100):bs(x1, df=100)", data=stream)
    assert len(list(stream)) == 1


@pytest.mark.parametrize(("terms", "widths"), [(".", (200, 800)), (".**2", (20, 40))])
def test_four_times_the_terms_are_four_times_the_work(terms, widths):
    lf.accumulate(f"y ~ {terms}", data=table(3))
    few, many = (
        count_calls(lambda data=data: lf.accumulate(f"y ~ {terms}", data=data))
        for data in map(table, widths)
    )
    assert many < 4.5 * few

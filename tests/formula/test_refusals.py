"""What a formula cannot do in one right way is an error that names the cause and the remedy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x - x.mean())", r"x\.mean is not among .* one row only.*as a column"),
        ("y ~ lag(x)", "lag is not among"),
        ("y ~ np.cumsum(x)", "np.cumsum is not among"),
        ("y ~ I(x - x[0])", r"x\[0\] is not among"),
        ("y ~ np.log(x, z)", "takes 1 plain argument"),
        ("y ~ I(x ^ 2)", r"a power is written \*\*"),
        ("y ~ I(0 < x < 1)", "join comparisons with &"),
        ("y ~ np.log(poly(z, 2))", "stands alone"),
        ("y ~ C(g, Sum)", "treatment coding"),
        ("y ~ C(g, levels=['p', 'p'])", "each level once"),
        ("y ~ C(g, order=1)", "unexpected keyword argument 'order'"),
        ("y ~ x +", "cannot read the formula 'y ~ x \\+'"),
        ("y ~ np.log(x", "cannot read the formula"),
        ("y ~ I(x +)", r"cannot read I\(x \+ \)"),
        ("~ x", "one target"),
        ("y:z ~ x", "one target"),
        ("C(g) ~ x", "one column of numbers"),
        ("y ~ x | g | k", "after . come the columns of labels"),
        ("y ~ x + x**2", r"as in I\(x \*\* 2\)"),
        ("y - x ~ z", r"as in I\(y - x\)"),
        ("y ~ x z", "Missing operator between `x` and `z`"),
        ("y ~ (x - x) / z", "lacks a proper operand"),
        ("y ~ 2:x", r"belongs in I\(\)"),
        ("y ~ 'x'", "backticks"),
        ("y ~ x + y", "named more than once: 'y'"),
        ("y ~ np.log(nothing)", "no column 'nothing'"),
        ("g ~ x", "column 'g' must hold real numbers, but row 0 is"),
        ("y ~ np.log(g)", "column 'g' must hold real numbers, but row 0 is"),
        ("y ~ I(g == 1)", "mixes text with numbers"),
        ("y ~ poly(k, 3)", "more than 3 distinct"),
        ("y ~ scale(0 * x)", "values that vary"),
    ],
)
def test_a_bad_formula_is_explained(frame, formula, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(formula, data=frame)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize(
    "formula", ["y ~ np.log(z)", "np.sqrt(z) ~ x", "y ~ I(np.log(z) > 1)", "y ~ I(1 / (z + 2))"]
)
def test_an_undefined_value_is_not_a_missing_one(frame, formula, missing):
    frame.loc[123, "z"] = -2
    with pytest.raises(lf.DataError, match=r"no finite value in row 123, where column 'z' is -2"):
        lf.ols(formula, data=frame, missing=missing)


@pytest.mark.parametrize("term", ["x", "x:g", "I(x > 0)", "C(np.sign(x))", "center(x)"])
def test_a_missing_number_is_named_or_dropped(frame, term):
    expected = lf.ols(f"y ~ {term}", data=frame.drop(index=17))
    frame.loc[17, "x"] = np.nan
    with pytest.raises(lf.DataError, match=r"missing value .* column 'x', row 17;"):
        lf.ols(f"y ~ {term}", data=frame)
    masked = np.ma.masked_invalid(frame["x"].fillna(np.inf).to_numpy())
    for data in frame, {"x": masked, "g": frame["g"], "y": frame["y"]}:
        fit = lf.ols(f"y ~ {term}", data=data, missing="drop")
        assert_allclose(fit.params, expected.params)
        assert np.flatnonzero(np.isnan(fit.predict(data))).tolist() == [17]
    frame.loc[17, "x"] = np.inf
    with pytest.raises(lf.DataError, match=r"infinite value .* column 'x', row 17"):
        lf.ols(f"y ~ {term}", data=frame, missing="drop")


@pytest.mark.parametrize(("name", "dtype"), [("g", object), ("g", "category"), ("b", "boolean")])
def test_a_missing_category_is_not_the_reference(frame, name, dtype):
    expected = lf.ols(f"y ~ {name}", data=frame.drop(index=17))
    frame[name] = frame[name].astype(dtype).where(frame.index != 17)
    lists = {name: [None if pd.isna(v) else v for v in frame[name]], "y": frame["y"]}
    for data in frame, lists:
        with pytest.raises(lf.DataError, match=rf"missing value .* column '{name}', row 17;"):
            lf.ols(f"y ~ {name}", data=data)
        fit = lf.ols(f"y ~ {name}", data=data, missing="drop")
        assert (fit.names, fit.n_dropped) == (expected.names, 1)
        assert_allclose(fit.params, expected.params)


@pytest.mark.parametrize("texts", [["2,5", "3,5"], ["1,200.5", "7"], ["1", "2", "#DIV/0!"]])
def test_numbers_read_as_text_never_become_indicators(texts):
    data = {"x": texts * 4, "y": np.arange(4 * len(texts))}
    with pytest.raises(lf.DataError, match=rf"'x' is text.*{texts[-1]}.*convert it.*C\(x\)"):
        lf.ols("y ~ x", data=data)
    assert len(lf.ols("y ~ C(x)", data=data).params) == len(texts)


def test_a_long_column_of_numbers_as_text_is_refused_at_once():
    data = {"x": [f"{k},5" for k in range(5000)], "y": np.arange(5000)}
    with pytest.raises(lf.DataError, match="holds numbers such as '0,5'"):
        lf.accumulate("y ~ x", data=data)


def test_a_column_keeps_its_type(frame):
    text = lf.accumulate("y ~ k", data=frame.assign(k=frame["g"]))
    with pytest.raises(lf.DataError, match="k is a number in some rows"):
        text + lf.accumulate("y ~ k", data=frame)
    with pytest.raises(lf.DataError, match="different types"):
        text.update(data=frame)
    with pytest.raises(lf.DataError, match="'x' must hold real numbers, but row 1 is 'n/a'"):
        lf.ols("y ~ x", data={"x": np.array([1.5, "n/a", 2], object), "y": [1, 2, 3]})


@pytest.mark.parametrize("term", ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=4)"])
def test_constants_from_the_rows_need_all_the_rows(frame, cut, term):
    stream = iter(cut(frame, 200))
    with pytest.raises(lf.DataError, match=r"read only once.*state the constants"):
        lf.ols(f"y ~ {term}", data=stream)
    first, second = (lf.accumulate(f"y ~ {term}", data=half) for half in stream)
    with pytest.raises(lf.DataError, match=r"from different rows.*state the constants"):
        first + second
    with pytest.raises(lf.DataError, match=r"cannot add rows.*state the constants"):
        first.update(data=frame)
    assert_allclose((first + first).ols().params, first.ols().params)


def test_constants_are_those_of_the_repeated_rows(frame):
    frame["count"] = np.arange(len(frame)) % 3
    formula = "y ~ scale(x) + poly(u, 2) + bs(z, df=5)"
    fit = lf.ols(formula, data=frame, weights="count", weights_type="frequency")
    assert_allclose(
        fit.params, lf.ols(formula, data=frame.loc[frame.index.repeat(frame["count"])]).params
    )


def test_other_models_do_not_merge(frame):
    stats = lf.accumulate("y ~ x + g", data=frame)
    for other in "y ~ x * g", "y ~ x + g - 1", "z ~ x + g":
        with pytest.raises(lf.DataError, match="expected the formula 'y ~ x \\+ g'"):
            stats + lf.accumulate(other, data=frame)
        with pytest.raises(lf.DataError, match="expected the formula"):
            stats.update(other, data=frame)
    with pytest.raises(lf.DataError, match="makes its own columns"):
        stats.update(np.eye(5), np.ones(5))
    with pytest.raises(lf.DataError, match="expected the targets 'y', but got 'z'"):
        stats.ols().score(y="z", data=frame)


def test_an_array_cannot_pass_for_a_transformed_column(frame):
    with pytest.raises(lf.DataError, match="makes its own columns"):
        lf.ols("y ~ np.log(z)", data=frame).predict(frame["z"].to_numpy())
    fit = lf.ols("y ~ z", data=frame)
    assert np.array_equal(fit.predict(frame["z"].to_numpy()), fit.predict(frame))


def test_no_rows(frame):
    for formula in "y ~ x * g + C(k)", "y ~ center(x)":
        with pytest.raises(lf.DataError, match="no rows to fit"):
            lf.ols(formula, data=frame[:0])

"""np.nan in np.where is a missing value like any other."""

import json

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import linreg_fast as lf


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ np.where(x > 0, x, np.nan)",
        "y ~ np.log(np.where(x <= 0, np.nan, x)) * h",
        "y ~ np.where(x > 0, np.where(u > 0, 1, np.nan), 2)",
        "np.where(g != 'a', y, np.nan) ~ x",
    ],
)
def test_its_rows_are_dropped_as_in_statsmodels(frame, cut, formula):
    expected = smf.ols(formula, frame).fit()
    for data in frame, cut(frame, 0, 1, 340):
        fit = lf.ols(formula, data=data, missing="drop")
        assert (fit.nobs, fit.n_dropped) == (expected.nobs, len(frame) - expected.nobs)
        assert_allclose(fit.params, expected.params)
    assert_allclose(fit.residuals(frame), expected.resid.reindex(frame.index), atol=1e-9)
    with pytest.raises(lf.DataError, match=r"missing value .* in .*np\.where.*, row \d+; pass"):
        lf.ols(formula, data=frame)


@pytest.mark.parametrize(
    ("terms", "plain"),
    [
        ("g + center(np.where(g != 'a', x, np.nan))", "g + center(x)"),
        ("C(np.where(g == 'a', None, g)) + poly(x, 2)", "g + poly(x, 2)"),
        ("I(np.where(g != 'a', x, np.nan) > 0)", "I(x > 0)"),
    ],
)
def test_its_rows_give_no_level_and_no_constant(frame, terms, plain):
    for options in {}, {"absorb": "firm"}:
        fit = lf.ols(f"y ~ {terms}", data=frame, missing="drop", **options)
        assert_allclose(fit.params, lf.ols(f"y ~ {plain}", data=frame[:340], **options).params)
        assert np.array_equal(np.isnan(fit.predict(frame)), frame["g"] == "a")


@pytest.mark.parametrize(
    "term", ["np.where(x < 0, np.log(x), np.nan)", "np.where(np.log(x) > 0, x, np.nan)"]
)
def test_an_undefined_value_beside_it_stays_an_error(frame, term):
    with pytest.raises(lf.DataError, match="no finite value in row 1,"):
        lf.ols(f"y ~ {term}", data=frame, missing="drop")


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(x == np.nan)", "can only be a choice"),
        ("np.where(scale(x) < 2, x, np.nan)", "decides which rows count"),
    ],
)
def test_other_uses_are_explained(frame, term, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(f"y ~ {term}", data=frame, missing="drop")


def test_it_is_saved_as_strict_json(frame, cut, tmp_path):
    formula, (first, second) = "y ~ np.where(x > 0, x, np.nan)", cut(frame, 200)
    lf.accumulate(formula, data=first, missing="drop").save(tmp_path / "stats.npz")
    with np.load(tmp_path / "stats.npz") as archive:
        json.loads(archive["header"].tobytes(), parse_constant=pytest.fail)
    fit = lf.SufficientStats.load(tmp_path / "stats.npz").update(data=second).ols()
    assert_allclose(fit.params, lf.ols("y ~ x", data=frame[frame["x"] > 0]).params)

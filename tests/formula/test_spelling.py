"""A label or a name is found however its reader or its writer spelled it."""

import pickle
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf

ONE, TWO = (unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD"))
RELEASED = Path(__file__).with_name("version_0_1")


def cities(zurich):
    return {"city": ["Bern", zurich, "Bern", zurich], "y": [1, 5, 3, 7]}


FITS = {
    "ols": lambda formula, data: lf.ols(formula, data=data, cov_type="HC1"),
    "statistics": lambda formula, data: lf.accumulate(formula, data=data).ols(),
    "cv": lambda formula, data: lf.lasso(formula, data=data, alpha="cv", alphas=3),
    "absorb": lambda formula, data: lf.ols(formula, data=data, absorb="k", cluster="firm"),
    "groups": lambda formula, data: lf.ols_by(formula, data=data, by="k")[4],
    "windows": lambda formula, data: lf.rolling_ols(formula, data=data, window=50),
}


@pytest.mark.parametrize("typed", ["Left", "left "])
@pytest.mark.parametrize("kind", FITS)
def test_a_label_typed_two_ways_gets_one_warning(frame, cut, kind, typed):
    frame.loc[390:, "h"] = typed
    first, second = sorted([typed, "left"])
    for data in frame, cut(frame, 100, 200, 390):
        with pytest.warns(UserWarning, match=f"h has .* ways: {first!r} and {second!r}") as caught:
            FITS[kind]("y ~ x + h", data)
        assert len(caught) == 1


def test_listed_levels_may_look_alike():
    data = {"gene": ["AA", "Aa", "aa"], "y": [1, 2, 4]}
    assert_allclose(lf.ols("y ~ C(gene, levels=['aa', 'Aa', 'AA'])", data=data).coef, [-2, -3])


@pytest.mark.parametrize(
    "term",
    [
        *("city", f"C(city, levels=['Bern', '{TWO}'])", f"C(city, Treatment('{TWO}'))"),
        *(f"I(city == '{ONE}')", f"city.isin(['{TWO}'])"),
    ],
)
def test_an_accent_composed_two_ways_is_one_level(term):
    chunks = [pd.DataFrame(cities(zurich)) for zurich in (ONE, TWO)]
    both = pd.concat(chunks)
    ordered = both.assign(city=pd.Categorical(both["city"], [TWO, "Bern", ONE]))
    arrays = [{name: np.array(v) for name, v in cities(zurich).items()} for zurich in (ONE, TWO)]
    for data in chunks, both, ordered, chunks[1], arrays:
        fit = lf.ols(f"y ~ {term}", data=data)
        assert len(fit.params) == 2
        assert_allclose(fit.predict({"city": [ONE, TWO, "Bern"]}), [6, 6, 2])


def test_what_version_0_1_stored_takes_either_accent():
    """Both files hold "y ~ city" on cities(TWO). Never regenerate them."""
    fit = pickle.loads((RELEASED / "accents.pickle").read_bytes())
    stats = lf.SufficientStats.load(RELEASED / "accents.npz")
    new = lf.accumulate("y ~ city", data=cities(TWO))
    sums = (stats + new).ols(), (new + stats).ols()
    for old in fit, *sums, stats.update(data=cities(ONE)).update(data=cities(TWO)).ols():
        assert len(old.params) == 2
        assert_allclose(old.predict({"city": [ONE, TWO]}), [6, 6])


@pytest.fixture
def path(tmp_path):
    rng, lines = np.random.default_rng(0), ["y , BMI ,code,kind,day,flag"]
    for _ in range(60):
        labels = ["020", "030", "045"], ["WD ", "New"], ["2024-03-01 09:00", "2024-03-02 00:00"]
        cells = [*rng.random(2), *map(rng.choice, labels), rng.choice(["TRUE", "FALSE"])]
        lines.append(",".join(map(str, cells)))
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    return tmp_path / "rows.csv"


@pytest.mark.parametrize(
    "model",
    [
        ("y ~ BMI + C(code) + kind + C(day) + flag",),
        ("y ~ np.log(BMI) + I(kind == 'WD')",),
        ("y ~ . - day - code",),
        (["BMI"], "y"),
        ([" BMI "], "y "),
    ],
    ids=str,
)
def test_a_path_and_pandas_reading_of_it_predict_the_same(path, model):
    frame = pd.read_csv(path)
    fits = [lf.ols(*model, data=data) for data in (path, frame)]
    frame.to_parquet(stored := path.with_suffix(".parquet"))
    for fit in fits:
        for data in path, frame, pl.read_csv(path).lazy(), stored, ds.dataset(stored):
            assert_allclose(fit.predict(data=data), fits[0].predict(data=path))


@pytest.mark.parametrize("dtype", [str, object, bytes])
def test_text_is_compared_without_its_padding(dtype):
    data = {"kind": np.array(["WD ", "New", "WD"], dtype), "y": [5, 1, 5]}
    assert_allclose(lf.ols("y ~ I(kind == 'WD')", data=data).params, [1, 4])


def test_an_exact_label_goes_first_and_two_inexact_ones_are_an_error():
    fit = lf.ols("y ~ C(g)", data={"g": ["020", "20", "30", "true"], "y": [1, 2, 4, 8]})
    assert_allclose(fit.predict({"g": ["20", "020", " 30"]}), [2, 1, 4])
    assert_allclose([fit.predict({"g": [label]})[0] for label in (30.0, True)], [4, 8])
    with pytest.raises(lf.DataError, match="label 20, which could be any of '020', '20'"):
        fit.predict({"g": [20]})
    with pytest.raises(lf.DataError, match="level '030' in row 0, which the fit has not seen"):
        fit.predict({"g": ["030"]})


def test_an_exact_name_goes_first_and_two_inexact_ones_are_an_error():
    fit = lf.ols(["x"], "y", data={"x": [1, 2], "y": [2, 4]})
    assert_allclose(fit.predict({" x": [1], "x": [2]}), [4])
    with pytest.raises(lf.DataError, match="no column 'x', and it could be any of ' x', 'x '"):
        fit.predict({" x": [1], "x ": [2]})


def test_one_column_does_not_serve_two_names():
    fit = lf.ols(["x ", " x"], "y", data={"x ": [1, 2, 3], " x": [1, 0, 1], "y": [2, 4, 9]})
    for name in "x", "x ":
        with pytest.raises(lf.DataError, match="has no column"):
            fit.predict({name: [1]})

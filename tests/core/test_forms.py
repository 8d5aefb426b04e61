"""One label in several forms is one label, whether it is a category, an effect or any other."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from storage.released import HERE, LATER

i = np.arange(60)
x, y = 7.0 * i % 11, 3 + (i * i % 7) / 4 + i % 3 + i * 7 % 11
ONE, TWO = (unicodedata.normalize(form, "Café") for form in ("NFC", "NFD"))

ROLES = {
    "category": lambda data: lf.ols("y ~ x + C(g)", data=data).bse[-1],
    "effect": lambda data: lf.ols("y ~ x | g", data=data, cov_type="HC1").bse,
    "combined": lambda data: lf.ols("y ~ x | k^g", data=data).bse,
    "statistics": lambda data: lf.accumulate("y ~ x | g + k", data=data).ols().bse,
    "penalised": lambda data: lf.ridge("y ~ x | g", data=data).coef,
    "instruments": lambda data: lf.iv("y ~ 1 | g | x ~ z", data=data).bse,
    "cluster": lambda data: lf.ols("y ~ x", data=data, cluster="g").bse,
    "effect and cluster": lambda data: lf.ols("y ~ x | g", data=data, cluster="g").bse,
    "two ways": lambda data: lf.ols("y ~ x", data=data, cluster=["k", "g"]).bse,
    "groups": lambda data: np.sort(lf.ols_by("y ~ x", data=data, by="g").params, axis=0),
    "folds": lambda data: lf.ridge("y ~ x", data=data, alpha="cv", folds="g").alpha,
    "windows": lambda data: lf.rolling_ols("y ~ x", data=data, by="g", window=5).params,
}


def table(g):
    return {"x": x, "y": y, "z": x + i % 4, "k": i // 12, "g": g}


def halves(data, kind=dict):
    return [kind({n: v[rows] for n, v in data.items()}) for rows in (slice(30), slice(30, 60))]


def labelled(usual, other, dtype=object):
    """Three labels, which come in another form in some rows of either half."""
    return np.where(i % 7 < 3, np.array(other, dtype)[i % 3], np.array(usual, dtype)[i % 3])


QUARTERS = pd.period_range("2020Q1", periods=3, freq="Q")
FORMS = {
    "accents": labelled([ONE, "K", "Inn"], [TWO, "\N{KELVIN SIGN}", "Inn"]),
    "fixed width": labelled([TWO, "Bar", "Inn"], [ONE, "Bar", "Inn"], str),
    "float32": labelled([0.1, 0.5, 19.99], np.float32([0.1, 0.5, 19.99]), float),
    "periods": labelled(list(QUARTERS), [start.date() for start in QUARTERS.start_time]),
}


@pytest.mark.parametrize("forms", FORMS)
@pytest.mark.parametrize("role", ROLES)
def test_the_forms_of_a_label_are_one_label(role, forms):
    expected, data = ROLES[role](table(i % 3)), table(FORMS[forms])
    for source in data, halves(data):
        assert_allclose(ROLES[role](source), expected, rtol=1e-9)


@pytest.mark.parametrize("role", ROLES)
def test_chunks_may_each_have_their_own_form(role):
    expected = ROLES[role](table(i % 3))
    narrow, wide = (np.array([0.1, 0.2, 0.3], dtype)[i % 3] for dtype in ("f4", "f8"))
    texts = [np.array([own, "Bar", "Inn"])[i % 3] for own in (ONE, TWO)]
    for first, second in (narrow, wide), (wide, narrow), texts, texts[::-1]:
        for kind in pd.DataFrame, pl.DataFrame:
            chunks = [halves(table(first), kind)[0], halves(table(second), kind)[1]]
            assert_allclose(ROLES[role](chunks), expected, rtol=1e-9)


@pytest.mark.parametrize("typed", ["café", "Café ", "CAFE\u0301"])
@pytest.mark.parametrize("role", ROLES)
def test_labels_that_look_alike_stay_apart_with_one_warning(role, typed):
    data = table(np.array([ONE, "Bar", typed], object)[i % 3])
    for source in data, halves(data):
        with pytest.warns(UserWarning, match="may be one label typed two ways") as caught:
            found = ROLES[role](source)
        assert len(caught) == 1
        assert_allclose(found, ROLES[role](table(i % 3)), rtol=1e-9)


def test_a_lookalike_is_found_among_many_ids():
    ids = np.array([*(f"Id{k}" for k in range(20_000)), "id 777"], object).repeat(2)
    with pytest.warns(UserWarning, match="ways: 'Id777' and 'id 777'. They"):
        lf.ols(np.arange(len(ids)) % 3, np.arange(len(ids)) % 5, absorb=ids)


def test_a_lookalike_in_dropped_rows_is_no_level():
    data = table(np.array(["a", "b", "c", "A"], object)[i % 4]) | {"w": (i % 4 < 3) * 1.0}
    assert lf.ols("y ~ x | g", data=data, weights="w").n_levels == 3


def test_labels_come_back_as_the_rows_have_them_and_are_found_in_any_form():
    data = table(np.array([TWO, "Bar", "Inn"], object)[i % 3])
    fit, fits = lf.ols("y ~ x | g", data=data), lf.ols_by("y ~ x", data=data, by="g")
    assert list(fit.effects) == fits.keys.tolist() == ["Bar", TWO, "Inn"]
    assert fit.effects[ONE] == fit.effects.get(ONE) == fit.effects[TWO]
    assert ONE in fit.effects
    assert_array_equal(fits[ONE].params, fits[TWO].params)
    assert pd.Series([TWO, "Pub"]).map(fit.effects).isna().tolist() == [False, True]
    with pytest.raises(KeyError, match="Pub"):
        fit.effects["Pub"]


DOSES = {"d": np.float32([0.1, 0.1, 0.2, 0.2]), "y": [1, 3, 10, 12]}


@pytest.mark.parametrize("formula", ["y ~ C(d)", "y ~ 1 | d", "y ~ C(d, levels=[0.2, 0.1])"])
@pytest.mark.parametrize("widths", [("f4", "f8"), ("f8", "f4")])
def test_a_float32_label_is_the_decimal_that_it_shows(formula, widths, tmp_path):
    own, other = ({**DOSES, "d": np.array([0.1, 0.1, 0.2, 0.2], width)} for width in widths)
    lf.accumulate(formula, data=own).save(tmp_path / "own.npz")
    stats = lf.load(tmp_path / "own.npz")
    fits = [stats.ols(), (stats + lf.accumulate(formula, data=other)).ols()]
    for fit in *fits, stats.update(data=other).ols():
        assert fit.nobs - fit.df_resid == 2
        for label in 0.1, np.float32(0.1), float(np.float32(0.1)), "0.1":
            assert_allclose(fit.predict({"d": label}), [2])


def test_a_float32_level_is_named_and_looked_up_by_its_decimal():
    assert lf.ols("y ~ i(d, ref=0.2)", data=DOSES).names == ["Intercept", "d::0.1"]
    assert_allclose(lf.ols("y ~ C(d, Treatment(0.2))", data=DOSES).coef, [-9])
    effects = lf.ols("y ~ 1 | d", data=DOSES).effects
    assert effects[0.1] == effects[np.float32(0.1)] == 2
    assert_allclose(lf.ols_by("y ~ 1", data=DOSES, by="d").predict({"d": [0.2]}), [11])


@given(st.integers(-999_999, 999_999), st.integers(1, 15))
def test_any_decimal_of_six_digits_is_found_from_its_float32(digits, places):
    label = float(f"{digits}e-{places}")
    fits = lf.ols_by(x, y, by=np.where(i % 2, label, float(np.float32(label))))
    assert len(fits) == 1


@pytest.mark.parametrize("pair", [(1048576.25, 1048576.2), (2.0**30, 1.07374e9), (0.1, 0.1 + 1e-9)])
def test_numbers_that_only_lie_close_stay_apart(pair):
    assert lf.ols_by(x, y, by=np.array(pair)[i % 2]).keys.tolist() == sorted(pair)


def test_float64_labels_keep_their_digits_after_float32_ones(tmp_path):
    chunks = halves(table(np.full(60, 1 / 3)))
    chunks[0]["g"] = np.full(30, 0.1, np.float32)
    lf.accumulate("y ~ x | g", data=chunks).save(tmp_path / "sums.npz")
    assert list(lf.load(tmp_path / "sums.npz").ols().effects)[1] == 1 / 3


@pytest.mark.parametrize(
    "name", ["files_0_2/stats_spelled.npz", "pickles_0_2/stats_spelled.pickle"]
)
def test_statistics_of_version_0_2_add_up_with_new_ones(name):
    """They name their float32 levels by all their digits, and have two forms of one shop."""
    path = HERE / name
    old = lf.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    new = lf.accumulate("y ~ a + C(dose) | shop", data=LATER)
    assert (old + new).features == old.features
    assert (new + old).features == new.features
    assert (new + old).ols().n_levels == 4
    with pytest.warns(UserWarning, match="shop has levels that may be one label"):
        assert (old + new).ols().n_levels == 5


def test_statistics_with_accents_in_another_form_can_be_folds_and_be_scored():
    old = lf.load(HERE.parent / "formula/version_0_1/accents.npz")
    city = ["Bern", "Z\u00fcrich"] * 2
    new = lf.accumulate("y ~ city", data={"city": city, "y": [1, 5, 3, 7]})
    assert_allclose([old.ols().score(new), new.ols().score(old)], 0.8)
    fits = [lf.ridge(folds, alpha="cv", alphas=[9, 0.1]) for folds in ([new, new, old], [new] * 3)]
    assert_allclose(fits[0].params, fits[1].params)

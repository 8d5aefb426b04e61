"""Predictions for what a service is sent: records, new levels, and values past a spline's range."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import gaussian

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"x": RNG.uniform(0, 10, 300), "w": RNG.uniform(1, 2, 300)})
ROWS["g"], ROWS["h"] = RNG.choice(list("pqr"), 300, p=[0.2, 0.3, 0.5]), RNG.choice(list("st"), 300)
ROWS["y"] = np.sin(ROWS.x) + ROWS.x * (ROWS.g == "q") + 3 * (ROWS.h == "t") * (ROWS.g == "r")
ROWS["y"] += RNG.normal(size=300)
HOLED = ROWS[(ROWS.g != "q") | (ROWS.h != "t")]
NEW = pd.DataFrame(
    {"x": [1.0, 2, 3, 4], "g": ["p", "new", "q", "new"], "h": ["t", "s", "t", "new"]}
)
NEW = NEW.assign(y=[5.0, 1, 2, 0], w=1.0)


def quiet(model, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=lf.AliasedWarning):
        return model(*arguments, **options)


@pytest.mark.parametrize("formula", ["y ~ x * g", "y ~ np.log(x) | g + h", "y + w ~ x"])
def test_records_are_rows(formula):
    fit, records = lf.ols(formula, data=ROWS), ROWS[:3].to_dict("records")
    expected = fit.predict(ROWS[:3])
    assert_allclose(fit.predict(records), expected)
    assert_allclose(fit.predict(data=tuple(records)), expected)
    assert_allclose(fit.predict({**records[0], "tags": ["a", "b"]}), expected[:1])
    assert_allclose(fit.predict(ROWS.iloc[0]), expected[:1])
    assert_allclose(fit.residuals(records[1]), fit.residuals(ROWS[1:2]))
    assert_allclose(lf.ols(formula, data=ROWS.to_dict("records")).params, fit.params)


def test_a_field_that_a_record_lacks_is_missing():
    fit, records = lf.ols("y ~ x + g", data=ROWS), [{"x": 1, "g": "p"}, {"g": "q"}, {"x": 2}]
    assert np.isnan(fit.predict(records, missing="drop")).tolist() == [False, True, True]
    with pytest.raises(lf.DataError, match=r"missing value .* in column 'g', row 2"):
        fit.predict(records)
    with pytest.raises(lf.DataError, match="'g'"):
        fit.predict({"x": 1})


@pytest.mark.parametrize("number", [3, 3.0, np.float32(3), np.array(3)])
def test_a_single_number_is_a_row_of_the_only_column(number):
    for fit in lf.ols("y ~ poly(x, 2)", data=ROWS), lf.ols(ROWS.x, ROWS.y):
        assert_allclose(fit.predict(number), fit.predict({"x": [3]}))
    fit = lf.ridge(ROWS.x.to_numpy(), ROWS.y)
    assert_allclose(fit.predict(number), fit.predict([3]))
    with pytest.raises(lf.DataError, match="expected 2"):
        lf.ols(ROWS[["x", "w"]].to_numpy(), ROWS.y).predict(number)


@pytest.mark.parametrize("formula", ["y ~ x + g * h", "y ~ x + g | h", "y + w ~ x | g^h"])
def test_unseen_rows_raise_or_are_nan_and_left_out_of_the_score(formula):
    fit, later = quiet(lf.ols, formula, data=HOLED), pd.concat([NEW.drop(2), HOLED[:9]])
    with pytest.raises(lf.DataError, match=r"has not seen|was not in the fit"):
        fit.predict(NEW)
    unseen = np.isnan(fit.predict(NEW, unseen="nan").reshape(4, -1)[:, 0])
    assert unseen.tolist() == [False, True, "*" in formula or "^" in formula, True]
    assert_allclose(fit.score(later, unseen="nan"), fit.score(later[later.g != "new"]))
    with pytest.raises(ValueError, match="unseen must be"):
        fit.predict(NEW, unseen="zero")


@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
@pytest.mark.parametrize(
    "terms", ["x + g", "0 + g + x", "x * g + h", "g * h + x:g", "x | g", "x + h | g"]
)
def test_a_new_level_is_the_mean_over_the_training_rows_levels(model, terms):
    fit = model(f"y ~ {terms}", data=ROWS, weights="w")
    shares = ROWS.groupby("g").w.sum() / ROWS.w.sum()
    expected = sum(share * fit.predict(NEW[1:2].assign(g=g)) for g, share in shares.items())
    found = fit.predict(NEW[:3], unseen="mean")
    assert_allclose(found, [*fit.predict(NEW[:1]), *expected, *fit.predict(NEW[2:3])], rtol=1e-12)
    assert_allclose(fit.residuals(NEW[:3], unseen="mean"), NEW.y[:3] - found, rtol=1e-12)


@pytest.mark.parametrize(
    "terms", ["x + g * h", "x + g:h", "x + x:g + h", "x * g * h", "x | g + h", "x | g^h"]
)
@pytest.mark.parametrize("rows", [ROWS, HOLED, ROWS[(ROWS.g == "p") == (ROWS.h == "t")]])
def test_the_mean_does_not_depend_on_the_order_of_levels(terms, rows):
    def predicted(names):
        fit = quiet(lf.ols, f"y ~ {terms}", data=rows.replace(names))
        return fit.predict(NEW.replace(names), unseen="mean")

    expected = predicted({})
    assert np.isfinite(expected).all()
    for names in {"p": "z"}, {"q": "a", "s": "z"}, {"r": "a", "t": "b"}:
        assert_allclose(predicted(names), expected, rtol=1e-9)


def test_an_empty_cell_takes_the_mean_of_its_term_unless_a_penalty_settles_it():
    fit = quiet(lf.ols, "y ~ x + g * h", data=HOLED)
    expected = HOLED.y.mean() + fit.coef[-1] * (3 - HOLED.x.mean())
    assert_allclose(fit.predict(NEW[2:3], unseen="mean"), expected)
    assert np.isnan(fit.predict_interval(NEW, unseen="mean")[0]).tolist() == [False, *[True] * 3]
    ridge = lf.ridge("y ~ x + g * h", data=HOLED)
    assert ridge.predict(NEW[2:3], unseen="nan") == ridge.predict(NEW[2:3])


def test_a_missing_level_is_not_an_unseen_one():
    for formula in "y ~ x + g", "y ~ x | g":
        fit = lf.ols(formula, data=ROWS)
        found = fit.predict({"x": [1, 1], "g": [None, "new"]}, unseen="mean", missing="drop")
        assert np.isnan(found).tolist() == [True, False]


@pytest.mark.parametrize("spline", ["df=6", "knots=[4], degree=1", "df=5, include_intercept=True"])
def test_a_spline_goes_on_along_its_tangents(spline):
    fit = lf.ols(f"y ~ bs(x, {spline})" + " - 1" * ("True" in spline), data=ROWS)
    for end, outwards in (ROWS.x.min(), -1), (ROWS.x.max(), 1):
        near, at_end = fit.predict({"x": [end - 1e-6 * outwards, end]})
        with pytest.warns(lf.ExtrapolationWarning):
            found = fit.predict({"x": end + outwards * np.array([1, 20])})
        assert_allclose(found - at_end, (at_end - near) * np.array([1e6, 2e7]), rtol=1e-4)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_category_that_is_missing_in_all_rows_is_not_the_reference(gap):
    fit, stats = lf.ols("y ~ x + g", data=ROWS), lf.accumulate("y ~ x + g", data=ROWS)
    rows = pd.DataFrame({"x": [1.0], "g": [gap], "y": 2})
    for call in fit.predict, fit.score, stats.update:
        with pytest.raises(lf.DataError, match=r"missing value .* in column 'g'"):
            call(data=rows)
    assert np.isnan(fit.predict(rows, missing="drop", unseen="mean")).all()


def test_records_may_lack_fields_and_hold_dates():
    rows = ROWS.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS.index, "D"))
    fit = lf.ols("y ~ x + day | g", data=rows)
    assert_allclose(fit.predict(rows[:2].to_dict("records")), fit.predict(rows[:2]))
    assert_allclose(fit.predict({**rows.iloc[0], "day": rows.day[0].date()}), fit.predict(rows[:1]))
    for lacking in "x", "day", "g":
        assert np.isnan(fit.predict(dict(rows.iloc[0].drop(lacking)), missing="drop")).all()
    assert np.isnan(fit.predict([{}, dict(rows.iloc[0])], missing="drop")).tolist() == [True, False]


def test_a_spline_warns_where_its_operand_would():
    fit = lf.ols("y ~ bs(x, df=12) * h", data=ROWS)
    assert np.isfinite(fit.predict({"x": [-4.8, 14.8], "h": ["s", "t"]})).all()
    with pytest.warns(
        lf.ExtrapolationWarning, match=r"of 'bs\(x, df=12\)' \(fitted on 0.0\d* to 9.9\d*\)$"
    ):
        fit.predict({"x": 15.2, "h": "t"})


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "?"])
@pytest.mark.parametrize("n_targets", [None, 1, 3])
def test_a_few_plain_rows_get_the_bits_that_any_call_would_give(dtype, n_targets):
    features, target = gaussian(300, 7)
    fit = lf.ols(features, target if n_targets is None else np.outer(target, range(n_targets)))
    for n_rows in 1, 9, 300:
        rows = features[:n_rows].astype(dtype)
        np.testing.assert_array_equal(
            fit.predict(rows), fit.predict(rows, n_threads=1), strict=True
        )


def test_a_few_plain_rows_are_checked_like_any():
    features, target = gaussian(300, 2)
    fit = lf.ols(features, target)
    with pytest.warns(lf.ExtrapolationWarning):
        fit.predict(np.array([[0, 99.0]]))
    with pytest.raises(lf.DataError, match="missing value"):
        fit.predict(np.array([[0, np.nan]]))
    with pytest.raises(lf.DataError, match="expected 2 feature"):
        fit.predict(np.zeros((1, 3)))
    assert np.isnan(lf.ols(features, target, missing="drop").predict(np.array([[0, np.nan]])))
    dated = lf.ols(np.arange(300).astype("M8[D]")[:, None], target)
    with pytest.raises(lf.DataError, match="holds times"):
        dated.predict(np.array([[86400.0]]))


@pytest.mark.parametrize(
    "formula",
    ["y ~ x + w + g + h", "y ~ x * w * g", "y ~ 0 + g:h + x:h", "y ~ C(k) + flag + x", "y + w ~ g"],
)
def test_one_record_is_predicted_as_in_a_list_of_them(monkeypatch, formula):
    rows = ROWS.assign(k=np.arange(300) % 3, flag=ROWS.w > 1.5)
    fit, records = lf.ols(formula, data=rows), rows[:40].to_dict("records")
    expected = fit.predict(records)
    monkeypatch.delattr("linreg_fast._passes.predicting.predictor.Predictor.open")
    assert_allclose(np.concatenate(list(map(fit.predict, records))), expected, rtol=3e-16)


def test_one_record_is_checked_like_any():
    fit, record = lf.ols("y ~ x + g", data=ROWS), {"x": 1.5, "g": "p"}
    for change, message in [
        ({"g": "new"}, "has not seen"),
        ({"g": None}, "missing value"),
        ({"x": np.nan}, "missing value"),
        ({"x": np.inf}, "infinite value"),
        ({"x": "1.5"}, "'x'"),
    ]:
        with pytest.raises(lf.DataError, match=message):
            fit.predict({**record, **change})
    with pytest.raises(lf.DataError, match="'g'"):
        fit.predict({"x": 1.5})
    with pytest.warns(lf.ExtrapolationWarning):
        fit.predict({**record, "x": 1000})
    assert len(fit.predict({"x": [1.0, 2.0], "g": ["p", "q"]})) == 2

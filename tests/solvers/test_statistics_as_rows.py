"""Statistics stand in for their rows in ``score``, and as folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"a": RNG.normal(1e6, 1, 400), "b": RNG.normal(size=400), "day": np.arange(400) // 100}
)
ROWS["g"], ROWS["flag"] = RNG.choice(list("pqr"), 400), RNG.random(400) < 0.5
ROWS["y"], ROWS["w"] = ROWS.a + ROWS.day + RNG.normal(size=400), RNG.uniform(1, 2, 400)
ROWS.loc[300:, "g"] = ROWS.g[300:].replace("p", "q")  # the last day lacks the reference level
DAYS = [rows for _, rows in ROWS.groupby("day")]


@pytest.mark.parametrize("formula", ["y ~ a + b", "y + w ~ g * b + flag + a", "y ~ 0 + g + a"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
def test_a_score_of_statistics_is_that_of_their_rows(model, formula, weights):
    fit = model(formula, data=DAYS[:2], weights=weights)
    parts = [lf.accumulate(formula, data=day, weights=weights) for day in DAYS[2:]]
    assert_allclose(fit.score(parts[1]), fit.score(data=DAYS[3]), rtol=1e-9)
    assert_allclose(fit.score(parts), fit.score(data=DAYS[2:]), rtol=1e-9)


def test_columns_are_found_by_name_or_else_by_position():
    stats = lf.accumulate(["w", "b", "a"], "y", data=DAYS[3], absorb="g")
    for fit in lf.ols(["a", "b"], "y", data=DAYS[0]), lf.ols("y ~ a + b", data=DAYS[0]):
        assert fit.score(stats) == pytest.approx(fit.score(data=DAYS[3]), rel=1e-9)
    first, last = (day[["a", "b"]].to_numpy() for day in (DAYS[0], DAYS[3]))
    fit = lf.ols(first, DAYS[0].y.to_numpy(), fit_intercept=False)
    assert fit.score(lf.accumulate(last, DAYS[3].y)) == pytest.approx(fit.score(last, DAYS[3].y))


def test_statistics_that_a_fit_cannot_speak_for_are_refused():
    stats = lf.accumulate("y ~ g * flag", data=ROWS)
    with pytest.raises(lf.DataError, match="level 'p' of g"):
        lf.ols("y ~ g * flag", data=DAYS[3]).score(stats)
    with pytest.warns(lf.AliasedWarning):
        holed = lf.ols("y ~ g * flag", data=ROWS[(ROWS.g != "r") | ROWS.flag])
    with pytest.raises(lf.DataError, match="combinations of levels"):
        holed.score(stats)
    with pytest.raises(lf.DataError, match="lack the term a"):
        lf.ols("y ~ g + a", data=ROWS).score(stats)
    with pytest.raises(lf.DataError, match="constants from different rows"):
        lf.ols("y ~ center(b)", data=DAYS[0]).score(lf.accumulate("y ~ center(b)", data=DAYS[1]))
    with pytest.raises(TypeError, match="scored on rows"):
        lf.ols("y ~ a | g", data=ROWS).score(stats)
    with pytest.raises(TypeError, match="weights applies to rows"):
        holed.score(stats, weights="w")


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
def test_each_days_statistics_are_a_fold(model):
    formula, options = "y ~ g + flag + a + b", {"alpha": "cv", "alphas": 8, "standardize": True}
    days = [lf.accumulate(formula, data=day, weights="w") for day in DAYS]
    fit, expected = (
        model(days, **options),
        model(formula, data=ROWS, folds="day", weights="w", **options),
    )
    assert_allclose(fit.mse_path, expected.mse_path, rtol=1e-9)
    assert_allclose(fit.predict(ROWS), expected.predict(ROWS), rtol=1e-12)
    assert_allclose(model(days, alpha=fit.alpha, standardize=True).params, fit.params, atol=1e-9)
    assert [day.nobs for day in days] == [100] * 4


def test_folds_may_have_their_columns_in_any_order():
    days = [lf.accumulate(["a", "b"][:: (-1) ** k], "y", data=d) for k, d in enumerate(DAYS)]
    expected = lf.ridge(["a", "b"], "y", data=ROWS, alpha="cv", folds="day")
    assert_allclose(lf.ridge(days, alpha="cv").mse_path, expected.mse_path, rtol=1e-9)


def test_folds_that_will_not_do_are_refused():
    plain, absorbed = (lf.accumulate(f, data=ROWS) for f in ("y ~ a", "y ~ a | g"))
    for folds, options, message in [
        ([plain], {}, "two folds"),
        ([absorbed] * 2, {}, "absorbed effects"),
        ([plain] * 2, {"cv": 3}, "cv applies to rows"),
        ([plain, ROWS], {}, "nothing else"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            lf.ridge(folds, alpha="cv", **options)

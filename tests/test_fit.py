import pickle
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import LAYOUTS, STUDY, STUDY_FEATURES, X, e, gaussian, i, y


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_predictions_and_residuals(layout):
    features, target = gaussian(1003, 6)
    fit = lf.ols(features, target)
    expected = fit.intercept + features @ fit.coef
    features, target = LAYOUTS[layout](features), LAYOUTS[layout](target)
    assert_allclose(fit.predict(features), expected, atol=1e-14)
    assert_allclose(fit.residuals(features, target), target - expected, atol=1e-14)


@pytest.mark.usefixtures("kernel")
def test_residuals_keep_their_digits_under_huge_offsets():
    x = 1_800_000_000_000_000_001 + 3 * i
    target = 1e9 + 6 * i + e / 1024
    intercept, slope = exact.fit(x, target).exact_params
    truth = [
        float(Fraction(t) - intercept - slope * int(v)) for v, t in zip(x, target, strict=True)
    ]
    assert_allclose(lf.ols(x, target).residuals(x, target), truth, rtol=0, atol=1e-12)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("weighted", [False, True])
def test_score_is_about_the_mean_of_the_rows_given(weighted):
    fit = lf.ols(*gaussian(100, 3))
    features, target = gaussian(150_001, 3, seed=1)
    target += 2
    w = abs(features[:, 0]) if weighted else np.ones(len(target))
    ssr = w @ (target - fit.predict(features)) ** 2
    tss = w @ (target - np.average(target, weights=w)) ** 2
    score = fit.score(features, target, weights=w if weighted else None)
    assert score == pytest.approx(1 - ssr / tss, rel=1e-12)
    assert np.isnan(fit.score(features, np.ones(len(target))))


def test_missing_values_at_predict_follow_the_fit():
    new = [[1, 2], [np.nan, 2]]
    with pytest.raises(lf.DataError, match="'x0', row 1"):
        lf.ols(X, y).predict(new)
    for values in (
        lf.ols(X, y, missing="drop").predict(new),
        lf.ols(X, y).predict(new, missing="drop"),
    ):
        assert_allclose(values, [3, np.nan])
    gappy = np.where(i == 5, np.nan, y + e)
    fit = lf.ols(X, gappy, missing="drop")
    assert fit.score(X, gappy) == pytest.approx(fit.rsquared)


@pytest.mark.parametrize(
    ("new", "message"), [(X[:, :1], "expected 2 feature column"), ([1, 2], r"pass \[X\]")]
)
def test_the_wrong_width_at_predict_is_refused(new, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(X, y).predict(new)


def test_a_named_fit_remembers_its_columns():
    data = {**STUDY, "w": np.arange(10)}
    fit = lf.ols(STUDY_FEATURES, "marks", data=data, weights="w")
    assert fit.score(data=data) == fit.score(data) == pytest.approx(fit.rsquared)
    assert_allclose(fit.residuals(data=STUDY), STUDY["marks"] - fit.predict(STUDY), atol=1e-13)
    with pytest.raises(lf.DataError, match="no column 'attendance'"):
        fit.predict({"hours": [1], "prev_score": [2]})


def test_several_targets_add_a_last_axis():
    targets = np.c_[y + e, e, -y + e]
    fit = lf.ols(X, targets)
    alone = [lf.ols(X, target) for target in targets.T]
    for name in (
        "params",
        "coef",
        "intercept",
        "coef_standardized",
        "bse",
        "ssr",
        "rsquared",
        "rmse",
    ):
        assert_allclose(getattr(fit, name), np.stack([getattr(f, name) for f in alone], axis=-1))
    assert_allclose(fit.predict(X), np.column_stack([f.predict(X) for f in alone]))
    assert_allclose(fit.score(X, targets), fit.rsquared)
    assert lf.ols(X, targets[:, :1]).params.shape == (3, 1)


@pytest.mark.usefixtures("kernel")
def test_counts_are_per_target_only_if_a_row_lacks_some_but_not_all():
    features, targets = X.copy(), np.c_[y, y + e]
    features[1, 0] = targets[1, 0] = targets[2] = np.nan
    assert lf.ols(features, targets, missing="drop").n_dropped == 2
    targets[[3, 4], [0, 1]] = np.nan
    assert lf.ols(features, targets, missing="drop").nobs.tolist() == [57, 57]


def test_standardized_coefficients_are_those_of_standardized_columns():
    assert_allclose(lf.ols(X, y + e).coef_standardized, lf.ols(X / X.std(axis=0), y + e).coef)


def test_a_fit_is_immutable_small_and_picklable():
    fit = lf.ols(*gaussian(100_000, 2))
    before = pickle.dumps(fit)
    for name in "params", "coef", "bse":
        getattr(fit, name)[...] = 0
        with pytest.raises(AttributeError):
            setattr(fit, name, 0)
    assert pickle.dumps(fit) == before
    assert len(before) < 3000
    assert np.array_equal(pickle.loads(before).predict(X / 10), fit.predict(X / 10))


def test_the_repr_is_the_equation():
    assert repr(lf.ols(X, y)) == "Least-squares fit on 60 rows\n  y = 3 + 2·x0 - 1·x1   (R² 1)"
    assert "(13 more)" in repr(lf.ols(*gaussian(100, 20)))

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import exact
import linreg_fast as lf
from catalogue import X, a, b, e, i, y
from many.oracle import KINDS, own_fit, problem, weighting

FRAME = pd.DataFrame({"a": a, "b": b, "y": y + e, "g": i % 2, "h": np.where(i < 30, "p", "q")})
FRAME["kind"], FRAME["w"] = np.array(list("rst"))[i % 3], 1 + i % 5


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "wild"])
def test_predictions_and_residuals_are_exact(kind, weights):
    rng = np.random.default_rng(KINDS.index(kind))
    features, target, intercept = problem(kind, rng, 200)
    by, options = rng.integers(0, 3, 200), weighting(weights, rng, 200)
    fits = lf.ols_by(features, target, by=by, fit_intercept=intercept, **options)
    truths = [own_fit(features, target, by == g, intercept, options)[1] for g in range(3)]
    ones = np.ones((200, int(intercept)), int).astype(object)
    design = np.hstack([ones, np.array([exact.fractions(row) for row in features])])
    fitted = np.array([row @ truths[g].exact_params for row, g in zip(design, by, strict=True)])
    residuals = np.array([*map(Fraction, target)]) - fitted
    assert_allclose(fits.predict(features, by=by), fitted.astype(float), rtol=1e-9)
    assert_allclose(fits.residuals(features, target, by=by), residuals.astype(float), rtol=1e-7)


def test_a_frame_gets_the_numbers_of_statsmodels_in_row_order():
    fits = lf.ols_by("y ~ a + np.log(b + 9) + kind", data=FRAME, by=["h", "g"], weights="w")
    fits, new = pickle.loads(pickle.dumps(fits)), FRAME.sample(frac=1, random_state=0)
    new = new.drop(columns="w").assign(a=new.a + 1)
    predicted = pd.Series(fits.predict(new.drop(columns="y")), new.index)
    for k, (_, rows) in enumerate(FRAME.groupby(["h", "g"])):
        peer = smf.wls("y ~ a + np.log(b + 9) + kind", rows, weights=rows.w).fit()
        assert_allclose(predicted[rows.index], peer.predict(new.loc[rows.index]))
        for name in "tvalues", "pvalues":
            assert_allclose(np.sort(getattr(fits, name)[k]), np.sort(getattr(peer, name)))
    assert_allclose(fits.residuals(data=new), new.y - predicted)
    assert_array_equal(fits.predict(data=new, by=["g", "h"]), predicted)
    assert_array_equal(fits.predict(new.rename(columns={"g": "j"}), by=["h", "j"]), predicted)


def test_an_unseen_group_is_an_error_unless_nan_is_asked_for():
    fits = lf.ols_by(X, y, by=i % 2)
    with pytest.raises(lf.DataError, match='group 2 in row 2 was not fitted; pass unseen="nan"'):
        fits.predict(X, by=i % 3)
    assert_allclose(
        fits.predict(X, by=i % 3, unseen="nan"), np.where(i % 3 < 2, y, np.nan), atol=1e-20
    )
    with pytest.raises(ValueError, match="unseen must be one of"):
        fits.predict(X, by=i % 2, unseen="mean")


def test_a_level_that_no_group_had_is_unseen_too():
    fits = lf.ols_by("y ~ a + kind", data=FRAME[FRAME.kind != "t"], by="h")
    with pytest.raises(lf.DataError, match="level 't' in row 2"):
        fits.predict(FRAME)
    residuals = fits.residuals(data=FRAME, unseen="nan")
    assert_array_equal(np.isnan(residuals), FRAME.kind == "t")
    assert_allclose(fits.predict({"a": a[0], "kind": "r", "h": "p"}), FRAME.y[0] - residuals[0])


def test_a_group_with_too_few_rows_gives_nan():
    fits = lf.ols_by(X, y, by=i < 10, min_nobs=11)
    assert_allclose(fits.predict(X, by=i < 10), np.where(i < 10, np.nan, y), atol=1e-20)
    assert np.isnan([fits.tvalues[1], fits.pvalues[1]]).all()


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("terms", ["a + kind", "0 + a + kind", "a * kind", "a + a:kind"])
@pytest.mark.parametrize("lacking", "rst")
def test_a_level_that_the_group_lacked_gives_nan_whichever_is_the_reference(terms, lacking):
    frame = FRAME.assign(a=FRAME.a + 1e6)
    left_out = ((frame.g == 1) & (frame.kind == lacking)).to_numpy()
    fits = lf.ols_by(f"y ~ {terms}", data=frame[~left_out], by="g")
    predicted, own = fits.predict(frame), ((frame.g == 1) & ~left_out).to_numpy()
    assert_array_equal(np.isnan(predicted), left_out)
    assert_allclose(predicted[own], lf.ols(f"y ~ {terms}", data=frame[own]).predict(frame[own]))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("third", [a + b, 0 * a, 0 * a + 0.1], ids=["sum", "zero", "constant"])
def test_a_row_that_breaks_an_aliasing_of_its_group_gives_nan(third):
    features = np.c_[a, b, np.where(i % 2, third, i * i)]
    fits = lf.ols_by(features, y, by=i % 2)
    assert_allclose(fits.predict(features, by=i % 2), y, atol=1e-20)
    moved = fits.predict(features + np.array([0, 0, 1]), by=i % 2)
    assert_allclose(moved, np.where(i % 2, np.nan, y), atol=1e-20)


def test_missing_values_follow_the_fit_and_each_target_has_its_own():
    frame = FRAME.assign(z=FRAME.y.where(i != 3), a=FRAME.a.where(i != 4), h=FRAME.h.where(i != 5))
    for model in (["a", "b"], ["y", "z"]), ("y + z ~ a + kind",):
        fits = lf.ols_by(*model, data=frame, by="h", missing="drop")
        gaps = np.argwhere(np.isnan(fits.residuals(data=frame))).tolist()
        assert gaps == [[3, 1], [4, 0], [4, 1], [5, 0], [5, 1]]
        with pytest.raises(lf.DataError, match=r"missing value.*'a', row 4"):
            fits.predict(frame[:5], missing="raise")
        assert fits.predict(frame[:0]).shape == (0, 2)


def test_rows_without_their_groups_are_refused():
    named, plain = lf.ols_by(["a", "b"], "y", data=FRAME, by="g"), lf.ols_by(X, y + e, by=i % 2)
    assert_array_equal(named.predict(X, by=i % 2), plain.predict(X, by=i % 2))
    assert_array_equal(named.predict(FRAME, by=FRAME.g), named.predict(FRAME))
    for fits, by in (named, None), (plain, None), (plain, (i, i)):
        with pytest.raises(TypeError, match="pass by= with 1 column"):
            fits.predict(X, by=by)
    with pytest.raises(lf.DataError, match="'g'"):
        named.predict(FRAME[["a", "b"]])
    with pytest.raises(lf.DataError, match="expected 2 feature"):
        plain.predict(X[:, :1], by=i % 2)
    with pytest.raises(lf.DataError, match="infinite value"):
        plain.predict(X + np.inf, by=i % 2)

"""Ridge by group and by window is the ridge of those rows alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exact
import linreg_fast as lf

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(120, 4)), columns=["a", "b", "y", "z"])
ROWS["g"], ROWS["h"], ROWS["w"] = np.arange(120) % 4, np.tile(list("pqr"), 40), RNG.random(120)
ROWS["one"], ROWS["k"] = 1.0, np.arange(120) % 15


@pytest.mark.parametrize(
    "terms", ["a + b", "0 + a + b", "0 + one + a", "a + I(2 * a)", "a * h", "C(k) + a"]
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_groups_and_windows_agree_with_ridge(terms, weights, kernel):
    formula, options = f"y + z ~ {terms}", {"alpha": 2.5, "weights": weights}
    groups = lf.ols_by(formula, data=ROWS, by="g", **options)
    windows = lf.rolling_ols(formula, data=ROWS, window=20, **options)
    for fits, k, rows in (groups, 1, ROWS[1::4]), (windows, 69, ROWS[50:70]):
        alone = lf.ridge(formula, data=rows, **options)
        assert fits.names == alone.names
        assert_allclose(fits.params[k], alone.params, 1e-11, 1e-14)
        assert_allclose(fits.rsquared[k], alone.rsquared, 1e-11)
        assert np.isnan([fits.bse, fits.pvalues, fits.conf_int()[:, :, 0]]).all()
    assert_allclose(windows.forecast[70], alone.predict(data=ROWS[70:71])[0])
    own = groups.fit(1, "z")
    assert_allclose(own.params, groups.params[1, :, 1], 1e-11, 1e-14)
    assert_allclose(groups.predict(data=ROWS)[1::4, 1], own.predict(data=ROWS[1::4]))


def test_fewer_rows_than_features_under_an_offset_against_exact_arithmetic():
    X, y = 1e9 + np.random.default_rng(1).normal(size=(4, 6)), 1e9 + np.arange(4.0) ** 2
    sums = exact.centre(exact.products([*X.T, y]))
    slopes = exact.inverse(sums[:6, :6] + exact.fractions(np.eye(6) / 1024)) @ sums[:6, 6]
    for fits in lf.ols_by(X, y, by=[0] * 4, alpha=2**-10), lf.rolling_ols(X, y, alpha=2**-10):
        assert_allclose(fits.params[-1, 1:], slopes.astype(float), 1e-13)


def test_long_and_fading_windows():
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(20_000, 3)), rng.normal(size=20_000)
    fits = lf.rolling_ols(X, y, window=50, alpha=7)
    assert_allclose(fits.params[9999], lf.ridge(X[9950:10_000], y[9950:10_000], alpha=7).params)
    fading = lf.rolling_ols(X[:99], y[:99], halflife=10, alpha=7)
    alone = lf.ridge(X[:99], y[:99], weights=0.5 ** (np.arange(99)[::-1] / 10), alpha=7)
    assert_allclose(fading.params[-1], alone.params)
    assert np.isnan(fading.bse).all()


def test_it_is_saved_as_ridge():
    fits = lf.ols_by("y ~ a + h", data=ROWS, by="g", alpha=3)
    copy = pickle.loads(pickle.dumps(fits))
    assert_array_equal(copy.predict(data=ROWS), fits.predict(data=ROWS))
    assert pickle.loads(pickle.dumps(copy[0])).alpha == 3
    assert "alpha 3" in copy._repr_html_()


@pytest.mark.parametrize("alpha", [-1, np.nan, np.inf, "cv", [1, 2], None])
def test_alpha_is_one_number(alpha):
    with pytest.raises(ValueError, match="alpha must be one number"):
        lf.rolling_ols("y ~ a", data=ROWS, alpha=alpha)

"""What is worked out for all targets at once is what each gets alone."""

import numpy as np
import pytest

import linreg_fast as lf

CHECKED = 0, 1, 1999


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    return X, (X[:, :1] + rng.standard_t(5, (600, 2000))) * 10.0 ** rng.integers(-3, 4, 2000)


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "HC3"},
        {"cov_type": "HAC", "maxlags": 7},
        {"cluster": np.arange(600) % 12},
        {"cluster": np.arange(600) // 2},
        {"cluster": np.arange(600) % 12, "cov_type": "CRV3"},
    ],
    ids=["HC3", "HAC", "few clusters", "many clusters", "CRV3"],
)
def test_standard_errors(rows, options):
    X, y = rows
    bse = lf.ols(X, y, **options).bse
    for t in CHECKED:
        np.testing.assert_allclose(bse[:, t], lf.ols(X, y[:, t], **options).bse, rtol=1e-11)


@pytest.mark.parametrize("weights", [None, np.arange(600) % 3], ids=["plain", "weights"])
def test_diagnostics(rows, weights):
    X, y = rows[0], rows[1].copy()
    y[:, 1] = 2 * X[:, 0]
    found = dict(lf.ols(X, y, weights=weights, diagnostics=True).diagnostics)
    assert found["influential_rows"][1] == []
    for t in CHECKED:
        alone = dict(lf.ols(X, y[:, t], weights=weights, diagnostics=True).diagnostics)
        for name, value in alone.items():
            np.testing.assert_allclose(found[name][t], value, rtol=1e-9, err_msg=name)


def test_scores(rows):
    X, y = rows
    fit = lf.ols(X, y)
    np.testing.assert_allclose(fit.score(X, y), fit.rsquared, rtol=1e-12)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
def test_paths(rows, model):
    X, y = rows[0], rows[1][:, :5]
    alphas, slopes = model(X, y).path(30)
    for t in range(5):
        alone = model(X, y[:, t]).path(30)
        np.testing.assert_allclose(alphas[:, t], alone[0], rtol=1e-12)
        np.testing.assert_allclose(slopes[..., t], alone[1], atol=1e-11 * abs(alone[1]).max())


@pytest.mark.parametrize("size", [1e-50, 1e100])
def test_an_exact_target_of_any_size_leaves_the_diagnostics_of_the_others(size):
    x, noise = np.arange(20.0), np.random.default_rng(0).normal(size=20)
    skew = lf.ols(x, np.c_[noise, x / 3 * size], diagnostics=True).diagnostics.skew
    np.testing.assert_allclose(skew, [lf.ols(x, noise, diagnostics=True).diagnostics.skew, np.nan])


def test_intervals_of_huge_targets_do_not_overflow():
    x, y = np.arange(20.0), np.random.default_rng(0).normal(size=20)
    found = lf.ols(x, np.c_[y, 1e100 * y]).predict_interval([1], weights=[1e-110])[1][0]
    assert found[1] == pytest.approx(1e100 * found[0])

"""A ridge's penalty may save a wide table the exact kernel, but never costs it a digit."""

import pickle

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import exactly, power_law
from linreg_fast.sklearn import Ridge

pytestmark = pytest.mark.usefixtures("kernel")

N, P = 2048, 260


def layer_normed(shape="plain", noise=1.0):
    rng = np.random.default_rng(0)
    X = power_law(rng, N, P, 10)
    X = ((X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)).astype("f4")
    if shape == "sorted":
        X = np.repeat(X[: N // 4], 4, axis=0)
    X = X.astype(float) + 1e6 if shape == "offset" else X
    return X, (X - X.mean(axis=0)) @ rng.standard_normal(P) + noise * rng.standard_normal(N)


@pytest.mark.parametrize("shape", ["plain", "sorted", "offset"])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_digits_stay_on_both_sides_of_the_switch(shape, standardize, passes):
    X, y = layer_normed(shape)
    for alpha in 100, 1, 0.1, 0.01, 1e-4:
        fit = lf.ridge(X, y, alpha=alpha, standardize=standardize)
        truth = exactly(lf.ridge, X, y, alpha=alpha, standardize=standardize)
        assert np.linalg.norm(fit.coef - truth.coef) <= 3e-10 * np.linalg.norm(truth.coef)
        assert fit.ssr == pytest.approx(truth.ssr, rel=3e-10)
    assert passes[0] != "exact" == passes[-2]


def test_a_nearly_perfect_fit_keeps_the_digits_of_its_ssr():
    X, y = layer_normed(noise=1e-6)
    for alpha in 1, 0.1:
        truth = exactly(lf.ridge, X, y, alpha=alpha).ssr
        assert lf.ridge(X, y, alpha=alpha).ssr == pytest.approx(truth, rel=3e-10)


def test_such_a_fit_has_its_path_only_down_to_its_own_alpha():
    X, y = layer_normed()
    fit = pickle.loads(pickle.dumps(lf.ridge(X, y, alpha=10)))
    alphas, slopes = fit.path(5)
    assert alphas[-1] == pytest.approx(10)
    np.testing.assert_allclose(slopes, exactly(lf.ridge, X, y).path(alphas)[1], atol=1e-9)
    with pytest.raises(ValueError, match="only down to its own alpha, 10"):
        fit.path([1.0])


def test_a_fit_that_needed_no_allowance_keeps_its_whole_path():
    X, y = layer_normed()
    assert lf.ridge(X + np.random.default_rng(1).normal(size=X.shape), y).path()[0][-1] < 0.01


def test_partial_fit_continues_it_but_not_with_a_weaker_penalty():
    X, y = layer_normed("offset")
    model = pickle.loads(pickle.dumps(Ridge(10.0).fit(X, y))).partial_fit(X[:50], y[:50])
    truth = exactly(lf.ridge, np.vstack([X, X[:50]]), np.r_[y, y[:50]], alpha=10)
    np.testing.assert_allclose(model.coef_, truth.coef, atol=1e-9)
    with pytest.raises(ValueError, match="alpha of 10 or more"):
        model.set_params(alpha=1.0).partial_fit(X[:50], y[:50])

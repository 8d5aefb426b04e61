"""The search for alpha, and the folds that it runs on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from catalogue import X, e, i, y

OPTIONS = {
    "plain": {},
    "weights": {"weights": 1 + np.arange(400) % 3},
    "positive": {"positive": True},
    "no intercept": {"fit_intercept": False},
}


def unscaled(rng, units=(1e4, 1, 1)):
    noise = rng.standard_normal((400, len(units)))
    return noise * units, noise.sum(axis=1) + rng.standard_normal(400) / 6


def collinear(rng):
    walk, spread = rng.standard_normal(400).cumsum(), 0.002 * rng.standard_normal(400)
    return np.c_[walk, walk + spread], 500 * spread + rng.standard_normal(400) / 10


@pytest.mark.parametrize("model", [lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("units", [(1e4, 1, 1), (1e12, 1, 1e-12)])
@pytest.mark.parametrize("options", OPTIONS)
def test_the_search_reaches_columns_in_small_units(model, units, options):
    features, target = unscaled(np.random.default_rng(0), units)
    fit = model(features, target, alpha="cv", **OPTIONS[options])
    assert fit.score(features, target) > 0.985
    assert (fit.alphas.shape, fit.coef_path.shape, fit.mse_path.shape) == (
        (100,),
        (100, 3),
        (100, 5),
    )


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_search_reaches_the_spread_between_two_prices(model, standardize):
    features, target = collinear(np.random.default_rng(0))
    assert model(features, target, alpha="cv", standardize=standardize).rsquared > 0.985


def test_each_target_gets_the_range_that_it_needs():
    rng = np.random.default_rng(0)
    features, target = unscaled(rng)
    simple = features[:, 0] / 1e4 + rng.standard_normal(400)
    fit = lf.lasso(features, np.c_[simple, target], alpha="cv", alphas=20)
    assert fit.alphas[-1, 0] == pytest.approx(1e-3 * fit.alphas[0, 0])
    assert fit.rsquared[1] > 0.985
    alphas, slopes = fit.path(20)
    assert_allclose(alphas, fit.alphas)
    assert_allclose(slopes, fit.coef_path)


def test_given_alphas_are_all_that_is_tried():
    fit = lf.lasso(*unscaled(np.random.default_rng(0)), alpha="cv", alphas=[10, 100])
    assert_array_equal(fit.alphas, [100, 10])


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("kind", ["unscaled", "collinear", "wide"])
def test_the_default_search_is_as_good_as_a_far_wider_one(model, kind):
    """Judged on new rows, in a simulation."""
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        n_rows, p = (25, 30) if kind == "wide" else (200, 8)
        features = rng.standard_normal((n_rows + 1000, p))
        target = features[:, :4] @ [1, 1, -1, -1] + rng.standard_normal(len(features)) / 3
        if kind == "collinear":
            features += 1e4 * rng.standard_normal((len(features), 1))
        else:
            features[:, :3] *= 10.0 ** rng.uniform(2, 5, 3)
        errors = []
        for alphas in 100, np.geomspace(1e12, 1e-6, 200):
            fit = model(features[:n_rows], target[:n_rows], alpha="cv", alphas=alphas)
            errors.append(np.mean(fit.residuals(features[n_rows:], target[n_rows:]) ** 2))
        ratios.append(errors[0] / errors[1])
    assert np.mean(ratios) < 1.05


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
def test_the_search_ends_on_an_exact_fit_and_on_a_constant(model):
    assert_allclose(model(X, y, alpha="cv").params, [3, 2, -1], atol=1e-9)
    assert_array_equal(model(X, 0 * y + 2, alpha="cv").params, [2, 0, 0])


@pytest.mark.parametrize(
    "dtypes", [("M8[D]", "M8[us]"), ("M8[ns]", "M8[s]"), ("m8[D]", "m8[ns]"), ("i1", "f8")]
)
def test_a_fold_is_the_same_in_chunks_of_other_types(dtypes):
    days = (i % 3).astype(f"{dtypes[0][:2]}[D]" if "[" in dtypes[0] else int)
    chunks = [
        {"x": X[rows, 0], "y": (y + e)[rows], "day": days[rows].astype(dtype)}
        for rows, dtype in zip([np.s_[:31], np.s_[31:]], dtypes, strict=True)
    ]
    fit = lf.ridge("x", "y", data=iter(chunks), alpha="cv", alphas=[1, 9], folds="day")
    expected = lf.ridge(X[:, 0], y + e, alpha="cv", alphas=[1, 9], folds=i % 3)
    assert_allclose(fit.mse_path, expected.mse_path)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "nearly perfect", "offsets", "units", "collinear"])
def test_ridge_errors_of_many_targets_are_those_of_separate_fits(kind, fit_intercept):
    rng, folds = np.random.default_rng(0), np.arange(90) % 3
    features = rng.normal(size=(90, 8)) + (kind == "collinear") * 1e3 * rng.normal(size=(90, 1))
    noise = 1e-6 if kind == "nearly perfect" else np.geomspace(0.1, 10, 10)
    targets = features @ rng.normal(size=(8, 10)) + noise * rng.normal(size=(90, 10))
    features = features * np.logspace(0, 4 * (kind == "units"), 8)
    features += (1e8 if fit_intercept else 1e5) * (kind == "offsets")
    options = {"fit_intercept": fit_intercept}
    fit = lf.ridge(
        features, targets, alpha="cv", folds=folds, alphas=np.logspace(-9, 3, 9), **options
    )
    for k, fold in np.ndindex(9, 3):
        train = folds != fold
        alone = lf.ridge(features[train], targets[train], alpha=fit.alphas[k, 0], **options)
        errors = np.mean(alone.residuals(features[~train], targets[~train]) ** 2, axis=0)
        assert_allclose(fit.mse_path[k, fold], errors, rtol=1e-9)
    each = lf.ridge(features, targets, alpha=np.logspace(-9, 3, 10), **options)
    for t, alpha in enumerate(each.alpha):
        alone = lf.ridge(features, targets[:, t], alpha=alpha, **options)
        assert_allclose([*each.params[:, t], each.ssr[t]], [*alone.params, alone.ssr], rtol=1e-10)


def test_a_search_of_many_targets_decomposes_each_fold_once(monkeypatch):
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda matrix: calls.append(1) or eigh(matrix))
    targets = y[:, None] + np.geomspace(1, 50, 40) * np.random.default_rng(0).normal(size=(60, 40))
    assert len(set(lf.ridge(X, targets, alpha="cv").alpha)) > 8
    assert len(calls) == 5 + 2

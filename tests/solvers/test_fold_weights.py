"""Folds count by their weight."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import X, e, i, y
from linreg_fast import plot
from storage.released import HERE


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("given", ["rows", "statistics", "weights"])
def test_a_tiny_fold_does_not_choose_alpha(model, given):
    rng, size = np.random.default_rng(0), 3000
    day = np.arange(6 * size + (size if given == "weights" else 5)) // size
    features = rng.standard_normal((len(day), 3))
    target = features.sum(axis=1) * np.where(day < 6, 1, 0.3) + rng.standard_normal(len(day))
    if given == "statistics":
        fit = model(
            [lf.accumulate(features[day == k], target[day == k]) for k in range(7)], alpha="cv"
        )
    else:
        weights = np.where(day < 6, 1, 1e-3) if given == "weights" else None
        fit = model(features, target, alpha="cv", folds=day, weights=weights)
    assert_allclose(fit.coef, lf.ols(features[day < 6], target[day < 6]).coef, rtol=0.005)


def test_the_error_that_is_chosen_shown_and_drawn_is_that_of_all_held_out_rows(tmp_path):
    folds, weights, target = np.minimum(i // 25, 2), 1 + i % 4, y + 9 * e
    alphas = np.geomspace(1e4, 0.1, 12)
    squares = np.zeros(len(alphas))
    for k, alpha in enumerate(alphas):
        for test in folds == np.arange(3)[:, None]:
            trained = lf.ridge(X[~test], target[~test], alpha=alpha, weights=weights[~test])
            squares[k] += weights[test] @ trained.residuals(X[test], target[test]) ** 2
    errors, path = squares / weights.sum(), tmp_path / "fit.npz"
    lf.ridge(X, target, alpha="cv", alphas=alphas, folds=folds, weights=weights).save(path)
    fit = lf.load(path)
    assert_allclose(fit.mse_path @ fit.fold_weights, errors)
    assert fit.alpha == alphas[errors.argmin()]
    assert f"{errors.min() ** 0.5:.6g}" in str(fit.summary())
    assert_allclose(plot.cross_validation(fit, Figure().subplots()).lines[0].get_ydata(), errors)


def test_a_fit_of_an_earlier_version_keeps_the_plain_mean_that_chose_its_alpha():
    assert_allclose(lf.load(HERE / "files_0_2" / "lasso_cv.npz").fold_weights, [0.2] * 5)
    assert lf.ridge(X, y).fold_weights is None

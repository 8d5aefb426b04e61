"""Numbers that a reader takes at face value."""

import numpy as np
import pytest

import linreg_fast as lf

i = np.arange(60)
ROWS = {"a": 7 * i % 11, "b": 5 * i % 13, "f": np.where(i == 59, 9, i % 6), "w": 1 + i % 4}
ROWS["y"] = 3 + 2 * ROWS["a"] - ROWS["b"] + (i**2 % 7 - 2) / 4 + (i**3 % 5) / 4
ROWS["z"] = ROWS["a"] + 3 * i % 4


def test_equal_weights_leave_rmse_as_it_is():
    stats = lf.accumulate("y ~ a + b", data={**ROWS, "w": np.full(60, 1e6)}, weights="w")
    fit = stats.ols()
    assert fit.rmse == pytest.approx(0.523, abs=5e-4)
    assert fit.to_dict()["rmse"] == fit.to_list()[0].__maketables_stat__("rmse") == fit.rmse
    assert f"{fit.rmse:.6g}" in str(lf.ridge(stats, alpha=1.0).summary())


@pytest.mark.parametrize("weights_type", ["analytic", "frequency"])
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (lf.ols, "y + z ~ a + b"),
        (lf.ols, "y ~ a + b | f"),
        (lf.lasso, "y ~ a + b"),
        (lf.ridge, "y ~ a + b | f"),
        (lf.iv, "y ~ b | a ~ z"),
    ],
)
def test_rmse_is_the_root_of_the_weighted_mean_square(model, formula, weights_type):
    fit = model(formula, data=ROWS, weights="w", weights_type=weights_type)
    counted = slice(60 - getattr(fit, "n_singletons", 0))
    squares = fit.residuals(data=ROWS)[counted] ** 2
    assert fit.rmse == pytest.approx(np.average(squares, 0, ROWS["w"][counted]) ** 0.5)


def test_a_fit_with_absorbed_effects_exports_no_intercept():
    for model in lf.ols, lf.ridge:
        assert model("y ~ a | f", data=ROWS).to_dict()["intercept"] is None
    assert lf.iv("y ~ 1 | f | a ~ z", data=ROWS).to_dict()["intercept"] is None
    assert lf.ols("y + z ~ b | f", data=ROWS).to_dict()["intercept"] == [None, None]
    assert lf.ols("y ~ 0 + a", data=ROWS).to_dict()["intercept"] == 0

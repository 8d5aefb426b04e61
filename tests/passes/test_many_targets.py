"""Many targets that lie side by side are read in place."""

import numpy as np
import pytest

import exact
import linreg_fast as lf
from catalogue import LAYOUTS, repeat
from linreg_fast import _kernels
from linreg_fast._native.table import Table

pytestmark = pytest.mark.usefixtures("kernel")


def assert_both_kernels_agree(X, Y):
    table = Table([X, Y], Y.shape[1])
    fast, truth = _kernels.gram(table, False), _kernels.gram(table, True)
    np.testing.assert_allclose(fast.gram(), truth.gram(), rtol=0, atol=1e-13 * len(Y))
    for field in "mean", "minimum", "maximum":
        np.testing.assert_allclose(getattr(fast, field), getattr(truth, field), rtol=1e-14)


@pytest.mark.parametrize("n_targets", [31, 32, 33, 39, 40, 101])
@pytest.mark.parametrize("n_features", [0, 1, 3, 4, 9, 40, 41])
def test_every_width(n_features, n_targets):
    rng = np.random.default_rng(0)
    for n_rows in 1, 17, 2311:
        values = rng.standard_normal((n_rows, n_features + n_targets)) + 1000
        assert_both_kernels_agree(values[:, :n_features], values[:, n_features:])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
def test_every_layout(layout, dtype):
    rng = np.random.default_rng(1)
    Y = (rng.standard_normal((700, 37)) * 2 + 50).astype(dtype)
    assert_both_kernels_agree(rng.standard_normal((700, 2)) + 9, LAYOUTS[layout](Y))


def test_both_sides_of_the_switch_between_kernels(passes):
    for seed, noise in enumerate(np.geomspace(1e-1, 2e-3, 8)):
        rng = np.random.default_rng(seed)
        X = np.where(np.arange(8)[:, None] >> np.arange(3) & 1, rng.uniform(0, 1, 3), 2.7)
        Y = X[:, :2] @ rng.uniform(1, 2, (2, 35)) + noise * X[:, 2:] * rng.uniform(1, 2, 35)
        fit = lf.ols(repeat(X[:, :2], 2000), np.tile(Y, (2000, 1)))
        for t in 0, 34:
            truth = exact.fit(X[:, :2], Y[:, t], np.full(8, 2000), n_obs=16_000)
            np.testing.assert_allclose(fit.params[1:, t], truth.slopes, rtol=1e-10)
            np.testing.assert_allclose(fit.bse[:, t], truth.bse, rtol=1e-9)
    assert {"fast", "exact"} == set(passes)


@pytest.mark.parametrize("row", [0, 5, 4999])
def test_a_missing_target_is_named(row):
    rng = np.random.default_rng(2)
    Y = rng.standard_normal((5000, 50))
    Y[row, 49] = np.nan
    with pytest.raises(lf.DataError, match=f"'y49', row {row};"):
        lf.ols(rng.standard_normal((5000, 2)), Y)

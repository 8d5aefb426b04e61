"""Many targets are read in place or in parts, and are solved and predicted together."""

import numpy as np
import pytest

import exact
import linreg_fast as lf
from catalogue import LAYOUTS, repeat
from linreg_fast import _kernels
from linreg_fast._native.table import Table
from linreg_fast._passes import gram

pytestmark = pytest.mark.usefixtures("kernel")


def assert_both_kernels_agree(X, Y, *weights, drop=False, spread=1):
    table = Table([X, Y, *weights], Y.shape[1], weighted=bool(weights), drop=drop)
    fast, truth = _kernels.gram(table, False), _kernels.gram(table, True)
    np.testing.assert_allclose(fast.gram(), truth.gram(), rtol=0, atol=1e-13 * len(Y) * spread**2)
    for field in "mean", "minimum", "maximum":
        np.testing.assert_allclose(getattr(fast, field), getattr(truth, field), rtol=1e-14)
    np.testing.assert_array_equal(fast.missing, truth.missing)
    assert (fast.n_obs, fast.n_dropped, fast.n_lost) == (truth.n_obs, truth.n_dropped, truth.n_lost)


@pytest.mark.parametrize("n_targets", [31, 32, 33, 39, 40, 101])
@pytest.mark.parametrize("n_features", [0, 1, 3, 4, 9, 40, 41])
def test_every_width(n_features, n_targets):
    rng = np.random.default_rng(0)
    for n_rows in 1, 17, 2311:
        values = rng.standard_normal((n_rows, n_features + n_targets)) + 1000
        assert_both_kernels_agree(values[:, :n_features], values[:, n_features:])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "i1", "u1"])
def test_every_layout(layout, dtype):
    rng = np.random.default_rng(1)
    Y = (rng.standard_normal((700, 37)) * 2 + 50).astype(dtype)
    assert_both_kernels_agree(rng.standard_normal((700, 2)) + 9, LAYOUTS[layout](Y))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["i1", "u1"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_features", [0, 2, 9])
def test_bytes_beside_weights_and_dropped_rows(order, dtype, weighted, n_features):
    rng = np.random.default_rng(6)
    for n_rows in 3, 23, 2311:
        X, weights = rng.random((n_rows, n_features)) + 1, rng.integers(0, 3, n_rows) / 4
        Y = rng.choice([-128, -90, -90, -60, 11], (n_rows, 37)).astype(dtype, order=order)
        X[: n_rows // 7, :1], weights[1::50], weights[-1] = np.nan, np.nan, 1
        Y[:, 5], Y[: n_rows // 7] = 7, 127  # which must count in no range or shift
        assert_both_kernels_agree(X, Y, *[weights] * weighted, drop=True, spread=50)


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


@pytest.mark.parametrize("n_rows", [60, 5000], ids=["exact", "fast"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_targets_in_parts_equal_their_fits_alone(monkeypatch, n_rows, weighted, fit_intercept):
    monkeypatch.setattr(gram, "TARGETS_AT_A_TIME", 8)
    rng = np.random.default_rng(3)
    X, Y = rng.standard_normal((n_rows, 5)) + 2, rng.standard_normal((n_rows, 43)) + np.arange(43)
    options = {"weights": rng.random(n_rows) if weighted else None, "fit_intercept": fit_intercept}
    fit = lf.ols(X, Y, **options)
    np.testing.assert_array_equal(fit.params, lf.ols(X, Y, n_threads=1, **options).params)
    for t in 0, 7, 8, 41, 42:
        alone = lf.ols(X, Y[:, t], **options)
        for name in "params", "bse", "rsquared", "llf":
            np.testing.assert_allclose(getattr(fit, name)[..., t], getattr(alone, name), 1e-9)


def test_the_first_bad_value_is_named_whatever_part_it_is_in(monkeypatch):
    monkeypatch.setattr(gram, "TARGETS_AT_A_TIME", 8)
    X, Y = np.split(np.random.default_rng(4).standard_normal((900, 42)), [2], axis=1)
    Y[800, 1] = Y[3, 39] = np.nan
    with pytest.raises(lf.DataError, match="'y39', row 3;"):
        lf.ols(X, Y)


@pytest.mark.parametrize("kind", ["plain", "offset", "collinear", "outlier", "int64", "close"])
@pytest.mark.parametrize(("n_rows", "n_features", "n_targets"), [(300, 3, 3), (531, 21, 13)])
def test_values_for_many_targets_keep_13_digits(kind, n_rows, n_features, n_targets):
    """One target alone is evaluated in double-double."""
    rng = np.random.default_rng(5)
    X = rng.standard_normal((n_rows, n_features))
    noise = rng.standard_normal((n_rows, n_targets)) * (1e-9 if kind == "close" else 1)
    Y = X @ rng.standard_normal((n_features, n_targets)) + noise
    if kind == "offset":
        X, Y = X + 10.0 ** rng.integers(0, 10, n_features), Y + np.arange(n_targets) * 1e7
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    elif kind == "outlier":
        X = X + 50
        X[5, 0] = 1e12
    elif kind == "int64":
        X = (X * 1000).astype(np.int64) + 2**62
    X = np.ma.masked_array(X, np.arange(X.size) == 7 * n_features)
    fit = lf.ols(X, Y, missing="drop", cov_type="HC1")
    predictions, residuals = fit.predict(X), fit.residuals(X, Y)
    for t in range(n_targets):
        alone = lf.ols(X, Y[:, t], missing="drop", cov_type="HC1")
        for found, own in (predictions, alone.predict(X)), (residuals, alone.residuals(X, Y[:, t])):
            np.testing.assert_allclose(found[:, t], own, 1e-13, 3e-13 * np.nanmedian(abs(own)))
        np.testing.assert_allclose(fit.bse[:, t], alone.bse, rtol=1e-10)
        if kind in ("plain", "offset"):
            np.testing.assert_allclose(residuals[:, t], alone.residuals(X, Y[:, t]), rtol=5e-16)


@pytest.mark.parametrize("offset", [0, -(2**40), 2**62])
def test_many_targets_are_predicted_from_integers_of_any_size(offset):
    rng = np.random.default_rng(0)
    small = rng.integers(-1000, 1000, (700, 3))
    exact = small @ rng.integers(-9, 9, (3, 7))
    fit = lf.ols(small + offset, exact.astype(float))
    np.testing.assert_allclose(fit.predict(small + offset), exact, rtol=0, atol=1e-8)

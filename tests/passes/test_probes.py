"""A wide batch keeps its fast sums if their measured error is harmless, and only then."""

import numpy as np
import pytest
import scipy.linalg

import exact
import linreg_fast as lf
from catalogue import exactly, power_law, repeat
from linreg_fast import _kernels
from linreg_fast._native.solving.gain import gains
from linreg_fast._native.table import Table
from linreg_fast._passes import probes
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.moments import symmetric
from linreg_fast._sums.schema import Schema

pytestmark = pytest.mark.usefixtures("kernel", "sampled")

SHAPES = "plain", "offset", "float32", "repeated", "sorted", "two-valued", "two groups"


def rows_of(shape, condition, n=6144, p=128, seed=0):
    """y's residuals are orthogonal to the columns, so errors are not hidden by large slopes."""
    rng = np.random.default_rng(seed)
    X = power_law(rng, 512 if shape in ("repeated", "sorted") else n, p, condition)
    if shape == "two-valued":
        X = np.where(X > 0, 0.1, 0.7)
        X[:, 1] = X[:, 0] + 3 / condition * X[:, 1]
    elif shape == "two groups":  # all products within and between the groups round alike
        flips = (rng.random((n, p)) < 2 / n * 3e4 / condition) | np.eye(n, p, dtype=bool)
        X = np.where(flips ^ (X[:, :1] > 0), 0.1, np.repeat([0.7, 1.3], p // 2))
    X = X + 1e6 if shape == "offset" else X.astype("f4") if shape == "float32" else X
    noise, centred = rng.standard_normal(len(X)), X - X.mean(axis=0, dtype=float)
    noise -= centred @ np.linalg.lstsq(centred, noise, rcond=None)[0]
    y = centred @ rng.standard_normal(p) + noise * centred.std()
    if shape == "sorted":
        return np.repeat(X, n // 512, axis=0), np.repeat(y, n // 512)
    return repeat(X, n // len(X)), repeat(y, n // len(X))


def assert_same_fit(fit, truth):
    slopes = truth.coef_standardized
    size = np.maximum(np.linalg.norm(slopes, axis=0), np.sqrt(truth.centered_tss / truth.nobs))
    assert (np.linalg.norm(fit.coef_standardized - slopes, axis=0) <= 3e-10 * size).all()
    np.testing.assert_allclose(fit.bse, truth.bse, rtol=3e-10)
    np.testing.assert_allclose(fit.ssr, truth.ssr, rtol=3e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_measured_error_is_near_the_real_one(shape):
    table = Table(rows_of(shape, 300), 1)
    fast, truth = _kernels.gram(table, False), _kernels.gram(table, True)
    scale = gains(fast).scale
    error = symmetric((fast.products - truth.products).sum(axis=0)) * scale * scale[:, None]
    measured = probes.measured_error(Batch(table, Schema((), ()), 1), fast, scale)
    assert 0.7 < measured / np.linalg.norm(error, 2) < (20 if "two" in shape else 6)


@pytest.mark.parametrize("condition", [2, 1e3])
def test_the_norm_of_the_inverse(condition):
    X = power_law(np.random.default_rng(0), 900, 150, condition)
    factor = np.linalg.inv(np.linalg.cholesky(X.T @ X))
    assert 0.75 < probes.norm_of_inverse(factor) / np.linalg.norm(factor, 2) ** 2 <= 1 + 1e-9


@pytest.mark.parametrize("shape", SHAPES[:-1])
def test_both_sides_of_the_switch(passes, shape):
    for seed, condition in enumerate(np.geomspace(150, 3000, 7)):
        X, y = rows_of(shape, condition, seed=seed)
        assert_same_fit(lf.ols(X, y), exactly(lf.accumulate, X, y).ols())
    assert "exact" in passes[::2]
    assert "probes" in passes or shape in ("repeated", "sorted", "two-valued")


@pytest.mark.parametrize("shape", SHAPES[:-1])
@pytest.mark.parametrize(("n", "p"), [(512, 64), (1536, 40)])
def test_both_sides_of_the_switch_with_few_rows(passes, shape, n, p):
    for seed, condition in enumerate(np.geomspace(10, 3000, 5)):
        X, y = rows_of(shape, condition, n, p, seed)
        assert_same_fit(lf.ols(X, y), exactly(lf.accumulate, X, y).ols())
    assert {"fast", "exact"} <= set(passes[::2])


def test_errors_that_agree_within_groups_of_columns():
    for seed, condition in enumerate(np.geomspace(1e3, 1e5, 5)):
        X, y = rows_of("two groups", condition, seed=seed)
        assert_same_fit(lf.ols(X, y), exactly(lf.accumulate, X, y).ols())


def test_merged_batches_and_subsets_and_penalties_inherit_the_check(passes):
    parts = [rows_of("plain", 900, seed=0) for _ in range(3)]
    parts = [(X * unit + unit, y) for (X, y), unit in zip(parts, (1, 1.001, 3), strict=True)]
    stats = lf.accumulate(*parts[0]) + lf.accumulate(*parts[1]) + lf.accumulate(*parts[2])
    assert passes == ["probes"] * 3
    truth = exactly(lf.accumulate, *map(np.concatenate, zip(*parts, strict=True)))
    assert_same_fit(stats.ols(), truth.ols())
    assert_same_fit(stats.ols(range(1, 120)), truth.ols(range(1, 120)))
    np.testing.assert_allclose(stats.ridge(1e-3).coef, truth.ridge(1e-3).coef, atol=1e-9)


def test_weights_missing_values_and_several_targets(passes):
    X, y = rows_of("plain", 700)
    rng = np.random.default_rng(1)
    Y = np.column_stack([y, X[:, 0] + 0.02 * rng.standard_normal(len(y)), 0 * y + 3])
    X[::97, 5] = np.nan
    options = {"weights": rng.integers(0, 4, len(y)) * 0.3, "missing": "drop"}
    fit, truth = lf.ols(X, Y, **options), exactly(lf.accumulate, X, Y, **options).ols()
    assert passes[0] == "probes"
    assert_same_fit(fit, truth)


@pytest.mark.parametrize("values", ["noise", "repeated", "sorted"])
@pytest.mark.parametrize("cause", ["collinear", "close fit"])
def test_against_exact_arithmetic_where_a_narrow_table_is_probed(
    passes, values, cause, monkeypatch
):
    monkeypatch.setattr(probes, "MIN_FEATURES", 1)
    monkeypatch.setattr(probes, "LEAST_ERROR", 0)  # so that only the measurement refuses
    for seed, gap in enumerate(np.geomspace(6e-3, 1e-4, 9)):
        rng = np.random.default_rng(seed)
        signs = scipy.linalg.hadamard(8)[:, 1:4]
        base = np.where(signs > 0, rng.uniform(0, 1, 3), rng.uniform(2, 3, 3))
        u, v, noise = (rng.standard_normal((8192, 3)) if values == "noise" else base).T
        X = np.column_stack([u, u + gap * v if cause == "collinear" else v])
        y, times = X @ [0.3, 0.7] + noise * (1 if cause == "collinear" else gap), 8192 // len(u)
        truth = exact.fit(X, y, np.full(len(u), times), n_obs=8192)
        rows = np.arange(8192) // times if values == "sorted" else np.arange(8192) % len(u)
        exact.assert_accurate(lf.ols(X[rows], y[rows]), truth)
    assert "exact" in passes
    assert "probes" in passes or values != "noise"


def test_the_products_of_float32_values_do_not_all_round_one_way():
    X = power_law(np.random.default_rng(0), 12_000, 400, 30).astype("f4")
    fast, truth = (_kernels.gram(Table([X, X[:, 0]], 1), exactly) for exactly in (False, True))
    errors = symmetric((fast.products - truth.products).sum(axis=0)[:400, :400])
    scale = truth.squares[:400] ** -0.5
    assert np.linalg.norm(errors * scale * scale[:, None], 2) < 2e-15

"""A few dependent columns go through the fast kernel as residuals, and lose no digits by it."""

import warnings

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import exact
import linreg_fast as lf
from catalogue import LAYOUTS, exactly, gaussian, repeat

pytestmark = pytest.mark.usefixtures("kernel", "sampled")

N = 12_000


def fitted(X, y, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.AliasedWarning)
        return lf.ols(X, y, **options)


def with_total(n_features=9, seed=0):
    X, y = gaussian(N, n_features, seed)
    X[:, 5] = X[:, :4].sum(axis=1)
    return X, y


@given(
    st.integers(0, 2**32),
    st.sampled_from([1e-3, 1e-6, 3e-9]),
    st.sampled_from([0, 5, 1e4]),
    st.sampled_from(list(LAYOUTS)),
    st.booleans(),
    st.booleans(),
)
def test_a_nearly_perfect_fit_of_repeated_rows(seed, noise, offset, layout, weighted, intercept):
    """Repeated values are the worst case: their rounding errors never cancel."""
    rng, times = np.random.default_rng(seed), 200
    X, y = gaussian(61, 8, seed, noise)
    X, y = (X + offset) * 2.0 ** rng.integers(-40, 40, 8), y + offset
    w = rng.integers(1, 9, 61) / 4 if weighted else np.ones(61)
    truth = exact.fit(X, y, w * times, intercept, n_obs=61 * times)
    X, y = (LAYOUTS[layout](repeat(each, times)) for each in (X, y))
    weights = repeat(w, times) if weighted else None
    exact.assert_accurate(lf.ols(X, y, weights=weights, fit_intercept=intercept), truth)


@pytest.mark.parametrize("n_features", [8, 13, 32, 100])
@pytest.mark.parametrize("noise", [1e-4, 1e-8, 0])
def test_a_nearly_perfect_fit_at_each_width(passes, n_features, noise):
    X, y = gaussian(N + 3, n_features, noise=noise)
    fit, truth = lf.ols(X, y), exactly(lf.accumulate, X, y).ols()
    assert passes[0] == "residuals"
    np.testing.assert_allclose(fit.params, truth.params, rtol=1e-13)
    assert fit.ssr == pytest.approx(truth.ssr, rel=1e-11, abs=1e-27 * truth.centered_tss)


def test_both_sides_of_the_switch_for_a_collinear_feature(passes):
    """Residuals that are orthogonal to the columns leave no slack."""
    signs = scipy.linalg.hadamard(16)[:, 1:]
    for seed, gap in enumerate(np.geomspace(1e-1, 1e-8, 22)):
        rng = np.random.default_rng(seed)
        base = np.where(signs > 0, rng.uniform(0, 1, 15), rng.uniform(2, 3, 15))
        X, y = base[:, :8].copy(), base[:, 0] + base[:, 9]
        X[:, 3] = X[:, 0] - X[:, 1] + gap * X[:, 3]
        truth = exact.fit(X, y, np.full(16, 1000), n_obs=16_000)
        exact.assert_accurate(lf.ols(repeat(X, 1000), repeat(y, 1000)), truth)
    assert passes[0] == "fast"
    assert passes.count("residuals") >= 3
    assert passes.count("exact") >= 8


@pytest.mark.parametrize("kind", ["rounded", "copy", "float32", "int64", "one-hot", "with y"])
def test_an_aliased_feature_and_each_subset_of_the_rest(passes, kind):
    X, y = with_total(17)
    if kind == "copy":
        X[:, 5] = X[:, 2]
    elif kind == "float32":
        X = X.astype(np.float32)
    elif kind == "int64":
        X = (X * 2**55).astype(np.int64)
        X[:, 5] = X[:, :4].sum(axis=1)
    elif kind == "one-hot":
        X[:, :6] = np.eye(6)[np.arange(N) % 6]
    elif kind == "with y":
        y = X[:, 6:].sum(axis=1) + 1e-7 * y
    stats, truth = lf.accumulate(X, y), exactly(lf.accumulate, X, y)
    assert passes[0] == "residuals"
    for field in "minimum", "maximum", "mean":
        ours, theirs = (getattr(each._moments.sums, field) for each in (stats, truth))
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)
    with pytest.warns(lf.AliasedWarning, match="'x5'"):
        assert stats.ols().coef[5] == 0
    for left_out in 2, 5:
        features = [j for j in range(17) if j != left_out]
        fit, own = stats.ols(features), truth.ols(features)
        np.testing.assert_allclose(fit.coef_standardized, own.coef_standardized, atol=1e-12)
        np.testing.assert_allclose(fit.bse, own.bse, rtol=1e-11)


def slight_term(X):
    X[:, 5] = X[:, 0] + 1e-8 * X[:, 1]


def shared_terms(X):
    X[:, 6] = X[:, 5] + 1e-8 * X[:, 1]


def row_beyond_the_sample(X):
    X[1, 0] = 3e4
    X[1, 5] = X[1, :4].sum()


def huge_offset(X):
    X[:] = np.round(X * 16) / 16 + 2.0**40
    X[:, 5] = X[:, :4].sum(axis=1)


def many_dependent(X):
    X[:, 8:12] = X[:, 12:16]


@pytest.mark.parametrize(
    "change", [slight_term, shared_terms, row_beyond_the_sample, huge_offset, many_dependent]
)
def test_what_residuals_cannot_vouch_for_goes_to_the_exact_kernel(passes, change):
    X, y = with_total(17)
    change(X)
    lf.accumulate(X, y)
    assert passes == ["exact"]


def test_a_relation_that_holds_only_in_the_sample():
    X, y = with_total()
    X[1, 5] += 3
    exact.assert_accurate(lf.ols(X, y), exact.fit(X, y))


def test_missing_values_are_counted_under_their_own_columns(passes):
    X, y = with_total()
    X[1:4, 0] = X[10:12, 5] = y[20:25] = np.nan
    X[30] = 1e308
    weights = np.where(np.arange(N) == 30, 0, 1)
    fit = fitted(X, y, weights=weights, missing="drop")
    assert passes == ["residuals"]
    assert dict(fit._moments.missing) == {"x0": 3, "x5": 2, "y": 5}
    assert (fit.nobs, fit.n_dropped) == (N - 11, 10)


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize(("value", "message"), [(np.inf, "'x5', row 7001"), (1e308, "too large")])
def test_a_bad_value_in_a_dependent_column_is_still_an_error(missing, value, message):
    X, y = with_total()
    X[7001, 5] = value
    with pytest.raises(lf.DataError, match=message):
        lf.ols(X, y, missing=missing)


def test_one_target_of_several(passes):
    X, y = gaussian(N, 8, noise=1e-7)
    Y = np.column_stack([gaussian(N, 8, seed=1)[1], y, y + X[:, 0] ** 2])
    fit, truth = lf.ols(X, Y), exactly(lf.accumulate, X, Y).ols()
    assert passes[0] == "residuals"
    np.testing.assert_allclose(fit.params, truth.params, rtol=1e-11)
    np.testing.assert_allclose(fit.ssr, truth.ssr, rtol=1e-11)


def test_merged_batches_times_penalties_and_robust_errors(passes):
    X, y = gaussian(3 * N, 8, noise=1e-7)
    data = {f"x{j}": X[:, j] for j in range(8)}
    step = np.timedelta64(987_654_321_987, "ns")
    data["t"] = np.datetime64("2027-01-01", "ns") + np.arange(3 * N) * step
    names, data["y"] = list(data), y + np.arange(3 * N) * 1e-4
    parts = [{name: column[k : k + N] for name, column in data.items()} for k in (0, N, 2 * N)]
    stats, robust = lf.accumulate(names, "y", data=parts), lf.ols(X, y, cov_type="HC3")
    assert passes == ["residuals"] * 4
    truth = exactly(lf.accumulate, names, "y", data=data)
    for solve in lambda s: s.ols(), lambda s: s.ridge(1e-6), lambda s: s.lasso(1e-3):
        np.testing.assert_allclose(solve(stats).coef, solve(truth).coef, rtol=1e-11)
        assert solve(stats).ssr == pytest.approx(solve(truth).ssr, rel=1e-10)
    np.testing.assert_allclose(robust.bse, exactly(lf.ols, X, y, cov_type="HC3").bse, rtol=1e-10)

"""Right by default, in one pass: judged against exact rational arithmetic."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given
from hypothesis import strategies as st

import exact
import linreg_fast as lf
from catalogue import LAYOUTS, conditioned, exactly, gaussian, repeat

pytestmark = pytest.mark.usefixtures("kernel", "sampled")

seeds = st.integers(0, 2**32)


def weights_of(kind, rng, n):
    if kind == "mild":
        return rng.uniform(0.5, 2, n)
    if kind == "wild":
        return 10.0 ** rng.uniform(-12, 12, n)
    if kind == "zeros":
        return rng.integers(0, 3, n) * 0.3
    return None


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(seeds))
    p = draw(st.integers(1, 6))
    n = draw(st.sampled_from([p + 8, 50, 300, 1500, 4500, 6000])) + draw(st.integers(0, 9))
    X = conditioned(rng, n, p, 10.0 ** draw(st.sampled_from([0, 1, 2, 2.5, 3, 5, 7, 8.5])))
    shape = draw(st.sampled_from(["plain", "walk", "outlier", "two values", "repeated", "sorted"]))
    if shape == "walk":
        X = np.cumsum(X, axis=0)
    elif shape == "outlier":
        X[rng.integers(n)] *= 1e4
    elif shape == "two values":
        X = np.where(X > 0, 0.1, 0.7)
    elif shape in ("repeated", "sorted"):
        rows = rng.integers(0, p + 8, n)
        X = X[np.sort(rows) if shape == "sorted" else rows]
    y = X @ rng.standard_normal(p) + rng.standard_normal(n) * 10.0 ** draw(st.integers(-8, 1))
    X = X + rng.choice([0, 1], p) * 10.0 ** draw(st.sampled_from([0, 1, 3, 6]))
    X *= 10.0 ** rng.integers(-30, 30, p) if draw(st.booleans()) else 1
    y += draw(st.sampled_from([0, 7, 1e6]))
    weights = weights_of(draw(st.sampled_from([None, None, "mild", "wild", "zeros"])), rng, n)
    return X, y, weights


def solvable(X, y, weights=None, fit_intercept=True, most=1e9):
    """The exact fit, if the promise covers the problem."""
    try:
        centred = exact.fit(X, y, weights)
    except ZeroDivisionError:
        assume(False)
    assume(centred.condition < most)
    return centred if fit_intercept else exact.fit(X, y, weights, fit_intercept=False)


@given(problems(), st.sampled_from(list(LAYOUTS)), st.booleans())
def test_any_shape_offset_unit_and_conditioning(problem, layout, fit_intercept):
    X, y, weights = problem
    truth = solvable(X, y, weights, fit_intercept)
    arrange = LAYOUTS[layout]
    fit = lf.ols(arrange(X), arrange(y), weights=weights, fit_intercept=fit_intercept)
    exact.assert_accurate(fit, truth)


@given(problems(), seeds, st.integers(1, 12))
def test_any_chunking_and_merge_order(problem, seed, n_cuts):
    X, y, weights = problem
    truth = solvable(X, y, weights)
    rng = np.random.default_rng(seed)
    cuts = np.sort((rng.random(n_cuts) ** 6 * len(y)).astype(int))
    parts = [
        lf.accumulate(X[rows], y[rows], weights=None if weights is None else weights[rows])
        for rows in np.split(np.arange(len(y)), cuts)
    ]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))) + parts.pop(rng.integers(len(parts))))
    exact.assert_accurate(parts[0].ols(), truth)


@given(seeds, st.sampled_from([40, 5000]), st.integers(0, 2), st.sampled_from([0, 100, 4096]))
def test_float32(seed, n, digits, offset):
    rng = np.random.default_rng(seed)
    X = (conditioned(rng, n, 4, 10**digits) + offset).astype(np.float32)
    y = (X @ rng.standard_normal(4) + rng.standard_normal(n)).astype(np.float32)
    exact.assert_accurate(lf.ols(X, y), solvable(X, y, most=900))


@given(
    seeds,
    st.sampled_from([40, 5000]),
    st.sampled_from([(np.int64, 0), (np.int64, -(2**62)), (np.uint64, 2**63 + 12345)]),
    st.sampled_from([(4, 4), (30, 3), (45, 18), (61, 61), (61, 33)]),
    st.booleans(),
)
def test_64_bit_integers_keep_every_digit(seed, n, kind, bits, weighted):
    rng = np.random.default_rng(seed)
    dtype, offset = kind
    start, duration = (rng.integers(0, 2**b, n).astype(dtype) for b in bits)
    X = np.column_stack([start, start + duration]) + dtype(offset)
    y = duration + rng.integers(0, 2 ** bits[1], n).astype(dtype) + dtype(offset)
    weights = rng.uniform(1, 2, n) if weighted else None
    exact.assert_accurate(lf.ols(X, y, weights=weights), solvable(X, y, weights))


@pytest.mark.parametrize("values", ["repeated", "two-valued"])
@pytest.mark.parametrize("cause", ["collinear", "close fit"])
def test_both_sides_of_the_switch_between_kernels(passes, values, cause):
    """Repeated values are the fast kernel's worst case: their rounding errors never cancel."""
    for seed, gap in enumerate(np.geomspace(3e-2, 1e-3, 24)):
        rng = np.random.default_rng(seed)
        base = rng.standard_normal((8, 3))
        if values == "two-valued":
            bits = np.arange(8)[:, None] >> np.arange(3) & 1
            base = np.where(bits, rng.uniform(0, 1, 3), rng.uniform(2, 3, 3))
        u, v, noise = base.T
        X = np.column_stack([u, u + gap * v if cause == "collinear" else v])
        y = X @ [0.3, 0.7] + noise * (1 if cause == "collinear" else gap)
        truth = exact.fit(X, y, np.full(8, 20_000), n_obs=160_000)
        exact.assert_accurate(lf.ols(repeat(X, 20_000), repeat(y, 20_000)), truth)
    assert passes.count("fast") >= 4
    assert passes.count("exact") >= 4


def test_both_sides_of_the_switch_in_a_wide_table(passes):
    """Wide tables add more terms before they are folded. Exact sums of the rows are the oracle."""
    for seed, gap in enumerate(np.geomspace(4e-2, 2e-3, 8)):
        rng = np.random.default_rng(seed)
        # Walsh functions, so that the first columns stay the same for 1,024 rows.
        signs = np.repeat(scipy.linalg.hadamard(64)[:, :0:-1], 1024, axis=0)
        base = np.where(signs > 0, rng.uniform(0, 1, 63), rng.uniform(2, 3, 63))
        X, y = base[:, :-1], base[:, 0] + base[:, -1]
        X[:, 1] = X[:, 0] + gap * X[:, 1]
        fit, truth = lf.ols(X, y), lf.ols(X[::1024], y[::1024], weights=np.full(64, 1024))
        size = np.sqrt(truth.centered_tss / len(y))
        assert abs(fit.coef_standardized - truth.coef_standardized).max() < 3e-10 * size
        assert fit.ssr == pytest.approx(truth.ssr, rel=1e-9)
    assert passes[::2].count("fast") >= 2
    assert passes[::2].count("residuals") >= 2
    assert set(passes[1::2]) == {"exact"}


@pytest.mark.parametrize(("n_features", "weight"), [(47, 0.1), (150, 0.3), (150, None)])
def test_errors_that_agree_across_many_two_valued_columns_cost_no_digits(
    passes, n_features, weight
):
    """Every product rounds the same way, and the fit adds them all up."""
    rng = np.random.default_rng(0)
    X = (rng.random((2048, n_features)) < 0.4) * (1 if weight else 0.1)
    total, noise = X.sum(axis=1), rng.standard_normal(2048)
    weights = np.full(4096, weight) if weight else None
    for size in np.geomspace(5e-2, 4.5e-3, 5):
        y = total + size * total.std() * noise
        fit = lf.ols(np.tile(X, (2, 1)), np.tile(y, 2), weights=weights)
        ssr = 2 * (weight or 1) * exactly(lf.ols, X, y).ssr
        assert fit.ssr == pytest.approx(ssr, rel=1e-9, abs=0)
    assert passes[0] == "fast"
    assert set(passes[1::2]) == {"exact"}


@pytest.mark.parametrize("offset", [0, 3, 5.5, 1e3])
@pytest.mark.parametrize("weighted", [False, True])
def test_repeated_rows_at_the_limit_of_conditioning(offset, weighted):
    """Residuals orthogonal to the columns leave no slack: errors grow with the square of κ."""
    signs = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    u, v, y = (signs * [0.7, 0.3, 0.9]).T
    X = np.column_stack([u, u + 6e-9 * v]) + offset
    w = np.full(4, 0.1 if weighted else 1)
    truth = exact.fit(X, y, w * 2**16, n_obs=2**18)
    assert 3e8 < truth.condition < 1e9
    weights = repeat(w, 2**16) if weighted else None
    exact.assert_accurate(lf.ols(repeat(X, 2**16), repeat(y, 2**16), weights=weights), truth)


def test_collinearity_that_the_sample_misses_is_caught_by_the_check(passes):
    X, y = gaussian(20_000, 3)
    X[7] = 1e7
    y[7] = 1e7
    exact.assert_accurate(lf.ols(X, y), exact.fit(X, y))
    assert passes == ["exact"]


def test_a_mean_whose_square_underflows_is_not_taken_for_zero():
    rng = np.random.default_rng(4)
    X = conditioned(rng, 4096, 2, 1e4) + 1e8
    y = X @ [1, -1] + 1e-7 * rng.standard_normal(4096)
    fit = lf.ols(X * 2.0**-570, y, weights=np.full(4096, 2.0**500))
    assert fit.ssr * 2.0**-500 == pytest.approx(lf.ols(X, y).ssr, rel=1e-9, abs=0)


def test_a_sample_that_takes_columns_for_near_zero_costs_no_digits():
    """Only the sampled rows are near zero, and they weigh next to nothing."""
    rng, n = np.random.default_rng(3), 17 * 516
    X = conditioned(rng, n, 2, 1e5) + 1e9
    y = X @ [1, 2] + rng.standard_normal(n)
    X[::17], y[::17] = rng.standard_normal((516, 1)), rng.standard_normal(516)
    weights = np.where(np.arange(n) % 17, 1, 1e-40)
    exact.assert_accurate(lf.ols(X, y, weights=weights), exact.fit(X, y, weights))


@pytest.mark.parametrize("n", [300, 9000])
@pytest.mark.parametrize("row", [0, 150, -1])
def test_a_faraway_row_of_tiny_weight_costs_no_digits(n, row):
    X, y = gaussian(n, 2)
    X += 1e12
    X[row], y[row] = 0.1, 1e20
    weights = np.ones(n)
    weights[row] = 1e-45
    exact.assert_accurate(lf.ols(X, y, weights=weights), exact.fit(X, y, weights))


def test_a_first_block_far_from_the_rest_costs_no_digits():
    rng = np.random.default_rng(1)
    X = conditioned(rng, 9000, 3, 1e4) + 1e9
    X[:300] = conditioned(rng, 300, 3, 1)
    y = X @ [1, 2, 3] + rng.standard_normal(9000)
    weights = np.where(np.arange(9000) < 300, 1e-30, 1)
    exact.assert_accurate(lf.ols(X, y, weights=weights), exact.fit(X, y, weights))


@pytest.mark.parametrize("n", [60, 6000])
def test_own_constant_beside_a_huge_offset(n):
    rng = np.random.default_rng(2)
    x = 1_800_000_000_000_000_001 + rng.integers(0, 200, n)
    y = (x - x[0]) * 2.0 + rng.standard_normal(n)
    for X in np.column_stack([x, np.ones_like(x)]), np.column_stack([np.ones_like(x), x]):
        fit, truth = lf.ols(X, y, fit_intercept=False), exact.fit(X, y, fit_intercept=False)
        np.testing.assert_allclose(fit.params, truth.params, rtol=1e-12)
        np.testing.assert_allclose(fit.bse, truth.bse, rtol=1e-10)
        assert fit.rsquared == pytest.approx(1 - truth.ssr / truth.tss, rel=1e-12)


@given(seeds, st.sampled_from([30, 5000]), st.integers(2, 11))
def test_each_of_several_targets(seed, n, n_targets):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 3)) + 50
    noise = 10.0 ** rng.choice([0, 0, 0, 0, -7], n_targets)
    Y = X @ rng.standard_normal((3, n_targets)) + noise * rng.standard_normal((n, n_targets))
    fit = lf.ols(X, Y)
    for t in 0, n_targets - 1, int(np.argmin(noise)):
        truth = exact.fit(X, Y[:, t])
        np.testing.assert_allclose(fit.coef[:, t], truth.slopes, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(fit.bse[:, t], truth.bse, rtol=1e-9)

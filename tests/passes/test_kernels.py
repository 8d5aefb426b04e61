"""The kernels against their slow twin, at every size at which a remainder loop runs."""

import numpy as np
import pytest

import exact
from catalogue import DTYPES, LAYOUTS
from linreg_fast import _kernels
from linreg_fast._native.solving.gain import error_gain
from linreg_fast._native.table import Table
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema

pytestmark = pytest.mark.usefixtures("kernel")
both_kernels = pytest.mark.parametrize("precise", [False, True], ids=["fast", "exact"])


def sums_of(arrays, precise, n_targets=1, **options):
    table = Table(arrays, n_targets, **options)
    return _kernels.gram(table, precise)


def assert_matches_numpy(sums, values, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    values, weights = values[weights > 0], weights[weights > 0]
    moments = Moments(Schema((), ()), sums, np.empty(0))
    mean = weights @ values / weights.sum()
    expected = (weights * (values - mean).T) @ (values - mean)
    p = sums.n_features
    expected[p:, p:][~np.eye(len(expected) - p, dtype=bool)] = np.nan
    tolerance = {"rtol": 1e-12, "atol": 1e-13 * weights.sum() * abs(values).max() ** 2}
    np.testing.assert_allclose(moments.matrix(), expected, **tolerance)
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(moments.sums.minimum, values.min(axis=0), atol=1e-13)
    np.testing.assert_allclose(moments.sums.maximum, values.max(axis=0), atol=1e-13)
    assert sums.n_obs == len(values)
    assert sums.log_weight == pytest.approx(np.log(weights).sum(), rel=1e-12, abs=1e-10)


@both_kernels
@pytest.mark.parametrize("n_features", [1, 6])
def test_every_row_count(precise, n_features):
    rng = np.random.default_rng(0)
    for n in *range(1, 20), *range(120, 137), *range(250, 266), 512, 777, 4096, 4097, 9000:
        values = rng.standard_normal((n, n_features + 1)) + 2
        arrays = [values[:, :-1].copy(), values[:, -1].copy()]
        assert_matches_numpy(sums_of(arrays, precise), values)


@both_kernels
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_every_width(precise, dtype):
    rng = np.random.default_rng(1)
    for width in *range(1, 40), 65, *range(94, 101), 192, 300:
        values = rng.standard_normal((531, width)).astype(dtype)
        assert_matches_numpy(sums_of([values], precise), values.astype(float))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wide_tables_in_every_layout(dtype, layout):
    values = (np.random.default_rng(7).standard_normal((531, 131)) * 50 + 20).astype(dtype)
    sums = sums_of([LAYOUTS[layout](values)], False)
    assert_matches_numpy(sums, values.astype(float))


def test_wide_tables_of_every_remainder_and_of_mixed_parts():
    rng = np.random.default_rng(8)
    for width, n, n_targets in zip(
        range(110, 136), range(505, 531), [1, 2, 9, 30] * 7, strict=False
    ):
        values = rng.integers(-99, 99, (n, width + n_targets))
        a, b, c, d = np.split(values, np.sort(rng.choice(width - 1, 3, replace=False)) + 1, axis=1)
        parts = [a.astype("f8"), b.astype("f4"), c.astype("i2"), np.asfortranarray(d, "f8")]
        assert_matches_numpy(sums_of(parts, False, n_targets), values.astype(float))


def test_a_wide_table_is_not_read_under_its_mask():
    values = np.ma.masked_array(np.random.default_rng(9).standard_normal((1024, 120)))
    values[600, 60] = np.ma.masked
    assert error_gain(sums_of([values], False)) == np.inf


@both_kernels
def test_every_number_of_targets(precise):
    rng = np.random.default_rng(2)
    for n_features in range(6):
        for n_targets in *range(1, 11), 200:
            values = rng.standard_normal((70, n_features + n_targets))
            assert_matches_numpy(sums_of([values], precise, n_targets), values)


@both_kernels
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_layout(precise, dtype):
    rng = np.random.default_rng(3)
    low = -100 if np.dtype(dtype).kind in "fi" else 0
    values = rng.integers(low, 2 if dtype == "?" else 100, (531, 7)).astype(dtype)
    weights = rng.integers(0, 3, 531).astype(dtype)
    for arrange in LAYOUTS.values():
        sums = sums_of([arrange(values), arrange(weights)], precise, weighted=True)
        assert_matches_numpy(sums, values.astype(float), weights.astype(float))


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_extremes_of_every_dtype_are_read_as_they_are(dtype):
    if dtype == "f2":
        values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    elif dtype == "?":
        values = np.array([0, 1, 2, 255], np.uint8).view(bool)
    elif np.dtype(dtype).kind == "f":
        info = np.finfo("f8" if dtype == "g" else dtype)
        values = np.array([info.min, info.max, info.smallest_subnormal, np.nan, -np.inf], dtype)
    else:
        values = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    with np.errstate(invalid="ignore"):
        expected = values.astype(float)
    np.testing.assert_array_equal(_kernels.read(Table([values], 0))[:, 0], expected)


@both_kernels
@pytest.mark.parametrize("share", [0.01, 0.5, 0.999])
@pytest.mark.parametrize("n_features", [1, 5, 101])
@pytest.mark.parametrize("weighted", [False, True])
def test_dropped_rows_leave_no_trace(precise, share, n_features, weighted):
    rng = np.random.default_rng(4)
    values = rng.standard_normal((9000, n_features + 1)) + 10
    weights = rng.random(9000) if weighted else np.ones(9000)
    gone = rng.random(9000) < share
    columns = [*np.where(gone[:, None], -1e6, values).T.copy(), weights.copy()][
        : n_features + 1 + weighted
    ]
    for row in np.flatnonzero(gone):
        columns[rng.integers(len(columns))][row] = np.nan
    sums = sums_of(columns, precise, weighted=weighted, drop=True)
    assert_matches_numpy(sums, values[~gone], weights[~gone])
    assert sums.n_dropped == gone.sum()


@both_kernels
def test_subnormal_and_huge_weights_have_their_logarithms(precise):
    weights = np.array([5e-324, 1e-310, 1e100, 3.0] * 100)
    sums = sums_of([np.arange(400.0), weights], precise, weighted=True)
    assert sums.log_weight == pytest.approx(np.log(weights).sum(), rel=1e-14)


@pytest.mark.parametrize(
    "kind", ["plain", "offset", "trend", "outliers", "whole", "mixed", "int64", "long double"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_exact_kernel_keeps_28_digits(kind, weighted):
    rng = np.random.default_rng(5)
    values = rng.standard_normal((1500, 4))
    if kind == "offset":
        values += [1e9, -6, 0.5, 40]
    elif kind == "trend":
        values += np.linspace(-1e3, 1e5, 1500)[:, None]
    elif kind == "outliers":
        values += 1e3
        values[::211] *= 1e-7
    elif kind == "whole":  # on both sides of the size up to which float64 sums are exact
        values = np.round(values * np.geomspace(2**19, 2**27, 1500)[:, None])
    elif kind == "mixed":  # tiles of each kind, and of two kinds
        whole = rng.integers(0, 3, (1500, 9)).astype(float)
        whole[[700, 1499], [2, 5]] = 1e-200, 1 + 2**-40
        values = np.c_[whole, values, values + np.linspace(-1e3, 1e5, 1500)[:, None]]
    elif kind == "int64":
        values = rng.integers(-(2**63), 2**63, (1500, 4))
    elif kind == "long double":
        values = values.astype(np.longdouble) / 3 + [0, 0, 100, 1e6]
        # AArch64's has 113 bits. Two float64 keep 32 digits of the value, not 28 of its spread.
        high = values.astype(float)
        values = high.astype(np.longdouble) + (values - high).astype(np.float32)
    weights = [rng.random(1500)] * weighted
    sums = sums_of([values, *weights], True, weighted=weighted)
    truth = exact.centre(exact.products(list(values.T), *weights))
    error = np.triu((exact.fractions(sums.products).sum(axis=0) - truth).astype(float))
    norms = np.sqrt(truth.diagonal().astype(float))
    assert abs(error / np.outer(norms, norms)).max() < 1e-28


@pytest.mark.parametrize("n_features", [0, 1, 9, 70, 133])
@pytest.mark.parametrize("common", [0, 1], ids=["independent", "correlated"])
def test_the_error_gain_is_that_of_the_worst_target(n_features, common):
    """The trace of the inverse decides for many independent columns, and else the aligned gain."""
    rng, n = np.random.default_rng(6), 300
    X = rng.standard_normal((n, n_features)) + common * rng.standard_normal((n, 1))
    Y = X.sum(axis=1, keepdims=True) + rng.standard_normal((n, 3)) * [1, 0.01, 0.1]
    sums = sums_of([np.full(n, 0.1), X, Y], True, n_targets=3)
    beyond_chance = abs(np.corrcoef(np.c_[X, Y].T)) - 4 / n**0.5
    beyond_chance[n_features:, n_features:] = 0
    overlap = np.sqrt(np.triu(beyond_chance, 1).clip(0) + np.tril(beyond_chance, -1).clip(0))
    traces, aligned = [], []
    for t, y in enumerate(Y.T):
        whiten = np.linalg.inv(np.linalg.cholesky(np.atleast_2d(np.corrcoef(np.c_[X, y].T))))
        traces.append(np.sum(whiten**2))
        own = overlap.max(axis=1)[[*range(n_features), n_features + t]]
        aligned.append(np.max(abs(whiten) @ own) ** 2)
    assert error_gain(sums) == pytest.approx(max(traces + aligned), rel=1e-6)
    assert n_features < 70 or (max(aligned) > max(traces)) == common


@both_kernels
@pytest.mark.parametrize("kind", ["plain", "weights and gaps", "drifting"])
@pytest.mark.parametrize(("n_features", "n_targets"), [(192, 1), (313, 30)])
def test_threads_that_share_the_products_give_the_bits_of_one(precise, kind, n_features, n_targets):
    rng = np.random.default_rng(10)
    values, weights = rng.standard_normal((700, n_features + n_targets)), []
    if kind == "weights and gaps":
        values[::50, 100], weights = np.nan, [rng.integers(0, 3, 700) * 0.7]
    elif kind == "drifting":
        values[:, 150] += 1e3 * np.arange(700) ** 2
    table = Table([values, *weights], n_targets, weighted=bool(weights), drop=bool(weights))
    alone = _kernels.gram(table, precise)
    for n_threads in 2, 3, 16:
        shared = _kernels.gram(table, precise, 768, n_threads)
        assert shared.counts == alone.counts
        for field in "products", "columns", "missing":
            np.testing.assert_array_equal(getattr(shared, field), getattr(alone, field))

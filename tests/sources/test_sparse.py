import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import exact
import linreg_fast as lf
from catalogue import BASE, X, a, y
from linreg_fast._native.entries import are_ascending
from peaks import peak_bytes
from tuning import tune


def problem(n_rows, n_features, density):
    rng = np.random.default_rng(0)
    n = int(n_rows * n_features * density)
    where = rng.integers(n_rows, size=n), rng.integers(n_features, size=n)
    matrix = sparse.coo_array((rng.standard_normal(n), where), shape=(n_rows, n_features))
    return matrix, matrix @ np.arange(n_features) + rng.standard_normal(n_rows)


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
def test_every_format_gives_the_dense_answer(layout, kind):
    matrix = getattr(sparse, f"{layout}_{kind}")(X.astype(np.int8))
    fit = lf.ols(matrix, y)
    assert_allclose(fit.params, BASE, rtol=1e-14)
    assert_allclose(fit.predict(matrix), y, atol=1e-13)


@pytest.mark.skipif(sparse.coo_array(a).ndim != 1, reason="this scipy has no 1-D sparse arrays")
def test_a_flat_sparse_array_is_one_column():
    assert_allclose(lf.ols(sparse.coo_array(a), sparse.coo_array(1 + 2 * a)).params, [1, 2])


def test_blocks_keep_weights_and_labels_in_step(monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=0)
    matrix, target = problem(20_000, 4, 0.3)  # with repeated entries, which add up
    entries = matrix.data.copy()
    options = {"weights": np.arange(20_000) % 3, "cluster": np.arange(20_000) % 41}
    one, many = (lf.ols(matrix, target, n_threads=n, **options) for n in (1, 3))
    dense = lf.ols(matrix.toarray(), target, **options)
    assert_allclose([one.params, one.bse], [dense.params, dense.bse], rtol=1e-9)
    assert np.array_equal([one.params, one.bse], [many.params, many.bse])
    assert np.array_equal(matrix.data, entries)
    assert_allclose(one.predict(matrix), one.predict(matrix.toarray()))


def test_a_bad_entry_is_named_by_its_row_in_the_whole(monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=0)
    matrix = sparse.csr_array(([np.inf], ([9000], [1])), shape=(10_000, 2))
    with pytest.raises(lf.DataError, match="column 'x1', row 9000"):
        lf.ols(matrix, np.ones(10_000))
    with pytest.raises(lf.DataError, match="not complex numbers"):
        lf.ols(sparse.csr_array(X * 1j), y)


def test_the_matrix_is_never_dense_as_a_whole():
    matrix, target = problem(400_000, 40, 0.01)  # 128 MB if it were
    matrix = matrix.tocsr()
    peak = peak_bytes(lambda: lf.ols(matrix, target, n_threads=1))
    assert peak < 30e6


def untidy(dtype=np.float64, index=np.int32, tidied=False):
    """CSR with repeated entries, unsorted indices, explicit zeros and empty rows.

    Its first column is full, and far from zero. Its last is empty.
    """
    rng = np.random.default_rng(1)
    lengths = rng.integers(7, size=700)
    starts = np.cumsum([0, *lengths + 1])
    features = rng.integers(1, 11, size=starts[-1])
    values = rng.uniform(0, 9, starts[-1]) * (rng.random(starts[-1]) < 0.9)
    features[starts[:-1]], values[starts[:-1]] = 0, values[starts[:-1]] / 9 + 100
    if dtype == np.int64:
        values = values.astype(dtype) * (2**54 + 1) // 16
    matrix = sparse.csr_array((values.astype(dtype), features, starts), shape=(700, 12))
    matrix.indices, matrix.indptr = matrix.indices.astype(index), matrix.indptr.astype(index)
    if tidied:
        matrix.sum_duplicates()
    return matrix, rng.standard_normal(700) + 1e6, rng.uniform(0.1, 5, 700)


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.longdouble, np.int64, np.uint8, bool])
@pytest.mark.parametrize(("index", "tidied"), [(np.int32, False), (np.int64, True)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_sums_of_stored_values_are_exact(dtype, index, tidied, weighted):
    matrix, target, weights = untidy(dtype, index, tidied)
    before, weights = matrix.copy(), weights if weighted else None
    sums, dense = lf.accumulate(matrix, target, weights=weights)._moments.sums, matrix.toarray()
    exact.assert_same_sums(sums, [*dense.T, target], weights)
    assert_array_equal(sums.minimum[:-1], dense.min(axis=0).astype(float))
    assert_array_equal(sums.maximum[:-1], dense.max(axis=0).astype(float))
    assert_array_equal(matrix.indices, before.indices)
    assert_array_equal(matrix.data, before.data)


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("kind", ["HC0", "HC3", "cluster"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_robust_errors_and_predictions_are_exact(kind, fit_intercept):
    matrix, target, weights = (part[:200] for part in untidy(np.float32, tidied=True))
    matrix, labels = matrix[:, :7], np.arange(200) % 17
    errors = {"cluster": labels, "cov_type": "CRV1"} if kind == "cluster" else {"cov_type": kind}
    fit = lf.ols(matrix, target, weights=weights, fit_intercept=fit_intercept, **errors)
    truth = exact.fit(matrix.toarray(), target, weights, fit_intercept)
    columns = [np.ones(200)] * fit_intercept + list(matrix.toarray().T)
    expected = exact.robust_bse(truth, columns, target, weights, errors.get("cluster", kind))
    assert_allclose([fit.params, fit.bse], [truth.params, expected], rtol=1e-10)
    predictions = exact.fractions(np.transpose(columns)) @ truth.exact_params
    assert_allclose(fit.predict(matrix), predictions.astype(float), rtol=1e-14)


@pytest.mark.usefixtures("kernel", "by_code")
def test_a_stored_nan_is_a_missing_value():
    matrix, target, _ = untidy(tidied=True)
    matrix.data[[900, 901, 2000]] = target[5] = np.nan
    dense = matrix.toarray()
    lacking = np.isnan(dense).any(axis=1)
    kept = ~lacking & ~np.isnan(target)
    stats = lf.accumulate(matrix, target, missing="drop")
    exact.assert_same_sums(stats._moments.sums, [*dense[kept].T, target[kept]])
    assert dict(stats._moments.missing) == dict(
        lf.accumulate(dense, target, missing="drop")._moments.missing
    )
    assert_array_equal(np.isnan(stats.ridge(1.0).predict(matrix, missing="drop")), lacking)
    row, column = np.argwhere(np.isnan(dense))[0]
    with pytest.raises(lf.DataError, match=f"column 'x{column}', row {row}"):
        lf.ols(matrix, np.ones(700))


@pytest.mark.parametrize("index", [-1, 12])
def test_an_index_outside_the_matrix_is_refused(index):
    matrix, target, _ = untidy(tidied=True)
    matrix.indices[50] = index
    with pytest.raises(lf.DataError, match="sparse matrix is damaged"):
        lf.ols(matrix, target)


@pytest.mark.parametrize(("kind", "stop"), [("i2", None), (">i4", None), ("i4", -1), ("i4", 0)])
def test_row_starts_of_another_type_or_length_are_refused(kind, stop):
    matrix, target, _ = untidy(tidied=True)
    matrix.indptr = matrix.indptr[:stop].astype(kind)
    with pytest.raises(lf.DataError, match="sparse matrix is damaged"):
        lf.ols(matrix, target)


def test_a_one_hot_pipeline_keeps_partial_fit_and_the_optimum():
    from linreg_fast.sklearn import Ridge

    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=(20_000, 3)) + 300 * np.arange(3)
    matrix = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 3)))
    target = codes.sum(axis=1) % 7 + rng.standard_normal(20_000)
    model = Ridge(alpha=0.5).fit(matrix[:15_000], target[:15_000])
    model.partial_fit(matrix[15_000:], target[15_000:])
    residuals = target - model.predict(matrix)
    assert_allclose(matrix.T @ residuals, 0.5 * model.coef_, atol=1e-11)
    assert abs(residuals.sum()) < 1e-9


def test_ascending_rows_are_told_from_others():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(3000):
        starts = np.cumsum(rng.integers(0, 3, rng.integers(2, 6)))
        features = rng.integers(0, 4, starts[-1] + rng.integers(2))
        rows = np.split(features, starts)[1:-1]
        seen.add(expected := all((np.diff(row) > 0).all() for row in rows))
        assert are_ascending(starts, features) == expected
    assert seen == {True, False}


@pytest.mark.parametrize("others", [1.0, 2.0])
def test_a_value_or_a_gap_that_the_sample_of_rows_misses_still_counts(others):
    rng, n = np.random.default_rng(0), 20_000
    X = np.eye(40)[rng.integers(0, 40, n)] * others
    X[5] *= 7.5
    X[7, X[7] > 0], y = np.nan, rng.normal(size=n)
    found, expected = (
        lf.ols(own, y, fit_intercept=False, missing="drop") for own in (sparse.csr_array(X), X)
    )
    assert found.n_dropped == 1
    np.testing.assert_allclose(found.params, expected.params, 1e-12)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "?"])
@pytest.mark.parametrize("fill", [0, 1])
def test_a_frame_of_sparse_columns_gives_the_dense_fit(dtype, fill):
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(0)
    dense = pd.DataFrame(rng.binomial(3, 0.05, (500, 4)).astype(dtype), columns=list("abcd"))
    frame = dense.astype(pd.SparseDtype(dtype, np.dtype(dtype).type(fill).item()))
    fit, expected = lf.ols(frame, y := rng.normal(size=500)), lf.ols(dense, y)
    assert fit.names == expected.names
    np.testing.assert_allclose(fit.params, expected.params, 1e-12)
    np.testing.assert_allclose(lf.scan(frame, y).coef, lf.scan(dense, y).coef, 1e-12)
    for rows in (frame, frame[list("dcba")]):
        np.testing.assert_allclose(fit.predict(rows), expected.predict(dense), 1e-12)

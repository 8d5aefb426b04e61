import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import linreg_fast as lf
from catalogue import BASE, X, a, y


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
    monkeypatch.setattr("linreg_fast._sources.plans.CHUNK_VALUES", 0)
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
    monkeypatch.setattr("linreg_fast._sources.plans.CHUNK_VALUES", 0)
    matrix = sparse.csr_array(([np.inf], ([9000], [1])), shape=(10_000, 2))
    with pytest.raises(lf.DataError, match="column 'x1', row 9000"):
        lf.ols(matrix, np.ones(10_000))
    with pytest.raises(lf.DataError, match="not complex numbers"):
        lf.ols(sparse.csr_array(X * 1j), y)


def test_the_matrix_is_never_dense_as_a_whole():
    matrix, target = problem(400_000, 40, 0.01)  # 128 MB if it were
    matrix = matrix.tocsr()
    tracemalloc.start()
    lf.ols(matrix, target, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6

"""No copy of the data: any dtype and layout, read in place, with 64-bit indices."""

import ctypes
import mmap
import sys

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import DTYPES, LAYOUTS, gaussian
from peaks import peak_bytes


@pytest.fixture(scope="module")
def rows():
    return np.random.default_rng(0).integers(0, 2, (1_000_000, 6), dtype=np.uint8)


@pytest.mark.parametrize(
    ("dtype", "layout"), [(d, "c") for d in DTYPES] + [("f4", layout) for layout in LAYOUTS]
)
def test_a_fit_takes_less_than_a_byte_per_row(rows, dtype, layout):
    X, y, w = (LAYOUTS[layout](v.astype(dtype)) for v in (rows[:, :4], rows[:, 4], rows[:, 5]))
    peak = peak_bytes(lambda: lf.ols(X, y, weights=w, missing="drop", n_threads=2))
    assert peak < len(rows)


def test_separate_columns_are_not_gathered(rows):
    data = {
        name: rows[:, j].astype(t) for j, (name, t) in enumerate(zip("abc", "fid", strict=True))
    }
    assert peak_bytes(lambda: lf.ols(["a", "b"], "c", data=data, n_threads=2)) < len(rows)


def test_scoring_takes_no_memory_per_row():
    X, y = gaussian(3_000_000, 1)
    fit = lf.ols(X, y)
    assert peak_bytes(lambda: fit.score(X, y, n_threads=2)) < len(y)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_input_is_read_only_and_unchanged(layout):
    X, y = gaussian(6000, 5)
    X[10, 1] = np.nan
    inputs = [LAYOUTS[layout](array) for array in (X, y, abs(y))]
    before = [array.tobytes() for array in inputs]
    for array in inputs:
        array.flags.writeable = False
    fit = lf.ols(*inputs[:2], weights=inputs[2], missing="drop")
    fit.residuals(*inputs[:2])
    assert [array.tobytes() for array in inputs] == before


def test_a_fit_does_not_keep_the_rows_alive():
    X, y = gaussian(100, 2)
    before = sys.getrefcount(X)
    kept = lf.ols(X, y), lf.accumulate(X, y)
    assert sys.getrefcount(X) == before
    assert kept[0].nobs == 100


def test_more_than_2_to_the_31_rows():
    n = 2**31 + 1000
    stats = lf.accumulate(np.broadcast_to(np.int8(3), n), np.broadcast_to(np.int8(5), n))
    assert stats.nobs == n
    assert stats.sum_xy == [15 * n]


@pytest.mark.usefixtures("kernel")
def test_offsets_beyond_2_to_the_32_bytes(tmp_path):
    sparse = np.memmap(tmp_path / "sparse", np.float64, "w+", shape=(600, 2**20))
    X, y = gaussian(600, 4)
    sparse[:, :4], sparse[:, -1] = X, y
    assert np.array_equal(lf.ols(sparse[:, :4], sparse[:, -1]).params, lf.ols(X, y).params)


def between_guards(n_rows, width, dtype):
    """An array of whole pages that starts and ends at a page that cannot be read."""
    if sys.platform != "linux":
        pytest.skip("needs mprotect")
    page, size = mmap.PAGESIZE, n_rows * width * np.dtype(dtype).itemsize
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    libc = ctypes.CDLL(None)
    for guard in 0, page + size:
        assert libc.mprotect(ctypes.c_void_p(memory.ctypes.data + guard), page, 0) == 0
    return memory[page:-page].view(dtype).reshape(n_rows, width)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [1, 2, 3, 5, 6, 7])
def test_nothing_is_read_outside_the_array(dtype, width):
    X = between_guards(2 * mmap.PAGESIZE, width, dtype)
    X[...], y = gaussian(*X.shape)
    for rows in slice(None), slice(None, None, -1):
        assert np.array_equal(lf.ols(X[rows], y).params, lf.ols(X[rows].copy(), y).params)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [48, 49, 54, 98])
def test_nothing_is_read_outside_a_wide_array(passes, dtype, width):
    """Wide rows are read in place, in whole vectors that reach beyond both of their ends."""
    X = between_guards(mmap.PAGESIZE, width, dtype)
    values, y = gaussian(*X.shape)
    values = values.astype(dtype)
    expected = lf.ols(values, y).params
    by_column = X.reshape(width, -1).T
    for view in X, X[::-1], by_column, by_column[::-1]:
        view[...] = values
        np.testing.assert_allclose(lf.ols(view, y).params, expected, rtol=0, atol=1e-12)
    assert set(passes) == {"fast"}

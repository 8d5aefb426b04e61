"""A width that cannot be held is refused at once."""

import tracemalloc

import numpy as np
import pytest

import linreg_fast as lf


@pytest.mark.parametrize(
    ("x_shape", "y_shape", "message"),
    [
        ((10**9, 8193), (10**9,), "8,193 features.*limit is 1 GiB"),
        ((10, 10**7), (10,), "10,000,000 features.*one row per observation"),
        ((10**6, 3), (10**6, 10**6), "1,000,000 target"),
    ],
)
@pytest.mark.parametrize("entry", [lf.ols, lf.accumulate, lf.SufficientStats().update])
def test_too_wide_is_refused_before_memory_is_taken(entry, x_shape, y_shape, message):
    X, y = np.broadcast_to(1.0, x_shape), np.broadcast_to(1.0, y_shape)
    tracemalloc.start()
    try:
        with pytest.raises(lf.DataError, match=message):
            entry(X, y)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_too_many_named_columns_are_refused():
    data = {f"c{j}": np.zeros(2) for j in range(9000)}
    with pytest.raises(lf.DataError, match="8,999 features"):
        lf.ols(list(data)[1:], "c0", data=data)


def test_frequency_weights_beyond_any_count_are_refused():
    with pytest.raises(lf.DataError, match="add up to 3e\\+19"):
        lf.ols([1, 2, 4], [3, 1, 4], weights=[1e19] * 3, weights_type="frequency")


def test_too_many_clusters_are_refused_before_any_row_is_summed(monkeypatch):
    monkeypatch.delattr("linreg_fast._kernels.gram")
    X = np.broadcast_to(1.0, (2_000_000, 600))
    with pytest.raises(lf.DataError, match="clusters would need"):
        lf.ols(X, X[:, 0], cluster=np.arange(len(X)))

"""The same input gives the same bits, whatever the thread count."""

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import LAYOUTS, gaussian

pytestmark = pytest.mark.usefixtures("kernel")


def bits(stats):
    sums = stats._moments.sums
    fit = stats.ols()
    return sums.products.tobytes(), sums.counts, fit.params.tobytes(), fit.bse.tobytes()


@pytest.mark.parametrize("kind", ["plain", "close fit", "half ill-conditioned", "weighted, gaps"])
def test_any_thread_count(kind):
    X, y = gaussian(500_003, 9, noise=1e-6 if kind == "close fit" else 1)
    options = {}
    if kind == "half ill-conditioned":
        X[250_000:] += 1e5 * X[250_000:, :1]
    if kind == "weighted, gaps":
        X[::97, 3] = np.nan
        options = {"weights": abs(y), "missing": "drop"}
    results = {bits(lf.accumulate(X, y, n_threads=n, **options)) for n in (1, 2, 3, 7, 2)}
    assert len(results) == 1


@pytest.mark.parametrize("noise", [1, 1e-6])
def test_any_layout(noise):
    X, y = gaussian(9001, 7, noise=noise)
    assert len({bits(lf.accumulate(lay(X), lay(y))) for lay in LAYOUTS.values()}) == 1


def test_the_earliest_bad_row_is_named_whatever_the_thread_count():
    X, y = gaussian(500_000, 9)
    X[[120_001, 125_184, 400_000], 2] = np.nan
    for n_threads in 1, 2, 5:
        with pytest.raises(lf.DataError, match="row 120001;"):
            lf.ols(X, y, n_threads=n_threads)

"""NIST's Statistical Reference Datasets for linear least squares."""

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import repeat
from nist import NAMES, digits, read


@pytest.fixture(params=NAMES)
def nist(request, reference_data):
    return read(request.param)


@pytest.mark.usefixtures("kernel")
def test_certified_values(nist):
    fit = lf.ols(nist.X, nist.y, fit_intercept=nist.fit_intercept)
    assert digits(fit.params, nist.params) >= (7.5 if nist.hard else 13)
    assert fit.rsquared == pytest.approx(nist.rsquared, rel=1e-9 if nist.hard else 1e-13)
    if nist.bse.any():
        assert digits(fit.bse, nist.bse) >= (7.5 if nist.hard else 13)
    else:
        assert (fit.bse < 1e-9 * nist.params).all()


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("order", ["repeated", "shuffled", "sorted"])
def test_a_million_rows_whole_and_from_saved_pieces(nist, order, tmp_path):
    n = len(nist.y)
    rows = repeat(np.arange(n), -(-(10**6) // n))
    if order == "shuffled":
        np.random.default_rng(0).shuffle(rows)
    elif order == "sorted":
        rows = np.repeat(np.argsort(nist.X[:, 0]), len(rows) // n)
    X, y = nist.X.take(rows, axis=0), nist.y[rows]
    cuts = [0, 1, 777, 9000, 250_000, 260_000, 700_001, len(y)]
    for k in range(7):
        piece = slice(cuts[k], cuts[k + 1])
        lf.accumulate(X[piece], y[piece]).save(tmp_path / str(k))
    merged = sum(lf.SufficientStats.load(tmp_path / k) for k in "3051624")
    for stats in lf.accumulate(X, y), merged:
        fit = stats.ols(fit_intercept=nist.fit_intercept)
        assert digits(fit.params, nist.params) >= (7 if nist.hard else 9)

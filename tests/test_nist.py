"""NIST's Statistical Reference Datasets for linear least squares."""

import re
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import repeat

DEGREES = {"Pontius": 2, "Filip": 10, **{f"Wampler{k}": 5 for k in range(1, 6)}}


@pytest.fixture(params=["Norris", "NoInt1", "NoInt2", "Longley", *DEGREES])
def nist(request, reference_data):
    name = request.param
    lines = (reference_data / "nist" / f"{name}.dat").read_text().splitlines()
    head = "\n".join(lines[30:60])
    certified = np.array(re.findall(r"B\d+ +(\S+) +(\S+)", head), dtype=float)
    rows = [line.split() for line in lines[60:] if line.strip()]
    powers = range(1, DEGREES.get(name, 1) + 1)
    return SimpleNamespace(
        X=np.array([[float(Fraction(x) ** k) for x in row[1:] for k in powers] for row in rows]),
        y=np.array([float(row[0]) for row in rows]),
        fit_intercept=not name.startswith("NoInt"),
        params=certified[:, 0],
        bse=certified[:, 1],
        rsquared=float(re.search(r"R-Squared +(\S+)", head)[1]),
        hard=name == "Filip",
    )


def digits(values, certified):
    return -np.log10(max(abs(values / certified - 1).max(), 1e-15))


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

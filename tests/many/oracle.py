"""The fit of a group's or a window's own rows, in exact arithmetic on whole numbers."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.testing import assert_allclose

import exact

KINDS = ["plain", "timestamps", "int64", "collinear", "outlier", "dummies", "float32", "own ones"]


def problem(kind, rng, n):
    """Features, a target, and whether to fit an intercept."""
    X = rng.standard_normal((n, int(rng.integers(2, 9))))
    y = X.sum(axis=1) + rng.standard_normal(n)
    if kind in ("timestamps", "own ones"):
        X[:, 0] = 1.8e12 + np.cumsum(rng.integers(1, 500, n))
    if kind == "own ones":
        X[:, 1] = 1
    elif kind == "int64":
        X = 1_800_000_000_000_000_001 + (X * 1000).astype(np.int64)
    elif kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    elif kind == "outlier":
        X[n // 3, 0] = y[n // 2] = 1e13
    elif kind == "dummies":
        X[:, 0], X[:, 1] = rng.random(n) < 0.05, np.arange(n) > n // 2
    elif kind == "float32":
        X = X.astype(np.float32)
        X = np.c_[X, X[:, 0] + X[:, 1]]
    return X, y, kind != "own ones" and rng.random() < 0.8


def weighting(kind, rng, n):
    return {
        None: {},
        "analytic": {"weights": rng.random(n) * (rng.random(n) > 0.1)},
        "wild": {"weights": 10.0 ** rng.uniform(-5, 5, n)},
        "frequency": {"weights": rng.integers(0, 4, n), "weights_type": "frequency"},
    }[kind]


@dataclass
class Truth:
    exact_params: list  # fractions; 0 where aliased
    params: np.ndarray  # NaN where aliased
    bse: np.ndarray
    rsquared: float
    condition: float  # squared
    has_digits: bool  # ssr is large enough for the promised accuracy

    def predict(self, x):
        values = [1, *exact.fractions(x)][-len(self.params) :]
        return float(np.dot(values, self.exact_params))


def own_fit(X, y, rows, fit_intercept, options, fading=None):
    """The count of the rows' observations, and their fit if there are enough.

    ``fading`` has a weight for each of the rows that says nothing of its variance.
    """
    X, y, weights = X[rows], y[rows], options["weights"][rows] if options else np.ones(len(y))[rows]
    used, frequency = ~np.isnan(y) & (weights > 0), options.get("weights_type") == "frequency"
    counts = weights[used] if frequency else np.ones(used.sum(), int)
    if counts.sum() < max(X.shape[1] + fit_intercept, 1):
        return counts.sum(), None
    columns, weights = [*X[used].T, y[used]], weights[used]
    fade = np.ones(len(weights), int) if fading is None else fading[used]
    sums = exact.products(columns, weights * fade)
    roundoff = np.finfo(X.dtype).eps / 2 if X.dtype.kind == "f" else 0
    kept, swept, inverse = _eliminate(sums, fit_intercept, roundoff)
    squares = exact.centre(sums).diagonal()
    spans_constant = fit_intercept or len(_eliminate(sums, True, roundoff)[0]) <= len(kept)
    ssr, total = swept[-1, -1], squares[-1] if spans_constant else sums[-1, -1]
    variances, df = inverse.diagonal(), int(counts.sum()) - len(kept)
    if fading is not None and df:
        second = exact.products(columns, weights * fade * fade)[np.ix_(kept, kept)]
        outer = _product(inverse, second)
        variances, df = (outer * inverse).sum(axis=1), exact.fractions(counts * fade).sum()
        df -= outer.trace()
    params, shown = np.zeros(len(sums) - 1, object), np.full((2, len(sums) - 1), np.nan)
    params[kept] = shown[0, kept] = swept[kept, -1]
    shown[1, kept] = np.sqrt((variances * ssr / df).astype(float)) if df > 0 else np.nan
    spreads = np.append(0, squares[:-1])
    size = max(squares[-1], (params**2 * spreads).sum())
    first = int(not fit_intercept)
    return counts.sum(), Truth(
        list(params[first:]),
        *shown[:, first:],
        float(1 - ssr / total) if total else np.nan,
        float((inverse.diagonal() * spreads[kept]).sum()),
        ssr >= size / 10**18 > 0,
    )


def _whole(matrix):
    denominator = math.lcm(*(value.denominator for value in matrix.flat))
    whole = [value.numerator * (denominator // value.denominator) for value in matrix.flat]
    return np.array(whole, object).reshape(matrix.shape), denominator


def _over(whole, denominator):
    return np.frompyfunc(Fraction, 2, 1)(whole, denominator)


def _product(a, b):
    (a, a_denominator), (b, b_denominator) = _whole(a), _whole(b)
    return _over(a @ b, a_denominator * b_denominator)


def _eliminate(sums, fit_intercept, roundoff):
    """The columns that docs/accuracy.md keeps, y's column after those, and their inverse.

    This is Bareiss's elimination, in which every division is exact.
    """
    n = len(sums)
    spread = np.sqrt(np.append(0, exact.centre(sums).diagonal().astype(float)))
    rounding = roundoff * np.sqrt(sums.diagonal().astype(float)) * (np.arange(n) > 0)
    negligible = np.where(spread <= 2 * rounding, 2, 1e-3 if roundoff > 2.0**-53 else 1e-9)
    whole, unit = _whole(sums)
    rows, kept, divisor = np.hstack([whole, np.eye(n, dtype=int).astype(object)]), [], 1
    for j in range(not fit_intercept, n - 1):
        v = np.zeros(n)
        v[kept], v[j] = (rows[kept, j] / divisor).astype(float), 1
        sizes = [np.linalg.norm(v * each) for each in (spread, rounding, negligible * spread)]
        if (rows[j, j] / (divisor * unit)) ** 0.5 <= max(
            1e-13 * sizes[0], min(8 * sizes[1], sizes[2])
        ):
            continue
        pivot = rows[j].copy()
        rows = (rows * pivot[j] - np.outer(rows[:, j], pivot)) // divisor
        rows[j], divisor = pivot, pivot[j]
        kept.append(j)
    swept = _over(rows[:, n - 1 : n], divisor)
    swept[-1] /= unit
    return kept, swept, _over(rows[kept][:, np.add(kept, n).astype(int)] * unit, divisor)


def assert_agrees(result, index, nobs, truth):
    assert result.nobs[index] == nobs
    if truth is None:
        assert np.isnan([*result.params[index], *result.bse[index], result.rsquared[index]]).all()
        return
    if truth.condition > 1e18:  # beyond the promise
        return
    found, expected, noise = result.params[index], truth.params, 1e-12 * np.nan_to_num(truth.bse)
    assert np.array_equal(np.isnan(found), np.isnan(expected))
    assert not (abs(found - expected) > noise + 1e-8 * abs(expected)).any(), (found, expected)
    assert_allclose(result.rsquared[index], truth.rsquared, rtol=1e-8, atol=1e-14)
    if truth.has_digits:
        assert_allclose(result.bse[index], truth.bse, rtol=1e-8)

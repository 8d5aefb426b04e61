"""The oracle: least squares in exact rational arithmetic, slow and obviously right."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np


def fractions(values):
    """Any real array as an object array of exact fractions."""
    values = np.asarray(values)
    items = values.astype(np.uint8) if values.dtype == bool else values
    convert = Fraction if values.dtype.kind != "f" else lambda v: Fraction(*v.as_integer_ratio())
    flat = items.ravel() if values.dtype == np.longdouble else items.ravel().tolist()
    return np.array([convert(v) for v in flat], dtype=object).reshape(values.shape)


def _integers(column):
    """Whole numbers and their common denominator, which is a power of two."""
    column = np.asarray(column)
    if column.dtype.kind != "f":
        return np.array([int(v) for v in column.tolist()], dtype=object), 1
    ratios = [v.as_integer_ratio() for v in (column if column.itemsize > 8 else column.tolist())]
    denominator = max(d for _, d in ratios)
    return np.array([n * (denominator // d) for n, d in ratios], dtype=object), denominator


def products(columns, weights=None):
    """The matrix of the sums of w a b over the columns [1, *columns]."""
    n = len(columns[0])
    whole = [_integers(column) for column in (np.ones(n, int), *columns)]
    w, w_denominator = _integers(np.ones(n, int) if weights is None else weights)
    matrix = np.empty((len(whole),) * 2, dtype=object)
    for i, (a, a_denominator) in enumerate(whole):
        wa = w * a
        for j, (b, b_denominator) in enumerate(whole[i:], i):
            denominator = w_denominator * a_denominator * b_denominator
            matrix[i, j] = matrix[j, i] = Fraction(int(wa @ b), denominator)
    return matrix


def centre(matrix):
    return matrix[1:, 1:] - np.outer(matrix[0, 1:], matrix[0, 1:]) / matrix[0, 0]


def inverse(matrix):
    n = len(matrix)
    rows = np.hstack([matrix, fractions(np.eye(n, dtype=int))])
    for i in range(n):
        rows[i] = rows[i] / rows[i, i]
        for k in range(n):
            if k != i:
                rows[k] = rows[k] - rows[k, i] * rows[i]
    return rows[:, n:]


def columns_of(X):
    if isinstance(X, list):
        return X
    return list(X.T) if X.ndim == 2 else [X]


@dataclass
class ExactFit:
    exact_params: np.ndarray
    inverse: np.ndarray  # of X'WX, exact
    params: np.ndarray
    slopes: np.ndarray
    bse: np.ndarray
    ssr: float
    tss: float
    norms: np.ndarray  # of the centred columns
    means: np.ndarray
    condition: float  # of the centred, scaled columns, to within a factor of their number


def fit(X, y, weights=None, fit_intercept=True, n_obs=None):
    matrix = products([*columns_of(X), y], weights)
    first = 0 if fit_intercept else 1
    inv = inverse(matrix[first:-1, first:-1])
    params = inv @ matrix[first:-1, -1]
    ssr = matrix[-1, -1] - params @ matrix[first:-1, -1]
    n_obs = n_obs or (len(y) if weights is None else np.count_nonzero(weights))
    scale = ssr / (n_obs - len(params)) if n_obs > len(params) else np.nan
    squares = centre(matrix).diagonal()
    return ExactFit(
        exact_params=params,
        inverse=inv,
        params=params.astype(float),
        slopes=params[1 - first :].astype(float),
        bse=np.sqrt((inv.diagonal() * scale).astype(float)),
        ssr=float(ssr),
        tss=float(squares[-1]),
        norms=np.sqrt(squares[:-1].astype(float)),
        means=(matrix[0, 1:-1] / matrix[0, 0]).astype(float),
        condition=float(inv.diagonal()[1 - first :] @ squares[:-1]) ** 0.5,
    )


def assert_accurate(result, truth):
    """The accuracy that the library promises."""
    size = max(np.linalg.norm(truth.slopes * truth.norms), truth.tss**0.5)
    assert np.linalg.norm((result.coef - truth.slopes) * truth.norms) <= 1e-9 * size
    if len(truth.params) > len(truth.slopes):
        inherited = 1e-9 * size * np.sum(abs(truth.means) / truth.norms)
        own = 1e-14 * (abs(truth.params[0]) + (truth.tss / result.nobs) ** 0.5)
        assert abs(result.intercept - truth.params[0]) <= inherited + own
    if truth.ssr >= 1e-18 * size**2:
        np.testing.assert_allclose(result.ssr, truth.ssr, rtol=1e-9)
        np.testing.assert_allclose(result.bse, truth.bse, rtol=1e-9)


def assert_same_sums(sums, columns, weights=None, tolerance=1e-27):
    """``sums`` has the double-double means and centred products of features and one target."""
    raw = products(columns, weights)
    truth, q = centre(raw), len(columns)
    norms = np.sqrt(truth.diagonal().astype(float))
    found = fractions(sums.products).sum(axis=0)
    errors = np.triu((found - truth).astype(float))
    assert (abs(errors) <= tolerance * np.outer(norms, norms)).all()
    errors = (fractions(sums.means).sum(axis=0) - raw[0, 1:] / raw[0, 0]).astype(float)
    assert (abs(errors) <= tolerance * np.sqrt(sums.raw_squares[:q] / sums.weight)).all()


def robust_bse(truth, columns, y, weights, kind):
    """HC0 to HC3, or one-way clustered errors if ``kind`` is the labels.

    Each row's score is exact until it is rounded. ``columns`` has the intercept's too.
    """
    X, w = np.column_stack([fractions(column) for column in columns]), fractions(weights)
    residuals = fractions(y) - X @ truth.exact_params
    pulls = np.array([truth.inverse[:, row != 0] @ row[row != 0] for row in X])
    n, p = X.shape
    if not isinstance(kind, str):
        scores = pulls * (w * residuals)[:, None]
        totals = np.array([scores[kind == label].sum(axis=0) for label in set(kind)], float)
        factor = len(totals) / (len(totals) - 1) * (n - 1) / (n - p)
        return np.sqrt(factor * np.sum(totals**2, axis=0))
    slack = (1 - w * np.sum(pulls * X, axis=1)).astype(float)
    power = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}[kind]
    squares = (w * residuals).astype(float) ** 2 / np.where(slack > 0, slack, 1) ** power
    squares = np.where(slack > 0, squares, weights * truth.ssr / (n - p))
    return np.sqrt(squares @ pulls.astype(float) ** 2 * (n / (n - p) if kind == "HC1" else 1))

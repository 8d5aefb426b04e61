"""Predictions keep all their digits, both within the training range and beyond it."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import linreg_fast as lf

pytestmark = pytest.mark.filterwarnings("ignore::linreg_fast.ExtrapolationWarning")

N_ROWS = 1300
FORMS = {
    "by rows": np.ascontiguousarray,
    "by columns": np.asfortranarray,
    "backwards": lambda X: X[::-1].copy()[::-1],
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "float32": lambda X: X.astype("f4"),
    "float32 by columns": lambda X: X.astype("f4", order="F"),
    "int32": lambda X: X.astype("i4"),
    "int64": lambda X: X.astype("i8"),
    "big-endian": lambda X: X.astype(">f8"),
    "sparse": sparse.csr_array,
}


def plane(p, k, offset):
    """Whole numbers on a plane whose slopes are thirds, so that float64 cannot hold them."""
    rng = np.random.default_rng(p)
    X = 3.0 * (rng.integers(-999, 1000, (N_ROWS, p)) + offset)
    X[0], X[1] = X.min(), X.max()
    thirds = rng.choice([-7, -4, -1, 2, 5], (p, k))
    return X, X / 3 @ thirds + 0.5, thirds


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("p", "k"), [(1, 1), (2, 2), (3, 1), (4, 1), (7, 2), (70, 1)])
def test_rows_inside_and_outside_the_range_are_right_to_the_last_bits(kernel, form, p, k):
    X, y, thirds = plane(p, k, offset=10**6)
    fit = lf.ols(X, y)
    X[600, -1], X[900] = -3e6, 0
    expected = X / 3 @ thirds + 0.5
    np.testing.assert_allclose(fit.predict(FORMS[form](X)), expected, rtol=1e-15, atol=1e-12)
    residuals = fit.residuals(FORMS[form](X), expected + 2.0**-20)
    np.testing.assert_allclose(residuals, 2.0**-20, rtol=0, atol=1e-12)


def test_terms_that_cancel_leave_their_small_sum(kernel):
    rng = np.random.default_rng(0)
    large = rng.normal(size=N_ROWS) * 1e8
    X = np.column_stack([large, large + rng.normal(size=N_ROWS) * 1e3])
    y = X[:, 1] - X[:, 0]
    exact = [float(Fraction(b) - Fraction(a)) for a, b in X]
    np.testing.assert_allclose(lf.ols(X, y).predict(X), exact, rtol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row", [0, 255, 256, 700, N_ROWS - 1])
def test_a_bad_value_is_found_in_every_block(kernel, order, row):
    X, y, _ = plane(5, 1, offset=0)
    strict, lenient = lf.ols(X, y[:, 0]), lf.ols(X, y[:, 0], missing="drop")
    X = np.array(X, order=order)
    X[row, 4] = np.nan
    assert np.flatnonzero(np.isnan(lenient.predict(X))).tolist() == [row]
    with pytest.raises(lf.DataError, match=f"row {row}"):
        strict.predict(X)
    X[row, 4] = -np.inf
    with pytest.raises(lf.DataError, match=f"row {row}"):
        lenient.predict(X)


def test_a_masked_row_and_a_missing_target_give_nan(kernel):
    X, y, _ = plane(4, 1, offset=0)
    fit = lf.ols(X, y := y[:, 0], missing="drop")
    masked = np.ma.array(X, mask=np.arange(X.size).reshape(X.shape) == 4 * 600)
    assert np.flatnonzero(np.isnan(fit.predict(masked))).tolist() == [600]
    y[700] = np.nan
    assert np.flatnonzero(np.isnan(fit.residuals(X, y))).tolist() == [700]

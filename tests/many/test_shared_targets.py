"""Targets share the work on X, and each still gets the fit of its own rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf
from many.oracle import KINDS, assert_agrees, own_fit, problem, weighting
from tuning import tune

FIELDS = "params", "bse", "rsquared", "nobs", "pvalues"
GAPS = ["none", "same", "one late", "all their own"]


def targets(target, count, gaps, rng):
    """They differ in size and offset, so that a mix-up of two cannot pass."""
    n = len(target)
    Y = (target[:, None] + rng.standard_normal((n, count))) * 10.0 ** rng.integers(-6, 6, count)
    Y[:, 1] += 1e6 * Y[:, 1].std()
    if gaps == "same":
        Y[rng.random(n) < 0.1] = np.nan
    elif gaps == "one late":
        Y[-20, count // 2] = np.nan
    elif gaps == "all their own":
        Y[rng.random(Y.shape) < 0.1] = np.nan
    return Y


def assert_each_as_alone(fit, Y, fields, chosen=None):
    together = fit(Y)
    for t in chosen or range(Y.shape[1]):
        alone = fit(Y[:, t])
        for field in fields:
            found, expected = getattr(together, field)[..., t], getattr(alone, field)
            assert_allclose(found, expected, rtol=1e-9, err_msg=f"{field} of target {t}")
    return together


class OneTarget:
    def __init__(self, fits, target):
        for field in FIELDS:
            setattr(self, field, getattr(fits, field)[..., target])


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "wild"])
def test_shared_sums_give_the_exact_fits(kind, weights):
    rng, n = np.random.default_rng(KINDS.index(kind)), 90
    features, target, intercept = problem(kind, rng, n)
    Y, options = targets(target, 3, "same", rng), weighting(weights, rng, n)
    arguments = {"fit_intercept": intercept, "missing": "drop", **options}
    last = np.arange(n) >= 50
    found = [(lf.ols_by(features, Y, by=last, **arguments), 1)]
    found += [(lf.rolling_ols(features, Y, window=40, **arguments), n - 1)]
    for t in range(3):
        truth = own_fit(features, Y[:, t], last, intercept, options)
        for fits, index in found:
            assert_agrees(OneTarget(fits, t), index, *truth)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize(("n_features", "count"), [(0, 9), (1, 2), (1, 13), (3, 25), (12, 5)])
@pytest.mark.parametrize("n_groups", [3, 45])
def test_each_target_of_a_group_is_as_if_alone(monkeypatch, gaps, n_features, count, n_groups):
    """Few groups come in runs. The rows come in batches, of which a later one has the late gap."""
    rng, n = np.random.default_rng(count), 900
    X, by = rng.standard_normal((n, n_features)) + 50, rng.integers(0, n_groups, n)
    Y = targets(X.sum(axis=1), count, gaps, rng)
    options = weighting(["frequency", None, "analytic"][count % 3], rng, n)
    tune(monkeypatch, BATCH_VALUES=350 * (n_features + count))

    def fit(y):
        return lf.ols_by(X, y, by=by, missing="drop", **options)

    fits = assert_each_as_alone(fit, Y, FIELDS, {0, 1, count // 2, count - 1})
    loaded, alone = pickle.loads(pickle.dumps(fits)), fit(Y[:, -1])
    for each in fits, loaded:
        assert_allclose(each.fit(1, count - 1).bse, alone.fit(1).bse, rtol=1e-9)
        assert_allclose(each.predict(X, by=by)[:, -1], alone.predict(X, by=by), rtol=1e-9)
    residuals = fits.residuals(X, Y, by=by, missing="drop")
    expected = alone.residuals(X, Y[:, -1], by=by, missing="drop")
    assert_allclose(residuals[:, -1], expected, 1e-9, 1e-20 * np.nanstd(Y[:, -1]))  # some are 0
    assert_array_equal(np.isnan(residuals), np.isnan(Y - fits.predict(X, by=by)))
    assert_array_equal(loaded.residuals(X, Y, by=by, missing="drop"), residuals)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("n_days", [3, 60])
def test_residuals_beside_many_levels_are_those_of_least_squares(monkeypatch, gaps, n_days):
    rng, n = np.random.default_rng(n_days), 3000
    x, level, day = rng.standard_normal(n), rng.integers(0, 14, n), rng.integers(0, n_days, n)
    Y = targets(x + level, 5, gaps, rng)
    frame = pd.DataFrame(Y, columns=list("abcde")).assign(x=x, level=level, day=day)
    tune(monkeypatch, BATCH_VALUES=20_000)
    fits = lf.ols_by("a + b + c + d + e ~ x + C(level)", data=frame, by="day", missing="drop")
    residuals = fits.residuals(data=frame, missing="drop")
    design = np.c_[x, level[:, None] == np.arange(14)]
    for t, y in enumerate(Y.T):
        rows = (day == day[-20]) & ~np.isnan(y)
        centred = y[rows] - y[rows].mean()
        expected = centred - design[rows] @ np.linalg.lstsq(design[rows], centred, rcond=None)[0]
        assert_allclose(np.asarray(residuals)[rows, t], expected, atol=1e-9 * expected.std())


@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("weights", [None, "analytic"])
def test_hundreds_of_targets_give_the_same_bits_on_any_threads(gaps, weights):
    rng, n = np.random.default_rng(0), 300
    x, by, options = np.arange(float(n)), rng.integers(0, 2, n), weighting(weights, rng, n)
    Y = targets(x, 601, gaps, rng)

    def fit(y, n_threads=3):
        return lf.ols_by(x, y, by=by, missing="drop", n_threads=n_threads, **options)

    fits = assert_each_as_alone(fit, Y, FIELDS, [0, 251, 252, 256, 300, 600])
    assert_array_equal(fits.bse, fit(Y, 1).bse)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    "window",
    [{"window": 12}, {"window": 9.0, "timed": True}, {"timed": True}, {"halflife": 9}],
    ids=["rows", "time", "expanding", "halflife"],
)
def test_each_target_of_a_window_is_as_if_alone(monkeypatch, gaps, grouped, window):
    """The late gap cuts a bundle whose sums have been carried over from earlier pieces."""
    rng, n, options = np.random.default_rng(0), 700, dict(window)
    x = rng.standard_normal(n) + 50
    Y = targets(x, 11, gaps, rng)
    if options.pop("timed", False):
        options["time"] = np.cumsum(rng.integers(0, 2, n)).astype(float)
    if grouped:
        options |= {"by": rng.choice([1, 2, 3, np.nan], n), **weighting("analytic", rng, n)}
    monkeypatch.setattr("linreg_fast._passes.windows.roller.PIECE_VALUES", 3000)
    monkeypatch.setattr(
        "linreg_fast._passes.windows.roller.TASK_VALUES", 2500 if grouped else 10**5
    )

    def fit(y, n_threads=4):
        return lf.rolling_ols(x, y, missing="drop", min_nobs=4, n_threads=n_threads, **options)

    fits = assert_each_as_alone(fit, Y, (*FIELDS, "forecast"), [0, 1, 4, 5, 6, 10])
    on_one = fit(Y, 1)
    for field in "bse", "forecast", "nobs":
        assert_array_equal(getattr(fits, field), getattr(on_one, field))


@pytest.mark.parametrize("count", [3, 20, 300])
@pytest.mark.parametrize("rolling", [False, True])
def test_errors_name_the_target_at_fault(count, rolling):
    rng = np.random.default_rng(0)
    x, Y = rng.standard_normal(400), rng.standard_normal((400, count))
    fit, how = (
        (lf.rolling_ols, {"window": 9}) if rolling else (lf.ols_by, {"by": np.arange(400) // 100})
    )
    name = fit(x, Y, **how).targets[-2]
    Y[300:, -2] *= 1e-150
    with pytest.raises(lf.DataError, match=f"'{name}'.*small"):
        fit(x, Y, **how)
    Y[321, -2] = np.inf
    with pytest.raises(lf.DataError, match=f"infinite.*'{name}'.*321"):
        fit(x, Y, missing="drop", **how)


def test_a_window_too_long_to_share_gives_the_same_fits(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.standard_normal(200)
    monkeypatch.setattr("linreg_fast._passes.windows.roller.WINDOW_VALUES", 1)
    Y = targets(x, 4, "none", rng)
    assert_each_as_alone(lambda y: lf.rolling_ols(x, y, window=20), Y, FIELDS)


@pytest.mark.usefixtures("kernel")
def test_sparse_rows_are_predicted_as_dense_ones():
    rng = np.random.default_rng(0)
    X = (rng.random((400, 6)) < 0.3) * np.c_[np.ones((400, 3)), rng.standard_normal((400, 3))]
    Y, by = targets(X.sum(axis=1), 3, "none", rng), rng.integers(0, 2, 400)
    fits = lf.ols_by(X, Y, by=by)
    expected = np.einsum("ij,ijt->it", np.c_[np.ones(400), X], fits.params[by])
    assert_allclose(fits.predict(scipy.sparse.csr_array(X), by=by), expected, rtol=1e-9)

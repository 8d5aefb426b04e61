"""Where scikit-learn is no oracle: hard data, aliased columns, and rows that arrive in parts."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.base import clone
from sklearn.decomposition import PCA

import catalogue
import exact
import linreg_fast.sklearn as ours
from catalogue import STUDY, STUDY_FEATURES, X, a, b, e, i, y
from linreg_fast.sklearn import _base
from sklearn_api.versions import RELEASE
from test_nist import digits, nist  # noqa: F401

INCREMENTAL = [ours.LinearRegression(), ours.Ridge(20), ours.Lasso(0.1), ours.ElasticNet(0.1)]


def test_nist(nist):  # noqa: F811
    fit = ours.LinearRegression(fit_intercept=nist.fit_intercept).fit(nist.X, nist.y)
    params = np.r_[[fit.intercept_] * nist.fit_intercept, fit.coef_]
    assert digits(params, nist.params) >= (7.5 if nist.hard else 13)
    assert fit.rank_ == nist.X.shape[1]


def test_units_and_tol_do_not_change_the_rank():
    units = np.array([2.0**30, 2.0**-30])
    loose = {"tol": 0.5} if RELEASE >= (1, 7) else {}
    fit = ours.LinearRegression(**loose).fit(X * units, y + e)
    np.testing.assert_allclose(fit.coef_ * units, catalogue.NOISY[1:], rtol=1e-9)
    assert fit.rank_ == 2
    volume = np.sqrt(np.linalg.det(59 * np.cov(X.T)))
    assert fit.singular_.prod() == pytest.approx(volume, rel=1e-9)


def test_64_bit_integers_keep_their_digits_beside_floats():
    frame = pd.DataFrame({"time": 1_800_000_000_000_000_001 + 3 * i, "a": a})
    fit = ours.LinearRegression().fit(frame, 5 + 6 * i + a)
    np.testing.assert_allclose(fit.coef_, [2, 1], rtol=1e-13)
    np.testing.assert_allclose(fit.predict(frame), 5 + 6 * i + a, rtol=1e-9)


def test_float32_far_from_zero():
    many = catalogue.repeat(np.c_[a + 4096, b].astype("f4"), 5000)
    fit = ours.LinearRegression().fit(many, catalogue.repeat(y.astype("f4"), 5000))
    assert [fit.intercept_, *fit.coef_] == [-8189, 2, -1]


def test_the_lasso_reaches_its_optimum_by_default():
    columns = np.column_stack([STUDY[name] for name in STUDY_FEATURES])
    fit = ours.Lasso().fit((columns - columns.mean(0)) / columns.std(0), STUDY["marks"])
    np.testing.assert_allclose(fit.coef_, [0, 7.3678883, 7.7241808], rtol=1e-7)


ALIASED = {
    "copy": np.c_[a, b, a],
    "rounded total": np.c_[a / 10, b / 10, a / 10 + b / 10, 0 * a],
    "constants": np.c_[0 * a + 2, a, 0 * a + 5],
    "only constants": np.c_[0 * a + 2, 0 * a + 4],
    "indicators": np.c_[a, i[:, None] % 3 == np.arange(3), i[:, None] % 2 == np.arange(2)],
    "wide": np.random.default_rng(0).standard_normal((60, 90)),
}


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("design", ALIASED)
def test_aliased_columns_get_the_minimum_norm(design, fit_intercept):
    A, Y = ALIASED[design], np.c_[y + e, e]
    centred = A - fit_intercept * A.mean(axis=0)
    coef, _, rank, singular = np.linalg.lstsq(centred, Y - fit_intercept * Y.mean(axis=0), 1e-10)
    fit = ours.LinearRegression(fit_intercept=fit_intercept).fit(A, Y)
    np.testing.assert_allclose(fit.coef_, coef.T, atol=1e-11)
    np.testing.assert_allclose(fit.singular_, singular, atol=1e-10)
    assert fit.rank_ == rank
    for faint in 0, 1e-40:
        ridge = ours.Ridge(faint, fit_intercept=fit_intercept).fit(A, Y)
        if faint == 0 or design != "rounded total":  # any penalty sets rounding errors free
            np.testing.assert_allclose(ridge.coef_, coef.T, atol=1e-11)


def test_the_minimum_norm_in_odd_units():
    tiny = 2.0**-60
    fit = ours.LinearRegression().fit(np.c_[tiny * a, a, 2 * a, b], y)
    np.testing.assert_allclose(fit.coef_, [0.4 * tiny, 0.4, 0.8, -1], atol=1e-14)
    fit = ours.LinearRegression().fit(np.c_[tiny * a, b, b + 0.1], y)
    np.testing.assert_allclose(fit.coef_, [2 / tiny, -0.5, -0.5], rtol=1e-12)


def test_the_minimum_norm_when_the_first_columns_are_nearly_collinear():
    rng = np.random.default_rng(0)
    A, target = rng.integers(-9, 9, (4, 7)).astype(float), rng.integers(-9, 9, 4)
    A[:, 1] = A[:, 0] + 2.0**-22 * A[:, 1]
    rows = np.frompyfunc(Fraction, 1, 1)(A)
    expected = rows.T @ np.array(exact.inverse(rows @ rows.T)) @ target
    fit = ours.LinearRegression(fit_intercept=False).fit(A, target)
    np.testing.assert_allclose(fit.coef_, expected.astype(float), rtol=1e-11)


@pytest.mark.parametrize("estimator", INCREMENTAL)
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_gives_the_fit_of_all_rows(data, estimator, start):
    X, Y, w = data
    X = X + 1e9
    w[:1], w[1:3], w[50:60] = 1, 2.5, 0
    parts = getattr(clone(estimator), start)(X[:1], Y[:1])
    parts.partial_fit(X[1:3], Y[1:3], 2.5)
    for rows in np.s_[3:50], np.s_[50:60], np.s_[60:]:
        parts = pickle.loads(pickle.dumps(parts)).partial_fit(X[rows], Y[rows], w[rows])
    whole = clone(estimator).fit(X, Y, w)
    np.testing.assert_allclose(parts.coef_, whole.coef_, rtol=1e-13)
    np.testing.assert_allclose(parts.predict(X), whole.predict(X), rtol=1e-12)


def test_fit_forgets_and_new_parameters_apply_to_all_rows(data):
    X, Y, _ = data
    ridge = ours.Ridge().partial_fit(X, -Y).fit(X[:50], Y[:50])
    ridge.set_params(alpha=99).partial_fit(X[50:], Y[50:])
    np.testing.assert_allclose(ridge.coef_, ours.Ridge(99).fit(X, Y).coef_, rtol=1e-13)


@pytest.mark.parametrize("estimator", INCREMENTAL)
def test_a_failed_call_loses_nothing(data, estimator, monkeypatch):
    X, Y, _ = data
    fit, bad = clone(estimator), np.where(X > 4, np.nan, X)
    with pytest.raises(ValueError, match="NaN"):
        fit.partial_fit(bad, Y)
    assert vars(fit) == vars(clone(estimator))

    before = pickle.dumps(fit.partial_fit(X[:50], Y[:50]))
    for arguments, message in ((bad, Y), "NaN"), ((X[:, 1:], Y), "feat"), ((X, Y[:, 1:]), "target"):
        with pytest.raises(ValueError, match=message):
            fit.partial_fit(*arguments)
    with pytest.raises(ValueError, match="NaN"):
        fit.fit(bad[:, 1:], Y)

    def interrupted(self, *args, **kwargs):
        self.coef_ = None
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(_base.Regressor, "_set_model", interrupted)
        with pytest.raises(KeyboardInterrupt):
            fit.partial_fit(X, Y)
    np.testing.assert_array_equal(fit.coef_, pickle.loads(before).coef_)
    expected = clone(estimator).fit(X, Y).coef_
    np.testing.assert_allclose(fit.partial_fit(X[50:], Y[50:]).coef_, expected, rtol=1e-13)


@pytest.mark.parametrize("solver", ["full", "covariance_eigh"])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_principal_components_that_are_only_rounding_are_left_out(solver, fit_intercept):
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(80, 4)) @ rng.normal(size=(4, 6)), rng.normal(size=80)
    pca = PCA(svd_solver=solver).fit(features)
    scores, new = pca.transform(features), pca.transform(rng.normal(size=(5, 6)))
    fit = ours.LinearRegression(fit_intercept=fit_intercept).fit(scores, target)
    peer = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(scores, target)
    assert fit.rank_ == 4
    np.testing.assert_allclose(fit.predict(new), peer.predict(new), atol=1e-12)


def test_centred_columns_in_falling_units_are_not_taken_for_principal_components():
    features = np.random.default_rng(0).normal(size=(80, 3))
    features -= features.mean(axis=0)
    units = np.array([1, 1e-3, 1e-20])
    fit = ours.LinearRegression().fit(features * units, features.sum(axis=1))
    np.testing.assert_allclose(fit.coef_ * units, 1)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_factorial_design_in_falling_units_keeps_every_factor(noise):
    signs = np.array(list(itertools.product([-1.0, 1.0], repeat=3)))
    features = signs * [1e5, 10, 1e-7]
    target = signs @ [1, 2, 3] + noise * np.random.default_rng(0).normal(size=8)
    fit = ours.LinearRegression().fit(features, target)
    assert fit.rank_ == 3
    assert fit.score(features, target) == pytest.approx(1, abs=1e-4)


def shares_and_target(seed):
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.ones(4), 500)
    return shares, shares @ [1, 2, 3, 4] + rng.normal(size=500) / 10


@pytest.mark.parametrize("weights", [None, 1 + np.arange(500) % 3])
@pytest.mark.parametrize(
    "stored", [lambda A: A.astype("f4").astype("f8"), lambda A: A.round(7), lambda A: A.round(12)]
)
def test_the_rounding_of_shares_gets_no_slope(stored, weights):
    shares, target = shares_and_target(0)
    features = stored(shares)
    fit = ours.LinearRegression().fit(features, target, weights)
    rows = np.c_[features, target]
    rows = (rows - np.average(rows, 0, weights)) * (
        1 if weights is None else weights[:, None] ** 0.5
    )
    coef, _, rank, _ = np.linalg.lstsq(rows[:, :-1], rows[:, -1], 1e-6)
    assert fit.rank_ == rank == 3
    np.testing.assert_allclose(fit.coef_, coef, atol=1e-6)
    assert fit.score(shares.round(6), target) > 0.9

    parts = ours.LinearRegression()
    for rows in np.array_split(np.arange(500), 7):
        parts.partial_fit(features[rows], target[rows], None if weights is None else weights[rows])
    np.testing.assert_allclose(parts.coef_, fit.coef_, rtol=1e-12)


def test_each_target_decides_whether_a_small_direction_is_real():
    shares, target = shares_and_target(1)
    features = shares.round(8)
    targets = np.c_[target, target + 1e8 * (features.sum(axis=1) - 1)]
    fit = ours.LinearRegression().fit(features, targets)
    assert abs(fit.coef_[0]).max() < 2
    np.testing.assert_allclose(fit.coef_[1], 1e8, rtol=0.05)
    assert fit.rank_ == 4


def test_a_column_in_small_units_keeps_its_weak_effect_beside_rounded_shares():
    shares, target = shares_and_target(2)
    small = np.random.default_rng(3).normal(size=500)
    features = np.c_[1e-9 * small, shares.round(8), shares[:, 0].round(8)]
    fit = ours.LinearRegression().fit(features, target)
    expected = exact.fit(features[:, :4], target).slopes[0]
    assert fit.coef_[0] == pytest.approx(expected, rel=1e-4)
    assert abs(fit.coef_[1:]).max() < 3
    assert fit.rank_ == 4

"""Bad input, wide input, and big input."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import KFold

import linreg_fast.sklearn as ours
from peaks import peak_bytes
from sklearn_api.versions import count


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame, sparse.csc_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize(
    "estimator", [ours.Ridge(), ours.RidgeCV(), ours.LassoCV(cv=KFold(shuffle=True))]
)
def test_a_bad_feature_is_located(data, estimator, value, word, form):
    X, Y, w = data
    X[102, 4], w[102] = value, 0
    with pytest.raises(ValueError, match=f"Input X contains {word}.*row 102, column 4"):
        estimator.fit(form(X), Y[:, 0], w)


def changed(values, row, value):
    values = values.copy()
    values[row] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y, w: (X, changed(y, 9, np.nan)), "Input y contains NaN.*row 9"),
        (lambda X, y, w: (X, y, changed(w, 9, np.inf)), "sample_weight contains infinity"),
        (lambda X, y, w: (X, y, changed(w, 9, -1)), "Negative.*row 9"),
        (lambda X, y, w: (X, y, -1), "Negative"),
        (lambda X, y, w: (X, y, 0 * w), "weights are all zero"),
        (lambda X, y, w: (X, y, w[1:]), r"shape \(103,\)"),
        (lambda X, y, w: (X, np.ma.masked_greater(y, y.mean())), "y has masked values"),
        (lambda X, y, w: (changed(X.astype("M8[D]"), 9, "NaT"), y), "NaT"),
        (lambda X, y, w: (X, y[1:]), "inconsistent numbers of samples"),
        (lambda X, y, w: (X[:, 0], y), "Reshape your data"),
        (lambda X, y, w: (pd.DataFrame({"a": y, "b": "text"}), y), "could not convert"),
    ],
)
@pytest.mark.parametrize("estimator", [ours.LinearRegression, ours.RidgeCV, ours.ElasticNetCV])
def test_bad_data(data, estimator, change, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(*change(data[0], data[1][:, 0], data[2]))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (ours.Lasso(alpha=-1), "'alpha' parameter of Lasso"),
        (ours.Ridge(alpha=np.array([1, 2])), "alpha has 2 values"),
        (ours.Ridge(alpha=np.array([-1])), "not negative"),
        (ours.Ridge(solver="lbfgs"), "does not go with positive=False"),
        (ours.Ridge(solver="svd", positive=True), "does not go with positive=True"),
        (ours.RidgeCV(alphas=[0, 1]), "above zero"),
        (ours.RidgeCV(cv=3, store_cv_results=True), "incompatible"),
        (ours.RidgeCV(cv=3, alpha_per_target=True), "incompatible"),
        (ours.ElasticNetCV(l1_ratio=0), "pass an array as alphas"),
        (ours.ElasticNetCV(l1_ratio=[0.5, 2]), "from 0 to 1"),
        (ours.LassoCV(cv=200), "n_splits=200"),
        (ours.LassoCV(cv=[]), "no splits"),
        (ours.LassoCV(cv=[(np.arange(103), [])]), "split 0 has no test rows"),
    ],
)
def test_bad_parameters(data, estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(data[0], data[1][:, 0])


def test_several_targets_are_sent_to_the_multi_task_class(data):
    with pytest.raises(ValueError, match="MultiTaskLassoCV"):
        ours.LassoCV().fit(*data[:2])


def test_predict_is_quiet_far_away_and_refuses_masked_values(data):
    fit = ours.Ridge().fit(*data[:2])
    np.testing.assert_allclose(fit.predict(data[0] + 1e6), (data[0] + 1e6) @ fit.coef_.T, rtol=1e-4)
    with pytest.raises(ValueError, match="masked"):
        fit.predict(np.ma.masked_less(data[0], 0))


def scattered(n_rows, n_features):
    rng = np.random.default_rng(0)
    rows = np.arange(n_rows, dtype=np.int32).repeat(5)
    columns = rng.integers(0, n_features, len(rows), dtype=np.int32)
    return sparse.csr_array((rng.random(len(rows)), (rows, columns)), (n_rows, n_features))


WIDE = {
    "text features": lambda: scattered(40, 20_000),
    "more features than rows": lambda: np.random.default_rng(0).standard_normal((20, 300)),
}


@pytest.mark.parametrize("kind", WIDE)
@pytest.mark.parametrize("name", ours.__all__)
def test_wide_input_gets_the_optimum_and_only_least_squares_is_handed_over(name, kind, monkeypatch):
    X = WIDE[kind]()
    y, w = 50 * np.sin(np.arange(X.shape[0])), 1 + np.arange(X.shape[0]) % 3
    params = {"alphas": [1.0, 0.3], "cv": 2} if name.endswith("CV") else {}
    tight = {"tol": 1e-12, "max_iter": 10**5} if name[0] in "EL" and name[1] != "i" else {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        given = X.toarray() if sparse.issparse(X) and name[0] == "R" else X
        theirs = getattr(linear_model, name)(**params, **tight).fit(given, y, w)
    if name != "LinearRegression":
        monkeypatch.setattr(getattr(linear_model, name), "fit", None)
    own = getattr(ours, name)(**params).fit(X, y, w)
    assert own.coef_.any()
    np.testing.assert_allclose(own.predict(X), theirs.predict(X), atol=1e-7)


def test_what_no_route_of_ours_can_do_is_handed_over():
    X, y = WIDE["text features"](), np.arange(40.0)
    own, theirs = (m.Ridge(positive=True).fit(X, y) for m in (ours, linear_model))
    np.testing.assert_array_equal(own.coef_, theirs.coef_)


def test_only_a_search_hands_over_a_long_sparse_matrix():
    X, y = scattered(5000, 1100), np.arange(5000) % 3
    own, theirs = (m.RidgeCV([1.0], cv=2).fit(X, y) for m in (ours, linear_model))
    np.testing.assert_array_equal(own.coef_, theirs.coef_)
    twice = ours.Ridge(alpha=2.0).fit(X, y).partial_fit(X, y)
    np.testing.assert_allclose(twice.coef_, ours.Ridge().fit(X, y).coef_, atol=1e-13)


def test_partial_fit_says_why_it_cannot_follow_a_wide_fit():
    X, y = scattered(200, 2000), np.arange(200) % 3
    ridge = ours.Ridge().fit(X[:, :9], y).fit(X, y)
    with pytest.raises(ValueError, match="keeps no sums"):
        ridge.partial_fit(X, y)


def test_partial_fit_takes_short_batches_but_no_width_beyond_the_limit():
    X, y = WIDE["more features than rows"](), np.arange(20.0)
    expected = linear_model.Ridge().fit(X, y).coef_
    np.testing.assert_allclose(ours.Ridge().partial_fit(X, y).coef_, expected, atol=1e-12)
    with pytest.raises(ValueError, match="too many"):
        ours.Ridge().partial_fit(WIDE["text features"](), np.arange(40))


@pytest.fixture(scope="module")
def big():
    X = np.random.default_rng(0).integers(0, 100, (1_000_000, 8), dtype=np.int32)
    X.flags.writeable = False
    return X, X[:, 0] + np.arange(len(X)) % 7


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("estimator", [ours.Ridge(), ours.RidgeCV([1.0]), ours.LassoCV(**count(3))])
def test_no_memory_per_row(big, estimator, form, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X, y = form(big[0]), big[1]
    assert peak_bytes(lambda: estimator.fit(X, y)) < 6 * len(y)
    assert estimator.coef_[0] == pytest.approx(1, abs=0.01)

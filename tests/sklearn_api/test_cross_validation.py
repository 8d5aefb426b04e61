from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.exceptions import DataConversionWarning, UndefinedMetricWarning
from sklearn.metrics import make_scorer, mean_absolute_error

import exact
import linreg_fast as lf
import linreg_fast.sklearn as ours
from linreg_fast.sklearn import _splits
from linreg_fast.sklearn._rows import Samples
from sklearn_api.versions import RELEASE, count

row = np.arange(103)
SPLITTERS = {
    "count": 4,
    "shuffled": ms.KFold(3, shuffle=True, random_state=0),
    "repeated": ms.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    "overlapping": ms.ShuffleSplit(3, test_size=0.3, random_state=0),
    "partial": ms.ShuffleSplit(2, test_size=0.2, train_size=0.5, random_state=0),
    "time series": ms.TimeSeriesSplit(3),
    "some never tested": ms.PredefinedSplit(row % 4 - 1),
    "masks": [(row % 3 != k, row % 3 == k) for k in range(3)],
    "one split of lists": [(list(range(80)), list(range(-23, 0)))],
    "repeated rows": [(row // 2, row[60:]), (row[:90] // 2, row[90:])],
}
ALPHAS = [0.01, 3.0, 30.0, 1000.0]


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize(
    ("name", "alphas"), [("LassoCV", count(6)), ("RidgeCV", {"alphas": ALPHAS})]
)
def test_splitters(agree, data, name, alphas, splitter):
    X, Y, w = data
    agree(name, {**alphas, "cv": SPLITTERS[splitter]}, X, Y[:, 1], sample_weight=w)


@pytest.mark.parametrize("splitter", ["count", "shuffled", "time series"])
def test_splitters_on_sparse_rows(agree, data, splitter):
    X = sparse.coo_array(data[0] * (data[0] > 1))
    agree("ElasticNetCV", {**count(6), "cv": SPLITTERS[splitter]}, X, data[1][:, 1])


@pytest.mark.parametrize(
    "params",
    [
        {**count(100), "cv": 2},
        {"l1_ratio": [0.2, 0.9, 1.0]},
        {"l1_ratio": [0.0, 0.5], "alphas": [0.1, 2.0, 0.01]},
        {"alphas": [0.3]},
        {"eps": 0.1, "fit_intercept": False},
        {"positive": True},
    ],
)
def test_elastic_net_paths(agree, data, params):
    agree("ElasticNetCV", {**count(7), **params}, data[0], data[1][:, 1], tolerance=1e-7)


@pytest.mark.parametrize("name", ["LassoCV", "ElasticNetCV"])
def test_the_default_grid(agree, data, name):
    assert len(agree(name, {"cv": 2}, data[0], data[1][:, 1]).alphas_) == 100


@pytest.mark.skipif(RELEASE >= (1, 9), reason="it has no n_alphas")
def test_a_count_in_n_alphas(agree, data):
    params = {"n_alphas": 4, "alphas": None, "l1_ratio": [0.5, 1.0]}
    assert agree("ElasticNetCV", params, data[0], data[1][:, 1]).alphas_.shape == (2, 4)


def test_a_constant_target(agree, data):
    agree("LassoCV", count(3), data[0], np.full(103, 2.0))
    agree("RidgeCV", {"cv": 3}, data[0], np.full(103, 2.0))


def test_a_column_of_targets_is_flattened_with_a_warning(data):
    with pytest.warns(DataConversionWarning):
        assert ours.LassoCV(**count(3)).fit(data[0], data[1][:, :1]).intercept_.shape == ()


@pytest.fixture
def rows_read(monkeypatch):
    counts, original = [], Samples.moments

    def spy(rows, chosen=None):
        counts.append(len(rows.y[np.s_[:] if chosen is None else chosen]))
        return original(rows, chosen)

    monkeypatch.setattr(Samples, "moments", spy)
    return counts


@pytest.mark.parametrize("splitter", ["count", "shuffled", "some never tested", "masks"])
@pytest.mark.parametrize("estimator", [ours.LassoCV, ours.RidgeCV])
def test_disjoint_test_sets_read_each_row_once(data, rows_read, estimator, splitter):
    estimator(alphas=ALPHAS, cv=SPLITTERS[splitter]).fit(data[0], data[1][:, 0])
    assert sum(rows_read) == 103


def test_the_default_folds_need_no_indices(data, monkeypatch):
    monkeypatch.setattr(ms.KFold, "split", None)
    assert ours.LassoCV(**count(3)).fit(data[0], data[1][:, 0]).mse_path_.shape == (3, 5)


@pytest.mark.parametrize("cv", [12, ms.LeaveOneOut()])
def test_more_folds_than_fit_in_memory(agree, data, rows_read, monkeypatch, cv):
    monkeypatch.setattr(_splits, "ROUND_BYTES", 0)
    agree("LassoCV", {**count(3), "cv": cv}, data[0][:16], data[1][:16, 0])
    assert sum(rows_read) > 16


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("columns", "params"),
    [
        (0, {}),
        (0, {"fit_intercept": False}),
        (np.s_[:1], {}),
        (np.s_[:], {}),
        (np.s_[:], {"alpha_per_target": True}),
    ],
)
def test_leave_one_out(agree, data, columns, params, weighted, scoring):
    X, Y, w = data
    params = {"alphas": np.logspace(-2, 3, 11), "scoring": scoring, **params}
    params["store_cv_results"] = True
    agree("RidgeCV", params, X, Y[:, columns], sample_weight=w if weighted else None)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_alphas", [2, 10])
def test_leave_one_out_over_many_pieces(agree, form, n_alphas):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200_000, 6))
    y = X[:, 0] + rng.standard_normal(len(X))
    agree("RidgeCV", {"alphas": np.logspace(0, 4, n_alphas), "store_cv_results": True}, form(X), y)


def test_leave_one_out_with_more_features_than_rows(agree, data):
    agree("RidgeCV", {"store_cv_results": True}, data[0][:5], data[1][:5])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n_rows", "unit"), [(20, 1e3), (20, 1e7), (20, 1e15), (5, 1e6)])
def test_leave_one_out_is_refitting_without_each_row(data, n_rows, unit, fit_intercept):
    """Also for a row of weight zero, and one whose leverage rounds to one."""
    X, y, w, k = unit * data[0][:n_rows], data[1][:n_rows, 0], data[2][:n_rows], row[:n_rows]
    X[:, 0], X[:, 1], w[4] = unit * (k == 3), X[:, 1] + 1e9, 0
    options = {"alphas": [0.5], "store_cv_results": True, "fit_intercept": fit_intercept}
    predicted = ours.RidgeCV(scoring="r2", **options).fit(X, y, w).cv_results_[:, 0]
    ridge = ours.Ridge(0.5, fit_intercept=fit_intercept)
    expected = [ridge.fit(X, y, w * (k != left)).predict(X)[left] for left in k]
    np.testing.assert_allclose(predicted, expected, rtol=1e-7)
    score = ours.RidgeCV(**options).fit(X, y, w).best_score_
    assert score == pytest.approx(-np.mean(w * (y - expected) ** 2), rel=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, pd.DataFrame, pl.DataFrame])
def test_leave_one_out_on_wide_data_keeps_its_digits_under_a_faint_penalty(form, fit_intercept):
    rng = np.random.default_rng(0)
    X, Y, w = rng.normal(size=(6, 30)), rng.normal(size=(6, 2)), rng.uniform(0.5, 2, 6)
    alphas = [1e-9, 1e-6, 1e-5, 1e-3, 1.0]
    options = {"scoring": "r2", "store_cv_results": True, "fit_intercept": fit_intercept}
    found = ours.RidgeCV(alphas, **options).fit(form(X), Y, w).cv_results_
    for left, k in np.ndindex(6, len(alphas)):
        A, B, weights = (exact.fractions(np.delete(a, left, axis=0)) for a in (X, Y, w))
        x_mean, y_mean = (fit_intercept * (weights @ a) / weights.sum() for a in (A, B))
        A, B = A - x_mean, B - y_mean
        inverse = exact.inverse(A @ A.T + np.diag(Fraction(alphas[k]) / weights))
        expected = y_mean + (exact.fractions(X[left]) - x_mean) @ A.T @ inverse @ B
        np.testing.assert_allclose(found[left, :, k], expected.astype(float), atol=1e-11, rtol=0)


def worst_miss(estimator, X, y, sample_weight=None):
    assert list(X.columns) == list(estimator.feature_names_in_)
    return -abs(estimator.predict(X) - y).max() / estimator.alpha**0.1


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        "r2",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_median_absolute_error",
        worst_miss,
    ],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_scores_on_folds(agree, data, scoring, fit_intercept):
    X, Y, w = data
    params = {"alphas": ALPHAS, "cv": 3, "scoring": scoring, "fit_intercept": fit_intercept}
    agree("RidgeCV", params, pd.DataFrame(X, columns=list("abcdef")), Y, sample_weight=w)


@pytest.mark.skipif(RELEASE < (1, 7), reason="it gives no scorer of splits the weights")
def test_a_scorer_that_takes_no_weights_is_named(agree, data):
    X, Y, w = data
    with pytest.warns(UserWarning, match="neg_max_error.* unweighted"):
        agree("RidgeCV", {"cv": 3, "scoring": "neg_max_error"}, X, Y[:, 0], sample_weight=w)


def test_r2_of_single_rows_is_undefined(data):
    with pytest.warns(UndefinedMetricWarning):
        fit = ours.RidgeCV(cv=ms.LeaveOneOut()).fit(data[0][:9], data[1][:9, 0])
    assert np.isnan(fit.best_score_)


@pytest.mark.parametrize(
    ("name", "alphas"), [("LassoCV", count(5)), ("RidgeCV", {"alphas": ALPHAS})]
)
def test_groups_are_routed_to_the_splitter(agree, data, name, alphas):
    X, Y, w = data
    params = {**alphas, "cv": ms.GroupKFold(3)}
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        getattr(ours, name)(**params).fit(X, Y[:, 0], groups=row % 7)
    with sklearn.config_context(enable_metadata_routing=True):
        agree(name, params, X, Y[:, 0], groups=row % 7, sample_weight=w)
        agree(name, alphas, X, Y[:, 0])


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("asked", [True, False])
def test_weights_are_routed_to_a_scorer_that_asks(agree, data, cv, asked):
    X, Y, w = data
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        scorer.set_score_request(sample_weight=asked)
        agree("RidgeCV", {"scoring": scorer, "cv": cv}, X, Y[:, 0], sample_weight=w)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = rng.normal(1, size=(103, 260))
    return X, X[:, :3] @ rng.normal(size=(3, 2)) + rng.normal(size=(103, 2)), 1 + row % 3


@pytest.mark.parametrize("splitter", SPLITTERS)
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ElasticNetCV", {**count(4), "eps": 0.1, "l1_ratio": [0.5, 1]}),
        ("RidgeCV", {"alphas": ALPHAS}),
        ("RidgeCV", {"alphas": ALPHAS, "scoring": "neg_median_absolute_error"}),
    ],
)
def test_splitters_on_more_features_than_rows(agree, wide, name, params, splitter):
    X, Y, w = wide
    agree(name, {**params, "cv": SPLITTERS[splitter]}, X, Y[:, 1], sample_weight=w)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("scoring", [None, "r2"])
def test_leave_one_out_in_the_dual(agree, wide, form, fit_intercept, scoring):
    params = {"alphas": ALPHAS, "scoring": scoring, "fit_intercept": fit_intercept}
    params |= {"store_cv_results": True, "alpha_per_target": True}
    agree("RidgeCV", params, form(wide[0]), wide[1], sample_weight=wide[2])


@pytest.mark.parametrize(
    ("n_rows", "n_features", "noise"), [(12, 260, 1), (60, 24, 1), (60, 24, 1e-9)]
)
def test_leave_one_out_of_all_alphas_at_once_is_refitting(n_rows, n_features, noise):
    """With offsets, a row of weight zero, and the only row of a category."""
    rng, k = np.random.default_rng(0), row[:n_rows]
    X, w = rng.normal(size=(n_rows, n_features)), np.where(k == 4, 0, 1 + k % 3)
    X[:, 0], X[:, 1] = 5 * (k == 3), X[:, 1] + 1e9
    y, alphas = X[:, 1:4].sum(axis=1) + noise * rng.normal(size=n_rows), [1e-9, 1e-3, 10]
    found = ours.RidgeCV(alphas, store_cv_results=True).fit(X, y, w).cv_results_
    for left, j in np.ndindex(n_rows, 3):
        error = lf.ridge(X, y, alpha=alphas[j], weights=w * (k != left)).residuals(X, y)[left]
        assert found[left, j] ** 0.5 == pytest.approx(w[left] ** 0.5 * abs(error), 1e-8, 1e-12)

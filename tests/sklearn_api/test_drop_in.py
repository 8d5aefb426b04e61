"""Changing the import changes nothing else."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import linreg_fast.sklearn as ours
from sklearn_api.versions import RELEASE, count

PLAIN = {"LinearRegression": {}, "Ridge": {"alpha": 30}, "Lasso": {"alpha": 0.2}}
PLAIN["ElasticNet"] = {"alpha": 0.2, "l1_ratio": 0.3}
EVERY = {**PLAIN, "RidgeCV": {}, "LassoCV": count(8), "ElasticNetCV": count(8)}
TARGETS = {"1-D": np.s_[:, 0], "one column": np.s_[:, :1], "three": np.s_[:, :]}


@pytest.mark.parametrize("name", ours.__all__)
def test_check_estimator(name):
    estimator = getattr(ours, name)()
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", ours.__all__)
def test_signatures_are_the_same(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    own, theirs = getattr(ours, name), getattr(linear_model, name)
    for method in "__init__", "fit", "predict", "score":
        assert parameters(getattr(own, method)) == parameters(getattr(theirs, method))
    assert hasattr(own, "partial_fit") == (name in PLAIN)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("name", PLAIN)
def test_attributes_agree(agree, data, name, targets, fit_intercept, weighted):
    X, Y, w = data
    params = {**PLAIN[name], "fit_intercept": fit_intercept}
    agree(name, params, X, Y[TARGETS[targets]], sample_weight=w if weighted else None)


@pytest.mark.parametrize("targets", ["1-D", "three"])
@pytest.mark.parametrize("name", PLAIN)
def test_positive(agree, data, name, targets):
    X, Y, w = data
    params = {**PLAIN[name], "positive": True}
    fit = agree(name, params, X, Y[TARGETS[targets]], tolerance=1e-5, sample_weight=w)
    assert fit.coef_.min() == 0


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("Ridge", {"alpha": np.array([0.0, 3.0, 500.0])}),
        ("Ridge", {"solver": "svd"}),
        ("Ridge", {"solver": "lsqr"}),
        ("ElasticNet", {"l1_ratio": 0}),
        ("ElasticNet", {"l1_ratio": 0, "positive": True}),
        ("Lasso", {"alpha": 0}),
        ("Lasso", {"alpha": 0.1, "precompute": True, "selection": "random", "warm_start": True}),
    ],
)
def test_other_parameters(agree, data, name, params):
    agree(name, params, *data[:2], tolerance=1e-6)


@pytest.mark.parametrize("name", EVERY)
def test_a_scalar_weight(agree, data, name):
    agree(name, EVERY[name], data[0], data[1][:, 0], sample_weight=2.5)


def mixed_frame(X):
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1] > 0, "c": (9 * X[:, 2]).astype("i4")})


CONTAINERS = {
    "list": np.ndarray.tolist,
    "objects": lambda X: X.astype(object),
    "integers": lambda X: (9 * X).astype(np.int16),
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcdef")),
    "pandas, mixed": mixed_frame,
    "pandas, nullable": lambda X: mixed_frame(X).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcdef")),
    "csr_array": lambda X: sparse.csr_array(X * (X > 1)),
    "csc_matrix": lambda X: sparse.csc_matrix(X * (X > 1)),
    "lil_array": lambda X: sparse.lil_array(X * (X > 1)),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", EVERY)
def test_containers(agree, data, name, container):
    if RELEASE == (1, 8) and name == "RidgeCV" and container in ("objects", "integers"):
        pytest.skip("its own RidgeCV gives coef_ the dtype of X")
    X, Y, w = data
    y, w = pd.Series(Y[:, 0]), w.tolist()
    agree(name, EVERY[name], CONTAINERS[container](X), y, sample_weight=w)


@pytest.mark.parametrize("name", EVERY)
def test_float32_stays_float32(data, name):
    X, y = data[0].astype("f4"), data[1][:, 0]
    single = getattr(ours, name)(**EVERY[name]).fit(X, y)
    double = getattr(ours, name)(**EVERY[name]).fit(X.astype("f8"), y)
    assert single.coef_.dtype == single.intercept_.dtype == single.predict(X).dtype == "f4"
    assert single.predict(data[0]).dtype == "f8"
    np.testing.assert_array_equal(single.coef_, double.coef_.astype("f4"))


def test_sparse_coef(data):
    lasso = ours.Lasso(0.5).fit(*data[:2])
    assert 0 < lasso.sparse_coef_.nnz < lasso.coef_.size
    np.testing.assert_array_equal(lasso.sparse_coef_.toarray(), lasso.coef_)


@pytest.mark.parametrize("name", EVERY)
def test_pickle_and_clone(data, name):
    X, y = data[0], data[1][:, 0]
    fit = getattr(ours, name)(**EVERY[name]).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))
    with pytest.raises(NotFittedError):
        clone(fit).predict(X)


def test_predict_follows_edited_attributes(data):
    X, y = data[0], data[1][:, 0]
    fit = ours.LinearRegression().fit(X, y)
    before = fit.predict(X)
    fit.intercept_ += 1
    np.testing.assert_allclose(fit.predict(X), before + 1)
    fit.fit(X, y).coef_[:] = 0
    np.testing.assert_array_equal(fit.predict(X), fit.intercept_)


def test_a_new_fit_leaves_nothing_of_the_last(data):
    X, Y, _ = data
    fit = ours.LinearRegression().fit(pd.DataFrame(X, columns=list("abcdef")), Y)
    fit.set_params(positive=True).fit(X, Y)
    assert not {"rank_", "singular_", "feature_names_in_"} & vars(fit).keys()


@pytest.mark.skipif(RELEASE < (1, 8), reason="its search cannot route weights to a pipeline")
def test_grid_search_over_a_pipeline_with_routed_weights(data):
    X, Y, w = data

    def scores(ridge):
        ridge.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), ridge)
        search = GridSearchCV(pipeline, {"ridge__alpha": [0.1, 10, 1000]}, cv=3)
        return search.fit(X, Y, sample_weight=w).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(scores(ours.Ridge()), scores(linear_model.Ridge()))


def test_without_scikit_learn_the_import_says_what_to_install():
    code = "import sys; sys.modules['sklearn'] = None; import linreg_fast.sklearn"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[sklearn]"' in result.stderr

"""The scikit-learn estimators against their namesakes, and the lasso on its hardest data."""

import functools
import importlib
import warnings

import numpy as np

import linreg_fast as lf
from race import Race
from races_ols import gaussian, shape_label

SHAPE = 10**6, 32

# It keeps about two thirds of the random walks.
WALKS_ALPHA = 0.1

# How near scikit-learn's default stopping rule gets, against the largest parameter.
TOLERANCES = {
    "LinearRegression": 1e-8,
    "Ridge": 1e-8,
    "RidgeCV": 1e-8,
    "Lasso": 1e-5,
    "LassoCV": 1e-5,
    "ElasticNet": 1e-5,
    "ElasticNetCV": 1e-5,
}


def contender(module, name, order):
    def prepare(X, y):
        estimator = getattr(importlib.import_module(module), name)
        X = np.asarray(X, order=order)

        def call():
            fit = estimator().fit(X, y)
            return np.r_[fit.intercept_, fit.coef_]

        return call

    return prepare


def contenders(name):
    return {
        "linreg_fast": contender("linreg_fast.sklearn", name, "C"),
        **{
            f"scikit-learn / {order} order": contender("sklearn.linear_model", name, order)
            for order in "CF"
        },
    }


def wide():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((100, 2000))
    return X, 2 * X[:, :10] @ rng.standard_normal(10) + rng.standard_normal(100)


def our_search(X, y):
    folds = np.arange(len(y)) * 5 // len(y)  # scikit-learn's
    return lambda: lf.lasso(X, y, alpha="cv", folds=folds).predict(X)


def their_search(X, y):
    from sklearn.linear_model import LassoCV

    X = np.asfortranarray(X)

    def call():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it does not converge at the smallest alphas
            return LassoCV().fit(X, y).predict(X)

    return call


def random_walks():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((5000, 500)).cumsum(axis=0)
    return X, X[:, :10] @ rng.standard_normal(10) + 10 * rng.standard_normal(5000)


def one_lasso(X, y):
    stats = lf.accumulate(X, y)
    return lambda: stats.lasso(WALKS_ALPHA).coef


def path_to_it(X, y):
    fit = lf.lasso(X, y, alpha=WALKS_ALPHA)
    alphas = np.geomspace(fit.path(1)[0][0], WALKS_ALPHA, 100)
    return lambda: fit.path(alphas)[1][-1]


RACES = [
    Race(
        "models",
        f"{name}, {shape_label(*SHAPE)}",
        functools.partial(gaussian, *SHAPE),
        contenders(name),
        tolerance,
        facts={"n_rows": SHAPE[0], "n_features": SHAPE[1]},
    )
    for name, tolerance in TOLERANCES.items()
]
RACES += [
    Race(
        "models",
        "Cross-validated lasso, 100 × 2,000",
        wide,
        {"linreg_fast": our_search, "scikit-learn": their_search},
        tolerance=5e-2,  # scikit-learn stops short, and so may choose a neighbouring alpha
    ),
    Race(
        "models",
        "One lasso from the sums of 500 random walks",
        random_walks,
        {"linreg_fast": one_lasso, "our path of 100 alphas to it": path_to_it},
    ),
]

"""The scikit-learn estimators against their namesakes, all at their default settings."""

import functools
import importlib

import numpy as np

from race import Race
from races_ols import gaussian, shape_label

SHAPE = 10**6, 32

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

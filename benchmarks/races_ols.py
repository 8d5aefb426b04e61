"""Plain least squares: against the peers, and on data that is harder than Gaussian noise."""

import functools
import warnings

import numpy as np

import linreg_fast as lf
import peers
from race import Race

SHAPES = [(10**7, 1), (10**6, 10), (10**7, 10), (10**6, 32), (10**6, 100), (10**5, 500)]


def gaussian(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    return X, 3 + X @ rng.standard_normal(n_features) + rng.standard_normal(n_rows)


def shape_label(n_rows, n_features):
    return f"{n_rows:.0e} × {n_features}".replace("e+0", "e")


def variant(change):
    """Our fit on changed data. Its answer differs by design, so it is checked here."""

    def prepare(X, y):
        X, y, options = change(X, y)

        def call():
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lf.AliasedWarning)
                return lf.ols(X, y, **options)

        # At the optimum, residuals are orthogonal to the columns.
        residuals = np.nan_to_num(call().residuals(X, y))
        weighted = residuals * options.get("weights", 1)
        for column in X[:, 0], X[:, -1]:
            column = np.nan_to_num(column.astype(float))
            assert abs(weighted @ column) < 1e-8 * np.linalg.norm(weighted) * np.linalg.norm(column)
        return lambda: call() and None

    return prepare


def last_column(make):
    def change(X, y):
        X = X.copy()
        X[:, -1] = make(X)
        return X, y, {}

    return change


def close_fit(X, y):
    return X, X.sum(axis=1) + 1e-6 * np.random.default_rng(1).standard_normal(len(y)), {}


def with_gaps(X, y):
    X = X.copy()
    X[np.random.default_rng(1).random(len(y)) < 0.01, 0] = np.nan
    return X, y, {"missing": "drop"}


def outlier(X, y):
    """Collinear through one row, which the sample misses: both kernels read every row."""
    X, y = X.copy(), y.copy()
    X[1] = y[1] = 1e7
    return X, y, {}


def variants(n_features):
    collinear = {
        "ill-conditioned": last_column(lambda X: X[:, 0] + 1e-7 * X[:, -1]),
        "collinear": last_column(lambda X: X[:, :-1].sum(axis=1)),
    }
    changes = {
        **(collinear if n_features > 1 else {}),
        "nearly perfect fit": close_fit,
        "one huge row": outlier,
        "random walks": lambda X, y: (X.cumsum(axis=0), y.cumsum(), {}),
        "Fortran order": lambda X, y: (np.asfortranarray(X), y, {}),
        "weights": lambda X, y: (X, y, {"weights": np.random.default_rng(1).random(len(y))}),
        "1% dropped": with_gaps,
        "float32": lambda X, y: (X.astype(np.float32), y.astype(np.float32), {}),
        "int32": lambda X, y: ((X * 1000).astype(np.int32), (y * 1000).astype(np.int32), {}),
    }
    return {"plain": peers.ours, **{name: variant(change) for name, change in changes.items()}}


RACES = [
    Race(
        group,
        shape_label(n, p),
        functools.partial(gaussian, n, p),
        contenders(p),
        facts={"n_rows": n, "n_features": p},
    )
    for group, contenders in (("peers", peers.least_squares), ("variants", variants))
    for n, p in SHAPES
]

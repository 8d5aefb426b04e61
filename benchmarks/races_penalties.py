"""Penalised fits of wide tables and of many targets, on columns whose singular values fall."""

import functools
import os
import warnings

import numpy as np

import linreg_fast as lf
from race import Race

ALPHAS = np.logspace(-2, 4, 20)


def correlated(n_rows, n_features, n_targets=None, n_active=30, power=0.5):
    """The k-th singular value is about k ** -power, and each column has a deviation near 1."""
    rng, rank = np.random.default_rng(0), min(n_rows, n_features)
    values = np.arange(1, rank + 1) ** -power
    loadings = rng.standard_normal((rank, n_features)) * (values / np.linalg.norm(values))[:, None]
    X = rng.standard_normal((n_rows, rank)) @ loadings
    noise = np.geomspace(1, 30, n_targets or 1) * rng.standard_normal((n_rows, n_targets or 1))
    Y = X[:, :n_active] @ rng.standard_normal((n_active, n_targets or 1)) + noise
    return X, Y if n_targets else Y[:, 0]


def ours(model, **options):
    return lambda X, y: lambda: model(X, y, **options).coef


def estimator(module, name, **options):
    def prepare(X, y):
        kind = getattr(__import__(module, fromlist=[name]), name)
        return lambda: kind(**options).fit(X, y).coef_.T

    return prepare


def adelie(alpha):
    def prepare(X, y):
        # Importing it ties this thread to one CPU, and sets a variable for OpenMP to do the like.
        cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        environment = dict(os.environ)
        import adelie

        if cpus:
            os.sched_setaffinity(0, cpus)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        columns, options = np.asfortranarray(X), {"progress_bar": False, "early_exit": False}

        def call():
            glm = adelie.glm.gaussian(y)
            found = adelie.grpnet(columns, glm, lmda_path=[alpha], tol=1e-18, **options)
            return found.betas[-1].toarray()[0]

        return call

    return prepare


def blocks(n_rows):
    """The five folds of ``KFold``, for a multiple of five rows."""
    return np.arange(n_rows) // (n_rows // 5)


def our_search(model, **options):
    return lambda X, y: lambda: model(X, y, alpha="cv", folds=blocks(len(y)), **options).coef


def lasso_search(X, y):
    """At its default tolerance it stops short, so its answer is not compared."""
    from sklearn.linear_model import LassoCV

    def call():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            assert LassoCV().fit(X, y).score(X, y) > 0.9

    return call


def himalaya(X, Y):
    from himalaya.ridge import RidgeCV

    # No intercept, since it would centre all rows once, and not each fold by itself.
    return lambda: RidgeCV(ALPHAS, fit_intercept=False, cv=5).fit(X, Y).coef_


def lasso_race(n_rows, n_features, alpha):
    return Race(
        "wide",
        f"One lasso, {n_rows:,} × {n_features:,}",
        functools.partial(correlated, n_rows, n_features),
        {
            "linreg_fast": ours(lf.lasso, alpha=alpha),
            "adelie": adelie(alpha),
        },
        tolerance=1e-6,
    )


LEAVE_ONE_OUT = {"alphas": ALPHAS, "alpha_per_target": True}

RACES = [
    Race(
        "wide",
        "Ridge, 500 × 4,000",
        functools.partial(correlated, 500, 4000),
        {
            "linreg_fast": ours(lf.ridge, alpha=1.0),
            "scikit-learn": estimator("sklearn.linear_model", "Ridge"),
        },
    ),
    lasso_race(4000, 2000, 0.05),
    lasso_race(500, 20_000, 0.15),
    Race(
        "wide",
        "Lasso CV, 500 × 6,000",
        functools.partial(correlated, 500, 6000),
        {"linreg_fast": our_search(lf.lasso), "scikit-learn": lasso_search},
        most_turns=1,
    ),
    Race(
        "wide",
        "Ridge CV, 5,000 × 400, 120 targets",
        functools.partial(correlated, 5000, 400, 120),
        {
            "linreg_fast": our_search(lf.ridge, alphas=ALPHAS, fit_intercept=False),
            "himalaya": himalaya,
        },
    ),
    Race(
        "wide",
        "Ridge by leave-one-out, 5,000 × 400, 120 targets",
        functools.partial(correlated, 5000, 400, 120),
        {
            "linreg_fast": estimator("linreg_fast.sklearn", "RidgeCV", **LEAVE_ONE_OUT),
            "scikit-learn": estimator("sklearn.linear_model", "RidgeCV", **LEAVE_ONE_OUT),
        },
    ),
]

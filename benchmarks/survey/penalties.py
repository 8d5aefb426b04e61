"""Penalised fits and the scikit-learn classes, beside scikit-learn's own."""

import numpy as np
import pandas as pd
from sklearn import linear_model

import linreg_fast as lf
import linreg_fast.sklearn
from survey import obvious


def shape(draw, **limits):
    """Sometimes with more features than rows."""
    wide = draw.sometimes("any width")
    return draw.shape(**limits, features=20_000 if wide else 1000, rows_per_feature=4 * (not wide))


def ridge(draw):
    X, y = draw.arrays(*shape(draw))
    alpha = draw.one_of(1.0, 100.0)
    theirs = linear_model.Ridge(alpha)
    return (
        lambda: lf.ridge(X, y, alpha=alpha).coef,
        lambda: theirs.fit(obvious.floats(X), y).coef_.T,
    )


def lasso(draw):
    """scikit-learn iterates until its slopes have about the digits that are compared."""
    X, y = draw.arrays(*shape(draw, targets=10, cost=4))
    ratio, share = draw.one_of(1.0, 0.5), draw.one_of(0.3, 0.03)
    alpha = share * abs(X.T @ (y - y.mean(axis=0))).max() / len(y)
    theirs = linear_model.ElasticNet(alpha, l1_ratio=ratio, tol=1e-8, max_iter=20_000)
    return (
        lambda: lf.elastic_net(X, y, alpha=alpha, l1_ratio=ratio).coef,
        lambda: theirs.fit(obvious.floats(X), y).coef_.T,
    )


def path(draw):
    X, y = draw.arrays(*shape(draw, targets=1, cost=30))
    alphas = (
        abs(X.T @ (y - y.mean())).max() / len(y) * np.geomspace(0.99, 0.02, draw.between(5, 100))
    )

    def theirs():
        centred = obvious.floats(X) - X.mean(axis=0, dtype=float)
        return linear_model.lasso_path(
            centred, y - y.mean(), alphas=alphas, tol=1e-8, max_iter=20_000
        )[1][:, -1]

    return (
        lambda: lf.lasso(X, y, alpha=alphas[-1]).path(alphas)[1].reshape(len(alphas), -1)[-1],
        theirs,
    )


def positive(draw):
    X, y = draw.arrays(*draw.shape(targets=30, cost=4))
    ours, theirs = (
        own.LinearRegression(positive=True) for own in (linreg_fast.sklearn, linear_model)
    )
    return lambda: ours.fit(X, y).coef_, lambda: theirs.fit(obvious.floats(X), y).coef_


def estimator(draw):
    name = draw.one_of("LinearRegression", "Ridge", "Lasso", "RidgeCV", "LassoCV")
    search = name.endswith("CV")
    n, p, k = draw.shape(
        300 if search else 1000, 1 if "Lasso" in name else 100, 30 if search else 4
    )
    X, y = draw.numbers(n, p, k)
    X = obvious.floats(X)
    X = pd.DataFrame(X).add_prefix("x") if draw.sometimes("pandas") else X
    options = {"tol": 1e-8, "max_iter": 20_000} if "Lasso" in name else {}
    ours, theirs = (getattr(own, name)(**options) for own in (linreg_fast.sklearn, linear_model))
    if search or draw.sometimes("fit", 0.6):
        return lambda: ours.fit(X, y).coef_, lambda: theirs.fit(X, y).coef_
    method, given = draw.one_of("predict", "score"), (X, y)
    calls = [getattr(own.fit(X, y), method) for own in (ours, theirs)]
    return [lambda own=own: np.asarray(own(*given[: 1 + (method == "score")])) for own in calls]


JOBS = [ridge, lasso, path, positive, estimator, estimator]

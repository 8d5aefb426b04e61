"""Least squares on wide, correlated tables and with many targets, against plain NumPy."""

import functools

import numpy as np

import linreg_fast as lf
from race import Race


def correlated(n_rows, n_features, condition, n_targets=None):
    """The singular values fall as a power, as those of real wide tables do."""
    rng = np.random.default_rng(0)
    sizes = np.arange(1.0, n_features + 1) ** -(np.log(condition) / np.log(n_features))
    rotation = np.linalg.qr(rng.standard_normal((n_features, n_features)))[0]
    X = rng.standard_normal((n_rows, n_features)) @ (sizes[:, None] * rotation)
    targets = () if n_targets is None else (n_targets,)
    signal = X @ rng.standard_normal((n_features, *targets))
    return X, 1 + signal + rng.standard_normal(signal.shape)


def layer_normed():
    X, y = correlated(50_000, 768, 30)
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    return X.astype(np.float32), y.astype(np.float32)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def our_fit(X, y):
    def call():
        params = lf.ols(X, y).params
        return lambda: with_ones(X) @ params

    return call


def normal_equations(X, y):
    """Answers are compared by their fitted values, since its slopes lose digits."""
    X = with_ones(X)

    def call():
        params = np.linalg.solve(X.T @ X, X.T @ y)
        return lambda: X @ params

    return call


def our_ridge(X, y):
    return lambda: lf.ridge(X, y).coef


def their_ridge(X, y):
    from sklearn.linear_model import Ridge

    return lambda: Ridge().fit(X, y).coef_


def our_predictions(X, Y):
    return functools.partial(lf.ols(X, Y).predict, X)


def product(X, Y):
    fit = lf.ols(X, Y)
    coef, intercept = fit.coef, fit.intercept
    return lambda: X @ coef + intercept


def our_tvalues(X, Y):
    return lambda: lf.ols(X, Y).tvalues


def tvalues_by_pinv(X, Y):
    X = with_ones(X)

    def call():
        inverse = np.linalg.pinv(X)
        params = inverse @ Y
        residuals = Y - X @ params
        scale = np.einsum("it,it->t", residuals, residuals) / (len(X) - len(inverse))
        return params / np.sqrt(np.outer(np.sum(inverse**2, axis=1), scale))

    return call


RACES = [
    *(
        Race(
            "wide",
            f"{n:,} × {p:,}, κ = {condition}",
            functools.partial(correlated, n, p, float(condition)),
            {"linreg_fast": our_fit, "NumPy's XᵀX and solve": normal_equations},
            tolerance=1e-5,
        )
        for n, p, condition in [
            (60_000, 500, "10"),
            (60_000, 500, "2000"),
            (60_000, 500, "1e6"),
            (20_000, 2000, "10"),
            (5000, 2000, "10"),
        ]
    ),
    Race(
        "wide",
        "Ridge, 5e4 × 768, layer-normed float32",
        layer_normed,
        {"linreg_fast": our_ridge, "scikit-learn, in float32": their_ridge},
        tolerance=0.05,
    ),
    Race(
        "wide",
        "Predictions, 2e4 × 700, 100 targets",
        functools.partial(correlated, 20_000, 700, 100, 100),
        {"linreg_fast": our_predictions, "X @ coef + intercept": product},
    ),
    Race(
        "wide",
        "t values of 50,000 targets, 400 × 30",
        functools.partial(correlated, 400, 30, 10, 50_000),
        {"linreg_fast": our_tvalues, "NumPy's pinv": tvalues_by_pinv},
    ),
]

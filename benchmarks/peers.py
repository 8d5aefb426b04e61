"""Least squares by each library. Every call returns the intercept and then the slopes."""

import numpy as np
import scipy.linalg

import linreg_fast as lf


def with_ones(*columns, order="F"):
    return np.asarray(np.column_stack([np.ones(len(columns[0])), *columns]), order=order)


def ours(X, y):
    return lambda: lf.ols(X, y).params


def lstsq(X, y):
    design = with_ones(X)
    return lambda: np.linalg.lstsq(design, y, rcond=None)[0]


def normal_equations(order):
    def prepare(X, y):
        A = with_ones(X, y, order=order)

        def call():
            gram = A.T @ A
            return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram[:-1, :-1]), gram[:-1, -1])

        return call

    return prepare


def dot_products(X, y):
    x, n = X.ravel(), len(y)

    def call():
        sum_x, sum_y = x.sum(), y.sum()
        slope = (x @ y - sum_x * sum_y / n) / (x @ x - sum_x**2 / n)
        return [(sum_y - slope * sum_x) / n, slope]

    return call


def estimator(module, order):
    def prepare(X, y):
        model = __import__(module, fromlist=["LinearRegression"]).LinearRegression()
        X = np.asarray(X, order=order)
        return lambda: [model.fit(X, y).intercept_, *model.coef_]

    return prepare


def statsmodels(X, y):
    from statsmodels.api import OLS

    design = with_ones(X)
    return lambda: OLS(y, design, hasconst=True).fit().params


def polars_ds(solver):
    def prepare(X, y):
        import polars as pl
        import polars_ds as pds

        columns = {f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(X.T)}
        frame = pl.DataFrame({**columns, "y": y})
        query = pds.lin_reg(*columns, target="y", add_bias=True, solver=solver)
        return lambda: np.roll(frame.select(query).item().to_numpy(), 1)

    return prepare


def least_squares(n_features):
    return {
        "linreg_fast": ours,
        "lstsq": lstsq,
        "NumPy XᵀX / C": normal_equations("C"),
        "NumPy XᵀX / F": normal_equations("F"),
        **({"NumPy XᵀX / dots": dot_products} if n_features == 1 else {}),
        "scikit-learn": estimator("sklearn.linear_model", "F"),
        "statsmodels": statsmodels,
        "scikit-learn-intelex / C": estimator("sklearnex.linear_model", "C"),
        "scikit-learn-intelex / F": estimator("sklearnex.linear_model", "F"),
        "polars-ds / QR": polars_ds("qr"),
        "polars-ds / Cholesky": polars_ds("cholesky"),
    }

"""Least squares by each library, with the data in that library's best form.

Each function takes X and y, prepares them, and returns the call to time, which gives the
intercept and then the slopes. It raises ImportError if its library is not installed.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import scipy.linalg

from linreg_fast._core.types import Floats
from linreg_fast._models.ols import ols

OURS = "linreg_fast"
Call = Callable[[], Any]
Order = Literal["C", "F"]


def with_ones(*columns: Floats, order: Order = "F") -> Floats:
    return np.asarray(np.column_stack([np.ones(len(columns[0])), *columns]), order=order)


def ours(X: Floats, y: Floats) -> Call:
    return lambda: ols(X, y).params


def lstsq(X: Floats, y: Floats) -> Call:
    design = with_ones(X)
    return lambda: np.linalg.lstsq(design, y, rcond=None)[0]


def normal_equations(order: Order, X: Floats, y: Floats) -> Call:
    A = with_ones(X, y, order=order)

    def call() -> Any:
        gram = A.T @ A
        return scipy.linalg.cho_solve(scipy.linalg.cho_factor(gram[:-1, :-1]), gram[:-1, -1])

    return call


def dot_products(X: Floats, y: Floats) -> Call:
    x, n = X.ravel(), len(y)

    def call() -> Any:
        sum_x, sum_y = x.sum(), y.sum()
        slope = (x @ y - sum_x * sum_y / n) / (x @ x - sum_x**2 / n)
        return [(sum_y - slope * sum_x) / n, slope]

    return call


def estimator(package: str, order: Order, X: Floats, y: Floats) -> Call:
    model = importlib.import_module(f"{package}.linear_model").LinearRegression()
    X = np.asarray(X, order=order)
    return lambda: [model.fit(X, y).intercept_, *model.coef_]


def statsmodels(X: Floats, y: Floats) -> Call:
    from statsmodels.regression.linear_model import OLS

    design = with_ones(X)
    return lambda: OLS(y, design, hasconst=True).fit().params


def polars_ds(solver: str, X: Floats, y: Floats) -> Call:
    import polars as pl
    import polars_ds as pds

    columns = {f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(X.T)}
    frame = pl.DataFrame({**columns, "y": y})
    # Its default test for singular data gives null for a hundred dummies of full rank.
    query = pds.lin_reg(*columns, target="y", add_bias=True, solver=solver, singular_x_tol=0.0)
    return lambda: np.roll(frame.select(query).item().to_numpy(), 1)


def contenders(n_features: int) -> dict[str, Callable[[Floats, Floats], Call]]:
    """By name. "name / variant" counts under "name", with the best of its variants."""
    partial = functools.partial
    return {
        OURS: ours,
        "lstsq": lstsq,
        "NumPy XᵀX / C": partial(normal_equations, "C"),
        "NumPy XᵀX / F": partial(normal_equations, "F"),
        **({"NumPy XᵀX / dots": dot_products} if n_features == 1 else {}),
        "scikit-learn": partial(estimator, "sklearn", "F"),
        "statsmodels": statsmodels,
        "scikit-learn-intelex / C": partial(estimator, "sklearnex", "C"),
        "scikit-learn-intelex / F": partial(estimator, "sklearnex", "F"),
        "polars-ds / QR": partial(polars_ds, "qr"),
        "polars-ds / Cholesky": partial(polars_ds, "cholesky"),
    }


def gaussian(n_rows: int, n_features: int) -> tuple[Floats, Floats]:
    """The data of the comparisons: independent normal columns, and normal noise."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features))
    return X, 3 + X @ rng.standard_normal(n_features) + rng.standard_normal(n_rows)

"""scikit-learn's linear regressors, fitted from sufficient statistics.

Each class takes the parameters and sets the attributes of its namesake in
``sklearn.linear_model``, from which it inherits, and returns the optimum of the same objective.
"""

# ruff: noqa: E402
from linreg_fast._core.libraries import require

require("sklearn", "sklearn")

from linreg_fast.sklearn._elastic_net import ElasticNet, ElasticNetCV, Lasso, LassoCV
from linreg_fast.sklearn._least_squares import LinearRegression, Ridge
from linreg_fast.sklearn._ridge_cv import RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "Ridge",
    "RidgeCV",
]

for _name in __all__:  # so that pickles hold the public name
    globals()[_name].__module__ = __name__

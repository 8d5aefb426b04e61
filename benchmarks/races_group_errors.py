"""Robust errors within each of many groups."""

import numpy as np

import linreg_fast as lf
from linreg_fast._bench.peers import gaussian
from race import Race

N_GROUPS, LENGTH, LAGS = 1000, 500, 5


def series():
    return *gaussian(N_GROUPS * LENGTH, 3), np.arange(N_GROUPS).repeat(LENGTH)


def ours(X, y, key):
    return lambda: lf.ols_by(X, y, by=key, cov_type="HAC", maxlags=LAGS).bse


def batched(layout):
    """NumPy gets the groups stacked, with the constant already among their columns."""

    def prepare(X, y, key):
        X = np.column_stack([np.ones(len(y)), X]).reshape(N_GROUPS, LENGTH, -1)
        X, y = layout(X), y.reshape(N_GROUPS, LENGTH, 1)
        columns = X.swapaxes(1, 2)

        def call():
            bread = np.linalg.inv(columns @ X)
            scores = X * (y - X @ (bread @ (columns @ y)))
            meat = scores.swapaxes(1, 2) @ scores
            for lag in range(1, LAGS + 1):
                lagged = scores[:, lag:].swapaxes(1, 2) @ scores[:, :-lag]
                meat += (1 - lag / (LAGS + 1)) * (lagged + lagged.swapaxes(1, 2))
            return np.sqrt((bread @ meat @ bread).diagonal(axis1=1, axis2=2))

        return call

    return prepare


RACES = [
    Race(
        "models",
        f"Newey-West in {N_GROUPS:,} groups of {LENGTH} × 3",
        series,
        {
            "linreg_fast": ours,
            "batched NumPy / by rows": batched(np.ascontiguousarray),
            "batched NumPy / by columns": batched(lambda X: X.swapaxes(1, 2).copy().swapaxes(1, 2)),
        },
    )
]

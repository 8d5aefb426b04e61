"""Many targets in groups and windows, which share the work on X."""

import numpy as np
import pandas as pd

import linreg_fast as lf
from race import Race

N_DAYS, N_STOCKS, N_INDUSTRIES, WINDOW = 250, 3000, 30, 252
FEATURES, TARGETS = [f"x{j}" for j in range(10)], [f"y{j}" for j in range(20)]


def cross_sections():
    """The features' singular values fall as a power."""
    rng, n_rows, p = np.random.default_rng(0), N_DAYS * N_STOCKS, len(FEATURES)
    rotation = np.linalg.qr(rng.standard_normal((p, p)))[0]
    X = rng.standard_normal((n_rows, p)) / np.arange(1, p + 1) @ rotation
    industry = np.tile(rng.integers(0, N_INDUSTRIES, N_STOCKS), N_DAYS)
    Y = X @ rng.standard_normal((p, len(TARGETS))) + rng.standard_normal((n_rows, len(TARGETS)))
    Y += rng.standard_normal((N_INDUSTRIES, len(TARGETS)))[industry]
    columns = dict(zip(FEATURES + TARGETS, np.vstack([X.T, Y.T]), strict=True))
    return (pd.DataFrame({**columns, "industry": industry, "day": np.arange(n_rows) // N_STOCKS}),)


def our_residuals(frame):
    formula = f"{' + '.join(TARGETS)} ~ {' + '.join(FEATURES)} + C(industry)"
    return lambda: lf.ols_by(formula, data=frame, by="day").residuals(data=frame)


def numpy_residuals(solve):
    def prepare(frame):
        def call():
            X, Y = frame[FEATURES].to_numpy(), frame[TARGETS].to_numpy()
            industry, dummies = frame["industry"].to_numpy(), np.eye(N_INDUSTRIES)
            residuals = np.empty(Y.shape)
            ends = np.flatnonzero(np.diff(frame["day"].to_numpy(), prepend=-1, append=-1))
            for day in map(slice, ends, ends[1:]):
                design = np.hstack([X[day], dummies[industry[day]]])
                residuals[day] = Y[day] - design @ solve(design, Y[day])
            return residuals

        return call

    return prepare


def returns(n_days=5000, n_assets=500):
    rng = np.random.default_rng(0)
    market = rng.normal(3e-4, 0.01, n_days)
    own = rng.normal(0, 0.02, (n_days, n_assets))
    return market, market[:, None] * rng.uniform(0.5, 1.5, n_assets) + own


def our_betas(market, assets):
    return lambda: lf.rolling_ols(market, assets, window=WINDOW).params[-1, 1]


def numbagg_betas(market, assets):
    import numbagg

    by_asset = np.ascontiguousarray(assets.T)

    def call():
        covariances = numbagg.move_cov(by_asset, market, window=WINDOW)
        return (covariances / numbagg.move_var(market, window=WINDOW))[:, -1]

    return call


RACES = [
    Race(
        "wide",
        "Residuals of 20 targets by day, 3,000 × 10 and 30 industries",
        cross_sections,
        {
            "linreg_fast": our_residuals,
            "NumPy / normal equations": numpy_residuals(
                lambda X, Y: np.linalg.solve(X.T @ X, X.T @ Y)
            ),
            "NumPy / lstsq": numpy_residuals(lambda X, Y: np.linalg.lstsq(X, Y, rcond=None)[0]),
        },
        tolerance=1e-6,
    ),
    Race(
        "wide",
        "Rolling betas of 500 assets on one factor",
        returns,
        {"linreg_fast": our_betas, "numbagg, slopes only": numbagg_betas},
    ),
]

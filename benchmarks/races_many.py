"""Groups, windows and absorbed effects: against the peers, and as rows and groups grow."""

import functools
import warnings

import numpy as np

import linreg_fast as lf
from linreg_fast._bench.peers import gaussian
from race import Race

WINDOW, INDUSTRIES = 250, 30


def labelled(n_rows=10**6, n_groups=10_000):
    return *gaussian(n_rows, 5), np.random.default_rng(1).integers(0, n_groups, n_rows)


def our_groups(X, y, key):
    return lambda: lf.ols_by(X, y, by=key).params


def our_windows(X, y, key, window=WINDOW):
    return lambda: lf.rolling_ols(X, y, window=window).params[-1]


def our_effects(X, y, key):
    return lambda: lf.ols(X, y, absorb=key, cluster=key).bse


def as_columns(X, y, key):
    return {**{f"x{j}": np.ascontiguousarray(x) for j, x in enumerate(X.T)}, "y": y, "key": key}


def polars_groups(solver):
    def prepare(X, y, key):
        import polars as pl
        import polars_ds as pds

        frame, p = pl.DataFrame(as_columns(X, y, key)), X.shape[1]
        query = pds.lin_reg(*frame.columns[:p], target="y", add_bias=True, solver=solver)

        def call():
            fits = frame.group_by("key").agg(query).sort("key")
            return np.roll(fits.to_series(1).list.to_array(p + 1).to_numpy(), 1, axis=1)

        return call

    return prepare


def polars_windows(X, y, key):
    import polars as pl
    import polars_ds as pds

    frame = pl.DataFrame(as_columns(X, y, key))
    query = pds.rolling_lin_reg(*frame.columns[:5], target="y", window_size=WINDOW, add_bias=True)
    return lambda: np.roll(frame.select(query).to_series()[-1]["coeffs"], 1)


def daily(n_days=500, n_stocks=2000):
    """A cross-section of stocks for each day, as Fama and MacBeth's first step has."""
    X, y = gaussian(n_days * n_stocks, 5)
    rng = np.random.default_rng(1)
    industry = np.tile(rng.integers(0, INDUSTRIES, n_stocks), n_days)
    y = y + rng.standard_normal(INDUSTRIES)[industry]
    return ({**as_columns(X, y, np.repeat(np.arange(n_days), n_stocks)), "industry": industry},)


def our_days(columns):
    import polars as pl

    frame, formula = pl.DataFrame(columns), "y ~ x0 + x1 + x2 + x3 + x4 + C(industry)"
    return lambda: lf.ols_by(formula, data=frame, by="key").params


def polars_days(solver):
    def prepare(columns):
        dummies = columns["industry"][:, None] == np.arange(1, INDUSTRIES)
        X = np.column_stack([dummies, *(columns[f"x{j}"] for j in range(5))])  # as in our params
        return polars_groups(solver)(X, columns["y"], columns["key"])

    return prepare


def pyfixest_effects(X, y, key):
    import pandas as pd
    import pyfixest

    frame = pd.DataFrame(as_columns(X, y, key))
    options = {"vcov": {"CRV1": "key"}, "copy_data": False, "store_data": False}

    def call():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return pyfixest.feols("y ~ x0 + x1 + x2 + x3 + x4 | key", frame, **options).se()

    return call


def mostly_finite(answer):
    assert np.isfinite(answer).mean() > 0.9


def changed(ours, change):
    """Our fit on other data, whose answer differs by design."""

    def prepare(*data):
        call = ours(*change(*data))
        return lambda: functools.partial(mostly_finite, call())

    return prepare


def ill_conditioned(X, y, key):
    return np.c_[X[:, :4], X[:, 0] + 1e-7 * X[:, 4]], y, key


def scaling(ours):
    changes = {"ill-conditioned": ill_conditioned, "10 × the rows": lambda *_: labelled(10**7)}
    if ours is our_windows:
        changes["10 × the groups or window"] = lambda *data: (*data, 10 * WINDOW)
    else:
        changes["10 × the groups or window"] = lambda *_: labelled(n_groups=100_000)
    return {"plain": ours, **{name: changed(ours, change) for name, change in changes.items()}}


WORK = {
    "10,000 groups": (
        our_groups,
        {"polars-ds / QR": polars_groups("qr"), "polars-ds / Cholesky": polars_groups("cholesky")},
    ),
    f"window of {WINDOW}": (our_windows, {"polars-ds": polars_windows}),
    "10,000 absorbed levels, clustered": (our_effects, {"pyfixest": pyfixest_effects}),
}
race = functools.partial(Race, make_data=labelled, tolerance=1e-6)
DAYS = {
    "linreg_fast": our_days,
    "polars-ds / QR": polars_days("qr"),
    "polars-ds / Cholesky": polars_days("cholesky"),
}

RACES = [
    *(
        race("models", f"{label}, 1e6 × 5", contenders={"linreg_fast": ours, **peers})
        for label, (ours, peers) in WORK.items()
    ),
    race("models", "500 days of 2,000 × 5 and 30 industries", make_data=daily, contenders=DAYS),
    *(race("scaling", label, contenders=scaling(ours)) for label, (ours, _) in WORK.items()),
]

"""Panels with several effects: against within-py and pyfixest, and at ten times the size."""

import functools
import warnings

import numpy as np
import pandas as pd

import linreg_fast as lf
from race import Race

FEATURES = [f"x{j}" for j in range(5)]
N_YEARS, WORKERS_PER_FIRM, N_REGIONS = 10, 23, 50


def sticky_firms(rng, n_workers, n_firms):
    """5% move each year, 99% of those within their region, and a few firms are far the largest."""
    sizes = rng.lognormal(0, 1, n_firms)
    edges = np.cumsum(sizes) / sizes.sum()
    bounds = np.append(0, edges)[np.linspace(0, n_firms, N_REGIONS + 1).astype(int)]
    places = np.empty((n_workers, N_YEARS))  # each firm has a stretch of the unit interval
    places[:, 0] = rng.random(n_workers)
    for year in range(1, N_YEARS):
        moves, far, draw = rng.random((3, n_workers))
        region = np.searchsorted(bounds[1:-1], places[:, year - 1])
        nearby = bounds[region] + draw * np.diff(bounds)[region]
        places[:, year] = np.where(
            moves < 0.05, np.where(far < 0.01, draw, nearby), places[:, year - 1]
        )
    return np.searchsorted(edges[:-1], places.ravel())


def panel(kind, n_workers=100_000):
    """The frame, and the names of its effects."""
    rng, row, n_firms = (
        np.random.default_rng(0),
        np.arange(n_workers * N_YEARS),
        n_workers // WORKERS_PER_FIRM,
    )
    labels = {"worker": row // N_YEARS, "year": row % N_YEARS}
    if kind != "two-way":
        labels["firm"] = {
            "random": lambda: rng.integers(0, n_firms, len(row)),
            "chain": lambda: row % n_firms,
            "sticky": lambda: sticky_firms(rng, n_workers, n_firms),
        }[kind]()

    def column():
        effects = (rng.standard_normal(own.max() + 1)[own] for own in labels.values())
        return rng.standard_normal(len(row)) + sum(effects)

    features = {name: column() for name in FEATURES}
    return pd.DataFrame({"y": sum(features.values()) + column(), **features, **labels}), list(
        labels
    )


def formula(effects):
    return f"y ~ {' + '.join(FEATURES)} | {' + '.join(effects)}"


def ours(frame, effects):
    def call():
        fit = lf.ols(formula(effects), data=frame)
        assert np.isfinite(fit.bse).all()
        return fit.params

    return call


@functools.lru_cache(maxsize=1)
def large_panel(kind):
    return panel(kind, 10**6)


def ten_times(kind, *_):
    call = ours(*large_panel(kind))
    return lambda: call() is None or None


def within_py(frame, effects):
    """Only taking out the effects is timed."""
    import within

    codes = np.asfortranarray(frame[effects].to_numpy(np.uint32))
    columns = np.asfortranarray(frame[[*FEATURES, "y"]].to_numpy())

    def call():
        left = within.solve_batch(codes, columns)
        return lambda: slopes(np.asarray(left.demeaned))

    return call


def slopes(columns):
    return np.linalg.lstsq(columns[:, :-1], columns[:, -1])[0]


def pyfixest(lsmr, frame, effects):
    import pyfixest

    options = {"vcov": "iid", "copy_data": False, "store_data": False}
    options |= {"demeaner": pyfixest.LsmrDemeaner()} if lsmr else {}

    def call():
        with warnings.catch_warnings(action="ignore"):
            return pyfixest.feols(formula(effects), frame, **options).coef()

    return call


LABELS = {
    "two-way": "worker + year",
    "random": "worker + year + random firm",
    "chain": "worker + year + chained firm",
    "sticky": "worker + year + sticky firm",
}

RACES = [
    Race(
        "panels",
        label,
        functools.partial(panel, kind),
        {
            "linreg_fast": ours,
            "within-py": within_py,
            "pyfixest": functools.partial(pyfixest, kind in ("chain", "sticky")),
            "10 × the size": functools.partial(ten_times, kind),
        },
        tolerance=1e-6,
    )
    for kind, label in LABELS.items()
]

"""Fits with labels, from a pandas frame: effects, categories beside them, text ids, folds, groups.

In each race the second contender is the one to beat, which may be other calls of our own.
"""

import functools
import warnings

import numpy as np
import pandas as pd

import linreg_fast as lf
import races_panels as panels
from race import Race

N_ROWS, N_IDS, N_PERIODS, N_CELLS = 10**6, 300_000, 45, 240


def noise(n_rows, n_features, **labels):
    rng = np.random.default_rng(0)
    features = {f"x{j}": rng.standard_normal(n_rows) for j in range(n_features)}
    y = sum(features.values()) + rng.standard_normal(n_rows)
    drawn = {name: rng.integers(0, count, n_rows) for name, count in labels.items()}
    return (pd.DataFrame({"y": y, **features, **drawn}),)


def ordered(kind, order):
    frame, _ = panels.panel(kind)
    if order == "year":
        frame = frame.sort_values("year", kind="stable")
    elif order == "shuffled":
        frame = frame.sample(frac=1, random_state=0)
    return (frame.reset_index(drop=True).copy(),)


def event_study():
    """Half of the units are treated, from the middle period on."""
    rng, row = np.random.default_rng(0), np.arange(N_ROWS // N_PERIODS * N_PERIODS)
    unit, period = np.divmod(row, N_PERIODS)
    treated = unit % 2
    y = rng.standard_normal(unit[-1] + 1)[unit] + period / 9 + treated * (period > 22)
    y += rng.standard_normal(len(row))
    return (pd.DataFrame({"y": y, "unit": unit, "period": period, "treated": treated}),)


def ours(formula, **options):
    def prepare(frame):
        return lambda: np.append(*_estimates(lf.ols(formula, data=frame, **options)))

    return prepare


def _estimates(fit):
    return fit.params, fit.bse


def fereg(formula, cluster=None):
    def prepare(frame):
        from fereg import feols

        def call():
            with warnings.catch_warnings(action="ignore"):
                fit = feols(formula, frame, vcov={"CRV1": cluster} if cluster else "iid")
            return np.append(fit.coef(), fit.se())

        return call

    return prepare


def against_fereg(label, make_data, formula, cluster=None):
    contenders = {
        "linreg_fast": ours(formula, cluster=cluster),
        "fereg": fereg(formula, cluster),
    }
    return Race("labels", label, make_data, contenders, tolerance=1e-5)


def only_timed(*prepares):
    """For calls whose answers differ from the other contender's by design."""

    def prepare(frame):
        calls = [own(frame) for own in prepares]

        def call():
            for each in calls:
                each()

        return call

    return prepare


def with_text_ids():
    (frame,) = noise(N_ROWS, 5, id=N_IDS)
    return (frame.assign(text=frame["id"].map("customer-{:07}".format).astype("string[pyarrow]")),)


def by_id(use, column):
    model = "y ~ x0 + x1 + x2 + x3 + x4"
    return {
        "clusters": ours(model, cluster=column),
        "effects": ours(f"{model} | {column}"),
        "groups": lambda frame: lambda: lf.ols_by("y ~ x0", data=frame, by=column).params,
    }[use]


def encoded_first(use):
    def prepare(frame):
        import pyarrow as pa

        texts, fit = pa.array(frame["text"]), by_id(use, "id")(frame)
        return lambda: (texts.dictionary_encode(), fit())[1]

    return prepare


def folds(count):
    features = [f"x{j}" for j in range(10)]
    return lambda frame: lambda: lf.ridge(features, "y", data=frame, alpha="cv", cv=count)


def experiment():
    (frame,) = noise(10 * N_ROWS, 0, arm=4, country=12, device=5)
    return (frame.astype(dict.fromkeys(["arm", "country", "device"], "category")),)


def in_duckdb(query):
    def prepare(frame):
        import duckdb

        connection = duckdb.connect()
        connection.register("frame", frame)
        return lambda: np.column_stack(list(connection.sql(query).fetchnumpy().values()))

    return prepare


def groups(n_features):
    features = [f"x{j}" for j in range(n_features)]
    return lambda frame: lambda: lf.ols_by(features, "y", data=frame, by="key").params


FIVE = "y ~ x0 + x1 + x2 + x3 + x4 | worker"
CELLS = "SELECT count(*), sum(y), sum(y * y) FROM frame GROUP BY arm, country, device"
LINES = "SELECT regr_intercept(y, x0), regr_slope(y, x0) FROM frame GROUP BY key ORDER BY key"

by_worker = functools.partial(ordered, "two-way", "worker")

RACES = [
    against_fereg("worker effects", by_worker, FIVE),
    against_fereg("worker + year, sorted by worker", by_worker, f"{FIVE} + year"),
    against_fereg(
        "worker + year, sorted by year",
        functools.partial(ordered, "two-way", "year"),
        f"{FIVE} + year",
    ),
    against_fereg(
        "worker + year, shuffled",
        functools.partial(ordered, "two-way", "shuffled"),
        f"{FIVE} + year",
    ),
    against_fereg(
        "worker + year + random firm",
        functools.partial(ordered, "random", "worker"),
        f"{FIVE} + year + firm",
    ),
    against_fereg(
        "worker + year + sticky firm, one feature, clustered by firm",
        functools.partial(ordered, "sticky", "worker"),
        "y ~ x0 | worker + year + firm",
        "firm",
    ),
    against_fereg(
        f"event study of {N_PERIODS} periods, two effects, clustered",
        event_study,
        "y ~ i(period, treated, ref=22) | unit + period",
        "unit",
    ),
    Race(
        "labels",
        "200 dummies beside 10,000 absorbed levels",
        functools.partial(noise, N_ROWS, 1, c=200, g=10_000),
        {
            "linreg_fast": only_timed(ours("y ~ x0 + C(c) | g")),
            "our fits of each alone": only_timed(ours("y ~ x0 + C(c)"), ours("y ~ x0 | g")),
        },
    ),
    *(
        Race(
            "labels",
            f"{N_IDS:,} text ids as {use}",
            with_text_ids,
            {
                "linreg_fast": by_id(use, "text"),
                "our fit by numbers, plus dictionary_encode": encoded_first(use),
            },
        )
        for use in ("clusters", "effects", "groups")
    ),
    Race(
        "labels",
        "ridge, 50 folds",
        functools.partial(noise, N_ROWS, 10),
        {"linreg_fast": only_timed(folds(50)), "our 5 folds": only_timed(folds(5))},
    ),
    Race(
        "labels",
        f"1e7 rows in {N_CELLS} cells, HC1",
        experiment,
        {
            "linreg_fast": only_timed(ours("y ~ arm * country * device", cov_type="HC1")),
            "DuckDB's GROUP BY alone": only_timed(in_duckdb(CELLS)),
        },
    ),
    Race(
        "labels",
        "10,000 groups, one feature",
        functools.partial(noise, N_ROWS, 1, key=10_000),
        {"linreg_fast": groups(1), "DuckDB's regr_ functions": in_duckdb(LINES)},
    ),
]

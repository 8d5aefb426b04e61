"""Small fits, streams, predictions and the like, each against the line that one would write."""

import functools

import numpy as np
import pandas as pd

import linreg_fast as lf
from linreg_fast._bench import peers
from linreg_fast._bench.peers import OURS, with_ones
from race import Race
from races_many import WINDOW
from races_ols import by_shape, gaussian
from races_sources import FEATURES, columns_of, scratch_folder

SMALL_SHAPES = [(100, 3), (10**3, 10), (10**4, 10), (10**5, 10)]
N_ROWS, CHUNK_ROWS, N_TARGETS = 10**6, 1000, 2000

rows = functools.partial(gaussian, N_ROWS, len(FEATURES))


def chunks(X, y):
    return [(X[k : k + CHUNK_ROWS], y[k : k + CHUNK_ROWS]) for k in range(0, len(y), CHUNK_ROWS)]


def our_stream(X, y):
    stream = chunks(X, y)
    return lambda: lf.ols(iter(stream)).coef


def our_updates(X, y):
    first, *rest = chunks(X, y)

    def call():
        stats = lf.accumulate(*first)
        for chunk in rest:
            stats.update(*chunk)
        return stats.ols().coef

    return call


def numpy_stream(order, X, y):
    stream = [with_ones(*chunk, order=order) for chunk in chunks(X, y)]

    def call():
        gram = sum(A.T @ A for A in stream)
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[1:]

    return call


def fit_and_rows(n_rows):
    X, y = rows()
    return lf.ols(X, y), X[:n_rows]


def numpy_predict(fit, X):
    coef, intercept = np.array(fit.coef), fit.intercept
    return lambda: X @ coef + intercept


def many_targets():
    X, y = gaussian(20_000, 5)
    return X, y[:, None] + np.random.default_rng(1).standard_normal((len(y), N_TARGETS))


def numpy_targets(order, X, Y):
    A, Y = with_ones(X, order=order), np.asarray(Y, order=order)
    return lambda: np.linalg.solve(A.T @ A, A.T @ Y)[1:]


def csv_file():
    """The file, and the slopes of its rows."""
    import pyarrow as pa
    from pyarrow import csv

    (X, y), path = rows(), scratch_folder() / "rows.csv"
    csv.write_csv(pa.table(columns_of(X, y)), path)
    return path, peers.lstsq(X, y)()[1:]


def our_csv(path, _):
    return lambda: lf.ols(FEATURES, "y", data=path, progress=False).coef


def read_csv(path, slopes):
    from pyarrow import csv

    return lambda: slopes if csv.read_csv(path).shape == (N_ROWS, len(FEATURES) + 1) else np.nan


def our_slopes(X, y):
    return lambda: lf.rolling_ols(X, y, window=WINDOW).params[WINDOW - 1 :, 1]


def polars_slopes(X, y):
    import polars as pl

    frame = pl.DataFrame({"x": X.ravel(), "y": y})
    slope = pl.rolling_cov("x", "y", window_size=WINDOW) / pl.col("x").rolling_var(WINDOW)
    return lambda: frame.select(slope).to_series()[WINDOW - 1 :]


def homes(n_rows=10_000):
    """A frame to fit, and a record to predict."""
    rng = np.random.default_rng(0)
    area, age, noise = rng.uniform(1, 100, (3, n_rows))
    town, kind = rng.integers(50, size=n_rows), rng.integers(5, size=n_rows)
    labels = {"town": [f"town {k}" for k in town], "kind": [f"kind {k}" for k in kind]}
    frame = pd.DataFrame({"area": area, "age": age, **labels})
    record = {"area": 85.0, "age": 12.0, "town": "town 7", "kind": "kind 3"}
    return frame.assign(price=3 * area - age + town + kind + noise), record


def our_record(frame, record):
    fit = lf.ols("price ~ area + age + town + kind", data=frame)
    return lambda: fit.predict(record)


def pipeline_record(frame, record):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    dummies = OneHotEncoder(drop="first", sparse_output=False), ["town", "kind"]
    columns = make_column_transformer(dummies, remainder="passthrough")
    model = make_pipeline(columns, LinearRegression()).fit(frame[list(record)], frame["price"])
    row = pd.DataFrame([record])
    return lambda: model.predict(row)


def positive_columns():
    a, b, c, d, noise = np.random.default_rng(0).uniform(1, 10, (5, N_ROWS))
    return ({"a": a, "b": b, "c": c, "d": d, "y": a * b + np.log(c) + noise},)


def our_formula(data):
    formula = "y ~ a + b + np.log(c) + np.log(d) + a:b + c:d"
    return lambda: lf.ols(formula, data=data).coef


def numpy_columns(data):
    """The columns are fitted where they lie, since stacking them would take longer."""
    a, b, c, d, y = data.values()

    def call():
        made = {"a": a, "b": b, "log c": np.log(c), "log d": np.log(d), "ab": a * b, "cd": c * d}
        return lf.ols(list(made), "y", data={**made, "y": y}).coef

    return call


def in_both_orders(name, prepare):
    return {f"{name} / {order}": functools.partial(prepare, order) for order in "CF"}


race = functools.partial(Race, "everyday", memory=False)
PREDICT = {OURS: lambda fit, X: lambda: fit.predict(X), "`X @ coef + intercept`": numpy_predict}

RACES = [
    *by_shape("everyday fits", peers.contenders, SMALL_SHAPES, timing="in a loop"),
    race(
        "A stream of 1,000-row chunks, 1e6 × 10",
        rows,
        {
            OURS: our_stream,
            f"{OURS}, by `update`": our_updates,
            **in_both_orders("NumPy's sum of `A.T @ A`", numpy_stream),
        },
    ),
    race("`predict`, one row of 10", lambda: fit_and_rows(1), PREDICT, timing="in a loop"),
    race("`predict`, 1e6 × 10", lambda: fit_and_rows(N_ROWS), PREDICT),
    race(
        "2,000 targets, 2e4 × 5",
        many_targets,
        {
            OURS: lambda X, Y: lambda: lf.ols(X, Y).coef,
            **in_both_orders("NumPy's normal equations", numpy_targets),
        },
    ),
    race("A CSV of 1e6 × 11 floats", csv_file, {OURS: our_csv, "`read_csv` alone": read_csv}),
    race(
        "Rolling slope of one feature, 1e6 rows",
        functools.partial(gaussian, N_ROWS, 1),
        {OURS: our_slopes, "Polars' `rolling_cov` over `rolling_var`": polars_slopes},
    ),
    race(
        "`predict`, one record with two categories",
        homes,
        {OURS: our_record, "a scikit-learn pipeline": pipeline_record},
        timing="in a loop",
    ),
    race(
        "A formula with products and logarithms, 1e6 rows",
        positive_columns,
        {OURS: our_formula, "NumPy's columns, then our fit": numpy_columns},
    ),
]

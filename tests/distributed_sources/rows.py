"""The rows that every source is tested on, and how two fits are compared."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS = 600
FEATURES = ["a", "b"]


def make_rows():
    """``gappy`` and ``region`` lack some values. The shop that sorts first comes last."""
    rng = np.random.default_rng(0)
    i = np.arange(N_ROWS)
    a, b = 1000 + rng.normal(size=N_ROWS), rng.integers(-9, 9, N_ROWS)
    shop = np.where(i < N_ROWS - 20, rng.choice(["north", "west", "east"], N_ROWS), "central")
    noise = rng.normal(size=N_ROWS) * (1 + abs(b) / 3)
    return pd.DataFrame(
        {
            "y": 2 * a - b + 3 * (shop == "west") + noise,
            "a": a,
            "b": b,
            "gappy": np.where(i % 17 == 3, np.nan, rng.normal(size=N_ROWS)),
            "w": i % 4,
            "shop": shop,
            "region": [None if k % 50 == 7 else f"r{k % 11}" for k in i],
            "firm": rng.integers(0, 25, N_ROWS),
            "fold": i % 3,
        }
    )


def assert_close(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def assert_same_fit(found, expected):
    assert found.names == expected.names
    assert (found.nobs, found.n_dropped) == (expected.nobs, expected.n_dropped)
    assert_close(found.params, expected.params)
    assert_close(found.bse, expected.bse)


def collected(frame, name="prediction"):
    """A column of a Spark DataFrame, with NaN for null."""
    return np.array([row[0] for row in frame.select(name).collect()], float)


def run_guide(section):
    """Run the examples in one section of the clusters page, and return their variables."""
    page = (Path(__file__).parents[2] / "docs" / "dask-and-spark.md").read_text()
    (text,) = [part for part in page.split("\n## ") if part.startswith(section)]
    variables = {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, variables)
    return variables

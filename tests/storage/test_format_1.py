"""Files written by version 0.1.0, which every later version must open. Never regenerate them.

Each was saved from ``accumulate_like(name, FIRST)``.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import linreg_fast as lf

FOLDER = Path(__file__).with_name("format_1")


def rows(i, levels):
    """Integer arithmetic gives the same rows everywhere, as no random generator promises to."""
    a, b, g = 1 + i * 37 % 101 / 8, i * i % 29 - 14.0, np.array(levels)[i % len(levels)]
    y = 3 + 2 * a - b / 4 + (g == "q") * a + i * 53 % 17 / 4
    return {"a": a, "größe": np.where(i == 7, np.nan, b), "g": g, "y": y, "w": 0.5 + i % 4}


FIRST = rows(np.arange(60), ["p", "q", "r"])
LATER = rows(np.arange(60, 100), ["q", "new"])  # "new" sorts first, so it becomes the reference


def accumulate_like(name, data):
    if name == "weighted":
        return lf.accumulate(["a", "größe"], "y", data=data, weights="w", missing="drop")
    return lf.accumulate("y ~ C(g) + np.log(a) + a:C(g)", data=data)


def design(name, data):
    """The model's columns by name, and the rows' weights."""
    a, b, g = data["a"], data["größe"], data["g"]
    columns = {"Intercept": np.ones(len(a))}
    if name == "weighted":
        return columns | {"a": a, "größe": np.nan_to_num(b)}, data["w"] * ~np.isnan(b)
    levels = sorted(set(g))
    columns |= {f"C(g)[T.{level}]": g == level for level in levels[1:]}
    columns |= {"np.log(a)": np.log(a)} | {f"a:C(g)[{level}]": a * (g == level) for level in levels}
    return columns, np.ones(len(a))


def assert_fits(fit, name, data):
    columns, weights = design(name, data)
    X, n = np.column_stack(list(columns.values())), np.count_nonzero(weights)
    inverse = np.linalg.pinv(X * np.sqrt(weights)[:, None])
    params = inverse @ (data["y"] * np.sqrt(weights))
    scale = weights @ (data["y"] - X @ params) ** 2 / (n - len(params))
    assert (list(fit.names), fit.nobs) == (list(columns), n)
    assert fit.n_dropped == len(weights) - n
    np.testing.assert_allclose(fit.params, params, rtol=1e-10)
    np.testing.assert_allclose(fit.bse, np.sqrt(scale * (inverse**2).sum(axis=1)), rtol=1e-10)
    last = {column: values[-9:] for column, values in data.items()}
    np.testing.assert_allclose(fit.predict(last), X[-9:] @ params, rtol=1e-10)


@pytest.fixture(params=["weighted", "formula"])
def name(request):
    return request.param


def test_the_fixtures_are_of_format_1(name):
    with np.load(FOLDER / f"{name}.npz") as archive:
        assert json.loads(archive["header"].tobytes())["version"] == 1


def test_an_old_file_gives_the_fit_of_its_rows(name):
    assert_fits(lf.SufficientStats.load(FOLDER / f"{name}.npz").ols(), name, FIRST)


@pytest.mark.parametrize("how", ["update", "merge"])
def test_an_old_file_takes_new_rows(name, how):
    stats = lf.SufficientStats.load(FOLDER / f"{name}.npz")
    stats = stats.update(data=LATER) if how == "update" else stats + accumulate_like(name, LATER)
    both = {column: np.concatenate([FIRST[column], LATER[column]]) for column in FIRST}
    assert_fits(stats.ols(), name, both)

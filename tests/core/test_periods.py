"""A period is the time at which it starts, wherever it is read from."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf


def quarters(freq="Q"):
    periods = pd.PeriodIndex(["2020Q1", "2020Q1", "2020Q2", "2020Q2"], freq=freq)
    return pd.DataFrame({"p": periods, "y": [1, 3, 10, 12]})


@pytest.fixture(params=["Q", "Q-MAR"])
def sources(request, tmp_path):
    frame, path = quarters(request.param), tmp_path / "rows.parquet"
    frame.to_parquet(path)
    return {
        "frame": frame,
        "objects": frame.astype({"p": object}),
        "categorical": frame.astype({"p": "category"}),
        "lists": frame.to_dict("list"),
        "records": frame.to_dict("records"),
        "path": path,
        "arrow": pa.table(frame),
        "scan": pl.scan_parquet(path),
    }


@pytest.mark.parametrize("formula", ["y ~ 1 | p", "y ~ C(p)"])
def test_a_fit_knows_its_periods_from_any_source(sources, formula):
    for own in sources.values():
        fit = lf.ols(formula, data=own)
        assert_allclose(fit.predict(sources["records"][0], unseen="mean"), [2])
        for data in sources.values():
            assert_allclose(fit.predict(data=data, unseen="mean"), [2, 2, 11, 11])


@pytest.mark.parametrize("formula", ["y ~ 1 | p", "y ~ C(p)"])
def test_statistics_of_periods_from_any_source_add_up(sources, formula):
    fit = sum(lf.accumulate(formula, data=data) for data in sources.values()).ols()
    assert fit.nobs - fit.df_resid == 2


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("i(p, ref='2020Q2')", -9),
        ("C(p, Treatment('2020Q2'))", -9),
        ("C(p, levels=['2020Q2', '2020Q1'])", -9),
    ],
)
def test_a_formula_names_a_period_as_it_prints(sources, term, slope):
    for data in *sources.values(), iter([sources["frame"]]), sources["frame"].astype({"p": str}):
        assert_allclose(lf.ols(f"y ~ {term}", data=data).coef, [slope])


def test_periods_are_compared_with_a_period_or_a_date():
    for text in "2021Q1", "2020-04-01":
        data = quarters().assign(p=quarters()["p"].dt.asfreq("Q-MAR"))
        assert_allclose(lf.ols(f"y ~ I(p >= '{text}')", data=data).coef, [9])


@pytest.mark.parametrize("freq", ["Y", "Y-JUN", "M", "D", "h"])
def test_a_period_of_any_length_can_be_the_reference(freq):
    data = quarters().assign(p=pd.period_range("2020-03-01", periods=2, freq=freq).repeat(2))
    assert_allclose(lf.ols(f"y ~ i(p, ref='{data['p'][3]}')", data=data).coef, [-9])


def test_effects_and_groups_are_looked_up_by_period(sources):
    period = sources["frame"]["p"][2]
    for data in sources.values():
        assert lf.ols("y ~ 1 | p", data=data).effects[period] == 11
        assert_allclose(lf.ols_by("y ~ 1", data=data, by="p")[period].params, [11])


@pytest.mark.parametrize("formula", ["y ~ 1 | p", "y ~ C(p)"])
def test_a_period_finds_the_text_that_it_prints_as(sources, formula):
    fit = lf.ols(formula, data=sources["frame"].astype({"p": str}))
    for data in sources.values():
        assert_allclose(fit.predict(data=data), [2, 2, 11, 11])


def test_periods_as_a_feature_are_seconds_from_any_source(sources):
    expected = lf.ols("y ~ p", data=quarters().assign(p=sources["frame"]["p"].dt.start_time))
    for name in sources.keys() - {"categorical"}:
        assert_allclose(lf.ols("y ~ p", data=sources[name]).params, expected.params)


def test_a_missing_period_is_missing(tmp_path):
    frame = pd.concat([quarters(), quarters()[:1].shift(1).assign(y=99)])
    frame.to_parquet(path := tmp_path / "rows.parquet", index=False)
    for data in frame, frame.astype({"p": object}), path, pl.scan_parquet(path):
        for formula in "y ~ 1 | p", "y ~ p":
            assert lf.ols(formula, data=data, missing="drop").n_dropped == 1


def test_periods_are_read_before_pandas_has_told_arrow_of_them(tmp_path):
    quarters().to_parquet(path := tmp_path / "rows.parquet")
    # By hand, since pyarrow 23 cannot convert a categorical of periods.
    table = pa.table(quarters())
    labels = pa.DictionaryArray.from_arrays([0, 0, 1, 1], table["p"].chunk(0)[1:3])
    table = pa.table({"p": labels, "y": table["y"]})
    with pa.ipc.new_file(coded := tmp_path / "coded.feather", table.schema) as file:
        file.write(table)
    script = (
        "import sys, linreg_fast as lf, pyarrow.dataset as ds, pyarrow.parquet as pq\n"
        "path = sys.argv[1]\n"
        "for data in path, pq.read_table(path), ds.dataset(sys.argv[2], format='feather'):\n"
        "    print(*lf.ols_by('y ~ 1', data=data, by='p').keys.astype('M8[D]'))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, path, coded], text=True)
    assert output.split() == 3 * ["2020-01-01", "2020-04-01"]


def test_periods_given_as_an_array_find_their_group():
    labels = quarters()["p"]
    fits = lf.ols_by(np.arange(4), [1, 3, 10, 12], by=labels)
    assert_allclose(fits.predict(np.arange(4), by=list(labels)), [1, 3, 10, 12])

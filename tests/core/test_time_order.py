"""What ``time=`` may hold, and the order that it then has."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf

i = np.arange(60)
ROWS = pd.DataFrame({"x": 7.0 * i % 11, "y": i * i % 7 + i // 10, "t": i // 10})
MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun"]


def errors(data):
    return lf.ols("y ~ x", data=data, cov_type="DK", time="t", maxlags=2).bse


def ranked(categories):
    return ROWS.assign(t=pd.Categorical.from_codes(ROWS["t"], categories, ordered=True))


@pytest.mark.parametrize("spelling", ["2020-0{}", "2020-01-0{}", "2020-01-01T0{}:00+02:00"])
def test_iso_text_is_a_time(spelling, tmp_path):
    frame = ROWS.assign(t=[spelling.format(t + 1) for t in ROWS["t"]])
    shuffled = frame.sample(frac=1, random_state=0)
    shuffled.to_csv(path := tmp_path / "rows.csv", index=False)
    for data in shuffled, path, shuffled.to_dict("list"), shuffled.astype({"t": "category"}):
        assert_allclose(errors(data), errors(ROWS))


@pytest.mark.parametrize("categories", [MONTHS, [10, 11, 12, 1, 2, 3]])
def test_an_ordered_categorical_has_its_own_order(categories):
    frame = ranked(categories).sample(frac=1, random_state=0)
    enum = pl.Series(frame["t"].astype(str).tolist(), dtype=pl.Enum(list(map(str, categories))))
    polars = pl.DataFrame({"x": frame["x"].to_numpy(), "y": frame["y"].to_numpy(), "t": enum})
    for data in frame, [frame[:7], frame[7:]], pa.table(frame), polars:
        assert_allclose(errors(data), errors(ROWS))
    direct = lf.ols(frame["x"], frame["y"], cov_type="DK", time=frame["t"], maxlags=2)
    assert_allclose(direct.bse, errors(ROWS))


def test_a_window_over_an_ordered_categorical_counts_categories():
    fits = [lf.rolling_ols("y ~ x", data=d, time="t", window=2.0) for d in (ranked(MONTHS), ROWS)]
    assert_allclose(fits[0].params, fits[1].params)


def test_chunks_may_list_only_their_own_times_if_those_sort():
    frame = ranked([f"2020-0{k}" for k in range(1, 7)])
    chunks = [c.assign(t=c["t"].cat.remove_unused_categories()) for c in (frame[:30], frame[30:])]
    assert_allclose(errors(chunks), errors(ROWS))


def test_chunks_with_other_categories_are_refused():
    frame = ranked([10, 11, 12, 1, 2, 3])
    later = frame[30:].assign(t=frame["t"][30:].cat.remove_unused_categories())
    for chunks in [frame[:30], later], [frame[:30], ROWS[30:]]:
        with pytest.raises(lf.DataError, match="'time=' holds the categories '10', '11'"):
            errors(chunks)
        with pytest.raises(lf.DataError, match="'time=' holds the categories '10', '11'"):
            lf.rolling_ols("y ~ x", data=chunks, time="t", window=2.0)


@pytest.mark.parametrize("dtype", [str, "category"])
def test_other_text_has_no_order(dtype):
    frame = ranked(MONTHS).astype({"t": str}).astype({"t": dtype})
    with pytest.raises(lf.DataError, match=r"time holds '(Jan|Apr)'.* or an ordered categorical"):
        errors(frame)

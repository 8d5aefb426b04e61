"""Labels that are times with a zone."""

import datetime
from zoneinfo import ZoneInfo

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import linreg_fast as lf
from catalogue import a, i, y

TOKYO = ZoneInfo("Asia/Tokyo")
DAYS = [datetime.datetime(2024, 3, day, tzinfo=TOKYO) for day in (1, 2, 3)]
TIMES = [DAYS[k // 20] for k in i]
NINE_HOURS = datetime.timezone(datetime.timedelta(hours=9))

COLUMNS = {
    "list": TIMES,
    "masked": np.ma.MaskedArray(TIMES, i == 5),
    "pandas": pd.Series(TIMES),
    "objects": pd.Series(TIMES, dtype=object),
    "categories": pd.Series(TIMES, dtype="category"),
    "dateutil": pd.Series(TIMES).dt.tz_convert(dateutil.tz.gettz("Asia/Tokyo")),
    "offset": pd.Series(TIMES).dt.tz_convert(NINE_HOURS),
    "polars": pl.Series(TIMES),
    "arrow": pa.array(TIMES, mask=i == 5),
    "dictionary": pa.array(TIMES).dictionary_encode(),
}


def spelled(times):
    return [time.isoformat() for time in times]


def effects(labels):
    return lf.ols(a, y, absorb=labels, missing="drop").effects


@pytest.mark.parametrize("kind", COLUMNS)
def test_effects_are_keyed_by_times_in_their_zone(kind):
    found = effects(COLUMNS[kind])
    assert spelled(found) == spelled(DAYS)
    assert found[DAYS[1]] == found[pd.Timestamp(DAYS[1])]


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_group_is_found_by_any_spelling_of_its_time(kind):
    fits = lf.ols_by(a, y, by=COLUMNS[kind], missing="drop")
    for key in (
        *(DAYS[1], pd.Timestamp(DAYS[1]).tz_convert("UTC"), "2024-03-02T00:00+09:00"),
        *("2024-03-02", datetime.date(2024, 3, 2), np.datetime64("2024-03-01T15:00")),
    ):
        assert np.allclose(fits[key].params, fits.params[1])
    assert "2024-03-01T15:00" not in fits


def test_the_hour_that_repeats_is_two_labels():
    first = datetime.datetime(2024, 11, 3, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    both = [first, first.replace(fold=1)]
    assert spelled(effects(both * 30)) == spelled(both)


def test_the_last_second_of_the_year_9999_keeps_its_zone():
    last = datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=ZoneInfo("America/New_York"))
    assert spelled(effects([last] * 60)) == [last.isoformat()]


def test_chunks_share_their_labels_across_units_and_zones():
    def keys(*types):
        chunks = [pa.table({"a": a, "y": y, "t": pa.array(TIMES, type)}) for type in types]
        return spelled(lf.ols("a", "y", data=chunks, absorb="t").effects)

    assert keys(pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("ns", "Asia/Tokyo")) == spelled(DAYS)
    in_utc = spelled(day.astimezone(datetime.UTC) for day in DAYS)
    assert keys(pa.timestamp("s", "Asia/Tokyo"), pa.timestamp("s", "-05:00")) == in_utc


@pytest.mark.parametrize("kind", COLUMNS)
def test_groups_and_windows_give_their_times_back_in_the_zone(kind):
    times = COLUMNS[kind]
    fits = lf.ols_by(a, y, by=times, missing="drop")
    windows = lf.rolling_ols(a, y, window="2D", time=times, by=times, missing="drop")
    for days in fits.keys, fits.to_frame().index, windows.time[::20], windows.by[0][::20]:
        assert list(days) == DAYS
        assert {day.utcoffset() for day in days} == {datetime.timedelta(hours=9)}

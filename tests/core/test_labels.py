"""Which labels are missing, which are equal, and how they come back."""

import datetime
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import linreg_fast as lf
from catalogue import a, i, y
from linreg_fast._native.labels.numbering import IntIndex


def cycled(*labels):
    return [labels[k % len(labels)] for k in i]


def in_chunks(*columns):
    return [{"a": a, "y": y, "g": column} for column in columns]


@pytest.mark.parametrize("labels", [tuple(cycled("p", "q", np.nan)), cycled(b"p", b"q", np.nan)])
def test_nan_among_text_is_missing(labels):
    assert lf.ols(a, y, cluster=labels, missing="drop").n_dropped == 20


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
@pytest.mark.parametrize("gap", [None, np.nan])
def test_the_gaps_of_numpy_s_strings_are_missing_and_empty_text_is_not(gap):
    labels = np.array(cycled("p", "", gap), np.dtypes.StringDType(na_object=gap))
    assert lf.ols(a, y, cluster=labels, missing="drop").n_dropped == 20
    with pytest.raises(lf.DataError, match=r"missing value .* row 2"):
        lf.ols_by(a, y, by=labels)


@pytest.mark.parametrize("kind", [list, tuple])
@pytest.mark.parametrize(
    ("first", "third"), [(2**60, np.nan), (2**60, 0.5), (2**63, -1), (np.uint64(2**60), np.int8(1))]
)
def test_long_integers_stay_apart_whatever_is_listed_beside_them(kind, first, third):
    fits = lf.ols_by(a, y, by=kind(cycled(first, int(first) + 1, third)), missing="drop")
    assert fits.keys.tolist()[-2:] == [int(first), int(first) + 1]


def test_long_integers_stay_apart_over_chunks_of_several_dtypes():
    long = 2**60 + i % 2
    chunks = in_chunks(long, long.astype("u8"), cycled(2**60, 2**60 + 1, np.nan), np.full(60, 0.5))
    fits = lf.ols_by("a", "y", by="g", data=chunks, missing="drop")
    assert (fits.keys.tolist(), fits.nobs.tolist()) == ([0.5, 2**60, 2**60 + 1], [60, 80, 80])


@pytest.mark.parametrize("time", ["2024-03-01T12:30", "2024-03-01T12:30:00.000000001"])
def test_the_year_9999_stays_itself_beside_nanoseconds(time):
    early, late = np.datetime64(time, "ns"), np.datetime64("9999-12-31")
    for fits in (
        lf.ols_by("a", "y", by="g", data=in_chunks(np.full(60, late), np.full(60, early))),
        lf.ols_by("a", "y", by="g", data=in_chunks(np.full(60, early), np.full(60, late))),
        lf.ols_by(a, y, by=cycled(late, early)),
    ):
        assert [np.datetime_as_string(key, "auto") for key in fits.keys] == [time, "9999-12-31"]
        assert all(key in fits for key in (early, late, time, datetime.date(9999, 12, 31)))


def test_dates_and_datetimes_in_one_list_are_sorted_together():
    keys = [datetime.datetime(2024, 3, 1, 12), datetime.date(9999, 12, 31)]
    assert lf.ols_by(a, y, by=cycled(*keys[::-1])).keys.tolist() == keys


def test_a_time_of_day_is_not_taken_for_its_date():
    fits = lf.ols_by(a, y, by=np.datetime64("2024-03-01") + (i % 2).astype("m8[D]"))
    assert "2024-03-01T00:00" in fits
    assert "2024-03-01T12:00" not in fits


@pytest.mark.parametrize("key", [7, 7.0, np.uint64(7), "7"])
def test_a_lookup_does_not_go_through_all_the_keys(key):
    by = np.arange(50_000)
    fits = lf.ols_by(by % 7, by % 11, by=by)
    assert (key in fits) == (key != "7")
    peaks = []
    for _ in range(3):  # threads that other tests left may take memory meanwhile
        tracemalloc.start()
        assert (key in fits) == (key != "7")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert min(peaks) < 50_000


@given(st.lists(st.tuples(st.integers(0, 62), st.integers(0, 300), st.booleans()), max_size=12))
def test_whole_numbers_are_numbered_in_order_however_close_they_lie(chunks):
    rng, index, expected = np.random.default_rng(0), IntIndex(), {}
    for bits, n, add in chunks:
        keys = rng.integers(-(2**bits), 2**bits, n) * rng.choice([1, 2, 0])
        keys[: bits == 62] = np.iinfo(np.int64).max if add else np.iinfo(np.int64).min
        find = (
            (lambda k: expected.setdefault(k, len(expected)))
            if add
            else (lambda k: expected.get(k, -1))
        )
        assert index.encode(keys, add).tolist() == list(map(find, keys.tolist()))
    assert index.keys.tolist() == list(expected)

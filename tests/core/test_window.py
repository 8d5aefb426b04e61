import datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import a, i, y

DECADES = np.datetime64("1500-01-01") + (4000 * i).astype("m8[D]")
DAYS = 215_500  # 590 years, which nanoseconds cannot count


@pytest.mark.parametrize("name", ["window", "halflife"])
@pytest.mark.parametrize(
    "length", [datetime.timedelta(DAYS), np.timedelta64(DAYS, "D"), f"{DAYS}D"]
)
def test_a_length_may_be_centuries(name, length):
    found = lf.rolling_ols(a, y, time=DECADES, **{name: length})
    expected = lf.rolling_ols(a, y, time=4000 * i, **{name: float(DAYS)})
    assert_allclose(found.params, expected.params)


def test_a_window_that_the_times_cannot_measure_is_refused():
    with pytest.raises(ValueError, match="longer than times of datetime64"):
        lf.rolling_ols(a, y, time=i.astype("M8[ns]"), window=datetime.timedelta(DAYS))


def test_a_late_date_after_nanoseconds_does_not_wrap_around():
    times = i.astype("M8[ns]"), np.datetime64("2600-01-01") + i.astype("m8[D]")
    with pytest.raises(lf.DataError, match="cannot hold"):
        lf.rolling_ols("a", "y", data=[{"a": a, "y": y, "t": t} for t in times], time="t")

"""Dates that nanoseconds cannot reach, beside times that are in nanoseconds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import linreg_fast as lf

NEAR = np.array(["2024-01-01", "2024-01-02T00:00:00.000000001", "1700-01-01"], "M8[ns]")
FAR = np.array(["9999-12-31", "2024-01-02", "1000-01-01"], "M8[D]")
DATA = {"near": NEAR, "far": FAR, "late": np.full(3, "2200-01-01", "M8[ns]"), "y": [1, 2, 4]}


def values_of(expression):
    rows = ({name: own[k : k + 1] for name, own in DATA.items()} for k in range(3))
    return [lf.accumulate(f"y ~ I(1 * ({expression}))", data=row).sum_x[0] for row in rows]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("near < '9999-12-31'", [1, 1, 1]),
        ("near > '1000-01-01'", [1, 1, 1]),
        ("near > far", [0, 1, 1]),
        ("far >= '2024-01-02T00:00:00.000000001'", [1, 0, 0]),
        ("near.isin(['9999-12-31', '2024-01-01'])", [1, 0, 0]),
    ],
)
def test_they_are_compared_as_they_are(condition, expected):
    assert values_of(condition) == expected
    assert lf.accumulate(f"y ~ I(1 * ({condition}))", data=DATA).sum_x == sum(expected)


def test_their_difference_is_in_seconds():
    assert_allclose(values_of("far - near"), [2913173 * 86400, -1e-9, -255670 * 86400], rtol=1e-15)
    assert values_of("late - near")[2] == 182621 * 86400


def test_a_list_of_them_keeps_each():
    listed = [NEAR[0], FAR[0], NEAR[2]]
    same = np.array([time.astype("M8[D]") for time in listed])
    assert_allclose(lf.ols(listed, DATA["y"]).params, lf.ols(same, DATA["y"]).params)
    assert_array_equal(lf.ols_by(DATA["y"], DATA["y"], by=listed).keys, np.sort(same))


def test_windows_in_nanoseconds_refuse_a_far_date():
    chunks = [{"t": times, "y": [1]} for times in (NEAR[:1], FAR[:1])]
    with pytest.raises(lf.DataError, match="cannot hold"):
        lf.rolling_ols("y ~ 1", data=chunks, time="t", window="3D")

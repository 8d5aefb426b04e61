"""A date without an offset is in the zone of its column, and then stays that instant."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf

FORMULA = "y ~ I(t >= '2024-03-01')"
RELEASED = Path(__file__).with_name("version_0_1")


def hours(zone="Asia/Tokyo", start="2024-02-29"):
    """Two days, with y = 10 on the second."""
    times = pd.date_range(start, periods=48, freq="h", tz=zone, unit="us")
    return pd.DataFrame({"t": times, "y": np.repeat([0.0, 10], 24), "g": np.arange(48) % 2})


def in_zone(frame, zone):
    return frame.assign(t=frame["t"].dt.tz_convert(zone))


@pytest.mark.parametrize(
    "term",
    [
        "I(t >= '2024-03-01')",
        "I('2024-02-29 23:00' < t)",
        "np.less_equal('2024-03', t)",
        "np.where(t < '2024-03-01T00', 0, 1)",
        "I(t >= np.where(g > 0, '2024-03-01 01:00', '2024-03-01'))",
        "np.where(np.where(t < '2024-03-01', 0, 1) > center(0 * g), 1, 0)",
    ],
)
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", "-03:30", "UTC", None])
def test_a_comparison_is_in_local_time(term, zone):
    assert_allclose(lf.ols(f"y ~ {term}", data=hours(zone)).params, [0, 10], atol=1e-12)


@pytest.mark.parametrize(
    "term",
    [
        "I(t == '2024-03-01')",
        "I(t.isin(['2024-03-01', '2025-01-01']))",
        "C(t, Treatment('2024-02-29'))",
        "C(t, levels=['2024-02-29', '2024-03-01'])",
        "C(t, Treatment('2024-02-29'), levels=['2024-03-01T00:00+09:00', '2024-02-29'])",
    ],
)
def test_equality_and_levels_are_in_local_time(term, tmp_path):
    midnights = hours().iloc[[0, 24, 0, 24]]
    lf.accumulate(f"y ~ {term}", data=midnights).save(tmp_path / "stats")
    fit = lf.SufficientStats.load(tmp_path / "stats").ols()
    assert_allclose(fit.params, [0, 10], atol=1e-12)
    assert_allclose(fit.predict(in_zone(midnights, "UTC")), midnights["y"], atol=1e-12)


def sources(frame, folder):
    frame.to_parquet(folder / "rows.parquet")
    untyped = {"t": [None], "y": [1.0], "g": [0]}
    return [
        *(frame, pl.from_pandas(frame), pl.from_pandas(frame).lazy(), pa.table(frame)),
        *(folder / "rows.parquet", frame.to_dict("list"), [untyped, frame[:5], frame[5:]]),
    ]


def test_every_source_tells_its_zone(tmp_path):
    frame = hours()
    streams = iter([frame[:5], frame[5:]]), iter(sources(frame, tmp_path)[-1])
    retyped = (frame.astype({"t": dtype}) for dtype in ("category", object))
    for data in *sources(frame, tmp_path), *streams, *retyped:
        assert_allclose(lf.ols(FORMULA, data=data, missing="drop").params, [0, 10], atol=1e-12)


@pytest.mark.parametrize("source", [list, iter])
def test_groups_windows_and_effects_are_in_local_time(source):
    chunks = [hours()[:30], hours()[30:]]
    assert_allclose(lf.ols_by(FORMULA, data=source(chunks), by="g").params[:, 1], 10)
    assert_allclose(lf.rolling_ols(FORMULA, data=source(chunks), time="t").params[-1, 1], 10)
    fit = lf.ols(FORMULA, data=source(chunks), absorb="g")
    assert_allclose(fit.predict(in_zone(hours(), "UTC")), hours()["y"], atol=1e-12)


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York", None])
def test_the_same_instants_get_the_same_predictions(zone, tmp_path):
    fit, frame = lf.ols(FORMULA, data=hours(), cov_type="HC1"), in_zone(hours(), zone)
    frame.to_csv(tmp_path / "rows.csv")
    for data in *sources(frame, tmp_path)[:-1], tmp_path / "rows.csv":
        assert_allclose(fit.predict(data=data), frame["y"], atol=1e-12)


def test_statistics_keep_their_instant(tmp_path):
    tokyo, later = lf.accumulate(FORMULA, data=hours()[:9]), in_zone(hours()[9:], "Europe/Paris")
    with pytest.raises(lf.DataError, match="different time zone in each; state their offset"):
        tokyo + lf.accumulate(FORMULA, data=later)
    seoul = lf.accumulate(FORMULA, data=in_zone(later, "Asia/Seoul"))
    assert_allclose((tokyo + seoul).ols().coef, 10)
    assert_allclose(tokyo.update(FORMULA, data=later).ols().coef, 10)


@pytest.mark.parametrize("term", ["I(t >= '2024-03-01')", "C(t, levels=['2024-02-29', '2024-03'])"])
def test_statistics_without_rows_have_no_zone_yet(term, tmp_path):
    formula, rows = f"y ~ {term}", hours().iloc[[0, 24]]
    lf.accumulate(formula, data={"t": [], "y": []}).save(tmp_path / "empty")
    empty, full = lf.SufficientStats.load(tmp_path / "empty"), lf.accumulate(formula, data=rows)
    for stats in empty + full, full + empty, empty.update(data=rows):
        assert_allclose(stats.ols().predict(in_zone(rows, "UTC")), [0, 10], atol=1e-12)


@pytest.mark.parametrize("time", ["2024-03-31 02:30", "2024-10-27 02:30"])
def test_a_time_that_the_clocks_skip_or_repeat_needs_its_offset(time):
    frame = hours("Europe/Paris", time[:10])
    with pytest.raises(lf.DataError, match="Europe/Paris skip or repeat that time; state the"):
        lf.ols(f"y ~ I(t > '{time}')", data=frame)
    assert lf.ols(f"y ~ I(t > '{time}+01:00')", data=frame).rank == 2


def test_a_column_in_two_zones_needs_the_offset():
    chunks = [hours()[:9], in_zone(hours()[9:], "UTC")]
    objects = {"t": [t for chunk in chunks for t in chunk["t"]], "y": hours()["y"].to_numpy()}
    for data in chunks, iter(chunks), objects:
        with pytest.raises(lf.DataError, match=r"(Asia/Tokyo and UTC|different offsets); state"):
            lf.ols(FORMULA, data=data)
    assert_allclose(lf.ols("y ~ I(t >= '2024-03-01T00:00+09:00')", data=chunks).coef, 10)


def test_python_times_with_an_offset_are_local():
    zone = datetime.timezone(datetime.timedelta(hours=-5))
    times = [datetime.datetime(2024, *day, tzinfo=zone) for day in [(2, 29, 23), (3, 1, 0)]]
    assert_allclose(lf.ols(FORMULA, data={"t": times, "y": [0, 10]}).coef, 10)


def test_what_version_0_1_stored_stays_in_utc():
    """Both files hold FORMULA on hours(). Never regenerate them."""
    frame = hours()
    expected = lf.ols("y ~ I(t >= '2024-03-01T00:00Z')", data=frame)
    fit = pickle.loads((RELEASED / "tokyo.pickle").read_bytes())
    stats = lf.SufficientStats.load(RELEASED / "tokyo.npz")
    with pytest.raises(lf.DataError, match="different time zone"):
        stats + lf.accumulate(FORMULA, data=frame)
    for old in fit, stats.ols(), stats.update(FORMULA, data=frame).ols():
        assert_allclose(old.predict(frame), expected.predict(frame))

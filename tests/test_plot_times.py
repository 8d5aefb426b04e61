"""Axes of dates, times and durations."""

import datetime

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import e, i
from linreg_fast import plot

DAYS = np.datetime64("2020-01-01") + (6 * i).astype("m8[D]")
ROWS = pd.DataFrame({"date": DAYS, "wait": (30 * i).astype("m8[m]"), "x": i + e, "e": e})
ROWS["at"] = pd.date_range("2024-03-01 09:00", periods=60, freq="5min", tz="Asia/Tokyo")


def new():
    return Figure().subplots()


def ticks(axis):
    axis.figure.draw_without_rendering()
    return {label.get_text() for label in axis.get_ticklabels()}


def drawn(plotter, formula, data=ROWS, **options):
    return plotter(lf.ols(formula, data=data), data=data, ax=new(), **options)


@pytest.mark.parametrize(
    "draw",
    [
        lambda: drawn(plot.fit, "x ~ date"),
        lambda: drawn(plot.fit, "x ~ poly(date, 2)"),
        lambda: drawn(plot.fit, "x ~ e + date", feature="date"),
        lambda: drawn(plot.fit, "x ~ `the day`", ROWS.rename(columns={"date": "the day"})),
        lambda: plot.fit(lf.ols(DAYS, e), DAYS, e, new()),
    ],
)
def test_a_date_is_drawn_where_matplotlib_would_draw_it(draw):
    ax = draw()
    assert {"Mar", "Nov"} <= ticks(ax.xaxis)
    assert_allclose(ax.collections[0].get_offsets()[:, 0], dates.date2num(DAYS))
    assert_allclose(ax.lines[0].get_xdata()[[0, -1]], dates.date2num(DAYS[[0, -1]]))
    assert 18000 < ax.get_xlim()[0] < ax.get_xlim()[1] < 19000


@pytest.mark.filterwarnings("error")
def test_any_range_gets_ticks_even_in_a_small_figure():
    ax = plot.fit(lf.ols(DAYS, e), DAYS, e, Figure((2, 2)).subplots())
    for days in [*np.geomspace(1e-4, 1e5, 200), 90]:
        ax.set_xlim(18000, 18000 + days)
        assert len(ax.get_xticks()) > 1


def test_a_density_is_drawn_along_dates():
    days = np.datetime64("2020-01-01") + (np.arange(9000) % 360).astype("m8[D]")
    noise = np.random.default_rng(0).standard_normal(9000)
    ax = plot.fit(lf.ols(days, noise), days, noise, new())
    assert_allclose(ax.dataLim.intervalx, dates.date2num(days[[0, -1]]), atol=3)


def test_a_target_of_dates_has_residuals_that_are_durations():
    assert "Mar" in ticks(drawn(plot.fit, "date ~ x").yaxis)
    ax = drawn(plot.fit, "date ~ x + wait:e")
    assert "Mar" in ticks(ax.xaxis) & ticks(ax.yaxis)
    ax = drawn(plot.residuals, "date ~ x")
    assert "Mar" in ticks(ax.xaxis)
    assert "0 d" in ticks(ax.yaxis) & ticks(drawn(plot.qq, "date ~ x").yaxis)


def test_durations_take_the_unit_that_suits_the_view():
    ax = drawn(plot.fit, "x ~ wait")
    assert {"0 h", "10 h"} <= ticks(ax.xaxis)
    ax.set_xlim(0, 600)
    assert {"0 min", "10 min"} <= ticks(ax.xaxis)
    fits = lf.rolling_ols("x ~ e", data=ROWS, window=9, time="wait")
    assert "10 h" in ticks(plot.rolling(fits, ax=new()).xaxis)
    fit = lf.ols("x ~ i(wait)", data=ROWS.assign(wait=(i % 5).astype("m8[D]")))
    assert {"0 d", "4 d"} <= ticks(plot.event_study(fit, ax=new()).xaxis)


@pytest.mark.parametrize("source", ["formula", "names", "series", "file", "statistics"])
def test_times_are_drawn_in_their_own_zone(source, tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    fit = {
        "formula": lambda: lf.ols("x ~ poly(at, 2)", data=ROWS),
        "names": lambda: lf.ols(["e", "at"], "x", data=ROWS),
        "series": lambda: lf.ols(ROWS[["e", "at"]], ROWS.x),
        "file": lambda: lf.ols("x ~ at", data=tmp_path / "rows.parquet"),
        "statistics": lambda: sum(lf.accumulate("x ~ at", data=ROWS[k::2]) for k in (0, 1)).ols(),
    }[source]()
    fit.save(tmp_path / "fit.npz")
    options = {"data": ROWS, "feature": "at", "xlim": ("2024-03-01T10:00", "2024-03-01T13:00")}
    ax = plot.fit(lf.load(tmp_path / "fit.npz"), ax=new(), **options)
    assert {"10:00", "13:00"} <= ticks(ax.xaxis)


def test_an_event_study_is_drawn_in_its_own_zone():
    fit = lf.ols("x ~ i(at)", data=ROWS.assign(at=ROWS["at"].dt.floor("h")))
    assert {"10:00", "13:00"} <= ticks(plot.event_study(fit, ax=new()).xaxis)


def test_windows_are_drawn_in_their_own_zone():
    fits = lf.rolling_ols("x ~ e", data=ROWS, window=3, time="at")
    assert {"10:00", "13:00"} <= ticks(plot.rolling(fits, ax=new()).xaxis)


@pytest.mark.parametrize(
    "limits",
    [
        ("2020-03-01", "2020-05-01"),
        (datetime.date(2020, 3, 1), pd.Timestamp("2020-05-01 09:00+09:00")),
        np.array(["2020-03", "2020-05"], "M8[M]"),
        (1583020800, 1588291200),
    ],
)
def test_limits_may_be_dates(limits):
    x = drawn(plot.fit, "x ~ date", xlim=limits).collections[0].get_offsets()[:, 0]
    assert_allclose([x.min(), x.max()], dates.datestr2num(["2020-03-01", "2020-05-01"]))


def test_limits_must_suit_their_axis():
    hours = pd.Timedelta("1h"), datetime.timedelta(hours=2)
    assert drawn(plot.fit, "x ~ wait", xlim=hours).collections[0].get_offsets()[:, 0].max() == 7200
    for limits in hours, (np.datetime64("NaT", "D"), "2020-05-01"), ("May", "June"):
        with pytest.raises(ValueError, match="xlim must be two finite times"):
            drawn(plot.fit, "x ~ date", xlim=limits)


def test_the_last_day_of_the_calendar_can_be_drawn():
    days = np.append(DAYS[1:], np.datetime64("9999-12-31"))
    assert "6000" in ticks(plot.fit(lf.ols(days, e), days, e, new()).xaxis)
    assert "6000" in ticks(plot.fit(lf.ols(e, days), e, days, new()).yaxis)

import datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import linreg_fast as lf
from catalogue import X, a, b, e, i, y

ROWS = pl.DataFrame({"a": a, "b": b, "y": y + e, "z": e, "k": i % 3})
K = pl.col("k")
TIMES = (K * 3_600_000_001).cast(pl.Datetime("us"))
KEYS = {
    "integer": K,
    "large": K.cast(pl.UInt64) + 2**63,
    "float32": (K / 10).cast(pl.Float32),
    "boolean": K > 0,
    "text": K.cast(pl.String),
    "date": K.cast(pl.Date),
    "time": TIMES,
    "nanoseconds": K.cast(pl.Datetime("ns")),
    "zoned": TIMES.dt.replace_time_zone("Asia/Tokyo"),
    "duration": K.cast(pl.Duration("ms")),
}


@pytest.mark.parametrize("targets", ["y", ["y", "z"]])
@pytest.mark.parametrize(
    ("model", "options"),
    [(lf.ols, {}), (lf.ols, {"absorb": "k"}), (lf.ridge, {"alpha": 1})],
    ids=["ols", "absorbed", "ridge"],
)
def test_a_fit_gives_its_pandas_table(model, options, targets):
    fit = model(["a", "b"], targets, data=ROWS, **options)
    assert fit.to_polars(0.1).equals(pl.from_pandas(fit.to_frame(0.1).reset_index()))


@pytest.mark.parametrize("key", KEYS)
def test_keys_keep_their_dtype(key):
    rows = ROWS.with_columns(key=KEYS[key])
    found = lf.ols_by(["a"], "y", data=rows, by="key").to_polars()["key"]
    assert found.equals(rows["key"].unique().sort(), check_dtypes=True)
    rows = rows.with_columns(key=pl.when(pl.int_range(60) != 7).then("key"))
    found = lf.rolling_ols(["a"], "y", data=rows, by="key", missing="drop").to_polars()["by"]
    assert found.equals(rows["key"], check_dtypes=True)


def test_groups_have_flat_names_and_nulls():
    fits = lf.ols_by(X[:, :1], y, by=(i // 59, i * 0))
    frame = fits.to_polars()
    estimates = ["params.Intercept", "params.x0", "bse.Intercept", "bse.x0", "rsquared", "nobs"]
    assert frame.columns == ["by0", "by1", *estimates]
    assert frame.row(1) == (1, 0, None, None, None, None, None, 1)
    assert frame["params.x0"][0] == fits.params[0, 1]
    several = lf.ols_by(["a"], ["y", "z"], data=ROWS, by="k")
    assert_array_equal(several.to_polars()["z.bse.a"], several.bse[:, 1, 1])
    with pytest.raises(lf.DataError, match="named more than once: 'nobs'"):
        lf.ols_by(["a"], "y", data=ROWS.with_columns(nobs=K), by="nobs").to_polars()


def test_windows_have_their_times_and_forecasts():
    times = np.ma.masked_where(i == 9, i.astype("M8[s]"))
    fits = lf.rolling_ols(X, y, window="20s", time=times, missing="drop")
    frame = fits.to_polars()
    assert frame["time"][8:10].to_list() == [datetime.datetime(1970, 1, 1, 0, 0, 8), None]
    assert_array_equal(frame["forecast"], fits.forecast)
    assert frame["forecast"][0] is None

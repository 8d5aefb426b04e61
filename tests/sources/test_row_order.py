"""Values per row are given only where it is plain which row each is of."""

import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import linreg_fast as lf

ROWS = pd.DataFrame({"id": range(48), "month": np.arange(48) // 4 + 1, "g": np.arange(48) % 2})
ROWS["x"], ROWS["y"] = np.random.default_rng(0).normal(size=(2, 48))
FIT, GROUPS = lf.ols("y ~ x", data=ROWS), lf.ols_by("y ~ x", data=ROWS, by="g")

PER_ROW = {
    "predict": lambda data: FIT.predict(data=data),
    "residuals": lambda data: FIT.residuals(data=data),
    "interval": lambda data: FIT.predict_interval(data=data)[0],
    "groups": lambda data: GROUPS.predict(data=data),
    "groups' residuals": lambda data: GROUPS.residuals(data=data),
    "windows": lambda data: lf.rolling_ols("y ~ x", data=data, window=5).forecast,
}


@pytest.fixture(scope="module", params=["parquet", "csv"])
def months(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("months")
    for month, rows in ROWS.groupby("month"):
        (own := folder / f"month={month}").mkdir()
        write = getattr(rows.drop(columns="month"), f"to_{request.param}")
        write(own / f"0.{request.param}", index=False)
    return folder


@pytest.mark.parametrize("call", PER_ROW.values(), ids=PER_ROW)
def test_files_that_other_readers_take_in_another_order_must_be_listed(call, months):
    for data in months, f"{months}/*/*", [months]:
        with pytest.raises(lf.DataError, match=r"month=2.*before.*month=10.*pass a list"):
            call(data)
    listed = [months / f"month={month}" for month in range(1, 13)]
    np.testing.assert_allclose(call(listed), call(ROWS))
    np.testing.assert_allclose(call(f"{months}/month=?"), call(ROWS[:36]))


def test_keys_or_sums_need_no_order(months):
    found = FIT.predict(data=months, keep="id").read_pandas().sort_values("id")
    np.testing.assert_allclose(found.prediction, FIT.predict(ROWS))
    assert FIT.score(data=months) == pytest.approx(FIT.rsquared)
    assert lf.ols("y ~ x", data=months, cluster="month").params == pytest.approx(FIT.params)


@pytest.mark.parametrize(
    "folders",
    [
        ["York", "York City"],
        ["a/old", "b"],
        ["a/old", "a/x", "a b"],
        ["01", "02", "10"],
        ["a", "Z"],
    ],
)
def test_a_bare_array_is_in_the_order_of_pandas_and_of_duckdb(folders, tmp_path):
    for k, name in enumerate(["A", "B", "C", *folders]):
        (tmp_path / name).mkdir(parents=True)
        ROWS[k : k + 1].to_parquet(tmp_path / name / "0.parquet")
    of_pandas = pd.read_parquet(tmp_path)
    of_duckdb = duckdb.connect().read_parquet(f"{tmp_path}/**/*.parquet").df()
    try:
        found = FIT.predict(data=tmp_path)
    except lf.DataError:
        assert folders[0] == "York"
    else:
        assert found == pytest.approx(FIT.predict(of_pandas))
        assert found == pytest.approx(FIT.predict(of_duckdb))


def series(values, first_day=0):
    days = np.datetime64("2024-01-01", "ns") + np.arange(len(values)) * np.timedelta64(1, "D")
    return xr.DataArray(values, {"time": days + np.timedelta64(first_day, "D")})


X, Y, LATER = series(ROWS.x.to_numpy()), series(ROWS.y.to_numpy()), series(np.arange(48) + 1, 3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: lf.ols(X, LATER),
        lambda: lf.ols(X.expand_dims("feature", 1), LATER),
        lambda: lf.ols(X, Y[::-1]),
        lambda: lf.ols(X.to_series(), LATER),
        lambda: lf.ols(X, Y, weights=LATER),
        lambda: lf.ols(X, Y, cluster=LATER % 4),
        lambda: lf.ols({"a": X, "b": LATER}, Y),
        lambda: lf.ols("y ~ x", data={"x": X, "y": LATER}),
        lambda: lf.ols([(X, Y), (X, LATER)]),
        lambda: lf.ols(X, Y).residuals(X, LATER),
        lambda: lf.rolling_ols(X, LATER, window=5),
    ],
)
def test_xarray_rows_with_different_coordinates_are_refused(call):
    with pytest.raises(lf.DataError, match="different coordinates"):
        call()


def test_xarray_rows_along_different_dimensions_are_refused():
    square = xr.DataArray(np.eye(3), dims=["feature", "time"])
    with pytest.raises(lf.DataError, match="rows of y run along 'time'"):
        lf.ols(square, xr.DataArray([1, 2, 4], dims="time"))


def test_xarray_rows_that_agree_or_have_no_coordinates_are_fitted():
    for x, y in (X, Y), (X, Y.to_series()), (X.drop_vars("time"), Y), (X, Y.to_numpy()):
        assert lf.ols(x, y).params == pytest.approx(FIT.params)
    assert lf.ols("y ~ x", data=xr.Dataset({"x": X, "y": Y})).params == pytest.approx(FIT.params)

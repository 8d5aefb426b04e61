import datetime
import threading
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import BASE, NOISY, X, a, b, e, gaussian, i, y
from linreg_fast._sources.recognise import open_data
from linreg_fast._sources.request import Request
from tuning import tune

TABLE = pa.table({"a": a, "b": b, "y": y + e, "g": (i % 7).astype(str), "other": X.tolist()})


def write(path, table=TABLE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def test_a_path_a_folder_a_list_and_a_glob_give_the_rows_in_order(tmp_path):
    folder = tmp_path / "Ann's [2024] data"
    paths = [write(folder / f"part-{k}.parquet", TABLE[5 * k : 5 * k + 5]) for k in range(12)]
    write(folder / "part-12.parquet", TABLE[:0])
    write(folder / "_temporary" / "part-0.parquet")
    (folder / "_SUCCESS").touch()
    whole = write(tmp_path / ".kept" / "no suffix")
    for data in whole, str(whole), folder, paths, tmp_path / "Ann*/**/*.parquet", tmp_path / "A*/*":
        fit = lf.ols(["a", "b"], "y", data=data, cluster="g")
        assert_allclose(fit.params, NOISY)
        assert_allclose(fit.bse, lf.ols(X, y + e, cluster=i % 7).bse)
        stream = fit.predict(data=data, keep=[])
        assert_allclose(stream.read_all()["prediction"], fit.predict(X))
    assert_allclose(fit.predict(data=paths), fit.predict(X))
    assert_allclose(fit.predict(str(paths[0])), fit.predict(X[:5]))


def test_what_is_not_a_set_of_files_is_refused(tmp_path):
    def fit(data, **options):
        return lf.ols("a", "y", data=data, **options)

    for data in tmp_path, tmp_path / "*.parquet":
        with pytest.raises(FileNotFoundError, match="no data files"):
            fit(data)
    path = write(tmp_path / "1.parquet")
    with pytest.raises(FileNotFoundError, match=r"2\.parquet"):
        fit([path, tmp_path / "2.parquet"])
    with pytest.raises(ValueError, match="na_values= applies only to CSV"):
        fit(path, na_values=[-999])
    with pytest.raises(TypeError, match="as data="):
        lf.ols(path, y)
    with pytest.raises(lf.DataError, match="not a local path"):
        fit(path.as_uri())
    other = tmp_path / "2.json"
    other.write_text("{}")
    with pytest.raises(lf.DataError, match=r"2\.json is neither"):
        fit(tmp_path)
    other.rename(tmp_path / "2.csv")
    with pytest.raises(lf.DataError, match=r"is Parquet, but .*2\.csv is CSV"):
        fit(tmp_path)


def test_folder_names_are_columns(tmp_path):
    shops = np.array(["north/east", "7", "it's"])[i % 3]
    table = pa.table({"a": a, "b": b.astype(int), "y": y + e, "shop": pa.array(shops, mask=i == 0)})
    pq.write_to_dataset(table, tmp_path, partition_cols=["shop", "b"])
    fit = lf.ols(["a", "b"], "y", data=tmp_path, cluster="shop", missing="drop")
    expected = lf.ols(X[1:], (y + e)[1:], cluster=shops[1:])
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse])
    assert lf.ols([], "b", data=tmp_path).intercept == pytest.approx(b.mean())
    with pytest.raises(lf.DataError, match=r"'shop' must hold real numbers, but that of .*shop="):
        lf.ols("shop", "y", data=tmp_path)


def test_each_file_keeps_its_own_types_and_order(tmp_path):
    write(tmp_path / "1.parquet", {"a": a.astype("f4"), "b": b.astype("i1"), "y": y})
    write(tmp_path / "2.parquet", {"y": y + 2 / 3, "b": b, "a": a + 1 / 3})
    assert_allclose(lf.ols(["a", "b"], "y", data=tmp_path).params, BASE, rtol=1e-14)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"y": y, "g": i}, r"2\.parquet has no column 'a'"),
        ({"a": a, "y": y, "g": i}, r"'g' holds text in .*1\.parquet, but numbers in .*2\.parquet"),
        ({"a": pa.array(a, mask=i == 9), "y": y, "g": TABLE["g"]}, r"'a', row 9 of .*2\.parquet"),
    ],
)
def test_an_unsuitable_file_is_named(tmp_path, second, message):
    write(tmp_path / "1.parquet")
    write(tmp_path / "2.parquet", second)
    with pytest.raises(lf.DataError, match=message):
        lf.ols("a", "y", data=tmp_path, cluster="g")


@pytest.mark.parametrize("damage", ["cut", "emptied", "one bit"])
def test_a_damaged_file_is_named(tmp_path, damage):
    write(tmp_path / "1.parquet")
    plain = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    path = write(tmp_path / "2.parquet", **plain)
    data = bytearray(path.read_bytes())
    data[data.index(a.tobytes()) + 100] ^= 1
    path.write_bytes({"cut": data[:-9], "emptied": b"", "one bit": data}[damage])
    with pytest.raises(lf.DataError, match=r"2\.parquet cannot be read"):
        lf.ols("a", "y", data=tmp_path)


def test_decimals_odd_names_and_distant_dates(tmp_path):
    quarters = pa.array([Decimal(int(k)) / 4 for k in a], pa.decimal128(9, 2))
    days = [datetime.datetime(9999, 1, 1) + datetime.timedelta(k) for k in b]
    table = {"a.b": quarters, 'the "day"': days, "y": y}
    path = write(tmp_path / "1.parquet", table, use_deprecated_int96_timestamps=True)
    fit = lf.ols(["a.b", 'the "day"'], "y", data=path)
    assert_allclose(fit.coef, [8, -1 / 86400])
    assert_allclose(fit.predict(pa.table(table)), y, atol=1e-6)


def test_a_file_without_rows(tmp_path):
    path = write(tmp_path / "1.parquet", TABLE[:0])
    assert lf.accumulate("a", "y", data=TABLE).update(data=path).nobs == 60


@pytest.mark.parametrize("group_size", [300, 9000, 50_000])
def test_row_groups_are_read_side_by_side_with_the_same_bits(tmp_path, monkeypatch, group_size):
    tune(monkeypatch, CHUNK_VALUES=0)
    features, target = gaussian(30_000, 1)
    table = {"x": features[:, 0], "y": target}
    path = write(tmp_path / "1.parquet", table, row_group_size=group_size)
    one, many = (lf.lasso("x", "y", data=path, alpha="cv", alphas=5, n_threads=n) for n in (1, 3))
    assert np.array_equal(one.mse_path, many.mse_path)
    assert_allclose(one.mse_path, lf.lasso(features, target, alpha="cv", alphas=5).mse_path)
    target[[20_001, 29_000]] = np.inf
    write(path, table, row_group_size=group_size)
    with pytest.raises(lf.DataError, match=r"row 20001 of .*1\.parquet"):
        lf.ols("x", "y", data=path, n_threads=3)
    assert not [thread for thread in threading.enumerate() if "linreg_fast" in thread.name]


def test_one_huge_row_group_is_never_held_whole(tmp_path):
    n = 8_000_000  # 128 MB
    table = {"x": np.arange(n), "y": np.arange(n) % 7}
    path = write(tmp_path / "1.parquet", table, row_group_size=n, use_dictionary=False)
    before = pa.total_allocated_bytes()
    chunks = open_data(Request(data=path)).read({"x": "number", "y": "number"})
    assert max(pa.total_allocated_bytes() for _ in chunks) - before < 50e6


def test_a_reader_holds_its_pages_and_two_short_chunks(tmp_path):
    values = np.random.default_rng(0).standard_normal(1_000_000)
    table = {f"x{j}": values for j in range(11)}  # 88 MB in one row group
    path = write(tmp_path / "1.parquet", table)
    before = pa.total_allocated_bytes()
    chunks = open_data(Request(data=path, n_threads=1)).read(dict.fromkeys(table, "number"))
    between_chunks = max(pa.total_allocated_bytes() for _ in chunks) - before
    assert between_chunks < 11 * 2.4e6 + 12e6


def test_pandas_periods_are_labels_but_never_numbers_in_another_unit(tmp_path):
    months = pd.period_range("2020-01", periods=6, freq="M").repeat(10)
    path = write(tmp_path / "m.parquet", pd.DataFrame({"month": months, "a": a, "y": y + e}))
    assert_allclose(
        lf.ols("a", "y", data=path, cluster="month").bse, lf.ols(a, y + e, cluster=i // 10).bse
    )
    assert_allclose(lf.ols("month", "y", data=path).params, lf.ols(months.start_time, y + e).params)


@pytest.mark.parametrize("index", [None, "id", "__null_dask_index__"])
def test_a_stored_pandas_index_is_not_one_of_all_other_columns(tmp_path, index):
    frame = pd.DataFrame({"a": a, "y": y})[b > 3].rename_axis(index)
    frame.to_parquet(tmp_path / "some.parquet")
    assert lf.ols("y ~ .", data=tmp_path).names == ["Intercept", "a"]
    if index:
        assert lf.ols(f"y ~ . + {index}", data=tmp_path).names == ["Intercept", "a", index]


def test_a_boolean_partition_is_a_boolean(tmp_path):
    frame = pd.DataFrame({"a": a, "high": b > 6, "y": y})
    frame.to_parquet(tmp_path, partition_cols=["high"])
    fit = lf.ols("y ~ a + high", data=tmp_path)
    assert_allclose(fit.predict(frame), lf.ols("y ~ a + high", data=frame).predict(frame))


def test_a_file_that_two_patterns_match_is_refused(tmp_path):
    path = write(tmp_path / "1.parquet")
    with pytest.raises(lf.DataError, match=r"1\.parquet is given 2 times"):
        lf.ols("a", "y", data=[path, tmp_path / "*.parquet"])

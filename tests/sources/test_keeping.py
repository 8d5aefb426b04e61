"""``keep=``: values per row as an Arrow stream, beside the columns that say whose they are."""

import datetime
import decimal
import subprocess
import sys
import threading
import warnings

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import linreg_fast as lf
from linreg_fast._sources import plans
from linreg_fast._sources.files.csv import blocks

FIT = lf.ols("y ~ x", data={"x": [0, 1, 2, 30], "y": [1, 3, 5, 61]})  # 1 + 2x

ODD = pa.table(
    {
        "small": pa.array([1, None, 3], pa.int8()),
        "hash": pa.array([2**64 - 1, 2**63, None], pa.uint64()),
        "single": pa.array([0.1, None, np.inf], pa.float32()),
        "text": [" NA", "", None],
        "bytes": [b"\xff", None, b""],
        "money": pa.array(map(decimal.Decimal, ["0.10", "1e20", "-3"]), pa.decimal128(30, 2)),
        "day": [datetime.date(1, 1, 1), None, datetime.date(9999, 12, 31)],
        "instant": pa.array([1, None, 2**62], pa.timestamp("ns", "Asia/Tokyo")),
        "coded": pa.array(["b", None, "a"]).dictionary_encode(),
        "list": [[1, 2], None, []],
        "record": [{"a": 1}, {"a": None}, None],
        "x": pa.array([1, 2, 3], pa.int16()),
    }
)


def kept(data, names, **options):
    return FIT.predict(data=data, keep=names, **options).read_all()


def written(tmp_path, *tables):
    for k, table in enumerate(tables):
        pq.write_table(pa.table(table), tmp_path / f"{k}.parquet")
    return tmp_path


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(plans, "CHUNK_VALUES", 0)
    monkeypatch.setattr(plans, "MIN_CHUNK_ROWS", 256)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)


@pytest.mark.parametrize(
    "source",
    [
        lambda _: ODD,
        lambda _: ODD.to_batches()[0],
        lambda _: {name: ODD[name] for name in ODD.column_names},
        lambda _: ODD.to_reader(1),
        lambda _: [ODD[:1], ODD[1:1], ODD[1:]],
        lambda _: ODD.to_pandas(types_mapper=pd.ArrowDtype),
        lambda folder: written(folder, ODD[:2], ODD[2:]),
        lambda folder: pa.dataset.dataset(written(folder, ODD)),
    ],
)
def test_kept_columns_have_their_own_types_and_values(source, tmp_path):
    found = kept(source(tmp_path), ODD.column_names[::-1])
    assert found.column_names == [*ODD.column_names[::-1], "prediction"]
    assert found["prediction"].to_pylist() == pytest.approx([3, 5, 7])
    for name in ODD.column_names:
        assert found[name].type == ODD[name].type
        assert found[name].to_pylist() == ODD[name].to_pylist()


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_gets_its_own_columns_back(lazy):
    frame = pl.from_arrow(ODD).with_columns(grade=pl.Series(list("aba"), dtype=pl.Enum(["b", "a"])))
    frame = pl.concat([frame[:1], frame[1:]], rechunk=False)
    found = pl.DataFrame(FIT.predict(frame.lazy() if lazy else frame, keep=frame.columns))
    assert found.drop("prediction").schema == frame.schema
    assert found.drop("prediction").equals(frame)
    assert frame.n_chunks() == 2


def test_pandas_gets_its_own_columns_and_index_levels_back(short_chunks):
    n = 600
    frame = pd.DataFrame(
        {
            "x": np.arange(n) % 9.0,
            "month": pd.period_range("2020-01", periods=n, freq="M"),
            "time": pd.date_range("2020", periods=n, tz="Europe/Berlin"),
            "grade": pd.Categorical(["low", "high"] * (n // 2), ["low", "high"], ordered=True),
            "late": pd.Series([None] * (n - 1) + [b"z"], dtype=object),
            "id": np.arange(n) + 2**60,
        }
    )
    for index in "id", ["id", "time"]:
        found = FIT.predict(frame.set_index(index), keep=frame.columns).read_pandas()
        pd.testing.assert_frame_equal(found.drop(columns="prediction"), frame)


def test_numpy_columns_and_records_keep_their_masks_and_zones():
    masked = np.ma.MaskedArray([7, 8], [False, True], ">i4")
    found = kept({"x": [1, 2], "id": masked, "name": np.array(["a", "b"])}, ["id", "name"])
    assert found.drop_columns("prediction").to_pydict() == {"id": [7, None], "name": ["a", "b"]}
    noon = datetime.datetime.fromisoformat("2024-01-01T12:00+09:00")
    (row,) = FIT.predict([{"x": 1, "at": noon}], keep="at").read_all().to_pylist()
    assert row["at"].isoformat() == noon.isoformat()


def test_the_stream_goes_straight_into_other_libraries(tmp_path):
    pq.write_table(pa.table({"id": ["a", "b"], "x": [1.0, None]}), path := tmp_path / "in.parquet")

    def stream():
        return FIT.predict(path, keep="id", missing="drop")

    expected = [("a", pytest.approx(3)), ("b", None)]
    assert list(zip(*pa.table(stream()).to_pydict().values(), strict=True)) == expected
    assert pl.DataFrame(stream()).rows() == expected
    assert duckdb.connect().from_arrow(stream()).fetchall() == expected
    assert stream().read_pandas().prediction.isna().tolist() == [False, True]
    pa.dataset.write_dataset(stream(), tmp_path / "out", format="parquet")
    assert pl.read_parquet(tmp_path / "out").rows() == expected


def test_the_stream_of_a_duckdb_relation_can_go_back_into_its_connection(short_chunks):
    connection = duckdb.connect()
    relation = connection.sql("select range as id, range % 9 as x from range(5000)")
    stream = FIT.predict(relation, keep="id")
    connection.from_arrow(stream).create("results")
    assert connection.sql("select count(distinct id) from results").fetchall() == [(5000,)]


def test_each_kind_of_result_names_its_columns():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=30) for name in "xyz"}
    data |= {"id": np.arange(30), "g": np.arange(30) % 3, "w": rng.uniform(1, 2, 30)}
    one, both = (lf.ols(f, data=data, weights="w") for f in ("y ~ x", "y + z ~ x"))
    groups, absorbed = lf.ols_by("y + z ~ x", data=data, by="g"), lf.ridge("y ~ x | g", data=data)
    iv = lf.iv("y ~ 1 | x ~ z", data=data)
    for call, names in [
        (one.residuals, ["residual"]),
        (absorbed.predict, ["prediction"]),
        (absorbed.residuals, ["residual"]),
        (both.predict, ["prediction_y", "prediction_z"]),
        (groups.predict, ["prediction_y", "prediction_z"]),
        (groups.residuals, ["residual_y", "residual_z"]),
        (one.predict_interval, ["lower", "upper"]),
        (both.predict_interval, ["lower_y", "lower_z", "upper_y", "upper_z"]),
        (lambda **given: iv.predict_interval(kind="confidence", **given), ["lower", "upper"]),
    ]:
        found, bare = call(data=data, keep=["id", "g"]).read_all(), call(data=data)
        assert found.column_names == ["id", "g", *names]
        expected = np.column_stack(bare if isinstance(bare, tuple) else [bare])
        np.testing.assert_array_equal(np.column_stack(found.columns[2:]), expected)


def test_no_columns_need_be_kept_or_read():
    assert kept({"x": [1]}, []).column_names == ["prediction"]
    mean = lf.ols("y ~ 1", data={"y": [1, 3]})
    found = mean.predict(data={"id": ["a", "b"]}, keep="id").read_all()
    assert found.to_pydict() == {"id": ["a", "b"], "prediction": [2, 2]}


@pytest.mark.parametrize(
    "source",
    [
        lambda table, _: table,
        lambda table, _: table.to_reader(),
        lambda table, _: pl.from_arrow(table).lazy(),
        lambda table, _: duckdb.connect().from_arrow(table),
        lambda table, folder: written(folder, table),
        lambda table, folder: pa.dataset.dataset(written(folder, table)),
    ],
)
def test_no_rows_give_a_stream_that_still_has_its_types(source, tmp_path):
    found = kept(source(ODD.select(["small", "x"]).schema.empty_table(), tmp_path), "small")
    assert (len(found), found.schema.types) == (0, [pa.int8(), pa.float64()])


def test_rows_are_read_as_the_stream_is_and_a_producer_may_reuse_its_buffer():
    made = []

    def tables():
        buffer = np.zeros(2)
        for k in range(4):
            made.append(k)
            buffer[:] = k
            yield {"x": buffer, "id": buffer}

    stream = FIT.predict(data=tables(), keep="id")
    assert made == [0]
    assert stream.read_all()["id"].to_pylist() == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_memory_does_not_grow_with_the_rows(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "CHUNK_VALUES", 1 << 14)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 16)
    n, path = 1_000_000, tmp_path / f"rows.{suffix}"
    frame = pl.DataFrame({"id": np.arange(n), "x": np.arange(n) % 9})
    getattr(frame, f"write_{suffix}")(path)
    before, most, total = pa.total_allocated_bytes(), 0, 0
    for batch in FIT.predict(path, keep="id"):
        most, total = max(most, pa.total_allocated_bytes() - before), total + len(batch)
    assert total == n
    assert most < 16 * n / 4


def test_large_kept_cells_come_in_shorter_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(plans, "MIN_CHUNK_ROWS", 256)
    monkeypatch.setattr(plans, "CHUNK_VALUES", 1 << 16)
    vectors = pa.FixedSizeListArray.from_arrays(np.random.default_rng(0).random(800_000), 200)
    written(tmp_path, {"vector": vectors, "x": np.ones(4000)})
    assert max(batch.nbytes for batch in FIT.predict(tmp_path, keep="vector")) < 8 << 16


def test_extrapolation_is_warned_of_once_and_for_all_the_rows():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(kept([{"x": [1e3]}, {"x": [1.0] * 99}], "x")) == 100
        stream = FIT.predict(data=[{"x": [1.0]}, {"x": [1e3] * 3}], keep="x")
    with pytest.warns(lf.ExtrapolationWarning, match="3 of 4") as caught:
        stream.read_all()
    assert len(caught) == 1


def test_a_bad_row_ends_the_stream_with_an_error_in_every_reader():
    def stream():
        return FIT.predict(data=[{"x": [1.0]}, {"x": [np.nan]}], keep="x")

    with pytest.raises(lf.DataError, match=r"missing value.*row 1"):
        stream().read_all()
    with pytest.raises(pl.exceptions.PolarsError, match="missing value"):
        pl.DataFrame(stream())
    with pytest.raises(duckdb.Error, match="missing value"):
        duckdb.connect().from_arrow(stream()).fetchall()


def test_a_stream_that_is_dropped_leaves_no_thread(tmp_path, short_chunks):
    before = threading.active_count()
    stream = FIT.predict(data=written(tmp_path, {"x": np.ones(9000)}), keep="x", n_threads=2)
    stream.read_next_batch()
    del stream
    assert threading.active_count() == before


def test_a_stream_that_is_never_read_lets_python_exit(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,3\n4,4\n")
    script = "import linreg_fast as lf; p = 'rows.csv'; fit = lf.ols('y ~ x', data=p)\n"
    script += "stream = fit.predict(p, keep='y', n_threads=2)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (pa.array([1], pa.int8()), pa.array([2**40]), pa.int64()),
        (pa.array([None]), pa.array(["a"]), pa.string()),
        (pa.array(["a"]).dictionary_encode(), pa.array(["b"], "large_string"), pa.large_string()),
        (pa.array([0.5], pa.float32()), pa.array([0.1]), pa.float64()),
    ],
)
def test_files_may_store_a_kept_column_in_different_types(first, second, common, tmp_path):
    found = kept(written(tmp_path, *({"id": own, "x": [1]} for own in (first, second))), "id")
    assert found["id"].type == common
    assert found["id"].to_pylist() == first.to_pylist() + second.to_pylist()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([7], ["7"]),
        (["7"], [7]),
        ([0.5], [2**60 + 1]),
        ([datetime.datetime(2024, 1, 1)], [datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)]),
    ],
)
@pytest.mark.parametrize("in_files", [False, True])
def test_types_that_no_one_type_holds_are_refused(first, second, in_files, tmp_path):
    tables = [{"id": own, "x": [1] * len(own)} for own in (first, second)]
    with pytest.raises(lf.DataError, match=r"column 'id'.*one type throughout"):
        kept(written(tmp_path, *tables) if in_files else tables, "id")


@pytest.mark.parametrize(
    ("first", "second", "fits"),
    [
        ([1], [2.0], True),
        ([1], [2.5], False),
        (["a"], [None], True),
        ([], ["a"], True),
        ([None], ["a"], False),
        (np.int8([1]), [300], False),
        (np.float32([1]), [0.1], False),
        ([decimal.Decimal("1.5")], [decimal.Decimal("1.25")], False),
        ([decimal.Decimal("1.5")], [0.123], False),
        (pd.Categorical(["a"]), pd.Categorical(list(map(str, range(300)))), True),
    ],
)
def test_later_items_of_a_stream_must_fit_the_type_of_the_first(first, second, fits):
    tables = [{"id": own, "x": [1] * len(own)} for own in (first, second)]
    if fits:
        assert kept(tables, "id")["id"].to_pylist() == [*first, *second]
    else:
        with pytest.raises(lf.DataError, match="from row 1 on"):
            kept(tables, "id")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_partitions_can_be_kept(suffix, tmp_path):
    for month, day, code in [(2, "2024-02-01", "007"), (10, "2024-10-01", "12")]:
        (folder := tmp_path / f"month={month}" / f"day={day}" / f"code={code}").mkdir(parents=True)
        getattr(pl.DataFrame({"x": [month, month]}), f"write_{suffix}")(folder / f"0.{suffix}")
    found = kept(tmp_path, ["month", "day", "code"])[1:3].to_pydict()
    assert found.pop("prediction") == pytest.approx([5, 21])
    days = [datetime.date(2024, 2, 1), datetime.date(2024, 10, 1)]
    assert found == {"month": [2, 10], "day": days, "code": ["007", "12"]}


UTC_NOON = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("first", "last", "expected"),
    [
        ("1", "9007199254740993", [1, 9007199254740993]),
        ("NA", "-2", [None, -2]),
        ("1", "2.5e-07", [1.0, 2.5e-07]),
        ("1.50", "2.25", [1.5, 2.25]),
        ("1,5", "2", [1.5, 2.0]),
        ("TRUE", "false", [True, False]),
        ("", "2024-01-31", [None, datetime.date(2024, 1, 31)]),
        ("2024-01-01T12:00Z", "2024-01-01 13:00+01:00", [UTC_NOON, UTC_NOON]),
        ("", "", [None, None]),
        ("", "a", [None, "a"]),
        *(
            (first, last, [first, last])
            for first, last in [
                ("7", "007"),
                ("1e5", "12E34"),
                ("7", "A17"),
                ("7", "0x10"),
                ("7", "+49"),
                ("7", "555 123"),
                ("1.1", "1.10"),
                ("1.200", "1.300"),
                ("9007199254740993", "0.5"),
                ("1", "18446744073709551615"),
                ("NA", " ZA"),
                ("01/02/2024", "02/02/2024"),
                ("2024-01-01", "5"),
                ("1", "true"),
                ("2024-01-01 09:00", "2024-01-01 09:00Z"),
            ]
        ),
    ],
)
@pytest.mark.parametrize("n_between", [0, 40])
def test_a_csv_column_has_a_type_only_if_that_loses_nothing(
    first, last, expected, n_between, tmp_path, short_chunks
):
    cells = [first] * (1 + n_between) + [last]
    (path := tmp_path / "rows.csv").write_text("id;x\n" + "".join(f"{c};1\n" for c in cells))
    found = kept(path, "id")["id"].to_pylist()
    assert [found[0], found[-1]] == expected
    assert [type(found[0]), type(found[-1])] == list(map(type, expected))


def test_a_csv_column_may_be_both_read_and_kept(tmp_path):
    (path := tmp_path / "rows.csv").write_text("X,y\n1.5,4\n?,5\n")
    found = FIT.residuals(data=path, keep=["x", "y"], na_values="?", missing="drop").read_all()
    residuals = [pytest.approx(0, abs=1e-12), None]
    assert found.to_pydict() == {"x": [1.5, None], "y": [4, 5], "residual": residuals}


@pytest.mark.parametrize(
    ("data", "keep", "error", "message"),
    [
        ({"x": [1]}, "id", lf.DataError, "no column 'id'"),
        ({"x": [1]}, [0], TypeError, "keep must be given by column name"),
        ({"x": [1], "prediction": [2]}, "prediction", lf.DataError, "cannot keep 'prediction'"),
        ({"x": [1, 2], "id": [1]}, "id", lf.DataError, "1 rows, but column 'x' has 2"),
        ({"x": [1, 2], "id": [1, "a"]}, "id", lf.DataError, "column 'id' cannot be kept"),
        ({"x": [1, 2], "id": "ab"}, "id", lf.DataError, "single value"),
        ({"x": [1, 2], "id": np.eye(2)}, "id", lf.DataError, "one value per row"),
        ({"x": pd.Series([1]), "id": pd.Series([1], [5])}, "id", lf.DataError, "indexes"),
        (pl.DataFrame({"x": [1], "id": [object()]}), "id", lf.DataError, "Python objects"),
        ({"x": [1, 2], "id": [UTC_NOON.date(), UTC_NOON]}, "id", lf.DataError, "would become"),
        ({"x": [1], "id": [pd.Timestamp(1)]}, "id", lf.DataError, "would become"),
        (np.ones((2, 1)), "x", TypeError, "came as arrays"),
    ],
)
def test_what_cannot_be_kept_is_refused_at_the_call(data, keep, error, message):
    with pytest.raises(error, match=message):
        FIT.predict(data, keep=keep)

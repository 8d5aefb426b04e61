import subprocess
import sys
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import BASE, NOISY, NOISY_BSE, X, a, b, e, gaussian, i, y
from tuning import tune

CUTS = list(zip([0, 0, 1, 1, 3, 60], [0, 1, 1, 3, 60, 60], strict=True))
ODD = 'b "; --.*'
TABLE = pa.table({"A": e, "a": a, "*": e, ODD: b, "y": y + e, "g": (i % 7).astype(str)})


class Foreign:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def pieces(table):
    return [table.slice(start, stop - start) for start, stop in CUTS]


REREADABLE = {
    "lazy frame": lambda table: pl.from_arrow(table).lazy(),
    "relation": lambda table: duckdb.connect().from_arrow(table),
    "dataset": ds.dataset,
    "scanner": lambda table: ds.dataset(table).scanner(),
    "list": pieces,
    "list of frames": lambda table: [piece.to_pandas() for piece in pieces(table)],
}
ONCE = {
    "reader": lambda table: table.to_reader(7),
    "generator": lambda table: (pl.from_arrow(piece) for piece in pieces(table)),
    "arrow stream": Foreign,
}
STREAMS = REREADABLE | ONCE


def table_for(kind):
    return TABLE.drop_columns("A") if kind == "relation" else TABLE  # DuckDB ignores case


@pytest.mark.parametrize("kind", STREAMS)
def test_every_stream_fits_predicts_and_updates(kind):
    def stream():
        return STREAMS[kind](table_for(kind))

    stats = lf.accumulate(["a", ODD], "y", data=stream())
    fit = stats.ols()
    assert_allclose([fit.params, fit.bse], [NOISY, NOISY_BSE])
    assert_allclose(fit.predict(data=stream()), fit.predict(X))
    assert fit.score(data=stream()) == pytest.approx(fit.rsquared)
    assert stats.update(data=stream()).nobs == 120
    with pytest.raises(lf.DataError, match="no column 'z'"):
        lf.ols("z", "y", data=stream())


@pytest.mark.parametrize("kind", REREADABLE)
def test_a_second_pass_reads_the_stream_again(kind):
    fit = lf.ols(["a", ODD], "y", data=STREAMS[kind](table_for(kind)), cluster="g")
    assert_allclose(fit.bse, lf.ols(X, y + e, cluster=i % 7).bse)


@pytest.mark.parametrize("kind", ONCE)
def test_a_second_pass_is_refused_before_anything_is_consumed(kind):
    stream = ONCE[kind](TABLE)
    with pytest.raises(lf.DataError, match="only once"):
        lf.ols("a", "y", data=stream, cov_type="HC1")
    assert lf.ols("a", "y", data=stream).nobs == 60


def test_a_stream_of_pairs():
    pairs = [(X[start:stop], (y + e)[start:stop]) for start, stop in CUTS]
    stream = iter(pairs)
    with pytest.raises(lf.DataError, match="only once"):
        lf.ols(stream, cov_type="HC1")
    fit = lf.ols(stream)
    assert_allclose([fit.params, fit.bse], [NOISY, NOISY_BSE])
    assert_allclose(lf.ols(pairs, cov_type="HC3").bse, lf.ols(X, y + e, cov_type="HC3").bse)
    assert_allclose(fit.predict(features for features, _ in pairs), fit.predict(X))
    assert_allclose(fit.residuals(pairs), fit.residuals(X, y + e))
    expected = lf.lasso(X, y + e, alpha="cv").mse_path
    assert_allclose(lf.lasso(pairs, alpha="cv").mse_path, expected, rtol=1e-9)


def test_weights_are_a_third_member():
    triples = ((X[j:k], (y + e)[j:k], i[j:k] % 3) for j, k in CUTS)
    assert_allclose(lf.ols(triples).params, [3.0109316048, 1.9921221710, -0.9954424501])
    with pytest.raises(TypeError, match="weights= cannot go with a stream"):
        lf.ols([(X, y)], weights=i)


def test_frames_in_pairs_are_matched_by_name():
    first, second = pd.DataFrame({"a": a, "b": b}), pd.DataFrame({"b": b, "a": a})
    assert_allclose(lf.ols([(first, y), (second, y)], cov_type="HC0").params, BASE)
    with pytest.raises(lf.DataError, match=r"item 1 of the stream: .* lacked: 'c'"):
        lf.ols([(first, y), (second.assign(c=e), y)])


@pytest.mark.parametrize("as_tables", [False, True])
def test_a_producer_may_reuse_its_buffer(as_tables):
    def refilled():
        buffer = np.empty((3, 10))
        for start in range(0, 60, 10):
            buffer[:] = np.array([a, b, y + e])[:, start : start + 10]
            yield dict(zip("aby", buffer, strict=True)) if as_tables else (buffer[:2].T, buffer[2])

    fit = lf.ols(["a", "b"], "y", data=refilled()) if as_tables else lf.ols(refilled())
    assert_allclose(fit.params, NOISY)


def test_errors_name_the_place_in_the_stream():
    gap = np.where(i == 4, np.nan, y)
    with pytest.raises(lf.DataError, match="'y', row 64;"):
        lf.ols([(X, y), (X, gap)])
    with pytest.raises(lf.DataError, match="'y', row 64;"):
        lf.ols("a", "y", data=[{"a": a, "y": y}, {"a": a, "y": gap}])
    with pytest.raises(lf.DataError, match="item 1 of the stream: expected 2 feature"):
        lf.ols([(X, y), (a, y)])
    with pytest.raises(lf.DataError, match="item 1 of the stream has no column 'y'"):
        lf.ols("a", "y", data=[{"a": a, "y": y}, {"a": a}])
    with pytest.raises(TypeError, match=r"pass a stream of \(X, y\) as X"):
        lf.ols("a", "y", data=[(X, y)])
    with pytest.raises(TypeError, match="pass a stream of tables as data="):
        lf.ols(iter([TABLE]))


def test_a_label_may_not_change_from_numbers_to_text():
    tables = [pd.DataFrame({"a": a, "y": y, "g": g}) for g in (i % 7, np.nan, (i % 7).astype(str))]
    with pytest.raises(lf.DataError, match=r"'g' holds numbers in item 0 .* text in item 2"):
        lf.ols("a", "y", data=tables, cluster="g", missing="drop")


def test_an_empty_stream_is_no_fit_but_an_empty_update():
    for call in lambda: lf.ols(iter([])), lambda: lf.ols("a", "y", data=iter([])):
        with pytest.raises(lf.DataError, match="no rows"):
            call()
    assert lf.accumulate("a", "y", data=TABLE).update(data=[]).update(iter([])).nobs == 60


def test_rows_may_come_in_another_order_the_second_time():
    class Shuffled:
        rng = np.random.default_rng(0)

        def __iter__(self):
            return iter(pieces(TABLE.take(self.rng.permutation(60))))

    fit = lf.ols("a", "y", data=Shuffled(), cluster="g")
    assert_allclose(fit.bse, lf.ols(a, y + e, cluster=i % 7).bse)


@pytest.mark.parametrize("kind", ["lazy frame", "relation"])
def test_a_query_keeps_its_order_over_many_chunks(kind, monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=0)
    features, target = gaussian(20_000, 1)
    query = STREAMS[kind](pa.table({"x": features[:, 0], "y": target})).sort("y")
    fit = lf.ols("x", "y", data=query)
    assert_allclose(fit.predict(query), fit.predict(features[np.argsort(target)]))


def test_a_query_that_fails_midway_gives_no_fit_and_leaves_no_thread(monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=0)
    query = "select range x, if(range < 400000, range % 7, error('late')) y from range(500000)"
    with pytest.raises((duckdb.Error, OSError), match="late"):
        lf.ols("x", "y", data=duckdb.connect().sql(query), n_threads=2)
    assert not [thread for thread in threading.enumerate() if "linreg_fast" in thread.name]


def test_a_dataset_keeps_its_filter_and_partitions(tmp_path):
    ds.write_dataset(
        pa.table({"a": a, "b": b.astype(int), "y": y}),
        tmp_path,
        format="parquet",
        partitioning=["b"],
        partitioning_flavor="hive",
    )
    dataset = ds.dataset(tmp_path, partitioning="hive").filter(ds.field("a") > 2)
    fit = lf.ols(["a", "b"], "y", data=dataset)
    assert_allclose(fit.params, BASE)
    assert fit.nobs == (a > 2).sum()


@pytest.mark.parametrize(
    ("second", "message"),
    [({"a": a / 3, "y": y}, "would cast it to float"), ({"y": y}, "2.parquet has no column 'a'")],
)
def test_a_dataset_may_not_bend_a_file_to_the_first_one_s_schema(tmp_path, second, message):
    pq.write_table(pa.table({"a": a.astype("f4"), "y": y}), tmp_path / "1.parquet")
    pq.write_table(pa.table(second), tmp_path / "2.parquet")
    with pytest.raises(lf.DataError, match=message):
        lf.ols("a", "y", data=ds.dataset(tmp_path), missing="drop")


@pytest.mark.parametrize("format", ["feather", "orc"])
def test_a_dataset_s_files_may_order_their_columns_differently(tmp_path, format):
    write = pytest.importorskip(f"pyarrow.{format}")
    write = write.write_table if format == "orc" else write.write_feather
    table = pa.table({"a": a, "y": y, "b": b})
    write(table[:30], tmp_path / "1")
    write(table[30:].select(["b", "y", "a"]), tmp_path / "2")
    fit = lf.ols("a", "y", data=ds.dataset(tmp_path, format=format), missing="drop")
    assert_allclose(fit.params, lf.ols(a, y).params)


@pytest.mark.parametrize("kind", ["table", "batch", "dataset", "scanner", "reader", "list"])
def test_a_saved_index_is_no_feature_unless_it_is_named(kind):
    table = pa.Table.from_pandas(pd.DataFrame({"a": a, "y": y}, pd.Index(b, name="b")))
    make = {**STREAMS, "table": lambda table: table, "batch": lambda t: t.to_batches()[0]}[kind]
    assert lf.ols("y ~ .", data=make(table)).names == ["Intercept", "a"]
    assert_allclose(lf.ols("y ~ . + b", data=make(table)).params, BASE)


def test_a_polars_that_hides_a_failed_query_is_refused(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.35.2")
    table = pl.DataFrame({"a": a, "y": y})
    with pytest.raises(ImportError, match=r"needs polars 1\.37\.1 or later, but 1\.35\.2 is"):
        lf.ols("a", "y", data=table.lazy())
    assert lf.ols("a", "y", data=table).nobs == 60


def test_a_file_can_be_read_after_the_main_thread_has_ended(tmp_path):
    pq.write_table(TABLE, tmp_path / "rows.parquet")
    code = """
import sys, threading, linreg_fast as lf
def fit():
    threading.main_thread().join()
    print(lf.ols("a", "y", data=sys.argv[1], n_threads=2).nobs)
threading.Thread(target=fit).start()
"""
    command = [sys.executable, "-c", code, tmp_path / "rows.parquet"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    assert result.stdout == "60\n", result.stderr


def query(expression):
    """The rows of the catalogue, with a column x that DuckDB computes."""
    rows = duckdb.connect().from_arrow(pa.table({"i": i, "a": a.astype(int), "y": y}))
    return rows.project(f"{expression} as x, a, y")


@pytest.mark.parametrize("sign", ["", "-"])
@pytest.mark.parametrize("type", ["date", "timestamp", "timestamptz", "timestamp_ns"])
def test_an_infinite_time_is_an_error_in_every_role(type, sign):
    rows = query(f"if(i = 7, '{sign}infinity', (date '2024-01-01' + i::int)::text)::{type}")
    tables = [rows, rows.pl()] + ([] if type == "date" else [rows.df(), rows.fetchnumpy()])
    for data in tables:
        for call, arguments, options in (
            (lf.ols, ["x", "y"], {"missing": "drop"}),
            (lf.ols, ["y ~ x"], {}),
            (lf.ols_by, ["a", "y"], {"by": "x"}),
            (lf.rolling_ols, ["a", "y"], {"time": "x", "window": "9D"}),
        ):
            with pytest.raises(lf.DataError, match="infinite time in column 'x', row 7"):
                call(*arguments, data=data, **options)


def test_an_interval_is_seconds_unless_it_has_months():
    rows = query("if(i = 7, null, to_days(a::int - 3) + to_microseconds(i))")
    expected = lf.ols(np.where(i == 7, np.nan, 86400 * (a - 3) + i / 1e6), y, missing="drop")
    assert_allclose(lf.ols("x", "y", data=rows, missing="drop").params, expected.params, 1e-12)
    with pytest.raises(lf.DataError, match="months or years"):
        lf.ols("x", "y", data=query("to_months(a::int)"))


def test_a_bignum_is_a_number_and_as_a_label_keeps_its_digits():
    rows = query("if(i = 7, null, (100 * a - 500)::bignum)")
    expected = lf.ols(np.where(i == 7, np.nan, 100 * a - 500), y, missing="drop")
    assert_allclose(lf.ols("y ~ x", data=rows, missing="drop").params, expected.params)
    fits = lf.ols_by("a", "y", by="x", data=query(f"('-{10**40}' || i % 2)::bignum"))
    assert fits.keys.tolist() == [-(10**41) - 1, -(10**41)]


def test_a_list_of_lazy_tables_or_an_iterator_of_paths_says_what_to_pass():
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(TABLE.to_pandas(), 2)
    for item, remedy in [
        (dask_frame, r"dask\.dataframe\.concat"),
        (pl.from_arrow(TABLE).lazy(), "join them into one"),
        ("rows.csv", "as a list"),
    ]:
        with pytest.raises(TypeError, match=remedy):
            lf.ols("y ~ a", data=iter([item, item]))


def refilled(arrays, lengths):
    """Items of these lengths, in buffers that are overwritten for the next."""
    buffers, start = [np.empty_like(array) for array in arrays], 0
    for length in lengths:
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer[:length] = array[start : start + length]
        yield tuple(buffer[:length] for buffer in buffers)
        start += length


@pytest.mark.parametrize("weighted", [False, True])
def test_short_items_are_joined_and_every_row_counts_once(monkeypatch, passes, weighted):
    monkeypatch.setattr("linreg_fast._sources.pairs.JOINED_VALUES", 1)
    lengths = [10, *[1000] * 9, 0, 3, 5000, 7, 7, 1024, 1024, 1024, 1010, 1]
    features, target = gaussian(sum(lengths), 3)
    arrays = [features, target, abs(target)][: 2 + weighted]
    fit = lf.ols(refilled(arrays, lengths))
    assert len(passes) == 9
    whole = lf.ols(features, target, weights=abs(target) if weighted else None)
    assert fit.nobs == whole.nobs
    np.testing.assert_allclose([fit.params, fit.bse], [whole.params, whole.bse], rtol=1e-12)


def test_short_items_of_another_dtype_keep_their_digits():
    big = 2**60 + np.arange(30)[:, None] ** 2
    items = [(part, np.arange(10.0)) for part in np.split(big, 3)]
    items[:2] = [(np.full((10, 1), 2.0**60), np.arange(10.0))] * 2
    assert lf.ols(items).params == pytest.approx(sum(lf.accumulate(*i) for i in items).ols().params)


def test_errors_among_short_items_name_their_item_or_row():
    features, target = gaussian(60, 2)
    items = [(features[k : k + 10], target[k : k + 10]) for k in range(0, 60, 10)]
    for item in (features[:10], target[:9]), (features[:10, :1], target[:10]):
        with pytest.raises(lf.DataError, match="item 4 of the stream"):
            lf.ols([*items[:4], item, *items[4:]])
    features[37, 1] = np.nan
    with pytest.raises(lf.DataError, match="'x1', row 37;"):
        lf.ols(items)

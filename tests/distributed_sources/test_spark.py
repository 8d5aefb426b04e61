"""Spark DataFrames, in local mode. Each job is slow to start, so each test checks a lot."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest

import linreg_fast as lf
from distributed_sources.rows import (
    FEATURES,
    assert_close,
    assert_same_fit,
    collected,
    make_rows,
    run_guide,
)
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request

pytest_plugins = ["distributed_sources.running"]
pytestmark = pytest.mark.xdist_group("spark")

ROWS = make_rows()


@pytest.fixture
def rows(to_spark):
    return to_spark(pa.Table.from_pandas(ROWS))


def test_a_new_column_replaces_one_that_differs_only_in_case(rows):
    fit = lf.ols(FEATURES, "y", data=ROWS)
    predicted = fit.predict(rows.select("a", "b", rows.y.alias("Prediction")))
    assert_close(collected(predicted), fit.predict(ROWS))
    assert predicted.columns == ["a", "b", "prediction"]


def test_nulls_decimals_times_and_awkward_names(to_spark):
    i = np.arange(90)
    day = datetime.date(2024, 3, 1)
    table = pa.table(
        {
            "price.eur": [decimal.Decimal(int(k)) / 4 if k else None for k in 7 * i % 11],
            "`at`": pa.array(
                1_700_000_000_000_001 + 10**9 * (5 * i % 13), pa.timestamp("us", "UTC")
            ),
            "it's a day": [day + datetime.timedelta(int(k)) for k in i % 7],
            'say "id"': pa.array(1_800_000_000_000_000_001 + i % 5, mask=i == 50),
            "Y": i % 3 == 0,
            "y": np.sin(i),
        }
    )
    *features, target = table.column_names
    frame = to_spark(table)
    found = lf.ols(features, target, data=frame, missing="drop")
    expected = lf.ols(features, target, data=table, missing="drop")
    assert_same_fit(found, expected)
    predicted = found.predict(frame)
    assert predicted.columns == [*table.column_names, "prediction"]
    assert predicted.where("prediction is null").count() == found.n_dropped == 10
    assert_close(collected(predicted), expected.predict(table))


@pytest.mark.parametrize("udf", ["newest", "pandas"])
def test_every_type_of_label_is_known_again_in_predictions(to_spark, monkeypatch, udf):
    """Each has a null, and labels that floats, nanoseconds or the wall clock would confuse."""
    if udf == "pandas":
        monkeypatch.delattr("pyspark.sql.functions.arrow_udf", raising=False)
    last_day, clocks_go_back = 253_402_214_400 * 10**6, 1_730_611_800 * 10**6  # in New York
    times = [last_day, last_day + 1, clocks_go_back, clocks_go_back + 3600 * 10**6]
    labels = {
        "long": pa.array([2**62 + k for k in range(4)]),
        "byte": pa.array([0, 1, -128, 127], pa.int8()),
        "decimal": pa.array([decimal.Decimal(k) for k in (0, 1, 10**30, 10**30 + 1)]),
        "instant": pa.array(times, pa.timestamp("us", "UTC")),
        "clock": pa.array(times, pa.timestamp("us")),
        "day": pa.array([0, 1, -100_000, 2_932_896], pa.date32()),
        "text": pa.array(["a", "é", "0", "nan"]),
        "flag": pa.array([True, False, True, False]),
    }
    i = np.arange(130)
    columns = {
        name: values.take(pa.array(i % 4, mask=(i == k) | (i >= 128)))  # the last batch is all null
        for k, (name, values) in enumerate(labels.items())
    }
    table = pa.table({**columns, "y": i % 4 * 10.0})
    fit = lf.ols(f"y ~ 1 | {'^'.join(labels)}", data=table, missing="drop")
    expected = np.where((i < len(labels)) | (i >= 128), np.nan, i % 4 * 10.0)
    frame = to_spark(table)
    frame.sparkSession.conf.set("spark.sql.session.timeZone", "America/New_York")
    try:
        assert_close(collected(fit.predict(frame)), expected)
    finally:
        frame.sparkSession.conf.set("spark.sql.session.timeZone", "Asia/Kolkata")


def test_results_still_have_the_columns_of_the_frame_they_came_from(rows):
    fit = lf.ols(FEATURES, "y", data=ROWS)
    chosen = fit.predict(rows).where(rows.b > 0).select(rows.y, "prediction")
    assert_close(collected(chosen), fit.predict(ROWS[ROWS.b > 0]))
    both = fit.residuals(data=fit.predict(rows.alias("sales")))
    assert_close(collected(both, both.prediction + both.residual), collected(both, "sales.y"))


def test_a_filter_on_results_does_not_predict_rows_that_a_join_left_out(spark, rows):
    known = ROWS[ROWS.firm < 5]
    fit = lf.ols("y ~ a | firm", data=known)
    predicted = fit.predict(rows.join(spark.range(5).toDF("firm"), "firm"))
    assert predicted.where("prediction > 0").count() == len(known)


def test_columns_that_arrow_lacks_matter_only_if_they_are_used(spark):
    frame = spark.range(9).selectExpr("make_ym_interval(1, id) as term", "id", "2 * id as y")
    if spark.version >= "4":  # before it, pyspark cannot describe this type
        frame = frame.selectExpr("*", "make_interval(1, 2, 3, id) as mixed")
    fit = lf.ols("y ~ id", data=frame)
    predicted = fit.predict(frame)
    assert predicted.schema["term"] == frame.schema["term"]
    assert_close(collected(predicted), 2.0 * np.arange(9))
    assert_close(collected(lf.ols("y ~ 1", data=frame).predict(frame)), np.full(9, 8.0))
    with pytest.raises(lf.DataError, match="'term' has the Spark type interval year to month"):
        lf.ols("y ~ term", data=frame)


def test_labels_that_spark_compares_by_a_collation_are_refused(spark):
    if spark.version < "4":
        pytest.skip("Spark 3 has no collations")
    spelled = "elt(id % 8 + 1, 'a', 'b', 'c', 'd', 'A', 'B', 'C', 'D')"
    frame = spark.range(80).selectExpr("id", "sin(id) as y", f"collate({spelled}, 'UTF8_LCASE') g")
    plain = frame.selectExpr("id", "y", "lower(collate(g, 'UTF8_BINARY')) as g")
    assert lf.ols("y ~ id", data=plain, cluster="g").n_clusters == (4,)
    for use in (
        lambda: lf.ols("y ~ id", data=frame, cluster="g"),
        lambda: lf.ols("y ~ id + g", data=frame),
        lambda: lf.ols("y ~ I(g == 'a')", data=frame),
        lambda: lf.ols_by("y ~ id", data=frame, by="g"),
        lambda: lf.ols("y ~ id | g", data=plain).predict(frame, unseen="mean"),
    ):
        with pytest.raises(lf.DataError, match="'g' has the collation UTF8_LCASE"):
            use()
    unused = lf.ols("y ~ id", data=frame).predict(frame)
    assert unused.select("g").distinct().count() == 4


def test_a_column_may_be_named_like_an_attribute_of_arrays(spark):
    frame = spark.range(9).selectExpr("id as ndim", "sin(id) as shape", "3 * id as y")
    fit = lf.ols(["ndim", "shape"], "y", data=frame)
    assert_close(collected(fit.predict(frame)), 3.0 * np.arange(9))


def test_spark_connect_fits_predicts_and_explains_bad_input(spark_connect):
    frame = spark_connect.range(0, 200, 1, 2).selectExpr("id", "id % 20 as g", "sin(id) as y")
    i = np.arange(200)
    table = {"id": i, "g": i % 20, "y": np.sin(i)}
    fit, expected = (lf.ols("y ~ id", data=data, cluster="g") for data in (frame, table))
    assert_same_fit(fit, expected)
    assert_close(collected(fit.predict(frame).where(frame.id > 9)), expected.predict(table)[10:])
    for misuse in (
        lambda: lf.ols(frame, frame.y),
        lambda: lf.ols(i, frame.y),
        lambda: lf.ols(i, i, weights=frame.y),
        lambda: lf.ols(i, i, cluster=frame.g),
        lambda: lf.ols(i, i, absorb=frame.g),
        lambda: lf.ols(i, i, absorb=[frame.g, frame.id]),
        lambda: lf.ols(i, i).predict(frame),
        lambda: lf.ols(i, i).predict(frame.id),
        lambda: lf.iv(i, i, endog=frame.g, instruments=frame.id),
        lambda: lf.ols_by(i, i, by=frame.g),
        lambda: lf.ols("y ~ id", data=frame, cluster=frame.g),
        lambda: lf.ols("y ~ id", data=frame, absorb=frame.g),
        lambda: lf.ols("y ~ id", data=frame, weights=frame.g),
        lambda: lf.ols([frame.id], frame.y, data=frame),
    ):
        with pytest.raises(TypeError, match="data="):
            misuse()


def test_results_per_row_are_lazy_and_stay_beside_their_rows(spark, rows):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import functions

    fit = lf.ols(FEATURES, ["y", "w"], data=ROWS)
    frame = rows.withColumns(
        {"lower_y": functions.lit("old"), "vector": array_to_vector(functions.array("a"))}
    )
    lower, upper = fit.predict_interval(frame.repartition(2))
    assert lower is upper
    assert lower.columns == [*ROWS, "vector", "lower_y", "lower_w", "upper_y", "upper_w"]
    found = lower.collect()
    assert all(row.vector[0] == row.a for row in found)
    expected = fit.predict_interval([[row.a, row.b] for row in found])
    assert_close([row[-4:] for row in found], np.hstack(expected))
    assert "residual_y" in fit.residuals(data=rows.where("raise_error('ran') is null")).columns


def test_partitions_merge_in_order_and_only_used_columns_are_computed(spark, monkeypatch):
    monkeypatch.setattr("linreg_fast._sources.distributed.spark.FAN_IN", 2)
    frame = spark.range(0, 500, 1, 5).where("id not between 100 and 199")
    frame = frame.selectExpr("id", "sin(id / 9) as y", "raise_error('unused') as other")
    i = np.r_[0:100, 200:500]
    found = lf.ols(["id"], "y", data=frame, diagnostics=True).diagnostics
    expected = lf.ols(i, np.sin(i / 9), diagnostics=True).diagnostics
    assert_close(found.durbin_watson, expected.durbin_watson)
    assert found.influential_rows == expected.influential_rows


def test_a_large_result_travels_in_several_rows(spark):
    def large(batch):
        return batch.place.partition + np.arange(1_000_000) / 2

    source = open_source(Request(["id"], "y", spark.range(0, 6, 1, 3).selectExpr("id", "id as y")))
    assert_close(source.reduce(large, np.add), 3 + 1.5 * np.arange(1_000_000))


def test_a_sort_sets_the_order_of_rows(rows):
    source = open_source(Request(["a"], "y", rows.orderBy("y")))

    def ranges(batch):
        from linreg_fast._passes.gram import batch_moments

        moments = batch_moments(batch)
        return [(moments.sums.minimum[-1], moments.sums.maximum[-1], batch.n_threads)]

    found = np.array(source.reduce(ranges, list.__add__))
    assert len(found) > 5
    assert (np.diff(found[:, :2].ravel()) >= 0).all()
    assert (found[:, 2] == 1).all()


def test_the_first_bad_value_is_a_data_error_that_names_the_row(spark):
    frame = spark.range(0, 400, 1, 4).selectExpr("id", "if(id in (170, 300), null, id) as y")
    with pytest.raises(lf.DataError, match=r"^missing value .* 'y', row 70 of partition 1;"):
        lf.ols(["id"], "y", data=frame)


def test_a_frame_without_rows_adds_nothing(rows):
    stats = lf.accumulate(FEATURES, "y", data=ROWS).update(data=rows.where("false"))
    assert_same_fit(stats.ols(), lf.ols(FEATURES, "y", data=ROWS))


def test_bad_input_is_explained(rows):
    with pytest.raises(lf.DataError, match="no column 'A'"):
        lf.ols(["A"], "y", data=rows)
    with pytest.raises(lf.DataError, match="more than once: 'a'"):
        lf.ols(["a"], "y", data=rows.select("y", "a", "a"))
    with pytest.raises(TypeError, match="data="):
        lf.ols(rows.select("a"), rows.y)
    with pytest.raises(lf.DataError, match=r"\.toPandas\(\)"):
        next(iter(open_source(Request(["a"], "y", rows))))


def test_the_guide_runs(spark):
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    try:
        assert run_guide("Spark")["fit"].nobs == 100_000
    finally:
        spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "64")

"""Spark DataFrames, in local mode. Each job is slow to start, so each test checks a lot."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest

import linreg_fast as lf
from distributed_sources.rows import FEATURES, assert_close, assert_same_fit, make_rows, run_guide
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request

pytest_plugins = ["distributed_sources.running"]
pytestmark = pytest.mark.xdist_group("spark")

ROWS = make_rows()


@pytest.fixture
def rows(spark):
    return spark.createDataFrame(pa.Table.from_pandas(ROWS)).coalesce(1)


def test_a_new_column_replaces_one_that_differs_only_in_case(rows):
    fit = lf.ols(FEATURES, "y", data=ROWS)
    predicted = fit.predict(rows.select("a", "b", rows.y.alias("Prediction")))
    assert_close(predicted.select("prediction").toArrow()[0].to_numpy(), fit.predict(ROWS))
    assert predicted.columns == ["a", "b", "prediction"]


def test_nulls_decimals_times_and_awkward_names(spark):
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
    frame = spark.createDataFrame(table.rename_columns(list("abcdef"))).toDF(*table.column_names)
    found = lf.ols(features, target, data=frame.coalesce(1), missing="drop")
    expected = lf.ols(features, target, data=table, missing="drop")
    assert_same_fit(found, expected)
    predicted = found.predict(frame.coalesce(1))
    assert predicted.columns == [*table.column_names, "prediction"]
    values = predicted.select("prediction").toArrow()[0]
    assert values.null_count == found.n_dropped == 10
    assert_close(values.to_numpy(), expected.predict(table))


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
    with pytest.raises(lf.DataError, match=r"\.toArrow\(\)"):
        next(iter(open_source(Request(["a"], "y", rows))))


def test_the_guide_runs(spark):
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    try:
        assert run_guide("Spark")["fit"].nobs == 100_000
    finally:
        spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "64")

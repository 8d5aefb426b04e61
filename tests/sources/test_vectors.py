"""A column of vectors gives what its elements give as columns."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import linreg_fast as lf
from distributed_sources.rows import assert_close, assert_same_fit, collected
from linreg_fast._core.libraries import is_older
from peaks import peak_bytes

pytest_plugins = ["distributed_sources.running"]

RNG = np.random.default_rng(0)
E, X = RNG.normal(size=(200, 3)).astype(np.float32), RNG.normal(size=200)
OTHERS = {"x": X, "g": np.arange(200) % 4, "y": E @ [1.0, 2, 3] + X + RNG.normal(size=200)}
NAMES = ["emb[0]", "emb[1]", "emb[2]"]
FLAT = {**dict(zip(NAMES, E.T, strict=True)), **OTHERS}
SPELLED = "(`emb[0]` + `emb[1]` + `emb[2]`)"


def table_of(cells):
    return pa.table({"emb": pa.array(cells, pa.list_(pa.float32(), 3)), **OTHERS})


def as_lists(table):
    return table.set_column(0, "emb", pa.array(table["emb"].to_pylist(), pa.list_(pa.float32())))


def parquet(table, path):
    pq.write_table(table[:0], path / "0.parquet")
    pq.write_table(table, path / "1.parquet", row_group_size=70)
    return path


TABLE = table_of(list(E))
SOURCES = {
    "Arrow": lambda table, _: pa.concat_tables([table[:7], table[7:]]),
    "Arrow lists": lambda table, _: as_lists(table),
    "Polars": lambda table, _: pl.from_arrow(table),
    "Polars lists": lambda table, _: pl.from_arrow(as_lists(table)),
    "LazyFrame": lambda table, _: pl.from_arrow(table).lazy(),
    "pandas": lambda table, _: table.to_pandas(),
    "pandas, Arrow": lambda table, _: table.to_pandas(types_mapper=pd.ArrowDtype),
    "lists": lambda table, _: table.to_pydict(),
    "stream": lambda table, _: [table[:90], table[:0], table[90:]],
    "DuckDB": lambda table, _: duckdb.connect().from_arrow(table),
    "Parquet lists": lambda table, path: parquet(as_lists(table), path),
    "Parquet": parquet,
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_vector_is_its_elements(source, tmp_path):
    data = SOURCES[source](TABLE, tmp_path)
    for given, flat, options in [
        (["emb", "y"], [NAMES, "y"], {"cov_type": "HC1"}),
        ([["x", "emb"], "y"], [["x", *NAMES], "y"], {"absorb": "g", "where": "y > -2"}),
        (["y ~ ."], ["y ~ ."], {"where": "g < 3"}),
        (["y ~ emb * C(g) + center(x)"], [f"y ~ {SPELLED} * C(g) + center(x)"], {"cluster": "x"}),
    ]:
        found, expected = lf.ols(*given, data=data, **options), lf.ols(*flat, data=FLAT, **options)
        assert_same_fit(found, expected)
        assert_close(found.predict(data=data), expected.predict(FLAT))
        assert_close(found.predict(FLAT), expected.predict(FLAT))


@pytest.mark.parametrize("source", SOURCES)
def test_a_null_vector_or_element_is_missing(source, tmp_path):
    if source == "Parquet" and is_older("pyarrow", "26"):
        pytest.skip("this pyarrow cannot read a null list of fixed size")
    data = SOURCES[source](table_of([None, *E[1:5], [1, None, 2], *E[6:]]), tmp_path)
    expected = lf.ols(NAMES, "y", data={n: np.delete(own, [0, 5]) for n, own in FLAT.items()})
    for model in ["emb", "y"], ["y ~ emb"]:
        found = lf.ols(*model, data=data, missing="drop")
        assert_close(found.params, expected.params)
        assert found.n_dropped == 2
        with pytest.raises(lf.DataError, match=r"missing value .* 'emb\[0\]', row 0"):
            lf.ols(*model, data=data)


def test_other_models_take_vectors():
    for model in [
        lambda emb, data: lf.ols_by(emb, "y", data=data, by="g"),
        lambda emb, data: lf.rolling_ols(emb, "y", data=data, window=30),
        lambda emb, data: lf.lasso(emb, "y", data=data, alpha="cv", alphas=4),
        lambda emb, data: lf.accumulate(emb, "y", data=data).update(data=iter([data])).ols(),
        lambda emb, data: lf.iv("g", "y", endog="x", instruments=emb, data=data),
    ]:
        assert_close(model("emb", TABLE).params, model(NAMES, FLAT).params)
    for formula in "y ~ 1 | x ~ {} + g", "y ~ {} | x ~ g":
        expected = lf.iv(formula.format(SPELLED), data=FLAT)
        assert_same_fit(lf.iv(formula.format("emb"), data=TABLE), expected)


def test_more_elements_than_the_sums_allow_take_a_penalty():
    wide, y = RNG.normal(size=(30, 9000)), X[:30]
    frame = pl.DataFrame({"emb": wide, "y": y})
    assert_close(lf.ridge("emb", "y", data=frame, alpha=1).coef, lf.ridge(wide, y, alpha=1).coef)
    for model in ["emb", "y"], ["y ~ emb"]:
        with pytest.raises(lf.DataError, match="too many"):
            lf.ols(*model, data=frame)


@pytest.mark.parametrize("model", [["emb", "y"], ["y ~ emb + x"]])
def test_a_stored_fit_reads_vectors_of_its_own_length(model, tmp_path):
    fit = lf.ols(*model, data=TABLE)
    fit.save(tmp_path / "fit.npz")
    expected, records = fit.predict(FLAT), TABLE[:2].to_pylist()
    for stored in lf.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit)):
        assert_close(stored.predict(TABLE.to_reader(50)), expected)
        assert_close(stored.predict({"emb": E, "x": X}), expected)
        assert_close(stored.predict(records), expected[:2])
        assert_close(stored.predict({"emb": E[0], "x": X[0]}), expected[:1])
        for longer in pl.DataFrame({"emb": np.ones((2, 4)), "x": 1}), {"emb": [1] * 4, "x": 1}:
            with pytest.raises(lf.DataError, match="vectors of 3 numbers, but one of 4 in row 0"):
                stored.predict(longer)


@pytest.mark.parametrize("library", [pl.DataFrame, lambda own: pl.DataFrame(own).to_arrow()])
def test_vectors_are_read_in_place(library):
    wide, y = RNG.standard_normal((100_000, 64), np.float32), RNG.normal(size=100_000)
    data = library({"emb": wide, "y": y})
    for model in ["emb", "y"], ["y ~ emb"]:
        assert_close(lf.ols(*model, data=data).params, lf.ols(wide, y).params)
        assert peak_bytes(lambda own=model: lf.ols(*own, data=data)) < wide.nbytes / 8


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (["emb", "y"], {"emb": [[1, 2], [3], [4, 5, 6]], "y": X[:3]}, "one of 1 in row 1"),
        (["emb", "y"], pl.DataFrame({"emb": [["a"], ["b"]], "y": X[:2]}), "real numbers"),
        (["emb", "y"], pl.from_arrow(as_lists(TABLE)).lazy(), "fixed length"),
        (["emb", "y"], iter([TABLE]), "the first table"),
        (["x", "emb"], TABLE, "features only"),
        ([["x", "emb"], "emb"], TABLE, "more than once"),
        (["y ~ emb + np.exp(emb)"], TABLE, "features only"),
        (["y ~ ."], TABLE.append_column("emb[0]", [X]), "more than once"),
    ],
)
def test_what_cannot_be_read_says_what_to_do(model, data, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(*model, data=data)


def test_dask_frames_of_arrays(tmp_path):
    frame = pytest.importorskip("dask.dataframe").read_parquet(
        parquet(TABLE, tmp_path) / "1.parquet"
    )
    assert_same_fit(lf.ols("y ~ .", data=frame), lf.ols("y ~ .", data=FLAT))


@pytest.mark.xdist_group("spark")
def test_spark_vectors_and_arrays(to_spark, monkeypatch):
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import functions

    arrays = to_spark(as_lists(table_of([None, *E[1:]])))
    emb = functions.when(arrays.emb.isNotNull(), array_to_vector("emb"))
    expected = lf.ols("y ~ .", data=pa.table(FLAT)[1:], where="g < 3")
    for frame in arrays, arrays.withColumn("emb", emb):
        found = lf.ols("y ~ .", data=frame, where="g < 3", missing="drop")
        assert_close(found.params, expected.params)
    for _ in "with Arrow UDFs", "and as before Spark 4.1":
        assert_close(collected(found.predict(frame))[1:], expected.predict(FLAT)[1:])
        monkeypatch.delattr(functions, "arrow_udf", raising=False)


def test_the_first_table_or_partition_need_not_have_a_vector():
    rows = pd.DataFrame(
        {"e": [None, None, [1, 0], [0, 1], [0, 0], [1, 1]], "y": [0, 0, 3, 4, 1, 6]}
    )
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    with dask.config.set({"dataframe.convert-string": False}):
        for data in [rows[:2], rows[2:]], frames.from_pandas(rows, npartitions=3):
            np.testing.assert_allclose(lf.ols("y ~ e", data=data, missing="drop").params, [1, 2, 3])

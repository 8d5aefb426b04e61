"""Every model on every source gives what the same rows give in memory."""

import functools
import itertools
import operator

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import linreg_fast as lf
from distributed_sources.rows import FEATURES, N_ROWS, assert_close, collected, make_rows

pytest_plugins = ["distributed_sources.running"]

ROWS = make_rows().assign(start=lambda d: np.array([1, 2, np.nan, 99])[d.firm % 4])
TABLE = pa.Table.from_pandas(ROWS)
IN_MEMORY = {name: column.to_numpy() for name, column in ROWS.items()}
SPANS = list(itertools.pairwise([0, 1, 250, 250, N_ROWS - 20, N_ROWS]))
PARTS = [TABLE[start:stop] for start, stop in SPANS]

FIRMS = np.unique(IN_MEMORY["firm"]).tolist()
KEYS = ["firm", "shop", "a"]
FORMULA = "y ~ a + b:C(shop) + shop"
FITTED = lf.ols(FORMULA, data=IN_MEMORY)
GAPS = lf.ols("y + gappy ~ a + shop", data=IN_MEMORY, missing="drop")
GROUPS = lf.ols_by("y ~ a + b + C(fold)", data=IN_MEMORY, by="shop")
EARLY = lf.ols("y ~ a * shop | firm", data=ROWS[:-20].query("firm > 1"))

OLS = "names", "nobs", "n_dropped", "params", "bse", "rsquared"
SCAN = "names", "coef", "bse", "nobs"
DEGREES = "bse", "df_resid_inference"
TESTS = "diagnostics.durbin_watson", "diagnostics.breusch_pagan", "diagnostics.influential_rows"


def model(function, *arguments, results=OLS, **options):
    """What to call on a source, and the attributes to compare."""
    return lambda data: operator.attrgetter(*results)(function(*arguments, data=data, **options))


def per_row(values, name="prediction"):
    if hasattr(values, "sparkSession"):
        return collected(values, name)
    return np.asarray(values.compute() if hasattr(values, "compute") else values)


def kept(stream):
    return [np.array(column.to_pylist()) for column in stream.read_all().columns]


def instrument_tests(fit):
    return fit.first_stage["a"].bse, fit.overid_test().statistic, fit.anderson_rubin(1).statistic


def each_fit(fits):
    return [result for fit in fits for result in operator.attrgetter(*OLS)(fit)]


MODELS = {
    "plain": model(lf.ols, FEATURES, "y"),
    "weighted": model(lf.ols, FEATURES, "y", weights="w"),
    "dropped rows": model(lf.ols, ["a", "gappy"], "y", missing="drop"),
    "where": model(lf.ols, FORMULA, where="(gappy > -1) & ~shop.isin(['central', 'east'])"),
    "gaps": model(lf.ols, "y + gappy ~ a + shop", missing="drop"),
    "gaps, effects": model(lf.ols, ["a", "b"], ["y", "gappy"], absorb="firm", missing="drop"),
    "gaps, score": lambda data: [GAPS.score(data=data)],
    "HC1": model(lf.ols, FEATURES, "y", cov_type="HC1"),
    "clustered": model(lf.ols, FEATURES, "y", cluster=["firm", "region"], missing="drop"),
    "HAC": model(lf.ols, ["a", "gappy"], "y", cov_type="HAC", maxlags=30, missing="drop"),
    "DK": model(lf.ols, "y ~ a + b | shop", cov_type="DK", time="firm", weights="w"),
    "HAC, panel": model(lf.ols, "y ~ b | shop", cov_type="HAC", time="a", panel="shop"),
    "few clusters": model(lf.ols, "y ~ a + I(firm < 2) | shop", cluster="firm", results=DEGREES),
    "CRV3": model(lf.ols, "y ~ a + b | firm", cluster="shop", cov_type="CRV3"),
    "diagnostics": model(lf.ols, FEATURES, "y", diagnostics=True, results=TESTS),
    "lasso": model(
        lf.lasso, FEATURES, "y", alpha="cv", folds="fold", alphas=5, results=["params", "mse_path"]
    ),
    "late level": model(lf.ols, FORMULA),
    "i()": model(lf.ols, "y ~ i(fold, a, ref=1) + i(shop, b > 0) | firm"),
    "learned transform": model(lf.ols, "y ~ center(a) + poly(b, 2)"),
    "absorbed": model(lf.ols, FEATURES, "y", absorb="firm"),
    "two effects": model(lf.ols, f"{FORMULA} | firm + region^fold", missing="drop"),
    "effects, clustered": model(lf.ols, "y ~ a | firm + shop + fold", weights="w", cluster="fold"),
    "slopes": model(lf.ols, "y ~ b | firm[a] + shop[w]", weights="w"),
    "slopes, by name": model(lf.ols, ["b"], "y", absorb="shop[a, w]"),
    "effects, lasso": model(lf.lasso, "y ~ a + b | firm + fold", alpha=0.1, results=["params"]),
    "instruments": model(lf.iv, "y ~ shop | a ~ b + w", results=[*OLS, "first_stage_f"]),
    "instruments, clustered": model(
        lf.iv, "y ~ 1 | firm + shop | a ~ b", cluster="fold", results=[*OLS, "first_stage_f"]
    ),
    "instruments, tests": lambda data: instrument_tests(
        lf.iv("y ~ 1 | shop | a ~ b + w", data=data, cov_type="HC1")
    ),
    "sunab": model(lf.ols, "y ~ b + sunab(start, fold) | firm + fold"),
    "many": lambda data: each_fit(
        lf.ols_many(
            "y ~ b + sw0(gappy, sunab(start, fold)) | sw(firm, shop[a])",
            data=data,
            where="firm > 2",
            missing="drop",
        )
    ),
    "many, clustered": lambda data: each_fit(
        lf.ols_many("y ~ csw(a, shop) | sw0(firm)", data=data, cluster=["firm", "b"])
    ),
    "unseen": lambda data: [per_row(EARLY.predict(data=data, unseen="mean"))],
    "groups": model(lf.ols_by, FEATURES, "y", by="shop", results=["keys", "params", "bse", "nobs"]),
    "groups, by code": model(
        lf.ols_by, f"y ~ a + C(firm, levels={FIRMS})", by="fold", results=["params", "bse"]
    ),
    "scan": model(
        lf.scan, ["a", "gappy"], "y", covariates="b", weights="w", missing="drop", results=SCAN
    ),
    "scan, gaps": model(
        lf.scan, ["a", "b"], ["y", "gappy"], absorb="firm", missing="drop", results=SCAN
    ),
    "scan, slopes": model(lf.scan, ["b", "w"], "y", absorb="shop[a]", where="b > -7", results=SCAN),
    "groups, HAC": model(lf.ols_by, "y ~ a", by="shop", cov_type="HAC", results=DEGREES),
    "groups, by time": model(
        lf.ols_by, "y ~ b", by="shop", cov_type="HAC", time="a", results=DEGREES
    ),
    "groups, clustered": model(
        lf.ols_by, "y + gappy ~ a", by="shop", cluster="firm", missing="drop", results=DEGREES
    ),
    "groups, ridge": model(lf.ols_by, FEATURES, "y", by="shop", alpha=2, results=["params"]),
    "windows": model(lf.rolling_ols, FEATURES, "y", window=30, results=["params", "bse", "nobs"]),
    "predict": lambda data: [per_row(FITTED.predict(data=data))],
    "groups, predict": lambda data: [per_row(GROUPS.predict(data=data))],
    "groups, residuals": lambda data: [per_row(GROUPS.residuals(data=data), "residual")],
    "keep": lambda data: kept(FITTED.predict(data=data, keep=KEYS)),
    "keep, groups": lambda data: kept(GROUPS.residuals(data=data, keep=KEYS)),
    "keep, intervals": lambda data: kept(FITTED.predict_interval(data=data, keep=KEYS)),
    "subsets": lambda data: [
        fit.params for fit in lf.accumulate(f"{FORMULA} | firm", data=data).subsets(2, "best")
    ],
    "expressions": lambda data: [
        values
        for fit in [lf.ols("y ~ a + a:shop | firm", data=data)]
        for values in (
            duckdb.from_arrow(TABLE).select(f"{fit.to_sql()} AS p").fetchnumpy()["p"],
            pl.from_arrow(TABLE).select(fit.to_expr()).to_series().to_numpy(),
        )
    ],
    "score": lambda data: [FITTED.score(data=data)],
}
TWO_PASSES = {
    "HC1",
    "HAC",
    "HAC, panel",
    "DK",
    "clustered",
    "few clusters",
    "CRV3",
    "diagnostics",
    "learned transform",
    "effects, clustered",
    "instruments, clustered",
    "instruments, tests",
    "many, clustered",
    "groups, HAC",
    "groups, by time",
    "groups, clustered",
}
SEQUENTIAL = {"windows"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("rows")
    pq.write_table(TABLE, path / "rows.parquet", row_group_size=100)
    ROWS.to_csv(path / "rows.csv", index=False)
    ROWS.to_csv(path / "rows.csv.gz", index=False)
    (path / "parts").mkdir()
    for k, part in enumerate(PARTS):
        pq.write_table(part, path / "parts" / f"part-{k}.parquet")
    return path


def dask_frame(fixture):
    fixture("client")
    import dask.dataframe as dd

    return dd.read_parquet(fixture("folder") / "parts")


def spark_frame(fixture):
    """Two partitions, of which the second alone has the late level."""
    first, second = map(fixture("to_spark"), (TABLE[:-20], TABLE[-20:]))
    return first.union(second)


# Each takes a function that gives fixtures by name.
SOURCES = {
    "dict of lists": lambda _: TABLE.to_pydict(),
    "pandas": lambda _: ROWS,
    "pandas, nullable": lambda _: ROWS.convert_dtypes().astype({"shop": "category"}),
    "Polars": lambda _: pl.from_arrow(TABLE),
    "Arrow": lambda _: pa.concat_tables(PARTS),
    "LazyFrame": lambda fixture: pl.scan_parquet(fixture("folder") / "rows.parquet"),
    "DuckDB": lambda _: duckdb.connect().from_arrow(TABLE),
    "dataset": lambda fixture: pyarrow.dataset.dataset(fixture("folder") / "parts"),
    "reader": lambda _: TABLE.to_reader(70),
    "list": lambda _: PARTS,
    "generator": lambda _: (ROWS[start:stop] for start, stop in SPANS),
    "Parquet file": lambda fixture: fixture("folder") / "rows.parquet",
    "Parquet folder": lambda fixture: fixture("folder") / "parts",
    "Parquet glob": lambda fixture: f"{fixture('folder')}/parts/*.parquet",
    "CSV": lambda fixture: fixture("folder") / "rows.csv",
    "gzip": lambda fixture: fixture("folder") / "rows.csv.gz",
    "dask": dask_frame,
    "spark": spark_frame,
}
ONE_SHOT = {"reader", "generator"}
CLUSTERS = {"dask", "spark"}


@functools.cache
def in_memory(name):
    return MODELS[name](IN_MEMORY)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "source",
    [pytest.param(s, marks=[pytest.mark.xdist_group(s)] * (s in CLUSTERS)) for s in SOURCES],
)
def test_a_source_gives_the_answer_in_memory(source, name, request):
    data = SOURCES[source](request.getfixturevalue)
    if source in ONE_SHOT and name in TWO_PASSES:
        with pytest.raises(lf.DataError, match="read only once"):
            MODELS[name](data)
        assert lf.accumulate(FEATURES, "y", data=data).nobs == N_ROWS  # none were consumed
    elif source in CLUSTERS and name in SEQUENTIAL:
        with pytest.raises(lf.DataError, match="into memory"):
            MODELS[name](data)
    elif source in CLUSTERS and name.startswith("keep"):
        with pytest.raises(TypeError, match="leave it out"):
            MODELS[name](data)
    else:
        for found, expected in zip(MODELS[name](data), in_memory(name), strict=True):
            if np.asarray(expected).dtype.kind == "f":
                assert_close(found, expected)
            else:
                np.testing.assert_array_equal(found, expected)

"""`to_sql` and `to_expr` give the numbers of `predict`, in each engine."""

import datetime
import sqlite3
import unicodedata
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast._formula import operations
from linreg_fast._results.expressions import languages

pytest_plugins = ["distributed_sources.running"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::linreg_fast.ExtrapolationWarning", "ignore::linreg_fast.AliasedWarning"
)

ODD = [
    *("it's", 'say "x"', "back\\", "a`b", "'; DROP TABLE t; --", "/* c", "*/", "\\' OR 1 --"),
    *("{0}", "%s ?", "^a.*$", "*", "new\nline", "order", "null", "current_date", "é", "a.b"),
]
LABELS = [*ODD, "${system:user.name}", "\\u0041", ""]


def make_rows(seed, n=240, spread=1):
    rng = np.random.default_rng(seed)
    x, z, k = *rng.normal(size=(2, n)), rng.integers(-9, 10, n)
    g, h = rng.choice(["a", "b", "c"], n), rng.choice(["p", "q"], n)
    far, huge = 1e9 + rng.normal(size=n), 1_700_000_000_000_000_001 + rng.integers(0, 3000, n)
    firm, start = rng.integers(0, 12, n), np.datetime64("2024-02-27", "ms")
    time = start + rng.integers(0, 6 * 24, n) * np.timedelta64(1, "h")
    moment = start + rng.integers(0, 3000, n) * np.timedelta64(1, "ms")
    y = x + np.sin(z) + k / 9 + (g == "b") * (far - 1e9) + far - 1e9 + (huge - huge.min()) / 999
    columns = {
        **{"x": x * spread, "z": z, "k": k.astype(np.int8), "g": g, "h": h, "flag": z > x},
        **{"u": rng.uniform(0.05, 0.95, n), "m": rng.choice([-49, -4, 3, 7, 49], n)},
        **{"far": far, "huge": huge, "later": huge + rng.integers(-50, 50, n), "firm": firm},
        **{"id": 2**62 + firm, "year": firm // 6 * 3 + rng.integers(0, 3, n)},
        "tenths": (rng.integers(1, 6, n) / 10).astype(np.float32),
        "padded": rng.choice(["WD ", "WD", "x", "é", unicodedata.normalize("NFD", "é")], n),
        **{"time": time, "day": time.astype("M8[D]"), "moment": moment, "wait": time - start},
        "label": rng.choice(LABELS, n),
        "gappy": np.where(rng.random(n) < 0.2, np.nan, y + rng.normal(size=n)),
        "y": y + (moment - start).astype(float) / 999 + rng.normal(size=n),
    }
    columns |= {name: rng.normal(size=n) for name in ODD}
    columns["period"], columns["emb"] = rng.integers(0, 4, n), rng.normal(size=(n, 3)).astype("f4")
    columns["start"] = np.array([1, 2, 9, np.nan])[firm % 4]
    columns["tiny"], columns["stuck"] = 0.6 + z / 1e9, np.where(firm < 3, 1e9, 1e9 + (z > 0))
    tokyo = pl.col("time").dt.replace_time_zone("Asia/Tokyo")
    return pl.DataFrame(columns).with_columns(tokyo=tokyo)


def new_rows():
    """Some lack values, have new levels, or lie beyond the training range."""
    rows, at = make_rows(1, spread=2), pl.int_range(pl.len())
    gaps = [name for name in rows.columns if name not in ODD[1:]]
    rows = rows.with_columns(pl.when(at != j).then(pl.col(c)).alias(c) for j, c in enumerate(gaps))
    changes = {"g": "new", "firm": 99, "id": 2**62 + 99, "z": np.nan, "label": "its"}
    changes |= {"start": 3, "period": 12}
    return rows.with_columns(
        pl.when(at == 100 + j).then(pl.lit(value)).otherwise(pl.col(c)).alias(c)
        for j, (c, value) in enumerate(changes.items())
    )


ROWS, NEW = make_rows(0), new_rows()
HOLED = ROWS.filter((pl.col("g") != "b") | (pl.col("h") != "q"))
ARGUMENTS = {1: "u", 2: "z, m", 3: "z, -u, 0.5"}
SPECIAL = {"arccosh": "1 + u", "power": "u, z", "isin": "k, [1, -3]", "where": "k > 0, z, x"}
SPECIAL |= {"logical_not": "flag", **dict.fromkeys(list(operations.LOGIC)[1:], "flag, k > 0")}
SPECIAL |= dict.fromkeys(list(operations.COMPARISONS)[:-1], "k, m")
SPECIAL |= dict.fromkeys(("sign", "floor", "ceil", "rint", "trunc", "cbrt", "arcsinh"), "k / 2")
SPECIAL |= dict.fromkeys(("absolute", "as_integer", "expm1", "tanh"), "z * 3")
CALLS = [f"{f}({SPECIAL.get(f, ARGUMENTS[n])})" for f, n in operations.ROW_WISE.items()]

FORMULAS = [
    *("1", "x + z - 1", "g * h * x", "0 + g:h", "flag * x + C(k)", "x:z:u + C(tenths)"),
    *("i(g, x, ref='b') + i(k, flag)", "C(g, Treatment('c'), levels=['c', 'b', 'a', 'none'])"),
    *("poly(x, 3) * h", "poly(u, 12)", "poly(x, 3, raw=True)", "center(x):scale(z)"),
    *("bs(x, df=6) + bs(z, df=4, degree=2):h", "bs(x, knots=[-1, 0, 0, 1], degree=1)"),
    *("bs(x, df=4, degree=0)", "0 + bs(x, df=5, include_intercept=True)", "bs(flag + u, df=4)"),
    "bs(np.clip(k, -3, 3), df=8)",
    *("I(k / m) + I(k // m) + I(k % m) + I(k * k * k) + I(k ** 2) + I(2 ** k) + I(k - -1)",),
    *("np.floor(m / 49) + I(k // 0.1) + I(k % 0.1) + np.log1p(u / 1e12) + np.expm1(u / 1e12):z",),
    *("I(tenths > 0.3) + I(tenths == 0.1) + I(0.2 >= tenths)", "I(g >= 'b') + I(g < h):x"),
    *("I(padded == 'WD') + padded.isin(['é', 'y'])", "I((x > 0) & ~flag | (k == 1))"),
    *("np.where(z > 0, np.log(z), 0)", "np.log(np.where(z > 0, z, np.nan))"),
    *("np.where(z > 0, g, 'low')", "np.where(z > 0, h, None)", "np.where(flag, x, z)"),
    *("I((np.where(z > 0, z, np.nan) > 1) & flag)", "C(k // 3) + C(np.round(z) > 0)"),
    *("far", "far * g", "g + g:far", "g:h:far + g * h", "center(far) + poly(far, 2)"),
    *("bs(far, df=5)", "far + x | firm", "far * h | firm + year", "I(far - 1e9):g"),
    *("huge", "huge * g", "scale(huge)", "I(later - huge)", "I(later > huge)", "x + C(id)"),
    *("I(huge > 1700000000000001501)", "x | id", "x | firm + year + g", "x | g^h + C(k)"),
    *("x | tenths + flag", "1 | firm", "x + C(year) | firm", "x + I(2 * x)", "x | k:flag"),
    *("x | firm[z]", "far * h | firm[far, z] + g", "x | g^h[huge]", "x | firm[flag] + g[far]"),
    *("x | firm[stuck]", "1 | firm[year] + year", "x | g[tiny]", "sunab(start, period)"),
    *("far + sunab(start, period) | firm + period", "sunab(start, period) | firm[z] + period"),
    *("label", "x | label", "I(label == \"it's\") + label.isin(['back\\\\', '*/'])"),
]
TIMES = [
    *("time + day", "moment", "moment * g", "C(day)", "x | day", "I(time - moment)"),
    *("I(time >= '2024-03-01') + I(day == '2024-02-29')", "I(tokyo >= '2024-03-01') + tokyo"),
    *("C(time // 3600 % 3) + np.sin(2 * np.pi * day / 86400 / 7)", "x | tokyo", "center(time)"),
    *("x | firm[moment]", "x | g[day]"),
    *("day.isin(['2024-02-28', '2024-03-02']) + I(time > day)", "i(day, x, ref='2024-03-01')"),
]
DURATIONS = ["wait", "I(wait > 86400)", "x | wait"]
VECTORS = ["emb", "emb * g + emb:x | firm"]


def ols(formula, rows=ROWS):
    return lambda: lf.ols(f"y ~ {formula}", data=rows, missing="drop")


FITS = {formula: ols(formula) for formula in CALLS + FORMULAS + TIMES + DURATIONS + VECTORS} | {
    "an empty cell": ols("g * h + x", HOLED),
    "an empty cell beside effects": ols("g * h + far | firm", HOLED),
    "an empty cell's slope": ols("g:h:far", HOLED),
    "unlinked levels": ols("x | g + h", ROWS.filter((pl.col("g") == "a") == (pl.col("h") == "p"))),
    "three dependent effects": ols(
        "x | k + m + sum", ROWS.with_columns(sum=pl.col("k") + pl.col("m"))
    ),
    "instruments": lambda: lf.iv("y ~ g | x ~ z + flag", data=ROWS),
    "instruments, effects": lambda: lf.iv("y ~ far | firm | x ~ z + flag", data=ROWS),
    "lasso": lambda: lf.lasso("y ~ g * x + far + z + u", data=ROWS, alpha=0.2),
    "ridge": lambda: lf.ridge("y ~ g * h + x | firm", data=HOLED, weights="u"),
    "columns": lambda: lf.ols(["x", "k", "flag", "far", "huge"], "y", data=ROWS, absorb="g"),
    "an odd effect": ols("x | `my firm` + g", ROWS.with_columns(pl.col("firm").alias("my firm"))),
    "odd names": lambda: lf.ols(ODD, "y", data=ROWS),
    "some features": lambda: lf.accumulate("y ~ g + h + x + z", data=ROWS).ols(["h", "x"]),
}
NEW = NEW.with_columns(
    pl.col("firm").alias("my firm"), sum=pl.col("k") + pl.col("m") + (pl.col("u") > 0.5)
)


def in_duckdb(sql, rows):
    return np.array(duckdb.from_arrow(rows.to_arrow()).select(sql).fetchall(), float)[:, 0]


def in_sqlite(sql, rows):
    rows = rows.drop("wait", "emb", strict=False)
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in rows.columns)
    values = [[str(v) if isinstance(v, datetime.date) else v for v in row] for row in rows.rows()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * rows.width)})", values)
        return np.array(database.execute(f"SELECT {sql} FROM t").fetchall(), float)[:, 0]


def in_polars(expression, rows):
    values = rows.lazy().with_columns(expression).collect(engine="streaming")["prediction"]
    assert not values.is_nan().any()
    return values.to_numpy()


def everywhere(fit, rows, **target):
    yield in_duckdb(fit.to_sql(**target), rows)
    yield in_sqlite(fit.to_sql("sqlite", **target), rows)
    yield in_polars(fit.to_expr(**target), rows)


def assert_predicts(found, fit, name="", rows=NEW):
    expected = fit.predict(data=rows, missing="drop", unseen="nan")
    assert np.isfinite(expected).sum() > len(rows) / 5
    assert_allclose(found, expected, rtol=2e-12, atol=2e-12, err_msg=name)


@pytest.mark.parametrize("name", FITS)
def test_each_kind_of_model(name):
    fit = FITS[name]()
    assert_predicts(in_duckdb(fit.to_sql(), NEW), fit)
    assert_predicts(in_polars(fit.to_expr(), NEW), fit)
    if name in DURATIONS + VECTORS:
        with pytest.raises(lf.DataError, match=r"SQLite has no (durations|vectors)"):
            fit.to_sql("sqlite")
        return
    assert_predicts(in_sqlite(fit.to_sql("sqlite"), NEW), fit)
    if name in TIMES:
        with pytest.raises(sqlite3.OperationalError, match="EPOCH_US"):
            in_sqlite(fit.to_sql(), NEW)
    else:
        assert_predicts(in_sqlite(fit.to_sql(), NEW), fit)


@pytest.mark.parametrize("formula", ["y + gappy ~ g * far | firm[x]", "y + z ~ g * x"])
def test_one_of_several_targets(formula):
    fit = lf.ols(formula, data=ROWS, missing="drop")
    expected = fit.predict(data=NEW, unseen="nan")
    for t, target in enumerate([0, fit.targets[1]]):
        for found in everywhere(fit, NEW, target=target):
            assert_allclose(found, expected[:, t], atol=1e-12)
    with pytest.raises(ValueError, match="several targets"):
        fit.to_sql()


def test_vectors_as_arrays_and_lists_and_of_another_length():
    rows = NEW.rename({"emb": "my emb"})
    fit = lf.lasso(["my emb", "x"], "y", data=ROWS.rename({"emb": "my emb"}), alpha=1e-3)
    for own in rows, rows.cast({"my emb": pl.List(pl.Float64)}):
        assert_predicts(in_duckdb(fit.to_sql(), own), fit, rows=rows)
        assert_predicts(in_polars(fit.to_expr(), own), fit, rows=rows)
    odd = pl.DataFrame({"my emb": [[1, 2, 3], [1, 2], [1, 2, 3, 4], [1, None, 3]], "x": 0.0})
    assert np.isnan(in_duckdb(fit.to_sql(), odd)).tolist() == [False, True, True, True]
    with pytest.raises(pl.exceptions.PolarsError, match="width"):
        in_polars(fit.to_expr(), odd)
    with pytest.raises(sqlite3.OperationalError, match="LIST_EXTRACT"):
        in_sqlite(fit.to_sql(), pl.DataFrame({"my emb": ["[1, 2, 3]"], "x": 0.0}))


def test_every_start_and_period_of_a_saved_fit(tmp_path):
    starts = [None, np.nan, np.inf, *map(float, range(-1, 14))]
    rows = pl.DataFrame({"start": starts}).join(
        pl.DataFrame({"period": range(-1, 14)}), how="cross"
    )
    rows = rows.with_columns(g=pl.lit("a"), far=1e9 + pl.col("period"))
    ols("sunab(start, period) | g[far]")().save(tmp_path / "fit")
    fit = lf.load(tmp_path / "fit")
    for found in everywhere(fit, rows):
        assert_predicts(found, fit, rows=rows)


def test_large_offsets_cost_no_digits():
    """y is a sum that float64 holds exactly."""
    k, g = np.arange(48) % 16, np.arange(48) // 16
    rows = pl.DataFrame({"x": 1e8 + k / 4, "g": g, "y": 3.0 * k * (g + 1) - g})
    for formula in "y ~ C(g) * x", "y ~ C(g):x | g", "y ~ 1 | g[x]":
        for found in everywhere(lf.ols(formula, data=rows), rows):
            assert_allclose(found, rows["y"], atol=1e-12)


def wide(n_rows, width=1050):
    values = np.random.default_rng(0).normal(size=(n_rows, width + 1))
    return pl.DataFrame(values, [*(f"x{j}" for j in range(width)), "y"])


def test_more_terms_than_an_expression_may_be_deep():
    rows = wide(20)
    X, y = rows.drop("y").to_numpy(), rows["y"].to_numpy()
    for fit in lf.ridge(X, y), lf.lasso(X, y, alpha=0.1):
        for found in everywhere(fit, rows):
            assert_allclose(found, fit.predict(X), atol=1e-12)


@pytest.mark.parametrize(
    "term", ["np.log(z)", "np.sqrt(z)", "I(1 / k)", "I(z ** 0.5 > 1)", "I(3 % k)"]
)
def test_a_row_outside_a_domain_is_null(term):
    fit = lf.ols(f"y ~ {term}", data=ROWS.filter((pl.col("z") > 0) & (pl.col("k") > 0)))
    for found in everywhere(fit, pl.DataFrame({"z": [-1.0, 2.0], "k": [0, 2]})):
        assert np.isnan(found).tolist() == [True, False]


def test_sqlite_takes_no_text_for_a_number_and_no_name_for_text():
    rows = ROWS.rename({"x": "my x", "g": "my g"})
    assert np.isnan(in_sqlite(ols("z")().to_sql(), pl.DataFrame({"z": ["", "NA"]}))).all()
    for term in "`my x`", "I(`my g` == 'a')":
        fit = ols(term, rows)()
        assert np.isnan(in_sqlite(fit.to_sql(), ROWS)).all()
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            in_sqlite(fit.to_sql("sqlite"), ROWS)


def test_every_keyword_can_name_a_column():
    words = {
        word for (word,) in duckdb.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall()
    }
    rows = wide(20, len(words := sorted(words | set(languages.KEYWORDS.split()))))
    rows.columns = [*words, "y"]
    fit = lf.ridge(words, "y", data=rows)
    for run in in_duckdb, in_sqlite:
        assert_predicts(run(fit.to_sql(), rows), fit, rows=rows)


def test_an_effect_of_many_levels():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({"g": np.arange(20_002) // 2, "y": rng.normal(size=20_002)})
    fit = lf.ols("y ~ 1 | g", data=rows)
    with pytest.raises(lf.DataError, match="10,001 levels, and the limit is 10,000"):
        fit.to_sql()
    assert_predicts(in_polars(fit.to_expr(), rows), fit, rows=rows)


def test_refusals():
    with pytest.raises(ValueError, match="dialect must be one of"):
        ols("x")().to_sql("oracle")
    with pytest.raises(lf.DataError, match="letter case"):
        ols("x + X", ROWS.rename({"z": "X"}))().to_sql()
    with pytest.raises(lf.DataError, match="variable"):
        ols("`${x}`", ROWS.rename({"x": "${x}"}))().to_sql("spark")
    with pytest.raises(lf.DataError, match="over 1,000,000 steps"):
        ols("np.maximum(z, " * 40 + "x" + ")" * 40)().to_expr()
    with pytest.raises(lf.DataError, match="from text"):
        ols("I(time > text)", ROWS.with_columns(text=pl.lit("2024-03-01")))().to_sql("sqlite")
    with pytest.raises(lf.DataError, match="so close together"):
        ols("C(t)", ROWS.with_columns(t=pl.col("firm").cast(pl.Datetime("ns"))))().to_sql()


def test_an_operation_without_a_rule_is_refused(monkeypatch):
    monkeypatch.setitem(operations.ROW_WISE, "fabs", 1)
    with pytest.raises(lf.DataError, match=r"np.fabs\(x\) has no expression"):
        ols("np.fabs(x)")().to_sql()


@pytest.fixture
def interpreting_spark(spark):
    """Compiling each expression would take far longer than its few rows do."""
    settings = {"wholeStage": "false", "factoryMode": "NO_CODEGEN"}
    for name, value in settings.items():
        spark.conf.set(f"spark.sql.codegen.{name}", value)
    yield spark
    for name in settings:
        spark.conf.unset(f"spark.sql.codegen.{name}")


@pytest.mark.xdist_group("spark")
def test_spark(interpreting_spark, to_spark):
    from pyspark.errors import AnalysisException, ParseException
    from pyspark.sql.functions import expr

    rows = to_spark(NEW.with_columns(pl.col("wait").dt.total_seconds()).to_arrow())
    rows = rows.withColumn("wait", expr("make_dt_interval(0, 0, 0, wait)"))
    misread = ["odd names", "label", FORMULAS[-1]]
    own = [*misread, *DURATIONS, *VECTORS, "time + day", "x | tokyo", "moment * g"]
    alike = [*CALLS, "g * h * x", "far * g", "I(later - huge)", "x | id", "x:z:u + C(tenths)"]
    alike += ["x | firm[stuck]", "far + sunab(start, period) | firm + period"]
    fits = [FITS[name]() for name in own + alike]
    texts = [fit.to_sql(*["spark"] * (k < len(own))) for k, fit in enumerate(fits)]
    found = rows.selectExpr(*(f"{sql} AS c{k}" for k, sql in enumerate(texts))).collect()
    for name, fit, values in zip(own + alike, fits, np.array(found, float).T, strict=True):
        assert_predicts(values, fit, name)
    for fit in fits[: len(misread)]:
        with pytest.raises(ParseException, match="Spark needs"):
            rows.selectExpr(fit.to_sql()).collect()
    with pytest.raises(AnalysisException, match="LIST_EXTRACT"):
        rows.selectExpr(FITS["emb"]().to_sql()).collect()

    keywords = interpreting_spark.sql("SELECT lower(keyword) FROM sql_keywords()").collect()
    words = sorted(w for (w,) in keywords if languages.Sql("duckdb").column(w, "text") == w)
    many = wide(9, len(words))
    many.columns = [*words, "y"]
    fit = lf.ridge(words, "y", data=many)
    found = to_spark(many.to_arrow()).selectExpr(f"{fit.to_sql()} AS p").collect()
    assert_predicts(np.ravel(found), fit, rows=many)

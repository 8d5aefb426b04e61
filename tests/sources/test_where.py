"""A fit with ``where=`` is the fit of the table that another library has filtered."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import linreg_fast as lf
from distributed_sources.rows import assert_close, assert_same_fit, make_rows
from linreg_fast._cli import main
from peaks import peak_bytes

ROWS = make_rows()
WHERE = "(b > -5) & (shop != 'central') & (firm != 3)"
MASK = (ROWS.b > -5) & (ROWS.shop != "central") & (ROWS.firm != 3)
# The rows that fail could not be fitted.
SPOILED = ROWS.assign(
    a=ROWS.a.where(MASK, np.inf), y=ROWS.y.where(MASK), w=ROWS.w.where(MASK, -1)
).assign(region=ROWS.region.fillna("r0").where(MASK))
PASSING = SPOILED[MASK]

MODELS = {
    "plain": lambda **own: lf.ols(["a", "b"], "y", weights="w", cov_type="HAC", **own),
    "levels": lambda **own: lf.ols("y ~ center(a) + shop + region", cluster="firm", **own),
    "effects": lambda **own: lf.ols("y + gappy ~ a | firm + shop", missing="drop", **own),
    "iv": lambda **own: lf.iv("y ~ shop | a ~ b + w", cov_type="HC1", **own),
    "folds": lambda **own: lf.lasso(["a", "b"], "y", alpha="cv", alphas=5, **own),
    "groups": lambda **own: lf.ols_by("y ~ a + shop", by="fold", **own),
    "windows": lambda **own: lf.rolling_ols(["a"], "y", window=20, **own),
    "update": lambda **own: lf.accumulate("y ~ a + shop", data=PASSING).update(**own).ols(),
}


@pytest.fixture(params=["pandas", "Polars", "list", "DuckDB", "Parquet", "CSV"])
def spoiled(request, tmp_path):
    table = pa.Table.from_pandas(SPOILED)
    pq.write_table(table, tmp_path / "rows.parquet", row_group_size=20)
    SPOILED.to_csv(tmp_path / "rows.csv", index=False, na_rep="NA")
    viewed = pa.table(pl.from_arrow(table))  # its text has a type that Arrow cannot take from
    return {
        "pandas": SPOILED.astype({"shop": "category"}),
        "Polars": pl.from_arrow(table),
        "list": [viewed[:1], viewed[1:300], viewed[300:580], viewed[580:]],
        "DuckDB": duckdb.connect().from_arrow(table),
        "Parquet": tmp_path / "rows.parquet",
        "CSV": tmp_path / "rows.csv",
    }[request.param]


def test_every_model_equals_that_of_the_filtered_table(spoiled):
    for name, model in MODELS.items():
        found, expected = model(data=spoiled, where=WHERE), model(data=PASSING)
        assert sorted(found.names) == sorted(expected.names), name
        order = [found.names.index(own) for own in expected.names]
        axis = int(name in ("groups", "windows"))
        for result in "params", "mse_path" if name == "folds" else "bse":
            own = np.take(getattr(found, result), order, axis) if result != "mse_path" else None
            assert_close(found.mse_path if own is None else own, getattr(expected, result))
        assert np.array_equal(found.nobs, expected.nobs), name
        assert np.array_equal(getattr(found, "n_dropped", 0), getattr(expected, "n_dropped", 0))


def test_values_per_row_are_of_the_rows_that_pass(spoiled):
    fit = lf.ols("y ~ a + shop", data=PASSING)
    assert_close(fit.predict(data=spoiled, where=WHERE), fit.predict(PASSING))
    assert_close(fit.score(data=spoiled, where=WHERE), fit.rsquared)
    kept = fit.residuals(data=spoiled, where=WHERE, keep=["firm", "shop"]).read_all()
    assert kept["shop"].to_pylist() == list(PASSING.shop)
    assert_close(kept["residual"], fit.residuals(data=PASSING))


def test_windows_have_the_index_of_the_rows_that_pass():
    fits = lf.rolling_ols("y ~ a", data=SPOILED, where=WHERE, window=20)
    assert fits.to_frame().index.equals(PASSING.index)


def test_an_error_names_the_row_as_the_user_has_it(spoiled):
    row = np.flatnonzero(ROWS.gappy.isna() & (ROWS.firm > 17) & MASK)[0]
    for model in (["gappy"], "y"), ("y ~ np.exp(gappy)",):
        with pytest.raises(lf.DataError, match=rf"'gappy', row {row}\b"):
            lf.ols(*model, data=spoiled, where=f"{WHERE} & (firm > 17)")


ODD = pa.table(
    {
        "id": range(12),
        "x": [np.nan, 1, 2, np.nan, None, None, 0.5, np.inf, 3, 3, -0.0, -1],
        "small": pa.array([0.1, 0.1, 0.2, 0.3, None, 1, 2, 3, 4, 5, 6, 7], pa.float32()),
        "big": pa.array([2**63 + k if k % 2 else k for k in range(12)], pa.uint64()),
        "g": [" b", "a", "b", "b", None, "c", "e\u0301", "f", "a", "c", None, None],
        "size": pa.array(pd.Categorical([*"ssmmllssmmll"], [*"sml"], ordered=True)),
        "flag": [True, True, False, False, None, True] * 2,
        "at": pa.array(pd.date_range("2024-03-01", periods=12, freq="4h", tz="Asia/Tokyo")),
        "day": pa.array([19783 + k // 3 for k in range(12)], pa.date32()),
    }
)


@pytest.mark.parametrize(
    ("where", "sql"),
    [
        ("x > 1", "x > 1"),
        ("~(x > 1)", "x <= 1"),
        ("x != 3", "x != 3"),
        ("~(x == 3)", "x != 3"),
        ("x == x", "x is not null"),
        ("0 == x", "x = 0"),
        ("~x.isin([-1, 0, 3])", "x not in (-1, 0, 3)"),
        ("~x.isin([0.5, 2]) & (x < 1e300)", "x not in (0.5, 2) and isfinite(x)"),
        ("np.log(x) < 1", "x between 0 and 2"),
        ("(x > 2) | (g == 'c')", "x > 2 or g = 'c'"),
        ("~((x > 0) & flag)", "not (x > 0 and flag)"),
        ("small == 0.1", "id < 2"),
        ("big > 5", "big > 5"),
        ("big.isin([2, 10])", "big in (2, 10)"),
        ("g == 'b'", "trim(g) = 'b'"),
        ("g > 'a'", "trim(g) > 'a'"),
        ("g == '\u00e9'", "id = 6"),
        ("g != 'b'", "trim(g) != 'b'"),
        ("size == 'm'", "size = 'm'"),
        ("~flag", "not flag"),
        ("flag == False", "not flag"),
        ("at >= '2024-03-02'", "id >= 6"),
        ("at < '2024-03-01T00:00Z'", "id < 3"),
        ("day == '2024-03-02'", "day = '2024-03-02'"),
        ("x > id", "x > id"),
    ],
)
def test_the_rows_that_pass_are_those_of_sql(where, sql, tmp_path):
    nulled = pa.Table.from_pandas(ODD.to_pandas(), ODD.schema)  # SQL orders NaN last
    expected = duckdb.connect().from_arrow(nulled).filter(sql).project("id").fetchall()
    fit = lf.ols("id", "y", data={"id": [0, 11], "y": [0, 11]})
    paths = [tmp_path / f"{size}.parquet" for size in (1, 2, 5)]
    for path in paths:
        pq.write_table(ODD, path, row_group_size=int(path.stem))
    for data in ODD, pl.from_arrow(ODD), ODD.to_pandas(), *paths:
        assert_close(fit.predict(data=data, where=where), np.ravel(expected).astype(float))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_partitions_that_fail_are_not_read(kind, tmp_path):
    for (fold, shop), part in ROWS.groupby(["fold", "shop"]):
        (folder := tmp_path / f"fold={fold}" / f"shop={shop}").mkdir(parents=True)
        getattr(part.drop(columns=["fold", "shop"]), f"to_{kind}")(
            folder / f"a.{kind}", index=False
        )
    (tmp_path / "fold=2" / "shop=west" / f"a.{kind}").write_text("damaged")
    for where, mask in [
        ("fold == 1", ROWS.fold == 1),
        ("(fold < 2) & (b > 0)", (ROWS.fold < 2) & (ROWS.b > 0)),
        ("(shop != 'west') & ((fold == 0) | (b > 0))", ROWS.eval("shop!='west' & (fold==0|b>0)")),
    ]:
        found = lf.ols("y ~ a + shop", data=tmp_path, where=where)
        assert_same_fit(found, lf.ols("y ~ a + shop", data=ROWS[mask]))
    with pytest.raises(lf.DataError, match="no rows to fit"):
        lf.ols("y ~ a + shop", data=tmp_path, where="fold > 5")


def test_a_column_in_the_files_goes_before_a_folder_of_its_name(tmp_path):
    (tmp_path / "fold=7").mkdir()
    ROWS.to_parquet(tmp_path / "fold=7" / "a.parquet")
    assert lf.ols("y ~ a", data=tmp_path, where="fold == 1").nobs == 200


def test_row_groups_that_fail_are_not_read(tmp_path):
    rows = ROWS.assign(at=pd.date_range("2024-01-01", periods=600, tz="Asia/Tokyo"), k=ROWS.index)
    rows.to_parquet(path := tmp_path / "a.parquet", row_group_size=100, use_dictionary=False)
    with open(path, "r+b") as file:
        file.seek(pq.read_metadata(path).row_group(2).column(0).data_page_offset)
        file.write(b"\xff" * 32)
    for where in "(k < 150) | (k >= 300)", "k.isin([1, 7, 300, 599])", "~(at < '2024-11-01')":
        expected = lf.ols(
            "y ~ a", data=rows[rows.assign(at=rows["at"].dt.tz_localize(None)).eval(where)]
        )
        assert_same_fit(lf.ols("y ~ a", data=path, where=where), expected)
    with pytest.raises(lf.DataError, match="damaged"):
        lf.ols("y ~ a", data=path, where="k <= 200")


def test_a_date_must_be_one_instant_in_all_files(tmp_path):
    for k, zone in enumerate(["Asia/Tokyo", "Europe/Paris"]):
        times = pd.date_range("2024-01-01", periods=600, tz=zone)
        ROWS.assign(at=times).to_parquet(tmp_path / f"{k}.parquet")
    with pytest.raises(lf.DataError, match="state the offset"):
        lf.ols("y ~ a", data=tmp_path, where="at > '2024-06-01'")


def test_a_long_table_is_filtered_in_pieces_and_alike_on_any_threads():
    rng = np.random.default_rng(0)
    data = {name: 1e9 + rng.normal(size=4_000_000) for name in "aby"}
    mask = data["b"] > 1e9 - 1

    def fit(**options):
        return lf.ols(["a"], "y", data=data, where="b > 1e9 - 1", **options)

    passing = {name: column[mask] for name, column in data.items()}
    assert_same_fit(fit(), lf.ols(["a"], "y", data=passing))
    assert fit(n_threads=1).params.tobytes() == fit(n_threads=3).params.tobytes()
    assert peak_bytes(fit) < 35e6
    found = lf.ridge(["a"], "y", data=data, where="b > 1e9 - 1", alpha="cv", alphas=3)
    assert_close(found.mse_path, lf.ridge(["a"], "y", data=passing, alpha="cv", alphas=3).mse_path)


def test_dask_filters_a_fit_but_no_values_per_row():
    frame = pytest.importorskip("dask.dataframe").from_pandas(SPOILED, npartitions=3)
    fit = MODELS["levels"](data=frame, where=WHERE)
    assert_same_fit(fit, MODELS["levels"](data=PASSING))
    with pytest.raises(TypeError, match="filter the frame"):
        fit.predict(frame, where=WHERE)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("b > 0 and a > 0", "join comparisons with &"),
        ("b > 0 & a > 0", "join comparisons with &"),
        ("b > a & w", "must join tests of columns"),
        ("(b == 1) | 2", "must join tests of columns"),
        ("True", "must join tests of columns"),
        ("b = 1", "cannot read"),
        ("", "cannot read"),
        ("b", "true or false"),
        ("shop", "true or false"),
        ("center(a) > 0", "each row by itself"),
        ("shop > 1", "mixes text with numbers"),
        ("nothing > 1", "no column 'nothing'"),
        ("__import__('os').getpid() > 0", "not among the operations"),
    ],
)
def test_a_bad_condition_is_refused(where, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols("y ~ a", data=ROWS, where=where)


def test_arrays_and_masks_are_refused():
    with pytest.raises(TypeError, match="filters a table"):
        lf.ols(np.eye(3), np.ones(3), where="x0 > 0")
    with pytest.raises(TypeError, match="filters a table"):
        lf.ridge(np.eye(900), np.ones(900), alpha=1, where="x0 > 0")
    with pytest.raises(TypeError, match="takes text"):
        lf.ols("y ~ a", data=ROWS, where=MASK)


def test_the_command_line_filters(tmp_path, capsys):
    SPOILED.to_parquet(path := tmp_path / "rows.parquet")
    plot = ["--plot", str(tmp_path / "fit.png")]
    assert main(["fit", str(path), "y ~ a", "--where", WHERE, "--json", *plot]) == 0
    assert f'"nobs": {MASK.sum()},' in capsys.readouterr().out


def save_by_month(rows, folder, writer):
    if writer == "Polars":  # it keeps the column in the files too
        pl.from_pandas(rows).write_parquet(folder, partition_by=["month", "region"])
    elif writer == "pandas":
        rows.to_parquet(folder, partition_cols=["month", "region"])
    else:
        options = f"FORMAT {writer}, PARTITION_BY (month, region)"
        duckdb.connect().from_df(rows).query("t", f"COPY t TO '{folder}' ({options})")


@pytest.mark.parametrize("spelling", [int, "{:02}".format], ids=["7", "07"])
@pytest.mark.parametrize("writer", ["Polars", "pandas", "parquet", "csv"])
def test_folders_are_filtered_as_people_save_them(writer, spelling, tmp_path):
    month, north = ROWS.firm % 12 + 1, ROWS.shop == "north"
    rows = ROWS.assign(month=month.map(spelling), region=np.where(north, "north", "NA"))
    save_by_month(rows, folder := tmp_path / "sales", writer)
    for where, mask in [
        ("(month > 6) & (region == 'north')", (month > 6) & north),
        ("(month > b) | (month == '10')", (month > ROWS.b) | (month == 10)),
        ("month.isin([7, 11]) | (b > 5)", month.isin([7, 11]) | (ROWS.b > 5)),
        (f"(month != '{spelling(7)}') & (b > 0)", (month != 7) & (ROWS.b > 0)),
        ("(month == '10') & (region == 'NA')", (month == 10) & ~north),
    ]:
        for formula in "y ~ b", "y ~ b | month":
            found = lf.ols(formula, data=folder, where=where)
            assert_same_fit(found, lf.ols(formula, data=rows[mask]))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_folder_never_rules_out_a_file_that_has_the_column_itself(kind, tmp_path):
    for fold, part in (1, ROWS[:90].drop(columns="fold")), (2, ROWS[90:]):
        (folder := tmp_path / f"fold={fold}").mkdir()
        getattr(part, f"to_{kind}")(folder / f"a.{kind}", index=False)
    assert lf.ols("y ~ a", data=tmp_path, where="fold == 1").nobs == 90 + 170
    assert lf.ols("y ~ a", data=tmp_path, where="fold == 2").nobs == 170


@pytest.mark.parametrize("other", [None, 2, np.nan])
def test_a_key_in_the_files_is_tested_wherever_it_is_not_constant(other, tmp_path):
    for k in 1, 3:
        (folder := tmp_path / f"k={k}").mkdir()
        table = pa.table({"k": [k] * 599 + [other], "a": ROWS.a, "y": ROWS.y})
        pq.write_table(table, folder / "a.parquet")
    assert lf.ols("y ~ a", data=tmp_path, where="k == 1").nobs == 599


def test_a_folder_of_text_among_numbers_can_be_left_out(tmp_path):
    ROWS.assign(k=ROWS.fold.map({0: "1", 1: "2", 2: "none"})).to_parquet(
        tmp_path / "rows", partition_cols="k"
    )
    found = lf.ols(["k"], "y", data=tmp_path / "rows", where="(k != 'none') & (k > 0)")
    assert_close(found.bse[1], lf.ols(["fold"], "y", data=ROWS[ROWS.fold < 2]).bse[1])
    with pytest.raises(lf.DataError, match="column 'k' is 'none' in row 0"):
        lf.ols(["a"], "y", data=tmp_path / "rows", where="k > 0")


@pytest.mark.parametrize("word", ["n/a", "unknown"])
@pytest.mark.parametrize("source", ["pandas", "lists", "CSV"])
def test_text_among_numbers_can_be_left_out(source, word, tmp_path):
    rows = ROWS.assign(x=ROWS.a.astype(object).where(ROWS.fold > 0, word))
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    data = {"pandas": rows, "lists": rows.to_dict("list"), "CSV": path}[source]
    numbers = ROWS.assign(x=ROWS.a)[ROWS.fold > 0]
    for model in (["x"], "y"), ("y ~ x",), ("x ~ b",), ("y ~ b",):
        for where, expected in [
            (f"x != '{word}'", numbers),
            (f"(x > 1000) & ~x.isin(['{word}', '-'])", numbers[numbers.x > 1000]),
        ]:
            assert_same_fit(lf.ols(*model, data=data, where=where), lf.ols(*model, data=expected))
        if source != "CSV":
            found = lf.ols(*model, data=data, where="fold > 0")
            assert_same_fit(found, lf.ols(*model, data=numbers))
            with pytest.raises(lf.DataError, match=f"row 3 is '{word}'|'{word}' in row 3"):
                lf.ols(
                    *model,
                    data=data,
                    where="(y != 0) & (w > 0)" if "x" in str(model) else "(x > 0) & (w > 0)",
                )


def test_an_infinite_time_is_an_error_only_in_a_row_that_passes(tmp_path):
    days = pd.Series(pd.date_range("2024-01-01", periods=600, unit="ns"))
    rows = ROWS.assign(end=days.where(ROWS.fold < 2, pd.Timestamp.max))
    rows.to_parquet(path := tmp_path / "rows.parquet")
    arrays = {name: rows[name].to_numpy() for name in rows}
    for data in rows, arrays, pl.from_pandas(rows), [rows], path:
        for model in {"X": "y ~ end"}, {"X": ["end"], "y": "y"}, {"X": "y ~ a", "cluster": "end"}:
            for where in "fold < 2", "end < '2100-01-01'":
                found = lf.ols(**model, data=data, where=where)
                assert_same_fit(found, lf.ols(**model, data=rows[ROWS.fold < 2]))
            with pytest.raises(lf.DataError, match=r"infinite time in column 'end', row 2\b"):
                lf.ols(**model, data=data, where="fold > 0")


def test_two_columns_with_text_among_their_numbers_are_compared_as_numbers():
    rows = pd.DataFrame({"p": [9, 10, "-", 3], "q": [10, 9, "-", 20], "y": [1, 2, 4, 8]})
    assert_close(lf.ols("y ~ 1", data=rows, where="(p != '-') & (p < q)").params, [4.5])


@pytest.mark.parametrize("column", ["gappy", "region"])
def test_a_condition_can_ask_for_missing_values(spoiled, column):
    gone = SPOILED[column].isna()
    for where, mask in [
        (f"{column}.isna() | (b > 0)", gone | (SPOILED.b > 0)),
        (f"{column}.notna()", ~gone),
    ]:
        fit = lf.ols("b ~ firm", data=spoiled, where=where, missing="drop")
        assert fit.nobs == mask.sum() < len(SPOILED)
        assert_close(fit.params, lf.ols("b ~ firm", data=SPOILED[mask]).params)


def test_only_a_condition_can_ask_for_missing_values_and_only_of_a_column():
    with pytest.raises(lf.DataError, match="use where="):
        lf.ols("y ~ I(gappy.isna())", data=ROWS)
    for where in "a.isna() + 1 > 0", "(a + b).isna()":
        with pytest.raises(lf.DataError, match="must join tests"):
            lf.ols("y ~ a", data=ROWS, where=where)


@pytest.mark.parametrize(
    ("values", "listed"),
    [
        (np.arange(300) + 2**62, [2**62 + k for k in range(0, 300, 3)]),
        (np.arange(300, dtype="u2"), [-1, 0.5, 70_000, *range(0, 300, 3)]),
        (np.arange(300, dtype="f4") / 10, [k / 10 for k in range(0, 300, 3)]),
    ],
    ids=["long integers", "beyond the dtype", "float32"],
)
def test_a_long_list_matches_as_each_of_its_values_would(values, listed):
    table = {"k": values, "y": np.arange(300.0)}
    stats = lf.accumulate("y ~ 1", data=table, where=f"k.isin({listed})")
    assert (stats.nobs, stats.mean_y) == (100, 148.5)

import datetime
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import BASE, NOISY, X, a, b, e, gaussian, i, y
from linreg_fast._sources.recognise import open_data
from linreg_fast._sources.request import Request
from peaks import peak_bytes
from tuning import tune

NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.float64(): pd.Float64Dtype()}
NULLABLE |= {pa.bool_(): pd.BooleanDtype(), pa.float32(): pd.Float32Dtype()}


def column_of(table, role):
    (chunk,) = open_data(Request(data=table)).read({"x": role})
    return chunk.columns["x"]


def in_pieces(table, size=7):
    return pa.Table.from_batches(table.to_batches(size), table.schema)


def at_an_offset(table):
    twice = [pa.concat_arrays([column.combine_chunks()] * 2) for column in table.columns]
    return pa.record_batch(twice, table.schema).slice(len(table))


# Each makes its own kind of frame from an Arrow table.
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(integer_object_nulls=True),
    "pandas, nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas on Arrow": lambda table: in_pieces(table).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars, in pieces": lambda table: pl.from_arrow(in_pieces(table), rechunk=False),
    "arrow": lambda table: table,
    "arrow, in pieces": in_pieces,
    "arrow batch, sliced": at_an_offset,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda **columns: LIBRARIES[request.param](pa.table(columns))


@pytest.fixture
def short_chunks(monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=0)


def with_null(values, row=5, type=None):
    return pa.array(values, type, mask=np.arange(len(values)) == row)


def test_frames_and_series_stand_in_for_every_argument(frame):
    weights, groups = 1 + i % 3, np.array(list("pqrstu"))[i % 6]
    expected = lf.ols(X, y + e, weights=weights, cluster=(groups, i % 7))
    table = frame(a=a, b=b, marks=y + e, w=weights, g=groups, h=i % 7)
    for fit in (
        lf.ols(["a", "b"], "marks", data=table, weights="w", cluster=("g", "h")),
        lf.ols(frame(a=a, b=b), y + e, weights=table["w"], cluster=(table["g"], table["h"])),
        lf.ols(frame(a=a, b=b), table["marks"], weights=weights, cluster=frame(g=groups, h=i % 7)),
    ):
        assert fit.names == ["Intercept", "a", "b"]
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-12)


def test_columns_are_matched_by_name(frame):
    fit = lf.ols(frame(a=a, b=b), y)
    assert_allclose(fit.predict(frame(b=[1], note=["new"], a=[10])), [22])
    assert_allclose(fit.predict([[10, 1]]), [22])
    assert fit.score(frame(b=b, a=a), y) == pytest.approx(1)
    assert fit.score(data=frame(y=y, b=b, a=a)) == pytest.approx(1)
    assert_allclose(fit.residuals(frame(b=b, c=e, a=a), y + e), e, atol=1e-13)
    first, rest = (frame(a=a[:9], b=b[:9]), (y + e)[:9]), (frame(b=b[9:], a=a[9:]), (y + e)[9:])
    assert_allclose(lf.accumulate(*first).update(*rest).ols().params, NOISY)
    assert_allclose((lf.accumulate(*first) + lf.accumulate(*rest)).ols().params, NOISY)
    with pytest.raises(lf.DataError, match="no column 'b'; it has 'a', 'c'"):
        fit.predict(frame(a=a, c=b))


def test_an_update_never_ignores_a_new_feature(frame):
    with pytest.raises(lf.DataError, match="columns that the earlier rows lacked: 'b'"):
        lf.accumulate(frame(a=a), y).update(frame(a=a, b=b), y)


def test_several_targets_are_matched_by_name(frame):
    stats = lf.accumulate(X, frame(u=y, v=2 * y)) + lf.accumulate(X, frame(v=2 * y, u=y))
    stats.update(X, frame(v=2 * y, u=y))
    assert stats.targets == ["u", "v"]
    assert_allclose(stats.ols().params, np.outer(BASE, [1, 2]))


def test_a_series_gives_its_name_unless_a_feature_has_it():
    table = pd.DataFrame({"a": a, "marks": y, "other": e})
    stats = lf.accumulate(table.a, table.marks)
    assert (stats.features, stats.targets) == (["a"], ["marks"])
    assert lf.accumulate(table[["a"]], 2 * table.a).targets == ["y"]
    assert stats.update(a, y).update(table.a, y).nobs == 180
    with pytest.raises(lf.DataError, match="expected the targets 'marks', but got 'other'"):
        stats.update(table.a, table.other)


def test_names_that_are_not_text_are_matched_as_text():
    table = pd.DataFrame(X)
    fit = lf.ols(table, y)
    assert fit.names == ["Intercept", "0", "1"]
    assert_allclose(fit.predict(table[[1, 0]]), y, atol=1e-13)


def test_repeated_names_are_refused():
    table = pd.DataFrame(np.column_stack([a, b, y]), columns=["a", "a", "y"])
    for call in lambda: lf.ols(table, y), lambda: lf.ols("a", "y", data=table):
        with pytest.raises(lf.DataError, match="named more than once: 'a'"):
            call()


def test_pandas_indexes_must_agree():
    table = pd.DataFrame({"a": a, "b": b, "y": y, "w": 1 + i % 3}, index=7 * i % 60)
    features, backwards = table[["a", "b"]], table[::-1]
    assert_allclose(lf.ols(features, table.y, weights=table.w).params, BASE)
    for call in (
        lambda: lf.ols(features, backwards.y),
        lambda: lf.ols(X, table.y, weights=backwards.w),
        lambda: lf.ols(features, y, cluster=(table.w, backwards.b)),
        lambda: lf.ols("a", "y", data={"a": table.a, "y": backwards.y}),
    ):
        with pytest.raises(lf.DataError, match="different pandas indexes"):
            call()


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_a_null_is_missing_in_every_type(frame, dtype):
    x = a.astype(dtype)
    table = frame(x=with_null(x), y=3 + 2.0 * x)
    with pytest.raises(lf.DataError, match=r"missing value .* 'x', row 5;"):
        lf.ols("x", "y", data=table)
    fit = lf.ols("x", "y", data=table, missing="drop")
    assert_allclose(fit.params, [3, 2])
    assert (fit.nobs, fit.n_dropped) == (59, 1)
    assert list(np.flatnonzero(np.isnan(fit.predict(table)))) == [5]


def test_what_lies_under_a_null_is_not_read():
    x = with_null(np.where(i == 5, np.inf, a))
    assert lf.ols(x, y, missing="drop").n_dropped == 1


def test_pandas_na_is_missing_in_an_array_of_objects():
    values = np.where(i == 5, pd.NA, a.astype(object))
    assert lf.ols(values, y, missing="drop").n_dropped == 1
    assert lf.ols(b, y, cluster=values, missing="drop").n_dropped == 1


def test_long_integers_keep_their_digits_beside_a_null(frame):
    table = frame(x=with_null(1_800_000_000_000_000_001 + 3 * i), y=5 + 6 * i)
    assert_allclose(lf.ols("x", "y", data=table, missing="drop").coef, 2, rtol=1e-14)


def test_float32_keeps_its_type_so_that_a_rounded_total_is_aliased(frame):
    u, v = gaussian(60, 2)[0].astype("f4").T
    with pytest.warns(lf.AliasedWarning, match="total"):
        lf.ols(frame(u=with_null(u), v=v, total=u + v), y, missing="drop")


@pytest.mark.parametrize(("digits", "scale"), [(9, 2), (15, 5), (18, 7), (30, 25), (25, 0)])
def test_decimals_are_correctly_rounded(frame, digits, scale):
    figures = np.random.default_rng(0).integers(10, size=(60, digits))
    values = [Decimal((k % 2, tuple(row.tolist()), -scale)) for k, row in enumerate(figures)]
    table = frame(x=pa.array([*values, None], pa.decimal128(digits, scale)))
    column = np.ma.filled(column_of(table, "number"), np.nan)
    assert np.array_equal(column, [*map(float, values), np.nan], equal_nan=True)


@pytest.mark.parametrize("type", [pa.decimal32(9, 2), pa.decimal64(9, 2), pa.decimal256(9, 2)])
def test_decimals_of_every_width(type):
    quarters = pa.array([Decimal(int(k) - 5) / 4 for k in a], type)
    assert_allclose(lf.ols(pa.table({"a": quarters, "b": b}), y).coef, [8, -1])


TIMES = [pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")]
TIMES += [pa.timestamp("us", "Asia/Kolkata"), pa.date32(), pa.date64(), pa.duration("s")]


@pytest.mark.parametrize("type", TIMES, ids=str)
def test_times_are_seconds_since_1970_in_utc(frame, type):
    seconds = 86400 * (20_000 + a.astype(int))
    plain = pa.duration("s") if pa.types.is_duration(type) else pa.timestamp("s")
    table = frame(t=with_null(seconds).cast(plain).cast(type), y=7 + 3 * seconds)
    fit = lf.ols("t", "y", data=table, missing="drop")
    assert_allclose(fit.params, [7, 3], rtol=1e-9)
    assert fit.n_dropped == 1


def test_other_pandas_types():
    days = pd.period_range("1970-01-01", periods=60, freq="D")
    assert_allclose(lf.ols(pd.Series(days), 86400 * i).params, [0, 1], atol=1e-9)
    waits = pd.Series([datetime.timedelta(seconds=k) for k in a], dtype=object)
    for x in waits, pd.Series(a).astype("Sparse[float]"), pd.Categorical(a), pd.Index(a):
        assert_allclose(lf.ols(x, 3 + 2 * a).params, [3, 2])


LABELS = {
    "text": lambda k: with_null(np.char.add("firm ", k.astype(str))),
    "categories": lambda k: with_null(np.char.add("firm ", k.astype(str))).dictionary_encode(),
    "integers": with_null,
    "dates": lambda k: with_null(k.astype("i4")).cast(pa.date32()),
    "long decimals": lambda k: pa.array(
        [None if row == 5 else Decimal(10**25 + int(n)) for row, n in enumerate(k)]
    ),
}


@pytest.mark.usefixtures("short_chunks")
@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_agree_across_chunks(frame, kind):
    features, target = gaussian(4500, 1)
    firms = np.arange(4500) // 400
    table = frame(x=features[:, 0], y=target, firm=LABELS[kind](firms))
    fit = lf.ols("x", "y", data=table, cluster="firm", missing="drop")
    kept = np.arange(4500) != 5
    assert_allclose(fit.bse, lf.ols(features[kept], target[kept], cluster=firms[kept]).bse)


def test_dictionaries_may_together_outgrow_their_index_and_hold_null():
    def piece(first):
        labels = [None, *(f"firm {first + k}" for k in range(99))]
        return pa.DictionaryArray.from_arrays(pa.array(np.arange(300) % 100, pa.int8()), labels)

    features, target = gaussian(600, 1)
    fits = lf.ols_by(features, target, by=pa.chunked_array([piece(0), piece(99)]), missing="drop")
    assert list(fits.keys) == sorted(f"firm {k}" for k in range(198))
    assert set(fits.nobs) == {3}


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_in_a_dictionary_of_numbers_is_a_missing_category(gap):
    g = pa.DictionaryArray.from_arrays(i % 4, pa.array([9.0, gap, 5.0, 7.0]), ordered=True)
    table = pa.table({"g": g, "y": y})
    fit = lf.ols("y ~ g", data=table, missing="drop")
    assert (fit.names, fit.n_dropped) == (["Intercept", "g[T.5.0]", "g[T.7.0]"], 15)


MANY_CATEGORIES = {
    "pandas": lambda names: pd.DataFrame({"g": pd.Categorical(names)}),
    "polars": lambda names: pl.DataFrame({"g": pl.Series(names, dtype=pl.Enum(names))}),
    "arrow": lambda names: pa.table({"g": pa.array(names).dictionary_encode()}),
    "arrow dates": lambda names: pa.table(
        {"g": pa.array(np.arange(len(names)).astype("M8[D]")).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("kind", MANY_CATEGORIES)
def test_a_short_chunk_does_not_pay_for_all_of_its_column_s_categories(kind):
    rows = MANY_CATEGORIES[kind]([f"firm {k}" for k in range(200_000)])[::150][:1200]
    x = np.arange(1200.0)

    def fitted():
        return lf.ols_by("x", "x2", by="g", data=[{"g": rows["g"], "x": x, "x2": x**2}])

    assert len(fitted()) == 1200
    assert min(peak_bytes(fitted) for _ in range(3)) < 1e6  # tracemalloc counts the whole process


def test_levels_of_a_pandas_index_can_be_named_like_columns():
    flat = pd.DataFrame({"firm": np.array(list("pqrstu"))[i % 6], "year": i // 6, "a": a, "y": y})
    panel = flat.set_index(["firm", "year"])
    for fitted in (
        lambda d: lf.ols("a", "y", data=d, absorb="firm", cluster="year").bse,
        lambda d: lf.ols("a", "y", data=d, absorb="firm").predict(d),
        lambda d: lf.ols("y ~ a + year + C(firm)", data=d).params,
        lambda d: lf.ols(flat[["a", "year"]], y).residuals(d, y),
        lambda d: lf.ols_by("a", "y", data=[d[:20], d[20:]], by="firm").params,
        lambda d: lf.rolling_ols("a", "y", data=d, by="firm", time="year", window=4.0).params,
        lambda d: lf.lasso("a", "y", data=d, alpha="cv", folds="firm").mse_path,
    ):
        assert_allclose(fitted(panel), fitted(flat), atol=1e-12)
    assert lf.ols("y ~ .", data=panel).names == ["Intercept", "a"]
    assert list(lf.ols_by("a", "y", data=panel.assign(firm=i % 2), by="firm").keys) == [0, 1]


def test_long_integers_in_an_index_stay_apart_beside_a_gap():
    index = pd.MultiIndex([[2**60, 2**60 + 1], i], [i % 3 - 1, i], names=["firm", "row"])
    fits = lf.ols_by(
        "a", "y", data=pd.DataFrame({"a": a, "y": y}, index), by="firm", missing="drop"
    )
    assert fits.keys.tolist() == [2**60, 2**60 + 1]


def test_times_beyond_the_reach_of_nanoseconds():
    days = [datetime.date(9999, 12, 1) - datetime.timedelta(int(k)) for k in a]
    for x in pd.Series(days, dtype=object), pd.PeriodIndex(days, freq="D"):
        assert_allclose(lf.ols(x, 86400 * a).coef, [-1])
    waits = pd.Series([datetime.timedelta(300_000 + int(k)) for k in a], dtype=object)
    assert_allclose(lf.ols(waits, 86400 * a).coef, [1])


def test_text_is_refused_with_the_first_value_that_is_no_number(frame):
    table = frame(x=np.where(i == 32, "?", a.astype(str)), y=y)
    with pytest.raises(lf.DataError, match=r"'x' must hold real numbers, but row 32 is '\?'"):
        lf.ols("x", "y", data=table)
    with pytest.raises(lf.DataError, match="one number or label per row"):
        lf.ols("y", "x", data=frame(x=X.tolist(), y=y))


def test_numbers_mixed_with_text_are_not_categories():
    with pytest.raises(lf.DataError, match="mixes text, such as 'n/a'"):
        column_of(pd.DataFrame({"x": [1.5, 2, "n/a"]}), "any")


def test_no_rows(frame):
    assert lf.ols("a", "y", data=frame(a=a, y=y)).predict(frame(a=a[:0])).shape == (0,)


def test_plain_columns_are_one_chunk_in_the_frame_s_own_memory():
    x = np.arange(3e6)
    for table in pd.DataFrame({"x": x}, copy=False), pl.DataFrame({"x": x}), pa.table({"x": x}):
        (chunk,) = open_data(Request(data=table)).read({"x": "number"})
        assert np.shares_memory(chunk.columns["x"], x)


def test_columns_that_need_converting_are_never_copied_whole():
    n = 6_000_000
    column = pd.Series(pd.arrays.IntegerArray(np.arange(n), np.arange(n) % 9 == 0))
    peak = peak_bytes(lambda: lf.accumulate(column, column, missing="drop", n_threads=1))
    assert peak < 15e6


def test_a_frame_in_pieces_stays_so_and_gives_the_same_bits_on_any_threads():
    features, target = gaussian(300_000, 1)
    table = pl.from_arrow(in_pieces(pa.table({"x": features[:, 0], "y": target}), 70_000))
    table = pl.concat([table[:5], table, table], rechunk=False)
    n_chunks = table.n_chunks()
    one, many = (lf.ols("x", "y", data=table, n_threads=n, diagnostics=True) for n in (1, 3))
    assert np.array_equal(one.params, many.params)
    whole = lf.ols(table["x"].to_numpy(), table["y"].to_numpy(), diagnostics=True)
    assert one.diagnostics.durbin_watson == pytest.approx(whole.diagnostics.durbin_watson, 1e-12)
    assert table.n_chunks() == n_chunks > 1


@pytest.mark.parametrize(
    ("setup", "unwanted"),
    [
        ("data = {'x': [1, 2, 4], 'y': [1, 2, 3]}", "pandas polars pyarrow duckdb tqdm"),
        ("import polars; data = polars.DataFrame({'x': [1, 2, 4], 'y': [1, 2, 3]})", "pyarrow"),
    ],
)
def test_no_library_is_imported_without_need(setup, unwanted):
    code = f"import sys, linreg_fast as lf; {setup}; lf.ols('x', 'y', data=data, cluster='x')"
    code += "; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert not set(loaded.decode().split()) & set(unwanted.split())


def test_a_frame_after_a_formula_is_asked_for_by_keyword():
    with pytest.raises(TypeError, match=r"by keyword: \('y ~ a', data=table\)"):
        lf.ols("y ~ a", pd.DataFrame({"a": a, "y": y}))


def test_a_single_value_among_columns_is_refused():
    with pytest.raises(lf.DataError, match="'b' is a single value; give each column as a list"):
        lf.ols(["a", "b"], "y", data={"a": [1, 2, 4], "b": 2, "y": [3, 1, 4]})


@pytest.mark.parametrize("model", [("y ~ a",), (["a"], "y")])
def test_weights_in_a_column_without_a_name_are_refused(model):
    data = {"a": [1, 2, 4, 8], "y": [3, 1, 4, 9], "": [1, 2, 3, 4]}
    with pytest.raises(ValueError, match="empty name"):
        lf.ols(*model, data=data, weights="")

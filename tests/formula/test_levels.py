"""Levels may arrive in any chunk, update or file, and the answer is that of all rows at once."""

import functools
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast._passes import gram
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from peaks import peak_bytes

FORMULA = "y ~ x * g + C(k):h + b"


def assert_same(fit, expected, rtol=1e-12):
    assert (fit.names, fit.nobs) == (expected.names, expected.nobs)
    assert_allclose(fit.params, expected.params, rtol=rtol, atol=1e-14)
    assert_allclose(fit.bse, expected.bse, rtol=rtol)


def test_a_late_level_in_a_stream_an_update_or_a_saved_file(frame, cut, tmp_path):
    expected, days = lf.ols(FORMULA, data=frame), cut(frame, 2, 100, 340)
    assert_same(lf.ols(FORMULA, data=iter(days)), expected)
    updated = lf.accumulate(FORMULA, data=days[0])
    for day in days[1:]:
        updated.save(tmp_path / "so far")
        updated = lf.SufficientStats.load(tmp_path / "so far").update(data=day)
    assert_same(updated.ols(), expected)
    for k, day in enumerate(days):
        lf.accumulate(FORMULA, data=day).save(tmp_path / f"{k}")
    total = sum(lf.SufficientStats.load(tmp_path / f"{k}") for k in (2, 3, 0, 1))
    assert_same(total.ols(), expected)
    assert_allclose(total.ols().predict(frame), expected.predict(frame))


@settings(max_examples=15)
@given(st.integers(0, 99), st.lists(st.integers(0, 400), max_size=4).map(sorted))
def test_any_cuts_and_any_order_of_merging(frame, cut, seed, starts):
    rows = frame.sort_values(list(np.random.default_rng(seed).permutation(["g", "k", "h", "b"])))
    parts = [lf.accumulate(FORMULA, data=part) for part in cut(rows, *starts)]
    total = functools.reduce(operator.add, parts[:: 1 if seed % 2 else -1])
    assert_same(total.ols(), lf.ols(FORMULA, data=frame))


def test_dictionaries_in_different_orders_with_unused_levels(frame, cut):
    orders = ["r", "unused", "q", "p"], ["q", "a", "p", "r"]
    parts = zip(cut(frame, 300), orders, strict=True)
    chunks = [part.assign(g=pd.Categorical(part["g"], order)) for part, order in parts]
    assert_same(lf.ols(FORMULA, data=chunks), lf.ols(FORMULA, data=frame))


def test_integers_and_floats_are_the_same_levels(frame, cut):
    first, second = cut(frame, 200)
    fit = lf.ols("y ~ C(k)", data=[first, second.astype({"k": float})])
    assert_same(fit, lf.ols("y ~ C(k)", data=frame.astype({"k": float})))
    assert_allclose(fit.predict(first), lf.ols("y ~ C(k)", data=frame).predict(first))


def test_terms_and_targets_are_matched_by_name(frame, cut):
    first, second = cut(frame, 340)
    total = lf.accumulate("y + u ~ x * g", data=first) + lf.accumulate("u+y ~ g*x", data=second)
    assert_same(total.ols(), lf.ols("y + u ~ x * g", data=frame))
    total = lf.accumulate(["z", "x"], "y", data=first) + lf.accumulate("y ~ x + z", data=second)
    assert_allclose(total.ols().predict(frame), lf.ols("y ~ x + z", data=frame).predict(frame))


@pytest.mark.parametrize("column", ["y", "x", "z", "h", "firm", "w"])
def test_a_level_of_dropped_rows_is_no_column(frame, cut, column):
    gaps = frame.assign(**{column: frame[column].where(frame["g"] != "a")})
    options = {"weights": "w", "cluster": "firm", "missing": "drop"}
    expected = lf.ols("y ~ x + g * np.log(z) + h", data=frame[:340], **options)
    for data in gaps, cut(gaps, 340):
        fit = lf.ols("y ~ x + g * np.log(z) + h", data=data, **options)
        assert_same(fit, expected)
        assert fit.n_dropped == 60


def test_a_level_of_weightless_rows_is_no_column(frame):
    frame.loc[340:, ["w", "z"]] = 0
    options = {"weights": "w", "cov_type": "HC1"}
    fit = lf.ols("y ~ g * np.log(z)", data=frame, **options)
    assert_same(fit, lf.ols("y ~ g * np.log(z)", data=frame[:340], **options))
    assert fit.n_dropped == 0


def test_a_chunk_of_missing_values_has_no_type(frame, cut):
    first, second = cut(frame, 300)
    empty = {"y": [1.0], "x": [None], "g": [np.nan], "h": [None]}
    formula = "y ~ x * g + I(h == 'left')"
    stats = lf.accumulate(formula, data=empty, missing="drop").update(data=first).update(data=empty)
    fit = stats.update(data=second).ols()
    assert_same(fit, lf.ols(formula, data=frame))
    assert fit.n_dropped == 2
    assert np.isnan(fit.predict(empty)).all()


def test_rows_that_lose_a_target_are_counted_across_new_levels(frame, cut):
    frame.loc[[3, 350], "z"] = np.nan
    fit = lf.ols("y + np.log(z) ~ g", data=cut(frame, 340), missing="drop")
    assert fit.n_dropped.tolist() == [0, 2]


def test_the_reference_may_be_late_but_must_come(frame, cut):
    first, second = cut(frame, 340)
    stats = lf.accumulate("y ~ C(g, Treatment('a'))", data=first)
    with pytest.raises(lf.DataError, match="no row has the reference level 'a'"):
        stats.ols()
    assert_allclose(stats.update(data=second).ols().params, lf.ols("y ~ g", data=frame).params)


def test_a_listed_level_keeps_its_column(frame):
    with pytest.warns(lf.AliasedWarning, match=r"\[T.middle\]"):
        lf.ols("y ~ C(h, levels=['right', 'middle', 'left'])", data=frame)
    with pytest.raises(lf.DataError, match="'a' in row 340, which levels= does not list"):
        lf.ols("y ~ C(g, levels=['p', 'q', 'r'])", data=frame)


def test_levels_at_predict():
    data = {"g": list("pqrpqr"), "y": [1, 2, 4, 3, 4, 6]}
    fit = lf.ols("y ~ g", data=data)
    assert_allclose(fit.predict({"g": ["r"]}), [5])
    assert_allclose(fit.predict({"g": [None, "p"]}, missing="drop"), [np.nan, 2])
    for missing in "raise", "drop":
        with pytest.raises(lf.DataError, match="level 'z' in row 1, which the fit has not seen"):
            fit.predict({"g": ["r", "z"]}, missing=missing)
    with pytest.raises(lf.DataError, match="level 'q'"):
        lf.ols("y ~ g", data={"g": ["p", "p"], "y": [1, 2]}).predict(data)


def many_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    data = {"x": rng.normal(size=n) + 3, "g": rng.integers(1, 5, n), "h": rng.integers(0, 3, n)}
    noise = rng.normal(size=n)
    return {**data, "w": rng.uniform(0.1, 9, n), "y": data["x"] * data["g"] + data["h"] + noise}


@pytest.mark.parametrize("terms", ["x * C(g) * C(h)", "C(g):x + C(h) - 1", "I(x > 3) * C(g)"])
def test_indicators_that_do_not_go_by_code_take_the_fast_kernel(passes, monkeypatch, terms):
    monkeypatch.setattr("linreg_fast._passes.by_code.pays", lambda table, exact: exact)
    data = many_rows(30_000)
    fast = lf.ols(f"y ~ {terms}", data=data, weights="w")
    assert passes == ["fast"]
    monkeypatch.setattr(gram, "MAX_ERROR_GAIN", 0)
    assert_same(fast, lf.ols(f"y ~ {terms}", data=data, weights="w"), rtol=1e-9)


def test_a_slight_late_reference_loses_no_digits(passes, monkeypatch):
    """The other levels' columns then add up to their margin but for one part in 1e13."""
    late = {"x": [1, 2, 4], "g": [0, 0, 0], "h": [0, 1, 2], "w": [1e-8] * 3, "y": [3, 1, 9]}
    chunks = [many_rows(30_000), late]
    fit = lf.ols("y ~ x * C(g)", data=chunks, weights="w")
    assert passes[0] == "fast"
    assert_allclose(fit.params[[0, 5]], np.polyfit(late["x"], late["y"], 1)[::-1], atol=1e-9)
    monkeypatch.setattr(gram, "MAX_ERROR_GAIN", 0)
    assert_same(fit, lf.ols("y ~ x * C(g)", data=chunks, weights="w"), rtol=1e-9)


def test_an_empty_cell_is_aliased_whatever_the_reference():
    data = pd.DataFrame(many_rows(30_000)).query("not (g == 1 and h == 0)")
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols("y ~ C(g) * C(h)", data=data)
    assert fit.rank == 11
    assert_allclose(fit.predict(data), data.groupby(["g", "h"])["y"].transform("mean"))


def test_slices_and_threads_change_nothing():
    data, formula = many_rows(600_000), "y ~ np.log(w) + x * C(g)"
    fits = [lf.ols(formula, data=data, n_threads=count) for count in (1, 2)]
    assert np.array_equal(fits[0].params, fits[1].params)
    halves = [{name: column[k::2] for name, column in data.items()} for k in (0, 1)]
    with ThreadPoolExecutor(2) as pool:
        total = sum(pool.map(lambda half: lf.accumulate(formula, data=half), halves))
    assert_same(total.ols(), fits[0], rtol=1e-9)
    data["w"][599_999] = -1
    with pytest.raises(lf.DataError, match="row 599999,"):
        lf.ols(formula, data=data)


@pytest.mark.parametrize(("terms", "most"), [("x + g", 2), ("np.log(w) + x * C(g) + C(h)", 50)])
def test_memory_does_not_grow_with_the_rows(terms, most):
    lf.ols(f"y ~ {terms}", data=many_rows(100))
    data = many_rows(2_000_000)
    assert peak_bytes(lambda: lf.ols(f"y ~ {terms}", data=data)) < most << 20


@pytest.mark.parametrize("terms", ["name", "C(k) * x", "C(k % 100):C(k % 101)"])
def test_too_many_levels_are_refused_before_memory_is_taken(terms):
    k = np.arange(20_000)
    data = {"name": np.char.add("id", k.astype(str)), "k": k, "x": k * 0.5, "y": k % 7}
    lf.ols("y ~ x", data=data)

    def refuse():
        with pytest.raises(lf.DataError, match=r"has at least [\d,]+ levels.*absorb="):
            lf.ols(f"y ~ {terms}", data=data)

    assert peak_bytes(refuse) < 30 << 20


def test_an_id_in_small_chunks_is_refused_early():
    def chunks():
        for start in range(0, 100_000, 700):
            many = np.arange(start, start + 700)
            yield {"name": np.char.add("id", many.astype(str)), "y": many % 7}

    stream = chunks()
    with pytest.raises(lf.DataError, match=r"name has at least 2,100 levels.*absorb=.*C\(name\)"):
        lf.ols("y ~ name", data=stream)
    assert len(list(stream)) > 100


def fixed_batches(formula, data, **options):
    return list(open_source(Request(formula, data=data, fixed_columns=True, **options)))


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + b", "y ~ center(x) + C(k) - 1"])
def test_fixed_columns_are_the_final_ones_in_every_batch(frame, cut, formula):
    batches = fixed_batches(formula, cut(frame, 0, 2, 340))
    model = smf.ols(formula, frame)
    (schema,) = {batch.schema for batch in batches}
    assert ["Intercept"] * schema.intercept + list(schema.features) == model.exog_names
    rows = np.vstack([lf._kernels.read(batch.table) for batch in batches])
    assert_allclose(rows, np.c_[model.exog[:, int(schema.intercept) :], model.endog], atol=1e-15)


def test_groups_windows_and_absorbed_effects_take_a_late_level(frame, cut):
    formula, chunks = "y ~ np.log(z) + g + b", cut(frame, 100, 340)
    expected = smf.ols(formula, frame[frame["h"] == "right"]).fit()
    assert_allclose(lf.ols_by(formula, data=chunks, by="h").params[1], expected.params)
    expected = smf.ols(formula, frame[-150:]).fit()
    assert_allclose(lf.rolling_ols(formula, data=chunks, window=150).params[-1], expected.params)
    fit = lf.ols(formula, data=chunks, absorb="firm")
    assert_allclose(fit.params, smf.ols(f"{formula} + C(firm)", frame).fit().params[fit.names])


def test_a_design_travels_without_its_rows(frame):
    source = open_source(Request("y ~ poly(x, 2) * g", data=frame))
    expected = gram.accumulate(source)
    packed = pickle.dumps(source.convert)
    assert len(packed) < 2000
    copy = source.parts.through(pickle.loads(packed))
    assert np.array_equal(gram.accumulate(copy).sums.products, expected.sums.products)


def test_fixed_columns_skip_the_levels_of_dropped_rows(frame):
    frame.loc[340:, "x"] = np.nan
    (batch,) = fixed_batches("y ~ x + g", frame, missing="drop")
    assert batch.schema.features == ("g[T.q]", "g[T.r]", "x")


def test_fixed_columns_of_a_stream_need_listed_levels(frame, cut):
    stream = iter(cut(frame, 100))
    with pytest.raises(lf.DataError, match=r"read only once; list them, as in C\(g, levels="):
        fixed_batches("y ~ C(k)", stream)
    batches = fixed_batches("y ~ x + C(k, levels=[4, 6, 10]) + I(z > 2)", stream)
    assert sum(batch.table.n_rows for batch in batches) == len(frame)
    for column in "g", "b":
        with pytest.raises(lf.DataError, match=f"{column} is a category.*list them"):
            fixed_batches(f"y ~ {column}", iter([frame]))


def test_chosen_terms_keep_the_reference_level_without_an_intercept(frame):
    stats = lf.accumulate("y ~ g + x + z", data=frame)
    expected = lf.ols("y ~ 0 + g + x", data=frame)
    assert_same(stats.ols(features=["g", "x"], fit_intercept=False), expected)
    assert stats.ridge(features=["g", "x"], fit_intercept=False).names == expected.names
    assert stats.ols(features=["g[T.p]", "x"], fit_intercept=False).names == ["g[T.p]", "x"]
    assert stats.ols(features=[0, 3], fit_intercept=False).names == ["g[T.p]", "x"]


def test_a_term_is_chosen_with_its_factors_in_any_order(frame):
    stats = lf.accumulate("y ~ x * h", data=frame)
    assert stats.ols(features=["h:x"]).names == ["Intercept", "x:h[T.right]"]


ORDER = ["r", "p", "a", "q"]


@pytest.mark.parametrize("ordered", [True, False])
def test_a_categorical_keeps_its_order_as_in_statsmodels(frame, ordered):
    frame = frame.assign(
        g=pd.Categorical(frame["g"], ORDER, ordered), k=pd.Categorical(frame["k"], [6, 10, 4])
    )
    fit, expected = lf.ols(FORMULA, data=frame), smf.ols(FORMULA, frame).fit()
    assert fit.names == list(expected.params.index)
    assert_allclose(fit.params, expected.params)


def test_bins_are_in_the_order_of_their_values(frame):
    fit = lf.ols("y ~ bins", data=frame.assign(bins=pd.cut(4 * frame["z"], [4, 8, 12, 20])))
    assert fit.names == ["Intercept", "bins[T.(8, 12]]", "bins[T.(12, 20]]"]


def test_an_order_survives_any_source_chunking_and_file(frame, cut, tmp_path):
    listed, formula = ["unused", "a", "r", "p", "q"], "y ~ x * g"
    rows = frame.assign(g=pd.Categorical(frame["g"], listed, ordered=True))
    expected = lf.ols(formula, data=rows)
    assert expected.names[1:4] == ["g[T.r]", "g[T.p]", "g[T.q]"]
    rows.to_parquet(tmp_path / "rows.parquet", row_group_size=90)
    enum = pl.from_pandas(frame).cast({"g": pl.Enum(listed)})
    chunks = cut(rows, 0, 1, 340)
    for data in chunks, enum, enum.lazy(), pa.table(rows), tmp_path / "rows.parquet":
        assert_same(lf.ols(formula, data=data), expected)
        assert lf.ols(formula, data=data, absorb="firm").names == expected.names[1:]
    stats = lf.SufficientStats()
    for chunk in chunks:
        stats.update(formula, data=chunk).save(tmp_path / "so far")
        stats = lf.SufficientStats.load(tmp_path / "so far")
    assert_same(stats.ols(), expected)
    assert_allclose(expected.predict(frame), expected.predict(rows))


def test_orders_that_differ_give_sorted_levels_however_they_are_merged(frame, cut):
    parts = [
        part.assign(g=pd.Categorical(part["g"], order, ordered=True))
        for part, order in zip(cut(frame, 100, 200), [ORDER, ORDER, ORDER[::-1]], strict=True)
    ]
    expected = lf.ols("y ~ g", data=frame)
    a, b, c = (lf.accumulate("y ~ g", data=part) for part in parts)
    for total in a + b + c, a + (b + c), c + a + b:
        assert_same(total.ols(), expected)
    assert_same(lf.ols("y ~ g", data=pa.concat_tables(map(pa.table, parts))), expected)


def test_categories_with_their_own_order_are_not_compared_as_text(frame):
    frame = frame.assign(g=pd.Categorical(frame["g"], ORDER, ordered=True))
    with pytest.raises(lf.DataError, match=r"order of the categories of 'g'.*isin"):
        lf.ols("y ~ I(g > 'p')", data=frame)

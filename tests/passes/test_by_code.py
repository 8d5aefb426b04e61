"""Categories that go by code, against explicit dummies in exact arithmetic."""

import functools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exact
import linreg_fast as lf
from linreg_fast import _kernels
from linreg_fast._native import scoring
from linreg_fast._sources.formula import design, products
from peaks import peak_bytes

FORMULAS = [
    "y ~ x + g + h",
    "y ~ g * h",
    "y ~ g * x + count:h",
    "y ~ 0 + g + x:z:h",
    "y ~ x:g:h + flag",
    "y ~ g + g:stamp",
]
ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster"]


def table(n=600, offset=0.0, levels=(4, 3)):
    rng = np.random.default_rng(n)
    g, h = (rng.integers(count, size=n) for count in levels)
    x = rng.standard_normal(n)
    return pd.DataFrame(
        {
            "g": [f"g{k:04}" for k in g],
            "h": pd.Categorical([f"h{k:04}" for k in h]),
            "flag": rng.random(n) < 0.2,
            "x": x + offset,
            "z": rng.standard_normal(n).astype(np.float32),
            "count": rng.integers(9, size=n, dtype=np.uint8),
            "stamp": 2**55 + rng.integers(2**50, size=n),
            "y": offset + x + g % 5 - h % 3 + rng.standard_normal(n) * (1 + g % 2),
            "w": rng.uniform(0.1, 9, n),
            "firm": rng.integers(30, size=n),
        }
    )


def dummies(frame, names):
    """The columns that these names stand for."""

    def factor(part):
        name, _, level = part.rstrip("]").partition("[")
        column = frame[name.removeprefix("C(").rstrip(")")]
        return (column.astype(str) == level.removeprefix("T.") if level else column).to_numpy()

    def column(name):
        parts = [factor(part) for part in name.split(":")]
        numbers = [part for part in parts if part.dtype != bool]
        if len(numbers) > 1:
            parts = [part.astype(float) for part in parts]
        return functools.reduce(np.multiply, parts)

    return [np.ones(len(frame), int) if n == "Intercept" else column(n) for n in names]


def truth_of(frame, names, weights=None):
    features = dummies(frame, [name for name in names if name != "Intercept"])
    return exact.fit(features, frame["y"].to_numpy(), weights, "Intercept" in names)


def assert_sums_of(stats, frame, weights=None):
    moments = stats._moments
    columns = dummies(frame, moments.schema.columns)
    exact.assert_same_sums(moments.sums, columns, weights)
    assert_array_equal(moments.sums.minimum, [float(column.min()) for column in columns])
    assert_array_equal(moments.sums.maximum, [float(column.max()) for column in columns])


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize(("weights", "offset"), [(None, 0), (None, 1e9), ("w", 1e9)])
def test_the_sums_of_every_term_are_exact(formula, weights, offset):
    frame = table(offset=offset)
    stats = lf.accumulate(formula, data=frame, weights=weights)
    assert_sums_of(stats, frame, weights and frame[weights].to_numpy())


@pytest.mark.usefixtures("kernel", "by_code")
def test_every_small_number_of_rows_and_of_numbers():
    for n in range(1, 20):
        numbers = {f"v{j}": np.sqrt(np.arange(n) + j + 2) for j in range(n - 1)}
        frame = table(n).assign(**numbers)
        assert_sums_of(lf.accumulate(" + ".join(["y ~ g + h", *numbers]), data=frame), frame)


def test_the_cells_of_an_interaction_may_outnumber_what_its_codes_hold():
    frame = table(3000, levels=(15, 12)).astype({"g": "category"})
    fit = lf.ols("y ~ 0 + g:h", data=frame)
    assert frame["g"].cat.codes.dtype == np.int8
    assert_allclose(fit.params, frame.groupby(["h", "g"], observed=True)["y"].mean(), atol=1e-13)


@pytest.mark.usefixtures("kernel", "by_code")
def test_a_level_that_has_nearly_all_the_weight_loses_nothing_to_centring():
    frame = table()
    frame["w"] *= np.where(frame["g"] == "g0002", 1e14, 1)
    stats = lf.accumulate("y ~ g + h", data=frame, weights="w")
    assert_sums_of(stats, frame, frame["w"].to_numpy())


@pytest.mark.usefixtures("by_code")
@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("rows", [7, 257, 600])
def test_any_chunking_of_sorted_rows_gives_the_exact_fit(formula, rows):
    frame = table(offset=1e6).sort_values(["g", "h"], ascending=False)
    chunks = (frame[start : start + rows] for start in range(0, len(frame), rows))
    fit = lf.ols(formula, data=chunks, weights="w")
    exact.assert_accurate(fit, truth_of(frame, fit.names, frame["w"].to_numpy()))


def with_gaps(frame):
    frame = frame.astype({"count": "UInt8"})
    for k, name in enumerate(["g", "h", "x", "z", "count", "y", "w"]):
        frame.loc[frame.index[k::41], name] = None
    frame.loc[frame.index[20::41], "w"] = 0
    return frame


def complete(frame, formula):
    used = [name for name in frame if name in formula.replace(":", " ").split()]
    kept = frame.dropna(subset=[*used, "w"]).query("w > 0")
    return kept.astype({"count": float})


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("formula", FORMULAS[:5])
def test_rows_with_a_gap_or_no_weight_are_left_out(formula):
    frame = with_gaps(table())
    kept = complete(frame, formula)
    stats = lf.accumulate(formula, data=frame, weights="w", missing="drop")
    assert_sums_of(stats, kept, kept["w"].to_numpy())
    assert (stats.nobs, stats.n_dropped) == (len(kept), len(frame) - len(kept) - 15)


@pytest.mark.usefixtures("by_code")
@pytest.mark.parametrize("formula", ["y ~ x:g", "y ~ x * g", "y ~ x:z:g"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_a_bad_number_in_an_interaction_is_named(formula, value, word):
    frame = table()
    fit = lf.ols(formula, data=frame)
    frame.loc[300, "x"] = value
    for call in functools.partial(lf.ols, formula), fit.predict:
        with pytest.raises(lf.DataError, match=f"{word}.*'x'.*row 300"):
            call(data=frame)


@pytest.mark.usefixtures("by_code")
@pytest.mark.parametrize("last", [1.0, 0.0])
def test_a_product_that_overflows_is_an_error(last):
    frame = table().assign(a=1.0, b=2.0, c=3.0)
    fit = lf.ridge("y ~ a:b:c:g", data=frame)
    frame.loc[300, ["a", "b", "c"]] = 1e200, 1e200, last
    for call in functools.partial(lf.ridge, "y ~ a:b:c:g"), fit.predict:
        with pytest.raises(lf.DataError, match="row 300"):
            call(data=frame)


@functools.cache
def robust_problem(formula, weighted):
    """One level has a single row, and so a leverage of 1, and another has two."""
    frame = table(300, offset=1e7 if formula == FORMULAS[0] else 0)
    if formula == FORMULAS[0]:
        frame.loc[[5, 100, 299], "g"] = "one", "two", "two"
    weights = frame["w"].to_numpy() if weighted else np.ones(len(frame))
    names = lf.ols(formula, data=frame).names
    truth, columns = truth_of(frame, names, weights), dummies(frame, names)
    kinds = {kind: frame["firm"].to_numpy() if kind == "cluster" else kind for kind in ROBUST}
    y = frame["y"].to_numpy()
    return frame, {k: exact.robust_bse(truth, columns, y, weights, v) for k, v in kinds.items()}


def errors_of(kind):
    return {"cluster": "firm"} if kind == "cluster" else {"cov_type": kind}


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("formula", [FORMULAS[0], FORMULAS[2], FORMULAS[3]])
@pytest.mark.parametrize("weights", [None, "w"])
def test_robust_errors_are_those_of_explicit_dummies(formula, weights):
    frame, expected = robust_problem(formula, bool(weights))
    for kind in ROBUST:
        fit = lf.ols(formula, data=frame, weights=weights, **{"cov_type": "CRV1"} | errors_of(kind))
        assert_allclose(fit.bse, expected[kind], rtol=1e-10, err_msg=kind)


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("kind", [*ROBUST, "two-way"])
@pytest.mark.parametrize("weights_type", ["analytic", "frequency"])
def test_robust_errors_with_gaps_and_two_targets(kind, weights_type, monkeypatch):
    monkeypatch.setattr("linreg_fast._standard_errors.clustered.FEW_PAIR_VALUES", 0)
    frame = with_gaps(table().assign(w=np.arange(600) % 3 + 1.0, year=np.arange(600) % 47))
    options = {"cluster": ["firm", "year"]} if kind == "two-way" else errors_of(kind)
    options |= {"weights": "w", "weights_type": weights_type}
    fit = lf.ols("y + z ~ g * x + h", data=frame, missing="drop", **options)
    for t, target in enumerate("yz"):
        kept = complete(frame, f"{target} g h x")
        columns = dict(zip(fit.names[1:], dummies(kept, fit.names[1:]), strict=True))
        dense = lf.ols(list(columns), target, data=kept.assign(**columns), **options)
        assert_allclose(fit.cov_params()[..., t], dense.cov_params(), rtol=1e-8, atol=1e-14)


@pytest.mark.usefixtures("by_code")
def test_a_perfect_fit_has_robust_errors_of_zero():
    frame = table().assign(y=lambda rows: 2 * rows["count"] + (rows["g"] == "g0001"))
    assert_allclose(lf.ols("y ~ g + count", data=frame, cov_type="HC3").bse, 0, atol=1e-15)


@pytest.mark.usefixtures("by_code")
@pytest.mark.parametrize("kind", ROBUST)
@pytest.mark.parametrize(("size", "weight"), [(1e100, 1), (1e-100, 1), (1, 1e100), (1, 1e-100)])
def test_robust_errors_do_not_depend_on_the_units(kind, size, weight):
    frame, options = table(), {"weights": "w", **errors_of(kind)}
    scaled = frame.assign(y=size * frame["y"], x=frame["x"] / size, w=weight * frame["w"])
    fit, expected = (lf.ols("y ~ g * x", data=rows, **options) for rows in (scaled, frame))
    assert_allclose(fit.tvalues, expected.tvalues, rtol=1e-10)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("formula", FORMULAS)
def test_predictions_look_the_coefficients_up(formula):
    frame, new = table(offset=1e4), table(301, offset=1e4)
    fit = lf.ols(formula, data=frame)
    rows = np.column_stack([exact.fractions(column) for column in dummies(new, fit.names)])
    expected = rows @ truth_of(frame, fit.names).exact_params
    residuals = (exact.fractions(new["y"]) - expected).astype(float)
    assert_allclose(fit.predict(new), expected.astype(float), rtol=1e-13)
    assert_allclose(fit.residuals(data=new), residuals, atol=1e-10)
    assert fit.score(data=new) == pytest.approx(1 - np.mean(residuals**2) / np.var(new["y"]))


def test_a_row_with_a_gap_is_predicted_as_nan():
    fit, new = lf.ols("y ~ x:g + count:h", data=table()), with_gaps(table())
    lacking = new[["x", "g", "count", "h"]].isna().any(axis=1)
    assert_array_equal(np.isnan(fit.predict(new, missing="drop")), lacking)


@pytest.mark.usefixtures("kernel", "by_code")
def test_folds_have_the_errors_of_refits_on_explicit_dummies():
    frame = table().assign(fold=np.arange(600) % 3)
    fit = lf.ridge("y ~ g * x + h", data=frame, alpha="cv", folds="fold", alphas=[3.0])
    X, y, errors = np.column_stack(dummies(frame, fit.names)), frame["y"].to_numpy(), []
    for held in (frame["fold"].to_numpy() == fold for fold in range(3)):
        penalty = np.diag([0] + [3.0] * (X.shape[1] - 1))
        params = np.linalg.solve(X[~held].T @ X[~held] + penalty, X[~held].T @ y[~held])
        errors.append(np.mean((y[held] - X[held] @ params) ** 2))
    assert_allclose(fit.mse_path[0], errors, rtol=1e-11)


@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "cluster"])
def test_categories_go_with_an_absorbed_effect(kind):
    frame = table(3000, levels=(40, 30))
    fit = lf.ols("y ~ g * x + h", data=frame, absorb="firm", weights="w", **errors_of(kind))
    X = np.column_stack(dummies(frame, fit.names))
    options = {"cluster": frame["firm"]} if kind == "cluster" else errors_of(kind)
    dense = lf.ols(X, frame["y"], absorb=frame["firm"], weights=frame["w"], **options)
    assert_allclose([fit.params, fit.bse], [dense.params, dense.bse], rtol=1e-8)
    assert_allclose(fit.predict(frame), dense.predict(X, absorb=frame["firm"]), atol=1e-9)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", ["HC3", "cluster"])
def test_any_thread_count_gives_the_same_bits(kind):
    frame, results = table(100_003, levels=(50, 20)), set()
    for n_threads in 1, 2, 5:
        options = {"weights": "w", "n_threads": n_threads, **errors_of(kind)}
        fit = lf.ols("y ~ g + h * x", data=frame, **options)
        predictions = fit.predict(frame, n_threads=n_threads)
        results.add(b"".join(a.tobytes() for a in (fit.params, fit.bse, predictions)))
    assert len(results) == 1


@pytest.mark.parametrize("kind", ROBUST[2:])
def test_many_levels_reach_no_kernel_as_columns(kind, monkeypatch):
    widths, gram = [], _kernels.gram
    monkeypatch.setattr(_kernels, "gram", lambda t, *a: widths.append(t.n_features) or gram(t, *a))
    frame = table(60_000, levels=(300, 20))  # the dummies would take 150 MB
    peak = peak_bytes(lambda: lf.ols("y ~ g + h * x", data=frame, **errors_of(kind)).predict(frame))
    assert set(widths) == {1}
    assert peak < 30e6


def test_diagnostics_give_no_kernel_the_levels_as_columns(monkeypatch):
    widths, gram = [], _kernels.gram
    monkeypatch.setattr(_kernels, "gram", lambda t, *a: widths.append(t.n_features) or gram(t, *a))
    project = scoring.project
    monkeypatch.setattr(
        scoring, "project", lambda t, *a: widths.append(t.n_features) or project(t, *a)
    )
    lf.ols("y ~ g + h * x", data=table(60_000, levels=(300, 20)), diagnostics=True)
    assert set(widths) == {1}


@pytest.mark.usefixtures("kernel", "by_code")
@pytest.mark.parametrize("formula", ["y ~ x + g + h", "y + z ~ 0 + g + x:h"])
@pytest.mark.parametrize("weights_type", [None, "analytic", "frequency"])
def test_diagnostics_are_those_of_explicit_dummies(formula, weights_type, monkeypatch):
    frame = table(3000, offset=1e3, levels=(40, 3))
    frame.loc[::17, "x"] = np.nan
    frame.loc[5, ["g", "count"]] = "lone", 1  # a row of leverage 1
    options = {"diagnostics": True, "missing": "drop"}
    if weights_type:
        options |= {"weights": "count", "weights_type": weights_type}
    with monkeypatch.context() as short:
        short.setattr("linreg_fast._passes.diagnostics.KEPT_VALUES", 4000)
        fit = lf.ols(formula, data=frame, **options)
    X = np.column_stack(dummies(frame, [name for name in fit.names if name != "Intercept"]))
    y = frame[["y", "z"] if "z" in formula else "y"]
    options |= {"weights": frame["count"] if weights_type else None}
    dense = lf.ols(X, y, fit_intercept="Intercept" in fit.names, **options)
    for name, expected in dict(dense.diagnostics).items():
        assert_allclose(fit.diagnostics[name], expected, rtol=1e-9, err_msg=name)


def test_diagnostics_of_an_effect_alone_are_those_of_its_dummies():
    absorbed, plain = (lf.ols(f, data=table(), diagnostics=True) for f in ("y ~ 1 | g", "y ~ g"))
    assert absorbed.diagnostics.kurtosis == pytest.approx(plain.diagnostics.kurtosis)
    assert np.isnan(absorbed.diagnostics.breusch_pagan_pvalue)


@pytest.mark.parametrize(
    "terms", ["a * b * c", "a * b + c + x", "0 + b:a + c", "C(often) * a + b"], ids=str
)
@pytest.mark.parametrize("weights", [None, "w", "skewed"])
@pytest.mark.parametrize("cov_type", ["HC1", "HC3"])
@pytest.mark.usefixtures("kernel", "by_code")
def test_terms_that_share_their_cells_give_the_same(terms, weights, cov_type, monkeypatch):
    """With gaps, offsets, a crowded level, two targets, and a cell of one row."""
    rng, n_rows = np.random.default_rng(0), 9000
    rows = {name: rng.integers(0, k, n_rows) for name, k in [("a", 3), ("b", 4), ("c", 2)]}
    rows["c"][(rows["a"] == 2) & (rows["b"] == 3)] = 0
    rows["a"][1], rows["b"][1], rows["c"][1] = 2, 3, 1
    y, z, x = rng.normal([1e9, 0, 1e6], size=(n_rows, 3)).T
    rows = {name: np.array(list("pqrs"), object)[codes] for name, codes in rows.items()}
    rows["b"][::97], y[::89], z[::89] = None, np.nan, np.nan
    rows |= {"y": y, "z": z, "x": x, "often": rng.random(n_rows) < 0.9, "w": rng.random(n_rows)}
    rows["skewed"] = np.where(rows["a"] == "q", 1e7, 1)
    options = {"weights": weights, "cov_type": cov_type, "missing": "drop", "diagnostics": True}
    found = []
    for most in (0, 1024):
        monkeypatch.setattr(products, "MAX_SHARED_CELLS", most)
        monkeypatch.setattr(design, "terms_of", products.terms_of.__wrapped__)
        fit = lf.ols(f"y + z ~ {terms}", data=rows, **options)
        cooks = fit.diagnostics.breusch_pagan
        found.append([fit.params, fit.bse, fit.ssr, fit.predict(rows, missing="drop"), cooks])
    for apart, shared in zip(*found, strict=True):
        assert_allclose(shared, apart, 1e-8)


def test_few_cells_are_summed_with_one_entry_for_each_row(monkeypatch):
    rng, widths, project = np.random.default_rng(0), [], scoring.project
    rows = {name: rng.integers(0, 4, 50_000) for name in "abc"}
    monkeypatch.setattr(
        scoring, "project", lambda *a: widths.append(a[3].coef.shape[2]) or project(*a)
    )
    lf.ols("y ~ C(a) * C(b) * C(c)", data={**rows, "y": rng.normal(size=50_000)}, cov_type="HC1")
    assert set(widths) == {1 + 5**3}

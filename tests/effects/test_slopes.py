"""Slopes by level, against fixest and against explicit columns in exact arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import exact
import linreg_fast as lf
from catalogue import a, b, i
from effects.panels import dummies_of, without_singletons
from tuning import SMALL_TASKS, tune

E = pd.DataFrame({"a": a, "b": b, "f": i % 6, "t": i // 6, "g": (i * i + i // 7) % 5})
E = E.assign(z=a + 3 * i % 4, w=a + i**2 % 5, v=1 + i % 4)
E["y"] = 3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4
ONE, CRV1 = [1.9908878297, -0.99586953145], {"cov_type": "CRV1"}

# From fixest 0.14: the effects, the options, the coefficients and their errors.
FIXEST = [
    ("f[t]", {}, ONE, [0.024582147823, 0.020717792367]),
    ("f[t]", {"cov_type": "HC1"}, ONE, [0.025877055146, 0.020989787052]),
    ("f[t]", {"cluster": "f", **CRV1}, ONE, [0.034337721973, 0.020475301923]),
    ("f[t]", {"cluster": "t", **CRV1}, ONE, [0.023492362884, 0.024937591129]),
    ("f[t]", {"cluster": ["f", "g"], **CRV1}, ONE, [0.038627620376, 0.017596416666]),
    ("f[t]", {"cov_type": "DK", "time": "t", "maxlags": 2}, ONE, [0.02116562924, 0.026273805643]),
    (
        "f[t]",
        {"cov_type": "HAC", "time": "t", "panel": "f", "maxlags": 2},
        ONE,
        [0.03076007709, 0.022724410103],
    ),
    (
        "f[t] + g",
        {"cluster": "f", "weights": "v", **CRV1},
        [2.0174217595, -1.0086476872],
        [0.046109147311, 0.018111560695],
    ),
    ("f[t] + t", {}, [1.9881535043, -0.99594123189], [0.027961911459, 0.023458062325]),
    (
        "f[t] + g[t]",
        {"cluster": "g", **CRV1},
        [1.9974362308, -1.0021406435],
        [0.054499391632, 0.027001786377],
    ),
    ("g + f[t, z]", {}, [1.9840615864, -0.99968180407], [0.082181913572, 0.022223055498]),
]


@pytest.mark.parametrize(("effects", "options", "params", "bse"), FIXEST)
def test_the_numbers_are_those_of_fixest(effects, options, params, bse):
    fit = lf.ols(f"y ~ a + b | {effects}", data=E, **options)
    assert_allclose([fit.params, fit.bse], [params, bse], rtol=1e-8)


def test_instruments_give_the_numbers_of_fixest():
    fit = lf.iv("y ~ b | f[t] | a ~ z + w", data=E, cluster="f", **CRV1)
    order = [fit.names.index(name) for name in "ab"]
    assert_allclose(fit.params[order], [1.9978118297, -0.99592363618], rtol=1e-9)
    assert_allclose(fit.bse[order], [0.034035180796, 0.020797917364], rtol=1e-9)


def test_the_effects_and_slopes_are_named_as_in_fixest():
    fit = lf.ols(["a", "b"], "y", data=E, absorb="f[t]")
    assert (fit.df_resid, list(fit.effects)) == (46, ["f", "f[[t]]"])
    assert_allclose(fit.effects["f"][2], 3.75922380600, rtol=1e-10)
    assert_allclose(fit.effects["f[[t]]"][2], -0.05845171533527, rtol=1e-10)
    assert "Absorbed slopes" in str(fit.summary())


def panel(seed, offset=0.0, n=70):
    """Level 0 of f has one value of t, 1 has two rows, and f, g and h each have a singleton."""
    rng = np.random.default_rng(seed)
    f, g, h = rng.integers(2, 7, n), rng.integers(0, 3, n), rng.integers(0, 9, n)
    f[:6], f[6], g[7], h[8] = [0, 0, 0, 0, 1, 1], 99, 99, 99
    t, u, x0, x1, y = rng.standard_normal((5, n))
    t[:4] = t[0]
    numbers = {"t": t, "u": u, "x0": x0 + f * t, "x1": x1, "y": y + x0 + 50 * f * t + g * u}
    rows = pd.DataFrame({"f": f, "g": g, "h": h, "w": rng.uniform(0.1, 3, n)})
    return rows.assign(**{name: own + offset for name, own in numbers.items()}).sample(
        frac=1, random_state=seed
    )


def with_columns(rows, effects, weights):
    """The slopes, the diagonal of their inverse, the residuals and the rank of the effects."""
    columns = []
    for term in effects.split(" + "):
        label, _, variables = term.rstrip("]").partition("[")
        dummies = dummies_of([rows[label].to_numpy()]).T
        columns += [*dummies]
        for name in filter(None, variables.split(", ")):
            columns += [*(dummies * rows[name].to_numpy())]
    m, columns = len(columns), [*columns, *rows[["x0", "x1", "y"]].to_numpy().T]
    sums, kept = exact.products(columns, weights)[1:, 1:], []
    for j in range(m + 2):
        if j == m:
            inverse = exact.inverse(sums[m:-1, m:-1])
        if sums[j, j]:
            sums[j] = sums[j] / sums[j, j]
            for other in np.flatnonzero(sums[:, j]):
                sums[other] -= sums[other, j] * sums[j] if other != j else 0
            kept.append(j)
    values = exact.fractions(np.array(columns, float).T)
    residuals = (values[:, -1] - values[:, kept] @ sums[kept, -1]).astype(float)
    return sums[m:-1, -1].astype(float), inverse.diagonal().astype(float), residuals, len(kept) - 2


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    ("effects", "weights"),
    [("f[t]", None), ("f[t, u]", "w"), ("g + f[t]", "w"), ("h + g[u]", None), ("f[t] + g[u]", "w")],
)
def test_the_fit_is_that_of_explicit_columns_in_exact_arithmetic(effects, weights, offset):
    rows = panel(1, offset)
    w = rows["w"].to_numpy() if weights else np.ones(len(rows))
    slopes, inverse, residuals, rank = with_columns(rows, effects, w)
    fit = lf.ols(f"y ~ x0 + x1 | {effects}", data=rows, weights=weights)
    labels = [rows[term[0]].to_numpy() for term in effects.split(" + ")]
    assert fit.nobs == without_singletons(labels, np.ones(len(rows))).sum()
    assert fit.df_resid == len(rows) - rank - 2
    assert_allclose(fit.params, slopes, rtol=1e-11)
    assert_allclose(fit.bse**2, inverse * (w @ residuals**2) / fit.df_resid, rtol=1e-11)
    assert_allclose(fit.residuals(data=rows), residuals, atol=1e-9)
    assert_allclose(fit.predict(rows), rows["y"] - residuals, rtol=1e-15, atol=1e-9)


@pytest.mark.parametrize("effects", ["f[t]", "g + f[t]", "f[t] + g[t]"])
@pytest.mark.parametrize(
    "t",
    [
        E["t"] + 2**62,
        E["t"] / 8 + 1e15,
        E["t"].astype("float32") * 2.0**-80,
        np.datetime64("2020-01-01", "ns") + pd.to_timedelta(E["t"], "us"),
        np.datetime64("2020-01-01") + pd.to_timedelta(E["t"], "D"),
        E["t"].astype("category"),
    ],
    ids=["int64", "float", "tiny", "microseconds", "days", "category"],
)
def test_the_origin_and_unit_of_the_variable_do_not_matter(effects, t):
    formula, rows = f"y ~ a + b | {effects}", E.assign(t=t)
    fit, plain = (lf.ols(formula, data=own, cluster="f") for own in (rows, E))
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-9)
    assert_allclose(fit.predict(rows), plain.predict(E), atol=1e-9)


@pytest.mark.parametrize("effects", ["f[when]", "g + f[when]", "g[when] + f"])
def test_a_feature_that_the_slopes_explain_is_aliased(effects):
    rows = E.assign(when=E["t"] + 1.7e9, trend=E["t"] * 3)
    with pytest.warns(lf.AliasedWarning, match="'trend'"):
        fit = lf.ols(f"y ~ trend + a | {effects}", data=rows)
    without = lf.ols(f"y ~ a | {effects}", data=rows)
    assert_allclose(fit.bse, [np.nan, *without.bse], rtol=1e-10)
    assert_allclose(fit.predict(rows), without.predict(rows), rtol=1e-12)


@pytest.mark.parametrize("effects", ["f[t]", "f[t] + g", "h + g + f[t]"])
def test_a_level_with_one_value_has_no_slope_and_predicts_only_there(effects):
    rows = panel(2, 1e9)
    fit = lf.ols(f"y ~ x0 | {effects}", data=rows)
    assert [f for f, slope in fit.effects["f[[t]]"].items() if np.isnan(slope)] == [0, 99]
    later = rows.assign(t=rows["t"] + 0.01).query("g < 99 and h < 99")
    step = fit.predict(later, unseen="nan") - fit.predict(rows.loc[later.index])
    assert_allclose(step, later["f"].map(dict(fit.effects["f[[t]]"])) / 100, atol=1e-3)
    with pytest.raises(lf.DataError, match="slopes' variables"):
        fit.predict(later)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_dates_in_a_file_may_be_both_a_slopes_variable_and_an_effect(kind, tmp_path):
    rows, path = E.assign(t=pd.to_datetime(E["t"], unit="D")), tmp_path / f"rows.{kind}"
    getattr(rows, f"to_{kind}")(path, index=False)
    fit, plain = (lf.ols("y ~ a | f[t] + t", data=own, cluster="g") for own in (path, E))
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-9)
    assert_allclose(fit.predict(data=path), plain.predict(E), rtol=1e-9)


def test_a_treatment_within_pairs_that_have_slopes_is_covered():
    """The pairs' slopes take half of each unit's score, so the textbook covers about 84%."""
    rng, (unit, t) = np.random.default_rng(0), np.divmod(np.arange(600), 6)
    y = {f"y{k}": rng.standard_normal((100, 6)).cumsum(axis=1).ravel() for k in range(300)}
    rows = {"unit": unit, "pair": unit // 2, "t": t, "d": unit % 2 * t, **y}
    fit = lf.ols(["d"], list(y), data=rows, absorb=["unit", "pair[t]"], cluster="unit")
    assert np.mean(fit.pvalues > 0.05) > 0.92


def test_a_new_level_can_have_the_mean_line():
    rows = pd.concat([E, E[:1].assign(f=9)])
    fit, new = lf.ols("y ~ a | f[t] + g", data=rows), {"a": 1, "f": 77, "t": 20, "g": 3}
    known = fit.predict([{**new, "f": f} for f in range(6)])
    assert_allclose(fit.predict(new, unseen="mean"), known.mean(), rtol=1e-9)


@pytest.mark.parametrize("effects", ["f[t]", "g + f[t, u]", "h[u] + g[t]"])
def test_parts_in_any_order_give_the_fit_of_all_rows(effects, tmp_path):
    rows = panel(3, 1e9).assign(c=lambda own: np.array(list("pqr"))[own.index % 3]).sort_values("c")
    formula, rows = f"y ~ x0 + c | {effects}", pd.concat([rows, rows[:9]])
    for k, (start, stop) in enumerate([(40, 79), (0, 1), (1, 1), (1, 40)]):
        lf.accumulate(formula, data=rows[start:stop], weights="w").save(tmp_path / f"{k}.npz")
    total = sum(lf.load(tmp_path / f"{k}.npz") for k in range(4))
    fit, whole = total.ols(), lf.ols(formula, data=rows, weights="w")
    assert_allclose([fit.params, fit.bse], [whole.params, whole.bse], rtol=1e-11)
    ridge = lf.ridge(formula, data=rows, alpha=2, weights="w")
    assert_allclose(total.ridge(2).params, ridge.params, rtol=1e-10)
    again = pickle.loads(pickle.dumps(fit))
    assert again.df_resid == whole.df_resid
    assert_array_equal(again.predict(rows), fit.predict(rows))


def test_gaps_counts_and_weights_of_zero_give_the_fit_of_the_rows_that_are_left():
    rows = E.assign(t=E["t"].where(i % 11 > 0), v=i % 4, y2=(E["y"] + E["z"]).where(i % 7 > 0))
    options = {"missing": "drop", "weights": "v", "weights_type": "frequency", "cov_type": "HC1"}
    fits = lf.ols("y + y2 ~ a + b | g + f[t]", data=rows, **options)
    for k, target in enumerate(["y", "y2"]):
        left = rows.loc[rows.index.repeat(rows["v"])].dropna(subset=["t", target])
        alone = lf.ols(f"{target} ~ a + b | g + f[t]", data=left, cov_type="HC1")
        assert_allclose([fits.params[:, k], fits.bse[:, k]], [alone.params, alone.bse], rtol=1e-9)
    assert_array_equal(np.isnan(fits.predict(rows)[:, 0]), rows["t"].isna())


def test_many_dummies_beside_slopes_give_the_fit_of_plain_columns():
    rng = np.random.default_rng(0)
    f, c, t = (rng.integers(0, count, 5000) for count in (50, 40, 9))
    dummies = {f"c{k}": (c == k) * 1.0 for k in range(1, 40)}
    rows = {"f": f, "c": c, "t": t, "y": rng.standard_normal(5000) + f * t, **dummies}
    fit = lf.ols("y ~ C(c) | f[t]", data=rows, cluster="f")
    plain = lf.ols(list(dummies), "y", data=rows, absorb="f[t]", cluster="f")
    assert_allclose([fit.params, fit.bse], [plain.params, plain.bse], rtol=1e-9)


def test_the_jackknife_fits_the_slopes_again_without_each_cluster():
    formula = "y ~ a + b | f[t]"
    fit = lf.ols(formula, data=E, cluster="g", cov_type="CRV3")
    steps = [lf.ols(formula, data=E[E["g"] != g]).params - fit.params for g in range(5)]
    assert_allclose(fit.bse**2, np.sum(np.square(steps), axis=0) * 4 / 5, rtol=1e-9)


def test_what_one_cluster_carries_is_nan_though_the_slopes_hide_it():
    rng, (unit, t) = np.random.default_rng(0), np.divmod(np.arange(400), 10)
    rows = {"unit": unit, "t": t, "d": (t == 9) * (unit < 20), "y": rng.standard_normal(400)}
    assert np.isnan(lf.ols("y ~ d | unit[t]", data=rows, cluster="t").bse).all()


@pytest.mark.parametrize("effects", ["worker[year] + firm", "worker[year] + firm[year]"])
def test_a_badly_linked_panel_is_solved_alike_on_any_threads(effects, monkeypatch):
    tune(monkeypatch, **SMALL_TASKS, CELLS_PER_LEVEL=1, LABELLED_ROWS=700)
    rng, (worker, year) = np.random.default_rng(0), np.divmod(np.arange(1800), 6)
    firm = worker // 3 + (year >= rng.integers(1, 6, 300)[worker])
    x, y = rng.standard_normal((2, 1800)) + firm
    rows = {"worker": worker, "year": year, "firm": firm, "x": x, "y": y}
    one, three = (lf.ols(f"y ~ x | {effects}", data=rows, n_threads=n) for n in (1, 3))
    assert_array_equal([one.params, one.bse], [three.params, three.bse])
    left = one.residuals(data=rows)
    for labels, times in [(worker, 1), (worker, year), (firm, year if "firm[" in effects else 1)]:
        assert_allclose(np.bincount(labels, left * times), 0, atol=1e-8)
    assert abs(left @ x) < 1e-6


def test_slopes_that_only_their_common_part_tells_apart_are_solved(monkeypatch):
    """The anchor's slopes on t leave a little of a slope on t², and a factor sees none of it."""
    monkeypatch.setattr("linreg_fast._solvers.effects.several_effects.PATIENCE", 0)
    rng, (f, t) = np.random.default_rng(0), np.divmod(np.arange(96), 4)
    x0, x1, y = rng.standard_normal((3, 96))
    g = (f + (t > 1) * (f % 3 == 0)) // 2
    rows = pd.DataFrame({"f": f, "g": g, "t": t, "u": (t + 30) ** 2, "x0": x0, "x1": x1, "y": y})
    fit = lf.ols("y ~ x0 + x1 | f[t] + g[u]", data=rows)
    assert_allclose(fit.params, with_columns(rows, "f[t] + g[u]", np.ones(96))[0], rtol=1e-10)


@pytest.mark.parametrize("effects", ["f + g + h", "f[t] + g", "g + h + f[t]", "f[t] + g[u]"])
@pytest.mark.parametrize("tiny", [1e-6, 1e-14])
def test_rows_of_tiny_weight_are_predicted(effects, tiny):
    rows = panel(4, n=200).assign(w=lambda own: np.where(own["h"] % 4 == 1, tiny, own["w"]))
    fit = lf.ols(f"y ~ x0 + x1 | {effects}", data=rows, weights="w")
    residuals = with_columns(rows, effects, rows["w"].to_numpy())[2]
    assert_allclose(fit.residuals(data=rows), residuals, atol=1e-6)


def test_a_column_whose_name_has_brackets_is_an_effect():
    rows = E.rename(columns={"g": "f[t]"})
    fit = lf.ols(["a"], "y", data=rows, absorb="f[t]", cov_type="HC2")
    assert_array_equal(fit.bse, lf.ols(["a"], "y", data=E, absorb="g", cov_type="HC2").bse)


@pytest.mark.parametrize(
    ("effects", "changes", "options", "message"),
    [
        ("f[[t]]", {}, {}, r"without intercepts.*write f\[t\]"),
        ("f[t", {}, {}, "cannot read the formula"),
        ("f[t + z]", {}, {}, "cannot read the formula"),
        ("f[nope]", {}, {}, "no column 'nope'"),
        ("f[a, b, f, g, t, v, w, z]", {}, {}, "the limit is 7"),
        ("f + f[t]", {}, {}, "more than once"),
        ("f[t]", {"t": "early"}, {}, "must hold real numbers"),
        ("f[t]", {"t": np.inf}, {}, "size inf"),
        ("f[t]", {"t": np.nan}, {}, "missing value"),
        ("f[t]", {}, {"cov_type": "HC3"}, "leverage"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_the_reason(effects, changes, options, message):
    with pytest.raises(ValueError, match=message):
        lf.ols(f"y ~ a | {effects}", data=E.assign(**changes), **options)


def test_rows_that_lack_the_fits_slopes_are_refused():
    dated = E.assign(t=pd.to_datetime(E["t"], unit="D"))
    fit, stats = lf.ols("y ~ a | f[t]", data=dated), lf.accumulate("y ~ a | f[t]", data=E)
    with pytest.raises(lf.DataError, match="one type"):
        fit.predict(E)
    with pytest.raises(lf.DataError, match="labels of the fit's effects"):
        fit.predict(dated, absorb="f")
    with pytest.raises(lf.DataError, match="expected the effects"):
        stats + lf.accumulate("y ~ a | f", data=E)

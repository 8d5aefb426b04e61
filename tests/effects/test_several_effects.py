import itertools
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.sparse.linalg
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import X, a, b, e, i, y
from effects.panels import SHAPES, dummies_of, effects_of, feols, with_dummies, without_singletons
from linreg_fast._solvers.effects import several_effects
from tuning import tune

F, T = i % 6, i // 6
SMALL = pd.DataFrame({"a": a, "b": b, "f": F, "t": T, "y": y + e})


def weighting(kind, rng, n):
    """Weights of few bits, which keep the fractions short."""
    return {
        None: {},
        "analytic": {"weights": rng.integers(0, 16, n) / 8},
        "wild": {"weights": 2.0 ** rng.integers(-14, 14, n)},
        "frequency": {"weights": rng.integers(0, 4, n), "weights_type": "frequency"},
    }[kind]


def columns(kind, rng, effects):
    n = len(effects[0])
    features = rng.standard_normal((n, 3))
    levels = sum(rng.standard_normal((200, 4))[effect] for effect in effects)
    target = features @ [1, -2, 0.5] + rng.standard_normal(n) * (1e-6 if kind == "close" else 1)
    if kind == "collinear":
        features[:, 1] = features[:, 0] + 1e-5 * features[:, 1]
    scale = 1e7 if kind == "large effects" else 1
    features, target = features + scale * levels[:, :3], target + scale * levels[:, 3]
    if kind == "int64":
        return 1_800_000_000_000_000_001 + (features * 1000).astype(np.int64), target
    return features + 1e9 * (kind == "offsets"), target - 1e8 * (kind == "offsets")


@pytest.mark.usefixtures("kernel")
@given(
    st.integers(0, 2**32),
    st.sampled_from(SHAPES),
    st.sampled_from(["plain", "offsets", "large effects", "int64", "collinear", "close"]),
    st.sampled_from([None, "analytic", "wild", "frequency"]),
    st.sampled_from([4, 50, 10**9]),
)
def test_the_fit_is_that_of_explicit_dummies(seed, shape, kind, weights, batch):
    rng, n = np.random.default_rng(seed), 72
    effects = effects_of(shape, rng, n)
    features, target = columns(kind, rng, effects)
    target[rng.random(n) < 0.03] = np.nan
    options = {**weighting(weights, rng, n), "missing": "drop", "absorb": effects}
    with pytest.MonkeyPatch.context() as patch:
        tune(patch, BATCH_VALUES=batch)
        fit, robust = (lf.ols(features, target, cov_type=c, **options) for c in (None, "HC0"))

    w = options.get("weights", np.ones(n)) * ~np.isnan(target)
    given_counts = w if weights == "frequency" else (w > 0) * 1.0
    counts = without_singletons(effects, given_counts)
    rows = counts > 0
    truth = with_dummies(features[rows], target[rows], [each[rows] for each in effects], w[rows])
    assert (fit.nobs, fit.n_singletons) == (counts.sum(), given_counts.sum() - counts.sum())
    overlooked = fit.nobs - 3 - truth.rank - fit.df_resid
    assert overlooked == 0 or (overlooked > 0 and len(effects) > 2 and shape != "repeated")
    norms = np.sqrt(w[rows] @ truth.within**2)
    size = max(np.linalg.norm(truth.slopes * norms), truth.tss_within**0.5)
    assert np.linalg.norm((fit.params - truth.slopes) * norms) <= 1e-9 * size
    assert_allclose(fit.ssr, truth.ssr, rtol=1e-9)
    assert_allclose(fit.rsquared_within, 1 - truth.ssr / truth.tss_within, rtol=1e-9)
    assert_allclose(fit.bse**2, truth.inverse.diagonal() * truth.ssr / fit.df_resid, rtol=2e-9)
    pulls = truth.within @ truth.inverse * (w[rows] * truth.residuals)[:, None]
    assert_allclose(robust.bse**2, (pulls**2 / counts[rows, None]).sum(axis=0), rtol=1e-7)

    used = w > 0
    found = fit.residuals(features[used], target[used], absorb=[each[used] for each in effects])
    expected = np.zeros(n)
    expected[rows] = truth.residuals
    assert_allclose(found * w[used] ** 0.5, (expected * w**0.5)[used], atol=1e-8 * truth.ssr**0.5)
    mean = np.average(target[rows], weights=w[rows])
    assert_allclose(fit.centered_tss, w[rows] @ (target[rows] - mean) ** 2, rtol=1e-6)


def test_the_known_answers():
    data = SMALL.assign(y=3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4)
    fit = lf.ols("y ~ a + b | f + t", data=data)
    assert_allclose(fit.params, [1.9929185731, -0.9961748706], rtol=1e-10)
    assert_allclose(fit.bse, [0.0254192917, 0.0215086315], rtol=3e-9)
    assert (fit.df_resid, fit.n_levels) == (43, 16)
    assert fit.rsquared_within == pytest.approx(0.9948567788, rel=1e-10)
    for effects in "f + t", "t + f":  # these errors are R's fixest 0.14.2
        clustered = lf.ols(f"y ~ a + b | {effects}", data=data, cluster="f")
        assert_allclose(clustered.bse, [0.03441837492, 0.02404021321], rtol=1e-9)


@pytest.fixture(scope="module")
def panel():
    """Workers, some of whom appear once, in firms that are nested in industries."""
    rng = np.random.default_rng(0)
    worker = rng.permutation(np.repeat(np.arange(300), rng.integers(1, 6, 300)))
    n, firm = len(worker), rng.integers(0, 60, len(worker))
    frame = pd.DataFrame({"worker": worker, "firm": firm, "year": rng.integers(0, 8, n)})
    effect = rng.standard_normal(300)[worker] + rng.standard_normal(60)[firm]
    frame["u"], frame["v"] = rng.standard_normal((2, n)) + effect
    frame["y"] = frame.u - 2 * frame.v + effect + rng.standard_normal(n) * (1 + frame.u.abs())
    return frame.assign(industry=firm % 12, team=worker % 25, w=rng.uniform(0.5, 2, n))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["worker+firm", "year+firm+worker", "worker+industry^year"])
@pytest.mark.parametrize("errors", ["iid", "HC1", "worker", "industry", "industry+team"])
def test_the_errors_are_pyfixests(panel, errors, effects, weights, monkeypatch):
    tune(monkeypatch, BATCH_VALUES=1000)
    options = {"iid": {}, "HC1": {"cov_type": "HC1"}}.get(errors, {"cluster": errors.split("+")})
    fit = lf.ols(f"y ~ u + v | {effects}", data=panel, weights=weights, **options)
    # pyfixest 0.60 can take one effect for another if a cluster has the name of either.
    copies = panel.assign(**{f"{name}_": panel[name] for name in ("worker", "industry", "team")})
    vcov = {"CRV1": errors.replace("+", "_+") + "_"} if "cluster" in options else errors
    peer = feols(f"y ~ u + v | {effects}", copies, vcov=vcov, weights=weights)
    assert fit.nobs == peer._N < len(panel)
    assert_allclose([fit.params, fit.bse], [peer.coef(), peer.se()], rtol=1e-6)
    assert_allclose(fit.conf_int(), peer.confint(), rtol=1e-6)
    if errors == "iid":
        assert fit.df_resid == peer._df_t
    if not weights:
        expected = [peer._r2, peer._adj_r2, peer._r2_within]
        assert_allclose([fit.rsquared, fit.rsquared_adj, fit.rsquared_within], expected, rtol=1e-6)


def test_every_spelling_and_order_of_the_effects_gives_one_fit(panel):
    expected = lf.ols("y ~ u + v | worker + industry^year", data=panel, cluster="industry^year")
    cell, arrays = panel.industry * 100 + panel.year, (panel[["u", "v"]], panel.y)
    for fit in (
        lf.ols(
            "y ~ u + v", data=panel, absorb=["year ^ industry", "worker"], cluster="year^industry"
        ),
        lf.ols(*arrays, absorb=(panel.worker, cell), cluster=cell),
        lf.ols(*arrays, absorb=[panel.worker, (panel.industry, panel.year)], cluster=cell),
        lf.ols("y ~ u + v | worker + `a^b`", data=panel.assign(**{"a^b": cell}), cluster="a^b"),
    ):
        assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], rtol=1e-10)


def test_the_effects_are_the_coefficients_of_dummies():
    fit, explicit = (
        lf.ols("y ~ a | f + t", data=SMALL),
        lf.ols("y ~ 0 + C(f) + C(t) + a", data=SMALL),
    )
    assert (list(fit.effects), list(fit.effects["t"])) == (["f", "t"], list(range(10)))
    found = [*fit.effects["f"].values(), *fit.effects["t"].values(), *fit.params]
    assert_allclose(found, np.insert(explicit.params, 6, 0), atol=1e-12)
    assert_allclose(fit.predict(SMALL), explicit.predict(SMALL), rtol=1e-12)
    assert_allclose([fit.score(data=SMALL), fit.aic], [explicit.rsquared, explicit.aic])
    assert "Levels of t" in str(fit.summary())


@pytest.mark.parametrize("shape", SHAPES)
def test_the_effects_add_up_to_the_predictions_of_each_target(shape):
    effects = effects_of(shape, np.random.default_rng(0), 60)
    fit = lf.ols(X, np.c_[y + e, e], absorb=effects)
    pairs = zip(fit.effects.values(), effects, strict=True)
    added = sum(np.array([values[level] for level in levels]) for values, levels in pairs)
    assert_allclose(X @ fit.coef + added, fit.predict(X, absorb=effects), atol=1e-10)
    assert_allclose(fit.params[:, 1], lf.ols(X, e, absorb=effects).params, rtol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_new_combinations_are_predicted_only_where_the_rows_settle_them(shape):
    effects = effects_of(shape, np.random.default_rng(1), 60)
    fit = lf.ols(X, y + e, absorb=effects)
    design = np.c_[X, dummies_of(effects)]
    inverse, levels = np.linalg.pinv(design), [np.unique(effect) for effect in effects]
    for combination in list(itertools.product(*levels))[::3]:
        row = np.r_[1, 2, *(own == level for own, level in zip(levels, combination, strict=True))]
        new = {"X": [[1, 2]], "absorb": [np.array([level]) for level in combination]}
        if np.allclose(row @ inverse @ design, row):
            assert_allclose(fit.predict(**new), row @ inverse @ (y + e), atol=1e-8)
        else:
            with pytest.raises(lf.DataError, match="no chain of fitted rows links"):
                fit.predict(**new)


@pytest.mark.parametrize("weights", [None, 0.1 + i % 7])
@pytest.mark.parametrize("spanned", [0.1 * F + 1.7 * T, 3 * F - T**2, a + 1e3 * np.sin(F) + T / 3])
def test_a_feature_that_the_effects_span_together_is_aliased(spanned, weights):
    options = {"absorb": (F, T), "weights": weights}
    with pytest.warns(lf.AliasedWarning, match="'x2'"):
        fit = lf.ols(np.c_[X, spanned], y + e, **options)
    expected = lf.ols(X, y + e, **options)
    assert_allclose([fit.params, fit.bse], np.c_[[expected.params, expected.bse], [0, np.nan]])
    unpenalised = lf.ridge(np.c_[X, spanned], y + e, alpha=0, **options)
    assert_allclose([unpenalised.ssr, unpenalised.coef[1]], [expected.ssr, expected.coef[1]])


def test_categories_are_coded_as_beside_an_intercept_even_in_a_stream():
    data = SMALL.assign(g=np.array(list("pqrs"))[i * i % 7 % 4]).sort_values("g", ascending=False)
    explicit = lf.ols("y ~ g * a + C(f) + C(t)", data=data)
    fit = lf.ols("y ~ 0 + g * a | f + t", data=(data[k : k + 7] for k in range(0, 60, 7)))
    assert_allclose(fit.to_frame(), explicit.to_frame().loc[fit.names], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
def test_a_penalty_leaves_the_effects_alone(model, standardize):
    dummies, unit = dummies_of([F, T]), X.std(axis=0) if standardize else 1
    both = np.c_[X / unit, y + e]
    within = both - dummies @ np.linalg.lstsq(dummies, both, rcond=None)[0]
    expected = model(within[:, :2], within[:, 2], alpha=0.7)
    fit = model("y ~ a + b | f + t", data=SMALL, alpha=0.7, standardize=standardize)
    assert_allclose(fit.params, expected.coef / unit, rtol=1e-10)
    assert_allclose(
        fit.residuals(data=SMALL), expected.residuals(within[:, :2], within[:, 2]), 1e-8
    )
    assert_allclose([fit.rsquared, fit.rsquared_within], [fit.score(SMALL), expected.rsquared])
    assert "absorbed" in str(fit.summary())


def test_diagnostics_name_no_influential_rows():
    found = lf.ols("y ~ a | f + t", data=SMALL, diagnostics=True)
    explicit = lf.ols("y ~ a + C(f) + C(t)", data=SMALL, diagnostics=True).diagnostics
    assert found.diagnostics.durbin_watson == pytest.approx(explicit.durbin_watson)
    assert found.diagnostics.influential_rows == []
    assert "Durbin" in str(found.summary())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a | f + t", {"cov_type": "HC3"}, "leverage"),
        ("y ~ a | f", {"absorb": "t"}, "not both"),
        ("y ~ a | f + missing", {}, "missing"),
        ("y ~ a | f^missing", {}, "missing"),
        ("y ~ a | f * t", {}, "joined by"),
        ("y ~ a |", {}, "joined by"),
        ("y ~ a | f^t + f", {}, "single observation, once the others"),
    ],
)
def test_bad_requests_are_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        lf.ols(formula, data=SMALL, **options)


def test_models_without_effects_say_so():
    with pytest.raises(ValueError, match="give alpha a number"):
        lf.ridge("y ~ a | f", data=SMALL, alpha="cv")
    with pytest.raises(lf.DataError, match="takes no effects"):
        lf.ols_by("y ~ a | f", data=SMALL, by="t")


def badly_linked(shape, n=30_000):
    rng, row = np.random.default_rng(0), np.arange(n)
    worker, year = row // 5, row % 5
    moves = rng.random(n) < 0.05
    firm = {
        "chain": row // 7,
        "ring": row % 1303,
        "sticky": (
            worker // 9 + np.cumsum(moves.reshape(-1, 5), axis=1).ravel() * (1 + worker % 4)
        ),
    }[shape]
    features = rng.standard_normal((n, 2)) + np.c_[np.sin(firm / 300), worker / 1000]
    return features, features @ [1, 2] + firm / 100 + rng.standard_normal(n), (worker, firm, year)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("n_effects", [2, 3])
@pytest.mark.parametrize("shape", ["chain", "ring", "sticky"])
def test_badly_linked_panels_take_few_steps(shape, n_effects, monkeypatch):
    monkeypatch.setattr(several_effects, "MAX_STEPS", 80)
    features, target, effects = badly_linked(shape)
    fit = lf.ols(features, target, absorb=effects[:n_effects])
    ones, rows = np.ones(len(target)), np.arange(len(target))
    dummies = [scipy.sparse.csr_array((ones, (rows, effect))) for effect in effects[:n_effects]]
    design = scipy.sparse.hstack([features, *dummies]).tocsc()
    normal = design.T @ design
    solve = scipy.sparse.linalg.factorized(
        (normal + 1e-10 * scipy.sparse.eye(normal.shape[0])).tocsc()
    )
    params = solve(design.T @ target)
    params += solve(design.T @ (target - design @ params))
    assert_allclose(fit.params, params[:2], rtol=1e-10)
    assert_allclose(fit.ssr, np.sum((target - design @ params) ** 2), rtol=1e-10)


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_STEPS", 4), ("MAX_BYTES", 1), ("MAX_ROUNDS", 0)]
)
def test_a_panel_beyond_a_limit_is_an_error_and_not_a_rough_fit(limit, value, monkeypatch):
    monkeypatch.setattr(several_effects, limit, value)
    features, target, effects = badly_linked("ring")
    with pytest.raises(lf.DataError, match="absorbed effects could not be solved"):
        lf.ols(features, target, absorb=effects)


def test_ctrl_c_stops_the_solver(monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    features, target, effects = badly_linked("chain")
    monkeypatch.setattr(several_effects, "PATIENCE", np.inf)  # which takes thousands of steps
    steps, times = [], several_effects.Equations._times

    def interrupted(*arguments):
        steps.append(threading.get_ident())
        if len(steps) == 3:
            signal.raise_signal(signal.SIGINT)
        return times(*arguments)

    monkeypatch.setattr(several_effects.Equations, "_times", interrupted)
    with pytest.raises(KeyboardInterrupt):
        lf.ols(features, target, absorb=effects)
    assert len(steps) == 3


@pytest.mark.parametrize("shape", ["ring", "sticky"])
def test_any_thread_count_gives_the_same_bits(shape, monkeypatch):
    tune(monkeypatch, TASK_VALUES=1, CELLS_PER_LEVEL=1)
    features, target, effects = badly_linked(shape, 300_000)
    options = {"absorb": effects, "cluster": effects[1]}
    fits = [lf.ols(features, target, n_threads=n, **options) for n in (1, 2, 5)]
    assert all(np.array_equal([f.params, f.bse], [fits[0].params, fits[0].bse]) for f in fits)


@pytest.mark.parametrize("effects", ["f + t", "t + f"])
def test_a_singletons_value_changes_nothing_or_is_an_error(effects):
    def fitted(value):
        alone = pd.DataFrame({"a": [1, 5], "f": [99, 99], "t": [77, 0], "y": [-value, value]})
        return lf.ols(f"y ~ a | {effects}", data=pd.concat([SMALL, alone]), cov_type="HC1")

    found, expected = fitted(1e10), lf.ols("y ~ a | f + t", data=SMALL, cov_type="HC1")
    for name in "params", "bse", "rsquared", "rsquared_within":
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, err_msg=name)
    for value in 1e14, 1e20, 1e60:
        with pytest.raises(lf.DataError, match="alone in an absorbed level"):
            fitted(value)


def test_effects_that_dwarf_the_rest_of_y_give_its_fit_or_an_error():
    def fitted(size, rest=1):
        return lf.ols(X, rest * np.round(y + e) + size * (F + T), absorb=(F, T), cov_type="HC1")

    assert_allclose(fitted(1e10).bse, fitted(0).bse, rtol=1e-9)
    for size in 1e13, 1e14:
        with pytest.raises(lf.DataError, match="all but the last few digits"):
            fitted(size)
    assert [*fitted(0.1, rest=0).params, fitted(0.1, rest=0).ssr] == [0, 0, 0]


def test_named_labels_are_matched_by_name():
    fit = lf.ols(X, y + e, absorb=SMALL[["f", "t"]])
    assert np.array_equal(fit.predict(X, absorb=SMALL[["t", "f"]]), fit.predict(X, absorb=(F, T)))
    with pytest.raises(lf.DataError, match="expected the effects"):
        fit.predict(X, absorb=SMALL[["t", "b"]])
    parts = [lf.accumulate(X, y + e, absorb=SMALL[names]) for names in (["f", "t"], ["t", "f"])]
    assert_allclose(sum(parts).ols().params, fit.params)


def test_labels_are_found_as_a_request_or_another_file_spells_them():
    rows = SMALL.assign(
        day=np.datetime64("2024-01-01") + T.astype("m8[D]"), code=(i % 4).astype(str)
    )
    fit = lf.ols("y ~ a | f + day + code^half", data=(rows := rows.assign(half=i // 30)))
    request = {"a": a[7], "f": "1", "day": "2024-01-02", "code": 3, "half": "0"}
    assert fit.predict(request, unseen="mean") == fit.predict(rows[7:8])


def test_only_fits_with_the_same_effects_are_compared():
    with pytest.raises(ValueError, match="same effects"):
        lf.ols(X, y + e, absorb=F).compare(lf.ols(a, y + e, absorb=i // 10))

import pickle
import runpy
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import X, a, e, gaussian, i, y
from effects.panels import feols
from many.oracle import problem, weighting
from tuning import SMALL_TASKS, tune


@pytest.fixture(scope="module")
def panel():
    """A short panel with singletons, whose firms are nested in industries."""
    rng = np.random.default_rng(0)
    firm = rng.permutation(np.repeat(np.arange(150), rng.integers(1, 5, 150)))
    n, effect = len(firm), rng.standard_normal(150)[firm]
    frame = pd.DataFrame({"firm": firm, "industry": firm % 12, "year": rng.integers(0, 9, n)})
    frame["u"], frame["v"] = rng.standard_normal((2, n)) + effect
    frame["y"] = frame.u - 2 * frame.v + 3 * effect + rng.standard_normal(n) * (1 + frame.u.abs())
    return frame.assign(w=rng.uniform(0.5, 2, n))


def assert_like_pyfixest(fit, peer):
    assert fit.nobs == peer._N
    assert_allclose([fit.params, fit.bse], [peer.coef(), peer.se()], rtol=1e-8)
    assert_allclose(fit.conf_int(), peer.confint(), rtol=1e-8)


@pytest.mark.parametrize("batch", [100, 10**9])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("errors", ["iid", "HC1", "firm", "industry", "year", "industry+year"])
def test_errors_are_pyfixests(panel, errors, weights, batch, monkeypatch):
    tune(monkeypatch, BATCH_VALUES=batch)
    tune(monkeypatch, **SMALL_TASKS)
    options = {"iid": {}, "HC1": {"cov_type": "HC1"}}.get(errors, {"cluster": errors.split("+")})
    data = {name: column.to_numpy() for name, column in panel.items()}
    fit = lf.ols(["u", "v"], "y", data=data, absorb="firm", weights=weights, **options)
    vcov = {"CRV1": errors} if "cluster" in options else errors
    peer = feols("y ~ u + v | firm", panel, vcov=vcov, weights=weights)
    assert_like_pyfixest(fit, peer)
    assert fit.n_singletons == len(panel) - fit.nobs > 20
    if not weights:
        expected = [peer._r2, peer._adj_r2, peer._r2_within]
        assert_allclose([fit.rsquared, fit.rsquared_adj, fit.rsquared_within], expected)


def test_flights_by_aircraft_clustered_by_carrier():
    pytest.importorskip("pyfixest")
    demo = runpy.run_path(Path(__file__).parents[2] / "examples" / "demo.py")
    names = ["dep_delay", "distance", "air_time"]
    columns = [*names, "arr_delay", "tailnum", "carrier", "dest"]
    frame = pd.read_csv(demo["flights_file"](), usecols=columns)
    data = {name: column.to_numpy() for name, column in frame.items()}
    options = {"cluster": "carrier", "cov_type": "CRV1", "missing": "drop"}
    fit = lf.ols(names, "arr_delay", data=data, absorb="tailnum", **options)
    formula = "arr_delay ~ dep_delay + distance + air_time | tailnum"
    assert_like_pyfixest(fit, feols(formula, frame, vcov={"CRV1": "carrier"}))

    fit = lf.ols(names, "arr_delay", data=data, absorb="carrier", missing="drop")
    dummies = np.c_[frame[names], pd.get_dummies(frame.carrier)]
    explicit = lf.ols(dummies, data["arr_delay"], fit_intercept=False, missing="drop")
    assert_allclose([*fit.params, *fit.effects.values()], explicit.params, rtol=1e-10)


@pytest.mark.usefixtures("kernel")
@given(
    st.integers(0, 2**32),
    st.sampled_from(["plain", "timestamps", "int64", "collinear", "float32"]),
    st.sampled_from([None, "analytic", "wild", "frequency"]),
    st.sampled_from([(200, 150), (200, 10**9), (6000, 10**9)]),
    st.sampled_from(["nonrobust", "HC3"]),
)
def test_the_fit_is_that_of_explicit_dummies(seed, kind, weights, sizes, cov_type):
    rng, (n, batch) = np.random.default_rng(seed), sizes
    features, target, _ = problem(kind, rng, n)
    level = rng.integers(0, 7, n)
    target += 100 * level
    target[rng.random(n) < 0.05] = np.nan
    options = {**weighting(weights, rng, n), "missing": "drop", "cov_type": cov_type}
    dummies = np.c_[np.eye(7, dtype=features.dtype)[level, 1:], features]
    with warnings.catch_warnings(), pytest.MonkeyPatch.context() as patch:
        warnings.simplefilter("ignore", lf.AliasedWarning)
        explicit = lf.ols(dummies, target, **options)
        tune(patch, BATCH_VALUES=batch)
        fit = lf.ols(features, target, absorb=level, **options)
    effects = explicit.intercept + np.append(0, explicit.coef[:6])
    assert_allclose([*fit.effects.values(), *fit.params], [*effects, *explicit.coef[6:]], 1e-7)
    assert_allclose(fit.bse, explicit.bse[7:], rtol=1e-7)
    assert_allclose(fit.coef_standardized, explicit.coef_standardized[6:], rtol=1e-7)
    for name in "ssr", "df_resid", "rsquared", "rsquared_adj", "aic", "centered_tss", "n_dropped":
        assert_allclose(getattr(fit, name), getattr(explicit, name), rtol=1e-9, err_msg=name)
    expected = explicit.predict(dummies)
    assert_allclose(fit.predict(features, absorb=level), expected, rtol=1e-9, atol=1e-8)


def test_diagnostics_are_those_of_explicit_dummies():
    found = lf.ols(X, y + e, absorb=i % 4, diagnostics=True).diagnostics
    explicit = lf.ols(np.c_[X, np.eye(4)[i % 4, 1:]], y + e, diagnostics=True).diagnostics
    assert found.influential_rows == explicit.influential_rows
    assert_allclose(found.cooks_distance, explicit.cooks_distance)
    assert found.durbin_watson == pytest.approx(explicit.durbin_watson)


@pytest.mark.parametrize("times", [1, 200])
@pytest.mark.parametrize("weight", [None, 0.3])
@pytest.mark.parametrize(
    "column", [0.1 * (i % 4), 0.1 * (i % 4) + a - a, np.full(60, 0.1), a + 1000.1 * (i % 4)]
)
def test_a_column_that_is_constant_within_levels_is_aliased(column, weight, times):
    rows = np.tile(i, times)
    options = {"absorb": rows % 4, "weights": weight and weight * (1 + rows % 7)}
    with pytest.warns(lf.AliasedWarning, match="constant within the absorbed levels.*'x2'"):
        fit = lf.ols(np.c_[X, column][rows], (y + e)[rows], **options)
    assert_allclose(fit.params, [*lf.ols(X[rows], (y + e)[rows], **options).params, 0], 1e-11)


def test_a_target_that_is_constant_within_levels():
    fit = lf.ols(X, 0.1 * (i % 4), absorb=i % 4, weights=1 / (1 + i))
    assert [*fit.params, fit.ssr, fit.rsquared] == [0, 0, 0, 1]
    assert np.isnan(fit.rsquared_within)


def test_predictions_residuals_and_scores(panel):
    data = {name: column.to_numpy() for name, column in panel.items()}
    fit = pickle.loads(pickle.dumps(lf.ols(["u", "v"], ["y", "w"], data=data, absorb="firm")))
    expected = panel[["u", "v"]].to_numpy() @ fit.coef + [fit.effects[f] for f in data["firm"]]
    assert_allclose(fit.predict(data), expected, atol=1e-13)
    residuals = panel[["y", "w"]].to_numpy() - expected
    assert_allclose(fit.residuals(data=data), residuals, atol=1e-13)
    assert_allclose(fit.ssr, np.sum(residuals**2, axis=0))
    assert_allclose(fit.score(data=data), 1 - fit.ssr / panel[["y", "w"]].var(ddof=0) / len(panel))
    with pytest.raises(lf.DataError, match="level 999 in row 1 was not in the fit"):
        fit.predict({"u": [0, 0], "v": [0, 0], "firm": [3, 999]})
    new = {"u": [0], "v": [0], "firm": [None]}
    assert np.isnan(fit.predict(new, missing="drop")).all()
    assert "Intercept" not in fit.names


def test_any_thread_count_gives_the_same_bits():
    features, target = gaussian(400_000, 3)
    level = np.random.default_rng(0).integers(0, 5000, 400_000)
    options = {"absorb": level, "cluster": level % 50}
    first, second = (lf.ols(features, target, n_threads=n, **options) for n in (1, 3))
    assert np.array_equal([first.params, first.bse], [second.params, second.bse])


def test_bad_requests_are_refused():
    with pytest.raises(lf.DataError, match="every absorbed level has a single observation"):
        lf.ols(X, y, absorb=i)
    with pytest.raises(TypeError, match="pass absorb="):
        lf.ols(X, y, absorb=i % 2).predict(X)


def test_clustering_by_the_levels_is_the_same_from_a_copy_of_them(monkeypatch):
    rng = np.random.default_rng(0)
    features, target, level = rng.normal(size=(900, 2)), rng.normal(size=900), rng.random(900)
    level = np.where(level < 0.02, np.nan, np.round(level**3 * 290))
    # Batches of 300 rows, in which the last piece has fewer rows than there are levels.
    tune(monkeypatch, BATCH_VALUES=900)
    tune(monkeypatch, LABELLED_ROWS=280)
    same, copied = (
        lf.ols(features, target, absorb=level, cluster=labels, missing="drop")
        for labels in (level, level.copy())
    )
    assert same.n_singletons
    assert (same.n_clusters, same.n_levels) == (copied.n_clusters, copied.n_levels)
    np.testing.assert_allclose(same.bse, copied.bse, rtol=1e-12)


def allocated_bytes(call, monkeypatch):
    """The sizes of all the arrays that are asked of NumPy by name, added up."""
    sizes = []

    def counting(make):
        return lambda *shape, **options: (
            sizes.append((new := make(*shape, **options)).nbytes) or new
        )

    with monkeypatch.context() as patch:
        for name in "zeros", "full", "where", "empty":
            patch.setattr(np, name, counting(getattr(np, name)))
        call()
    return sum(sizes)


@pytest.mark.parametrize("cluster", ["firm", "industry"])
def test_clustered_errors_over_many_chunks_take_linear_work(cluster, monkeypatch):
    monkeypatch.setattr("linreg_fast._sources.pairs.LEAST_JOINED", np.inf)  # so that they stay many

    def work(n_chunks):
        firm = np.arange(n_chunks * 2000) // 2
        features, target = gaussian(len(firm), 1)
        frame = {"x": features[:, 0], "y": target, "firm": firm, "industry": firm % 7}
        chunks = [{n: c[k : k + 2000] for n, c in frame.items()} for k in range(0, len(firm), 2000)]
        options = {"data": chunks, "absorb": "firm", "cluster": cluster, "n_threads": 1}
        return allocated_bytes(lambda: lf.ols("x", "y", **options), monkeypatch)

    assert work(240) < 4.4 * work(60)


def test_the_effects_are_made_once_and_cannot_be_changed():
    fit = lf.ols(X, y + e, absorb=i % 4)
    assert fit.effects is fit.effects
    with pytest.raises(TypeError, match=r"dict\(fit.effects\)"):
        fit.effects.pop(0)
    assert pickle.loads(pickle.dumps(fit.effects)) == dict(fit.effects)

"""Clustered errors that few clusters carry: their coverage, their formulas, and every route."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import linreg_fast as lf
from coverage_study import DESIGNS, coverage, treated
from linreg_fast._cli import main

ONE_CARRIES = [name for name in DESIGNS if name.startswith("1 of")]
TOO_FEW_FOR_THE_TEST = ["3 treated, five leads"]


@pytest.mark.parametrize("name", DESIGNS)
def test_default_intervals_cover_nine_times_in_ten(name):
    pvalues = DESIGNS[name](np.random.default_rng(1), 1000).pvalues()
    if name in ONE_CARRIES + TOO_FEW_FOR_THE_TEST:
        assert np.isnan(pvalues).all()
    else:
        assert not np.isnan(pvalues).any()
        assert coverage(pvalues) >= 0.9


def test_a_large_effect_on_three_units_is_found():
    design = treated(np.random.default_rng(0), 500, 3)
    design.errors += 5 * design.X
    assert coverage(design.pvalues()) < 0.05


def panel(n_treated=3, n_units=50, n_periods=10, seed=0):
    rng = np.random.default_rng(seed)
    unit, t = np.divmod(np.arange(n_units * n_periods), n_periods)
    rows = pd.DataFrame(rng.normal(size=(len(t), 4)), columns=["y", "x", "z", "y2"])
    rows = rows.assign(unit=unit, t=t, tr=unit < n_treated, w=rng.uniform(1, 2, len(t)))
    return rows.assign(d=1.0 * rows.tr * (t > 4), name=[f"u{k}" for k in unit])


@pytest.mark.parametrize("cluster", ["unit", ["unit", "t"]])
def test_a_sound_design_has_the_textbook_s_numbers(cluster):
    rows = panel(50, 100, 40)
    default, textbook = (
        lf.ols("y ~ x + z + tr", data=rows, cluster=cluster, cov_type=kind)
        for kind in (None, "CRV1")
    )
    assert default.df_resid_inference == textbook.df_resid_inference
    assert_allclose(default.cov_params()[-2:], textbook.cov_params()[-2:], rtol=1e-12)
    assert_allclose(default.pvalues[-2:], textbook.pvalues[-2:], rtol=1e-12)
    assert (default.cov_type, textbook.cov_type) == ("cluster", "CRV1")


def by_definition(X, y, clusters, R):
    """The jackknife over its mean, and Hotelling's degrees, from matrices of all the rows."""
    solver = np.linalg.pinv(X)
    steps = []  # each fit without a cluster, less the whole one, as a function of y
    for own in (clusters == g for g in np.unique(clusters)):
        step = -solver.copy()
        step[:, ~own] += np.linalg.pinv(X[~own])
        steps.append(R @ step)
    lower = np.linalg.cholesky(R @ solver @ solver.T @ R.T)
    steps = np.linalg.solve(lower, np.array(steps))
    values, vectors = np.linalg.eigh(np.einsum("gsn,gtn->st", steps, steps))
    steps = vectors / np.sqrt(values) @ vectors.T @ steps
    c = np.einsum("gsn,htn->ghst", steps, steps)
    spread = np.sum(np.einsum("ghss->gh", c) ** 2) + np.einsum("ghst,ghts->", c, c)
    scores = steps @ y @ lower.T
    return scores.T @ scores, len(R) * (len(R) + 1) / spread


def lopsided():
    """Every cluster is heavy in every direction, so that nothing is taken as spread evenly."""
    rng = np.random.default_rng(3)
    clusters = np.repeat(np.arange(6), [6000, 850, 800, 900, 850, 820])
    return rng.normal(size=(len(clusters), 2)), rng.normal(size=len(clusters)), clusters


@pytest.mark.usefixtures("kernel")
def test_the_correction_is_the_jackknife_over_its_mean():
    X, y, clusters = lopsided()
    fit, design = lf.ols(X, y, cluster=clusters), np.column_stack([np.ones(len(y)), X])
    for j, row in enumerate(np.eye(3)):
        variance, df = by_definition(design, y, clusters, row[None])
        assert_allclose([fit.bse[j] ** 2, fit.df_resid_inference[j]], [variance[0, 0], df])
    R = np.array([[0, 1, 2.0], [1, 0, -1]])
    variance, df = by_definition(design, y, clusters, R)
    statistic = R @ fit.params @ np.linalg.solve(variance, R @ fit.params) / 2 * (df - 1) / df
    test = fit.wald_test(R)
    assert_allclose([test.statistic, test.df_denom], [statistic, df - 1])


def test_every_way_to_ask_gives_one_answer():
    X, y, clusters = lopsided()
    fit, row = lf.ols(X, y, cluster=clusters), np.array([1, 0.5, -2])
    each, one = fit.t_test(np.eye(3)), fit.t_test(row)
    assert_allclose([each.sd, each.pvalue], [fit.bse, fit.pvalues])
    assert_allclose(each.conf_int(0.1), fit.conf_int(0.1))
    assert_allclose(np.sqrt(fit.cov_params().diagonal()), fit.bse)
    assert_allclose(fit.wald_test(row).pvalue, one.pvalue)
    assert_allclose(np.ravel(fit.predict_interval(row[None, 1:], "confidence")), one.conf_int()[0])
    assert fit.f_pvalue == pytest.approx(fit.wald_test("x0, x1").pvalue)
    smaller = lf.ols(X[:, :1], y, cluster=clusters)
    assert fit.compare(smaller).pvalue == pytest.approx(fit.pvalues[2])


def inference(fit):
    return np.array([fit.bse, np.broadcast_to(fit.df_resid_inference, fit.bse.shape)])


def with_rare_levels():
    rows = panel(n_units=80)
    level = np.where(rows.unit < 6, 60 + rows.unit // 2, np.arange(len(rows)) * 7 % 60)
    level[rows.unit == 9] = 70
    return rows.assign(c=level, year=2000.0 + rows.z)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("route", ["by code", "probed", "in chunks", "shuffled", "mixed"])
def test_the_route_has_no_say(route, weights, monkeypatch):
    rows = with_rare_levels()
    dummies = pd.get_dummies(rows.c, drop_first=True, dtype=float).to_numpy()
    X, y = np.column_stack([dummies, rows.x]), rows.y.to_numpy()
    options = {"cluster": rows.unit.to_numpy(), "weights": weights and rows.w.to_numpy()}
    expected = inference(lf.ols(X, y, **options))
    assert np.isnan(expected[0]).tolist() == [False] * 63 + [True, False]
    assert (expected[1, 60:63] < 4).all()
    if route == "probed":
        for name in "FEW_PRODUCTS", "MANY_PRODUCTS":
            monkeypatch.setattr(f"linreg_fast._standard_errors.shares.{name}", 0)
        found = lf.ols(X, y, **options)
        assert_allclose(inference(lf.ols(sparse.csr_array(X), y, **options)), expected, rtol=1e-7)
    elif route == "by code":
        found = lf.ols(sparse.csr_array(X), y, **options)
    else:
        rows = rows.sample(frac=1, random_state=0) if route == "shuffled" else rows
        if route == "mixed":
            by_length = "linreg_fast._standard_errors.shares.rows_go_by_code"
            monkeypatch.setattr(by_length, lambda batch: batch.n_rows > 40)
        parts = [rows[:33], rows[33:500], rows[500:]]
        found = lf.ols("y ~ C(c) + x", data=parts, cluster="name", weights=weights)
    assert_allclose(inference(found), expected, rtol=1e-7)


def test_nearly_collinear_numbers_beside_levels_lose_nothing():
    rows = with_rare_levels()
    raw = lf.ols("y ~ C(c) + year + I(year**2) + I(year**3)", data=rows, cluster="unit")
    tidy = lf.ols("y ~ C(c) + z + I(z**2) + I(z**3)", data=rows, cluster="unit")
    assert_allclose(inference(raw)[:, 1:64], inference(tidy)[:, 1:64], rtol=1e-4)


def test_thread_count_order_of_levels_and_unit_of_weights_have_no_say():
    rows = panel(n_units=3000, n_periods=20).assign(g=lambda r: np.minimum(r.unit // 2, 2))
    fits = [
        lf.ols("y ~ x + C(g)", data=rows, cluster="unit", weights="w", n_threads=n) for n in (1, 5)
    ]
    assert np.array_equal(inference(fits[0]), inference(fits[1]))
    other = lf.ols(
        "y ~ x + C(g, Treatment(2))", data=rows.assign(w=1e9 * rows.w), cluster="unit", weights="w"
    )
    limits = [fit.predict_interval(rows[::20][:6], "confidence") for fit in (fits[0], other)]
    assert_allclose(*limits, rtol=1e-8)


def test_each_target_is_as_if_fitted_alone():
    rows = panel().assign(y2=lambda r: r.y2 + r.unit % 7 * (r.t > 4))
    both = lf.ols("y + y2 ~ d + x | unit + t", data=rows, cluster="unit")
    for t, target in enumerate(both.targets):
        alone = lf.ols(f"{target} ~ d + x | unit + t", data=rows, cluster="unit")
        assert_allclose(inference(both)[:, :, t], inference(alone))
        assert both.wald_test("d, x").pvalue[t] == pytest.approx(alone.wald_test("d, x").pvalue)


def small_panel():
    digits = {"id": "000111222333", "t": "012012012012", "x": "132214522143", "y": "416283159724"}
    rows = pd.DataFrame({name: list(map(int, text)) for name, text in digits.items()})
    return rows.assign(tr=rows.id < 2)


@pytest.mark.parametrize(
    "errors",
    [{"cov_type": "DK", "time": "t"}, {"cluster": "t"}, {"cluster": "t", "cov_type": "CRV3"}],
)
@pytest.mark.parametrize("rows", [small_panel(), panel(20).rename(columns={"unit": "id"})[3:]])
def test_what_one_period_carries_beside_a_control_has_no_error(errors, rows):
    fit = lf.ols("y ~ x + i(t, tr, ref=0) | id + t", data=rows, **errors)
    assert fit.bse[0] > 0
    assert np.isnan(fit.bse[1:]).all()
    assert np.isnan(fit.wald_test("x, t::1:tr").pvalue)


def test_a_cluster_s_own_level_has_no_error_and_the_summary_says_why():
    rows = small_panel()
    fit = lf.ols("y ~ C(id) + x", data=rows, cluster="id")
    assert np.isnan(fit.bse).tolist() == [True] * 4 + [False]
    assert np.isnan(fit.predict_interval(rows, "confidence")).all()
    assert "One cluster alone carries these" in str(fit.summary())
    assert (lf.ols("y ~ C(id) + x", data=rows, cluster="id", cov_type="CRV1").bse > 0).all()


@pytest.mark.parametrize("share", [0.5, 0.9, 0.99])
def test_one_treated_unit_has_no_error_whatever_its_weight(share):
    rows = panel(1).assign(w=lambda r: np.where(r.tr, share, (1 - share) / 49))
    assert np.isnan(lf.ols("y ~ d | unit + t", data=rows, cluster="unit", weights="w").bse[0])


def test_a_crisis_of_three_periods_is_not_overstated_under_driscoll_kraay():
    rng, t = np.random.default_rng(0), np.arange(60).repeat(5)
    y = rng.normal(size=(60, 1000))[t] + rng.normal(size=(300, 1000))
    fit = lf.ols(1.0 * (abs(t - 30) <= 1), y, cov_type="DK", time=t)
    assert coverage(fit.pvalues[1]) >= 0.9
    assert "Few periods carry x0" in str(fit.summary(target=0))


@pytest.mark.parametrize("seed", range(5))
def test_dummies_for_one_way_leave_the_other_slopes_errors_alone(seed):
    rng = np.random.default_rng(seed)
    a, b = np.divmod(np.arange(12 * 14).repeat(3), 14)
    rows = {"a": a, "b": b, "x": rng.normal(size=len(a)), "y": rng.normal(size=len(a))}
    spelled, absorbed = (
        lf.ols(formula, data=rows, cluster=["a", "b"]) for formula in ("y ~ x + C(b)", "y ~ x | b")
    )
    assert spelled.bse[-1] == pytest.approx(absorbed.bse[0], rel=0.1)
    assert np.isnan(spelled.bse[:-1]).all()


def test_the_summary_marks_what_was_corrected():
    fit = lf.ols("y ~ d + x | unit + t", data=panel(), cluster="unit")
    lines = {line.split()[0]: line.split() for line in str(fit.summary()).splitlines() if line}
    assert lines["coef"][-2:] == ["own", "df"]
    assert float(lines["d"][-1]) == pytest.approx(fit.df_resid_inference[0], abs=0.01)
    assert len(lines["x"]) == len(lines["d"]) - 1
    assert fit.df_resid_inference[1] == 49


def test_corrected_results_are_saved_whole_as_version_2(tmp_path):
    fit = lf.iv("y + y2 ~ x | t | z ~ d", data=panel(), cluster=["unit", "t"])
    for result in fit, fit.t_test("z"), fit.wald_test("z, x"):
        result.save(tmp_path / "result.npz")
        assert result.__reduce__()[1][0]["version"] == 2
        for copy in lf.load(tmp_path / "result.npz"), pickle.loads(pickle.dumps(result)):
            name = "pvalues" if result is fit else "pvalue"
            assert np.array_equal(getattr(copy, name), getattr(result, name), equal_nan=True)


def jackknife(fit, rows, by):
    whole = fit(rows).params
    steps = np.array([fit(rows.drop(own.index)).params - whole for _, own in rows.groupby(by)])
    return steps.T @ steps * (len(steps) - 1) / len(steps)


@pytest.mark.parametrize(
    "weights", [{}, {"weights": "w"}, {"weights": "count", "weights_type": "frequency"}]
)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + d",
        "y ~ 0 + x + d",
        "y ~ x + d | unit",
        "y ~ x + d | t",
        "y ~ x + d | unit + t",
        "y ~ x + C(c)",
        "y ~ d | x ~ z + y2",
        "y ~ d | unit + t | x ~ z + y2",
    ],
)
def test_crv3_is_the_spread_of_the_fits_without_each_cluster(formula, weights):
    rows = panel(4, 12, 30).assign(x=lambda r: r.x + r.z + 1e6, c=lambda r: r.index * 7 % 59)
    rows = rows.assign(count=rows.index % 3 + 1, y=rows.y.where(rows.index % 11 > 0))
    model = lf.iv if formula.count("~") > 1 else lf.ols
    options = {"missing": "drop", **weights}
    fit = model(formula, data=[rows[:77], rows[77:]], cluster="name", cov_type="CRV3", **options)
    expected = jackknife(lambda rows: model(formula, data=rows, **options), rows, "unit")
    assert_allclose(fit.cov_params(), expected, rtol=1e-6, atol=1e-12)
    assert (fit.cov_type, fit.df_resid_inference) == ("CRV3", 11)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | t"])
def test_two_way_crv3_is_both_ways_less_their_intersection(formula):
    rows = panel(n_units=8, n_periods=6).assign(y=lambda r: r.y + (r.unit + r.t) * (r.x + 1))
    fit = lf.ols(formula, data=rows, cluster=["unit", "t"], cov_type="CRV3")
    ways = "unit", "t", ["unit", "t"]
    first, second, both = (jackknife(lambda r: lf.ols(formula, data=r), rows, by) for by in ways)
    assert_allclose(fit.cov_params(), first + second - both)


def test_the_first_stage_has_crv3_errors_too():
    rows, options = panel(4, 12).assign(x=lambda r: r.x + r.z), {"cluster": "unit"}
    fit = lf.iv("y ~ d | t | x ~ z + y2", data=rows, cov_type="CRV3", **options)
    first = lf.ols("x ~ d + z + y2 | t", data=rows, cov_type="CRV3", **options)
    assert fit.first_stage_f == pytest.approx(first.wald_test("z, y2").statistic)


def test_crv3_has_its_known_answer():
    i = np.arange(60)
    a, b = 7 * i % 11, 5 * i % 13
    y = 3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4
    fit = lf.ols(np.column_stack([a, b]), y, cluster=i % 6, cov_type="CRV3")
    assert_allclose(fit.bse, [0.15258811, 0.03161171, 0.0204887], rtol=2e-7)


def test_too_many_fits_for_crv3_are_refused():
    rows = panel(n_units=10_001, n_periods=3)
    with pytest.raises(lf.DataError, match="10,001 and the limit is 10,000"):
        lf.ols("y ~ x | unit + t", data=rows, cluster="unit", cov_type="CRV3")


def test_weights_that_are_all_alike_change_nothing():
    rng = np.random.default_rng(1)
    clusters = np.repeat(np.arange(40), np.ceil(rng.lognormal(3, 1.2, 40)).astype(int))
    x, y = rng.normal(size=(2, len(clusters)))
    fits = (lf.ols(x, y, cluster=clusters, weights=w) for w in (None, np.full(len(y), 3.0)))
    assert_allclose(*map(inference, fits))


def test_two_ways_that_are_one_give_its_errors():
    one, two = (
        lf.ols("y ~ d + x | unit + t", data=panel(), cluster=way)
        for way in ("unit", ["unit", "name"])
    )
    assert_allclose(inference(one), inference(two))


def test_effects_alone_leave_blas_nothing_to_complain_of(capfd):
    assert lf.ols("y ~ 1 | t", data=panel(n_units=5), cluster="unit").bse.shape == (0,)
    assert capfd.readouterr() == ("", "")


def test_many_light_clusters_of_a_wide_table_get_no_products(monkeypatch):
    monkeypatch.delattr("linreg_fast._standard_errors.shares._products")
    X, clusters = np.random.default_rng(0).normal(size=(9000, 151)), np.arange(9000) % 300
    assert lf.ols(X[:, 1:], X[:, 0], cluster=clusters).df_resid_inference == 299


@pytest.mark.parametrize(
    "options",
    [
        {"cov_type": "CRV1", "cluster": "unit"},
        {"cov_type": "CRV3", "cluster": "unit"},
        {"cov_type": "HAC", "time": "t", "panel": "name"},
    ],
)
def test_the_command_line_has_these_errors(options, tmp_path, capsys):
    panel().to_csv(path := tmp_path / "rows.csv")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["fit", str(path), "y ~ d | unit", "--json", *flags]) == 0
    expected = lf.ols("y ~ d | unit", data=panel(), **options).bse
    assert_allclose(json.loads(capsys.readouterr().out)["bse"], expected)

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import a, b, i
from effects.panels import dummies_of, feols


def make_rows(n=600, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, 4)), columns=["x", "z1", "z2", "z3"])
    hidden = rng.standard_normal(n) * (1 + frame.z1.abs())
    frame["firm"], frame["year"] = np.arange(n) % 40, np.arange(n) // 40
    frame["d"] = frame.z1 + frame.z2 / 2 + frame.x + hidden + frame.firm / 30
    frame["d2"] = frame.z3 - frame.z1 + rng.standard_normal(n)
    frame["y"] = 1 + frame.x + 2 * frame.d + hidden + rng.standard_normal(n) + frame.year / 5
    return frame.assign(
        w=rng.uniform(0.5, 2, n), g=rng.choice(list("pqr"), n), shop=rng.integers(0, 25, n)
    )


ROWS = make_rows()


def test_the_known_answer():
    data = {
        "a": a,
        "b": b,
        "z": a + 3 * i % 4,
        "y": 3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4,
    }
    fit = lf.iv("y ~ b | a ~ z", data=data)
    assert (fit.names, fit.endog, fit.instruments) == (["Intercept", "b", "a"], ["a"], ["z"])
    assert_allclose(fit.coef, [-0.9956416313, 1.9970166031], rtol=1e-10)
    assert_allclose(fit.bse[1:], [0.0184458736, 0.0229971630], rtol=3e-9)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("model", ["x + g |", "x | firm |", "1 | firm + year |"])
@pytest.mark.parametrize("errors", ["iid", "HC1", "shop"])
def test_the_numbers_are_pyfixests(model, errors, weights):
    formula = f"y ~ {model} d ~ z1 + z2"
    options = {"iid": {}, "HC1": {"cov_type": "HC1"}, "shop": {"cluster": "shop"}}[errors]
    fit = lf.iv(formula, data=[ROWS[:77], ROWS[77:]], weights=weights, **options)
    peer = feols(
        formula, ROWS, weights=weights, vcov={"CRV1": "shop"} if errors == "shop" else errors
    )
    columns = peer.tidy().loc[fit.names].to_numpy()
    assert_allclose(fit.to_frame(), columns, rtol=1e-6, atol=1e-12)
    assert fit.first_stage_f == pytest.approx(peer._f_stat_1st_stage, rel=1e-6)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"cov_type": "unadjusted", "debiased": True}),
        ({"cov_type": "HC0"}, {"cov_type": "robust"}),
        ({"cov_type": "HAC", "maxlags": 4}, {"cov_type": "kernel", "bandwidth": 4}),
    ],
)
def test_several_endogenous_columns_are_as_in_linearmodels(ours, theirs, intercept):
    from linearmodels.iv import IV2SLS

    rows = ROWS.assign(one=1, z1=ROWS.z1 + 3)
    endog, instruments = rows[["d", "d2"]], rows[["z1", "z2", "z3"]]
    options = {"endog": endog, "instruments": instruments, "weights": rows.w, **ours}
    fit = lf.iv(rows.x, rows.y, fit_intercept=intercept, **options)
    exogenous = rows[["one", "x"][not intercept :]]
    peer = IV2SLS(rows.y, exogenous, endog, instruments, weights=rows.w).fit(**theirs)
    assert_allclose(fit.params, peer.params, rtol=1e-9)
    assert_allclose(fit.cov_params(), peer.cov, rtol=1e-8)
    assert fit.rsquared == pytest.approx(peer.rsquared)
    assert fit.fvalue == pytest.approx(peer.f_statistic.stat / (3 if ours else 1))
    assert_allclose(fit.residuals(rows[["x", "d", "d2"]], rows.y), peer.resids, atol=1e-12)
    for j, (own, other) in enumerate([("d", "d2"), ("d2", "d")]):  # Sanderson and Windmeijer
        left = IV2SLS(rows[own], exogenous, rows[other], instruments, weights=rows.w).fit().resids
        columns = rows[["x", "z1", "z2", "z3"]]
        stage = lf.ols(columns, left, weights=rows.w, fit_intercept=intercept, **ours)
        assert fit.first_stage_f[j] == pytest.approx(
            stage.wald_test("z1, z2, z3").statistic * 3 / 2
        )


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": np.arange(1000) % 90}])
def test_instruments_that_move_two_columns_alike_are_weak(options):
    rng = np.random.default_rng(0)
    instruments = rng.normal(size=(1000, 2))
    endog = instruments.sum(axis=1, keepdims=True) + rng.normal(size=(1000, 2))
    fit = lf.iv(None, rng.normal(size=1000), endog=endog, instruments=instruments, **options)
    assert (fit.first_stage_f < 5).all()
    assert "instruments are weak for d0, d1" in str(fit.summary())


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": ["firm", "shop"]},
        {"cov_type": "DK", "time": "year"},
        {"cov_type": "HAC", "time": "year", "panel": "firm"},
    ],
)
def test_the_errors_are_those_of_the_second_stage_with_the_real_residuals(options):
    rows = ROWS.assign(y=ROWS.y.where(ROWS.index % 17 > 0), other=ROWS.d2)
    options = {**options, "missing": "drop"}
    fit = lf.iv("y ~ x | firm | d ~ z1 + z2", data=rows, **options)
    rows = rows.dropna()
    first = lf.ols("d ~ x + z1 + z2 | firm", data=rows, **options)
    rows = rows.assign(d=first.predict(rows), y=rows.y - fit.params[1] * first.residuals(data=rows))
    expected = lf.ols("y ~ x + d | firm", data=rows, **options)
    assert_allclose([fit.params, fit.pvalues], [expected.params, expected.pvalues], rtol=1e-7)
    assert fit.first_stage_f == pytest.approx(first.wald_test("z1, z2").statistic)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("weights_type", [None, "analytic", "frequency"])
@pytest.mark.parametrize("absorbs", [False, True])
def test_offsets_cost_no_digits(absorbs, weights_type):
    rows, rng = make_rows(50), np.random.default_rng(0)
    rows[["x", "z1", "d", "y"]] += [1e9, -1e10, 1e8, 1e9]
    w = rng.integers(1, 4, 50) if weights_type else np.ones(50, int)
    level = np.arange(50) % (3 if absorbs else 1)
    options = {"weights": w if weights_type else None, "weights_type": weights_type}
    options |= {"endog": rows.d.to_numpy(), "instruments": rows[["z1", "z2"]].to_numpy()}
    options |= {"absorb": level if absorbs else None}
    fit, robust = (
        lf.iv(rows.x.to_numpy(), np.c_[rows.y, rows.x + rows.d2], cov_type=kind, **options)
        for kind in (None, "HC0")
    )
    assert fit.names[-2:] == ["x0", "d0"]

    names = ["x", "z1", "z2", "d", "y"]
    columns = [*dummies_of([level]).T, *(rows[name].to_numpy() for name in names)]
    sums, values = (
        exact.products(columns, w)[1:, 1:],
        np.column_stack(list(map(exact.fractions, columns))),
    )
    own, target = [*range(len(columns) - 4), -2], values[:, -1]
    first_stage = exact.inverse(sums[:-2, :-2]) @ sums[:-2, own]
    inverse = exact.inverse(first_stage.T @ sums[:-2, own])
    params = inverse @ (first_stage.T @ sums[:-2, -1])
    residuals, counts = (
        target - values[:, own] @ params,
        w if weights_type == "frequency" else 1 + 0 * w,
    )
    scale = w @ residuals.astype(float) ** 2 / int(counts.sum() - len(params))
    pulls = (values[:, :-2] @ (first_stage @ inverse[:, -2:])).astype(float)
    pulls *= (w * residuals.astype(float))[:, None]
    assert_allclose(fit.coef[:, 0], params[-2:].astype(float), rtol=1e-10)
    assert_allclose(
        fit.bse[-2:, 0] ** 2, (inverse.diagonal() * scale)[-2:].astype(float), rtol=1e-9
    )
    assert_allclose(
        robust.bse[-2:, 0] ** 2, (pulls**2 / counts[:, None]).sum(axis=0)[-2:], rtol=1e-8
    )


def test_every_way_to_pass_the_columns_gives_one_fit():
    import dask.array as da

    expected = lf.iv("y ~ x | d ~ z1 + z2", data=ROWS, cov_type="HC1")
    x, y, d, z = (ROWS[name].to_numpy() for name in ("x", "y", "d", ["z1", "z2"]))
    for X, target, options in [
        ("y ~ . | d ~ z1 + z2", None, {"data": ROWS[["z2", "y", "d", "x", "z1"]]}),
        ("y ~ . - w | d ~ z1 + z2", None, {"data": ROWS[["z2", "y", "d", "x", "w", "z1"]]}),
        ("y ~ x | d ~ x + z1 + z2", None, {"data": ROWS}),
        ("x", "y", {"data": ROWS, "endog": "d", "instruments": ["z1", "x", "z2"]}),
        (x[:, None], y, {"endog": d, "instruments": z}),
        (x, y, {"endog": list(d), "instruments": da.from_array(z, chunks=200)}),
    ]:
        fit = lf.iv(X, target, cov_type="HC1", **options)
        assert_allclose(fit.to_frame(), expected.to_frame(), rtol=1e-9)
    alone = lf.iv(None, ROWS.y, endog=ROWS.d, instruments=ROWS.z1)
    assert_allclose(
        alone.predict(ROWS[["d"]]), lf.iv("y ~ 1 | d ~ z1", data=ROWS).predict({"d": d})
    )


def test_categories_may_have_any_role():
    rows = ROWS.assign(treated=ROWS.d > 0.5, judge=(ROWS.z1 * 2).round().clip(-3, 3))
    fit = lf.iv("y ~ C(firm) + C(shop) + x | treated ~ C(judge)", data=rows, cov_type="HC1")
    assert fit.endog == ["treated[T.True]"]
    arrays = [
        pd.get_dummies(rows[name], drop_first=True).to_numpy() for name in ("firm", "shop", "judge")
    ]
    options = {"endog": rows.treated, "instruments": arrays[2], "cov_type": "HC1"}
    expected = lf.iv(np.c_[arrays[0], arrays[1], rows.x], rows.y, **options)
    assert_allclose(fit.to_frame(), expected.to_frame(), rtol=1e-8)
    assert fit.first_stage_f == pytest.approx(expected.first_stage_f)
    assert lf.iv("y ~ g | d + d:g ~ z1 * g", data=rows).endog == ["d", "d:g[T.q]", "d:g[T.r]"]


def test_tests_and_intervals_use_the_covariance():
    larger, smaller = (lf.iv(f"y ~ {x} | d ~ z1", data=ROWS) for x in ("x + g", "x"))
    assert larger.compare(smaller) == larger.wald_test("g")
    lower, upper = smaller.predict_interval({"x": 1, "d": 2}, "confidence")
    assert_allclose([[*lower, *upper]], smaller.t_test("Intercept + x + 2*d").conf_int())
    assert_allclose(smaller.vif, lf.ols("y ~ x + d", data=ROWS).vif)
    assert np.isnan([smaller.llf, smaller.aic]).all()
    with pytest.raises(ValueError, match="correlated"):
        smaller.predict_interval(ROWS)


def test_the_summary_notes_weak_instruments():
    strong, weak = (str(lf.iv(f"y ~ x | d ~ {z}", data=ROWS).summary()) for z in ("z1", "z3"))
    assert "First-stage F" in strong
    assert "weak" not in strong
    assert "weak for d" in weak
    assert "no first-stage F" in str(
        lf.iv("y ~ x | d ~ C(year)", data=ROWS, cluster="g").summary()
    ).replace("\n  ", " ")


def test_statistics_score_a_fit_without_its_instruments():
    fit = lf.iv("y ~ g | d ~ z1", data=ROWS[:300])
    stats = lf.accumulate("y ~ d + x + g", data=ROWS[300:])
    assert fit.score(stats) == pytest.approx(fit.score(ROWS[300:]), rel=1e-12)


def test_aliased_columns_are_left_out():
    expected = lf.iv("y ~ x | d ~ z1", data=ROWS, cov_type="HC1")
    with pytest.warns(lf.AliasedWarning) as caught:
        fit = lf.iv("y ~ x + I(2*x) | d ~ z1 + I(z1 + x)", data=ROWS, cov_type="HC1")
    assert len(caught) == 2
    assert_allclose(fit.to_frame().drop(fit.aliased), expected.to_frame(), rtol=1e-9)
    assert fit.first_stage_f == pytest.approx(expected.first_stage_f)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | d + d2 ~ z1", {}, "too few instruments: 2"),
        ("y ~ x | d ~ x", {}, "too few instruments"),
        ("y ~ x | firm | d ~ I(firm / 7)", {}, "too few instruments.*aliased"),
        ("y ~ 1 | I(year % 3) ~ I(firm % 2)", {}, "do not move"),
        ("y ~ d | d ~ z1", {}, "no other role"),
        ("y ~ x | d ~ d", {}, "no other role"),
        ("y ~ x:g | d ~ x", {}, "overlap with the other"),
        ("y ~ 0 + x | g ~ C(year)", {}, "overlap with the other"),
        ("y ~ 0 + x | d ~ 1 + z1", {}, "belong among the features"),
        ("y ~ x | d ~ z1 - 1", {}, "belong among the features"),
        ("y ~ x | d ~ .", {}, "belong among the features"),
        ("y ~ x", {}, "must have the form"),
        ("y ~ x | firm", {}, "must have the form"),
        ("y ~ x | d ~ z1", {"cov_type": "HC3"}, "leverages"),
        ("y ~ x | d ~ z1", {"endog": "d"}, "either a formula"),
    ],
)
def test_bad_requests_are_refused(formula, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lf.iv(formula, data=ROWS, **options)


def test_least_squares_points_to_iv():
    with pytest.raises(lf.DataError, match=r"only lf\.iv"):
        lf.ols("y ~ x | d ~ z1", data=ROWS)


def test_the_command_line_takes_instruments(tmp_path, capsys):
    from linreg_fast._cli import main

    ROWS.to_csv(path := tmp_path / "rows.csv", index=False)
    assert main(["fit", str(path), "y ~ x | firm | d ~ z1", "--cluster", "shop"]) == 0
    expected = lf.iv("y ~ x | firm | d ~ z1", data=ROWS, cluster="shop").summary()
    assert capsys.readouterr().out.strip() == str(expected).strip()

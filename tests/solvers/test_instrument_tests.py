"""The first stage, the test of over-identification, Anderson-Rubin, and sparse features."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import exact
import linreg_fast as lf
from catalogue import a, b, i
from solvers.test_instruments import ROWS, make_rows
from storage import edits
from storage.released import HERE

ROWS = ROWS.assign(count=1 + ROWS.index % 3, few=np.minimum(ROWS.shop, 18), y2=ROWS.x * ROWS.z2)
E = {"a": a, "b": b, "f": i % 6, "t": i // 6, "z": a + 3 * i % 4, "w": a + i**2 % 5}
E["y"] = 3 + 2 * a - b + (i**2 % 7 - 2) / 4 + i**3 % 5 / 4

ERRORS = {
    "classical": {},
    "counts": {"weights": "count", "weights_type": "frequency", "cov_type": "HC1"},
    "HC0": {"cov_type": "HC0", "weights": "w"},
    "clusters": {"cluster": "shop", "weights": "w"},
    "few clusters": {"cluster": "few"},
    "two ways": {"cluster": ["firm", "few"]},
    "CRV1": {"cluster": ["firm", "shop"], "cov_type": "CRV1"},
    "CRV3": {"cluster": "few", "cov_type": "CRV3"},
    "DK": {"cov_type": "DK", "time": "year"},
    "HAC": {"cov_type": "HAC", "time": "year", "panel": "firm"},
}


def test_the_known_answers():
    fit = lf.iv("y ~ b | a ~ z + w", data=E)
    assert fit.params[-1] == pytest.approx(2.00495658)
    test = fit.overid_test()
    assert (test.statistic, test.df) == (pytest.approx(3.8545197184, rel=1e-10), 1)
    assert test.pvalue == pytest.approx(stats.chi2.sf(3.8545197184, 1))
    test = fit.anderson_rubin(2)
    assert (test.statistic, test.df_num, test.df_denom) == (pytest.approx(1.954069268), 2, 56)
    fit, fixest = lf.iv("y ~ b | f | a ~ z + w", data=E), 4.08144451405
    assert fit.overid_test().statistic == pytest.approx(fixest * fit.df_resid / fit.nobs)


@pytest.mark.parametrize("instruments", ["z1", "I(-z1)", "z1 + z2 + z3"])
@pytest.mark.parametrize("effects", ["", "| firm + year"])
@pytest.mark.parametrize("errors", ERRORS)
def test_the_first_stage_and_anderson_rubin_are_least_squares(errors, effects, instruments):
    options = {"data": ROWS, **ERRORS[errors]}
    fit = lf.iv(f"y + y2 ~ x {effects} | d ~ {instruments}", **options)
    first, expected = fit.first_stage["d"], lf.ols(f"d ~ x + {instruments} {effects}", **options)
    assert (type(first), first.names, first.targets) == (type(expected), expected.names, ["d"])
    assert_allclose(first.to_frame(), expected.to_frame(), rtol=1e-7)
    assert_allclose(first.residuals(data=ROWS), expected.residuals(data=ROWS), atol=1e-9)
    for value in -30, 2:
        formula = f"I(y - {value} * d) + I(y2 - {value} * d) ~ x + {instruments} {effects}"
        test = lf.ols(formula, **options).wald_test(instruments.split(" + "))
        for name, found in vars(fit.anderson_rubin(value)).items():
            assert_allclose(found, getattr(test, name), rtol=1e-7, equal_nan=False)


@pytest.mark.parametrize("errors", [name for name in ERRORS if name != "CRV3"])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_instrument_gives_the_errors_of_the_second_stage(errors, sign):
    rows, options = ROWS.assign(z1=sign * ROWS.z1), ERRORS[errors]
    fit = lf.iv("y ~ x | year | d ~ z1", data=rows, **options)
    left = fit.first_stage["d"].residuals(data=rows)
    rows = rows.assign(d=rows.d - left, y=rows.y - fit.params[1] * left)
    expected = lf.ols("y ~ x + d | year", data=rows, **options)
    assert_allclose(fit.cov_params(), expected.cov_params(), rtol=1e-7)
    assert_allclose(fit.pvalues, expected.pvalues, rtol=1e-6)


@pytest.mark.parametrize("endog", [["d"], ["d", "d2"]])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {"weight_type": "unadjusted"}),
        ({"cov_type": "HC1"}, {"weight_type": "robust"}),
        ({"cluster": "shop"}, {"weight_type": "clustered", "clusters": ROWS.shop}),
        ({"cov_type": "HAC", "maxlags": 3}, {"weight_type": "kernel", "bandwidth": 3}),
    ],
)
def test_over_identification_is_as_in_linearmodels(ours, theirs, endog):
    from linearmodels.iv import IV2SLS, IVGMM

    fit = lf.iv(f"y ~ x | {' + '.join(endog)} ~ z1 + z2 + z3", data=ROWS, weights="w", **ours)
    root = np.sqrt(ROWS.w)
    rows = ROWS[["y", "x", "z1", "z2", "z3", *endog]].mul(root, axis=0).assign(one=root)
    columns = rows.y, rows[["one", "x"]], rows[endog], rows[["z1", "z2", "z3"]]
    peer = IVGMM(*columns, **theirs).fit().j_stat if ours else IV2SLS(*columns).fit().sargan
    assert_allclose([*vars(fit.overid_test()).values()], [peer.stat, peer.pval, peer.df], rtol=1e-8)


@pytest.mark.parametrize(
    ("errors", "least"),
    [
        ({}, 0.025),
        ({"cov_type": "HC0"}, 0.025),
        ({"cov_type": "HC1"}, 0.025),
        ({"cluster": np.arange(800) // 2}, 0.025),
        ({"cluster": np.arange(800) % 199}, 0.025),
        ({"cov_type": "HAC", "time": np.arange(800) % 2, "panel": np.arange(800) // 2}, 0),
    ],
)
def test_over_identification_keeps_its_size_in_a_short_panel(errors, least):
    rng = np.random.default_rng(0)
    z, noise = rng.normal(size=(800, 3)), rng.normal(size=(800, 600))
    fit = lf.iv(None, noise, endog=z.sum(1), instruments=z, absorb=np.arange(800) // 2, **errors)
    assert least <= np.mean(fit.overid_test().pvalue < 0.05) < 0.075  # with n R² it is 0.22


@pytest.mark.parametrize("cov_type", [None, "HC1"])
def test_an_exact_fit_does_not_reject_its_instruments(cov_type):
    fit = lf.iv("I(2 * a + b) ~ b | a ~ z + w", data=E, cov_type=cov_type)
    assert np.isnan([fit.overid_test().pvalue, *fit.anderson_rubin()[0]]).all()


def test_as_many_clusters_as_restrictions_tell_nothing():
    fit = lf.iv("y ~ x | d ~ z1 + z2 + z3", data=ROWS.assign(shop=ROWS.shop % 2), cluster="shop")
    assert np.isnan(fit.overid_test().statistic)


@pytest.mark.parametrize("endog", ["high", "C(d > 0)"])
def test_the_first_stage_of_a_flag_finds_its_target(endog):
    rows = ROWS.assign(high=ROWS.d > 0)
    (first,) = lf.iv(f"y ~ x | {endog} ~ z1", data=rows).first_stage.values()
    expected = lf.ols("I(1 * high) ~ x + z1", data=rows).residuals(data=rows)
    assert_allclose(pickle.loads(pickle.dumps(first)).residuals(data=rows), expected, atol=1e-12)


@pytest.mark.parametrize("errors", ["classical", "clusters", "CRV3"])
def test_slopes_by_level_vectors_and_a_condition_work_together(errors):
    rows, options = ROWS[ROWS.z3 > -1], ERRORS[errors]
    whole = ROWS.assign(z=list(ROWS[["z1", "z2"]].to_numpy()))
    fit = lf.iv("y ~ x | firm[year] | d ~ z", data=whole, where="z3 > -1", **options)
    first = lf.ols("d ~ x + z1 + z2 | firm[year]", data=rows, **options)
    assert_allclose(fit.first_stage["d"].to_frame(), first.to_frame(), rtol=1e-7)
    test = lf.ols("I(y - d) ~ x + z1 + z2 | firm[year]", data=rows, **options).wald_test("z1, z2")
    assert fit.anderson_rubin(1).statistic == pytest.approx(test.statistic)
    plain = lf.iv("y ~ x | firm[year] | d ~ z1 + z2", data=rows, **options)
    assert fit.overid_test().statistic == pytest.approx(plain.overid_test().statistic)


def test_several_endogenous_columns():
    fit = lf.iv("y ~ g | d + d:g ~ z1 * g + z2", data=ROWS)
    expected = lf.ols("I(y - 2 * d - d * (g == 'r')) ~ g * z1 + z2", data=ROWS)
    test = expected.wald_test("z1, z2, g:z1")
    assert fit.anderson_rubin([2, 0, 1]).statistic == pytest.approx(test.statistic)
    robust = lf.iv("y ~ g | d + d:g ~ z1 * g + z2", data=ROWS, cluster="shop")
    first = pickle.loads(pickle.dumps(robust.first_stage["d:g[T.q]"]))
    expected = lf.ols("I(d * (g == 'q')) ~ g + z1 * g + z2", data=ROWS, cluster="shop")
    assert_allclose(np.sort(first.bse), np.sort(expected.bse))
    assert_allclose(first.predict(ROWS[["g", "z1", "z2"]]), expected.predict(ROWS), atol=1e-12)
    for call in fit.anderson_rubin, lambda: robust.anderson_rubin([2, 0, 1]):
        with pytest.raises(ValueError, match="several endogenous"):
            call()


def test_the_first_stage_keeps_its_reference_beside_effects():
    rows = ROWS.assign(treated=ROWS.firm < 20, post=ROWS.year > 7)
    with pytest.warns(lf.AliasedWarning):
        fit = lf.iv("y ~ x | firm + year | d ~ treated:post", data=rows)
    with pytest.warns(lf.AliasedWarning):
        expected = lf.ols("d ~ x + treated:post | firm + year", data=rows)
    first = fit.first_stage["d"].to_frame()
    assert_allclose(first, expected.to_frame().loc[first.index])


def weak_rows(strength, invalid, seed):
    rng = np.random.default_rng(seed)
    z, (v, noise) = rng.normal(size=(200, 3)), rng.normal(size=(2, 200))
    d = strength * z[:, 0] + v
    return {"y": d + 2 * v + noise + invalid * z[:, 1], "endog": d, "instruments": z}


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": np.arange(200) // 4}])
@pytest.mark.parametrize(
    ("rows", "finite"),
    [
        (weak_rows(1, 0, 0), [True, True]),
        (weak_rows(1e5, 0, 0), [True, True]),
        (weak_rows(0.05, 0.3, 1), [False, True, True, False]),
        (weak_rows(0, 0, 1), [False, False]),
        (weak_rows(1, 3, 0), []),
    ],
)
def test_the_confidence_set_is_what_the_test_does_not_reject(rows, finite, options):
    fit = lf.iv(None, **rows, **options)
    intervals = fit.anderson_rubin()
    ends = np.ravel(intervals)
    assert np.isfinite(ends).tolist() == finite
    for end in ends[np.isfinite(ends)]:
        test = lf.ols(rows["instruments"], rows["y"] - end * rows["endog"], **options)
        assert test.f_pvalue == pytest.approx(0.05)
    for value in np.tan(np.linspace(-1.55, 1.55, 30)):
        inside = any(lower < value < upper for lower, upper in intervals)
        assert inside == (fit.anderson_rubin(value).pvalue > 0.05)


def test_a_confidence_set_that_is_nearly_empty_or_nearly_everything_is_found():
    fit = lf.iv(None, **weak_rows(0.1, 0.1, 2))
    pvalues = [fit.anderson_rubin(value).pvalue for value in np.tan(np.linspace(-1.57, 1.57, 999))]
    assert np.isfinite(fit.anderson_rubin(alpha=max(pvalues))).tolist() == [[True, True]]
    assert len(fit.anderson_rubin(alpha=min(pvalues))) == 2


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC1"}, {"cluster": "shop"}])
@pytest.mark.parametrize("effects", ["", "| firm"])
def test_offsets_and_units_cost_no_digits(effects, options):
    rows, names = make_rows(200), ["x", "z1", "d", "y"]
    far = rows.assign(**{name: rows[name] + 1e9 for name in names})
    near = far.assign(**{name: far[name] - 1e9 for name in names})  # which is exact
    far = far.assign(y=far.y * 2.0**60, z2=far.z2 / 2.0**50)
    found, expected = (
        lf.iv(f"y ~ x {effects} | d ~ z1 + z2", data=own, **options) for own in (far, near)
    )
    assert_allclose(np.divide(found.anderson_rubin(), 2.0**60), expected.anderson_rubin(), 1e-9)
    assert_allclose(found.overid_test().statistic, expected.overid_test().statistic, 1e-9)
    assert_allclose(*(fit.first_stage["d"].tvalues[-3:] for fit in (found, expected)), 1e-9)


@pytest.mark.parametrize("errors", [{}, {"cov_type": "HC1"}, {"cov_type": "CRV1", "cluster": "c"}])
@pytest.mark.parametrize("effects", ["", "| f", "| f[t]"])
def test_the_tests_are_those_of_exact_arithmetic_under_offsets(effects, errors):
    rng, n = np.random.default_rng(0), len(i)
    x, z1, z2, t, v, noise = rng.normal(size=(6, n))
    numbers = {"x": x, "z1": z1, "z2": z2, "t": t, "d": z1 + z2 + v, "y": x + 2 * v + noise}
    rows = {"f": i % 3, "c": i % 10, **{name: own + 1e9 for name, own in numbers.items()}}
    fit = lf.iv(f"y ~ x {effects} | d ~ z1 + z2", data=rows, **errors)

    levels = list(np.eye(3)[i % 3].T) if effects else [np.ones(n)]
    slopes = [own * rows["t"] for own in levels if "[" in effects]
    Z = exact.fractions(np.array([*levels, *slopes, rows["x"], rows["z1"], rows["z2"]]).T)
    d, y, df = exact.fractions(rows["d"]), exact.fractions(rows["y"]), n - Z.shape[1]
    bread = exact.inverse(Z.T @ Z)
    pulls, groups = Z @ bread, np.eye(n, dtype=int)
    if "cluster" in errors:
        groups = np.eye(10, dtype=int)[i % 10]
    factor = (10 / 9 * (n - 1) if "cluster" in errors else n) / df if errors else 1

    def f_of_instruments(target):
        coef = target @ pulls
        left = target - Z @ coef
        scores = groups.T @ (pulls[:, -2:] * left[:, None])
        variance = scores.T @ scores if errors else bread[-2:, -2:] * (left @ left) / df
        return float(coef[-2:] @ exact.inverse(variance) @ coef[-2:]) / 2 / factor

    assert_allclose(fit.first_stage["d"].wald_test("z1, z2").statistic, f_of_instruments(d), 1e-9)
    assert_allclose(fit.anderson_rubin(3).statistic, f_of_instruments(y - 3 * d), 1e-9)
    ((lower, upper),) = fit.anderson_rubin()
    critical = stats.f.isf(0.05, 2, fit.anderson_rubin(3).df_denom)
    assert_allclose([f_of_instruments(y - Fraction(b) * d) for b in (lower, upper)], critical, 1e-9)

    # Sargan's and Hansen's tests are the least value of the GMM objective.
    X = np.column_stack([Z[:, :-2], d])
    ZX, Zy = Z.T @ X, Z.T @ y

    def coefficients(weights):
        return exact.inverse(ZX.T @ weights @ ZX) @ (ZX.T @ weights @ Zy)

    left = y - X @ coefficients(bread)
    scores = groups.T @ (Z * left[:, None])
    weights = exact.inverse(scores.T @ scores) if errors else bread / (left @ left)
    missed = Zy - ZX @ coefficients(weights)
    size = (1 / factor if effects else 1) if errors else (fit.df_resid if effects else n)
    assert_allclose(fit.overid_test().statistic, float(missed @ weights @ missed) * size, 1e-9)


def test_an_instrument_that_is_the_endogenous_column_gives_least_squares():
    fit = lf.iv("y ~ x | d ~ I(d / 3)", data=ROWS, cov_type="HC1")
    expected = lf.ols("y ~ x + d", data=ROWS, cov_type="HC1")
    assert_allclose(fit.bse, expected.bse)
    assert_allclose(fit.anderson_rubin(), expected.conf_int()[2:])


def test_targets_with_gaps_have_their_own_tests():
    rows = ROWS.assign(y2=ROWS.y2.where(ROWS.index % 7 > 0), none=np.nan)
    options = {"data": rows, "missing": "drop", "cluster": "shop"}
    fits = lf.iv("y + y2 + none ~ x | firm | d ~ z1 + z2", **options)
    fits, alone = pickle.loads(pickle.dumps(fits)), lf.iv("y2 ~ x | firm | d ~ z1 + z2", **options)
    assert fits.overid_test().pvalue[1] == pytest.approx(alone.overid_test().pvalue)
    assert fits.anderson_rubin(1).pvalue[1] == pytest.approx(alone.anderson_rubin(1).pvalue)
    assert_allclose(fits.anderson_rubin()[1], alone.anderson_rubin())
    assert np.isnan(fits.anderson_rubin()[2]).tolist() == [[True, True]]
    assert_allclose(fits.first_stage[1]["d"].bse, alone.first_stage["d"].bse)


@pytest.mark.parametrize("errors", ["classical", "two ways"])
def test_a_saved_fit_has_them_all(errors, tmp_path):
    fit = lf.iv("y ~ g | year | np.exp(d / 9) ~ z1 + z2", data=ROWS, **ERRORS[errors])
    fit.save(tmp_path / "fit")
    loaded = lf.load(tmp_path / "fit")
    assert loaded.anderson_rubin() == fit.anderson_rubin()
    assert pickle.loads(pickle.dumps(loaded.overid_test())) == fit.overid_test()
    (first,), (expected,) = loaded.first_stage.values(), fit.first_stage.values()
    first = pickle.loads(pickle.dumps(first))
    assert str(first.summary()) == str(expected.summary())
    assert first.score(data=ROWS) == pytest.approx(expected.rsquared)


def test_an_edited_file_is_refused_or_works():
    payload = lf.iv("y ~ x | year | d ~ z1 + z2", data=ROWS, cluster="few").__reduce__()[1][0]
    own = list(edits.edits(payload["reduced"], ("reduced",)))
    assert not any(edits.outcome(payload, *edit) for edit in own[::61])


def test_a_fit_of_version_0_2_says_what_it_lacks():
    file = lf.load(HERE / "files_0_2/instruments.npz")
    for fit in file, pickle.loads((HERE / "pickles_0_2/instruments.pickle").read_bytes()):
        for call in fit.overid_test, fit.anderson_rubin, lambda fit=fit: fit.first_stage:
            with pytest.raises(ValueError, match=r"saved by version 0\.2\.0"):
                call()


def test_bad_calls_are_refused():
    fit = lf.iv("y ~ x | d ~ z1", data=ROWS)
    with pytest.raises(ValueError, match="more instruments"):
        fit.overid_test()
    for value in np.nan, [1, 2]:
        with pytest.raises(ValueError, match="1 finite number"):
            fit.anderson_rubin(value)
    with pytest.raises(ValueError, match="alpha"):
        fit.anderson_rubin(alpha=95)
    clipped = lf.iv("y ~ C(year) | d ~ z1", data=ROWS, cluster=["year", "g"], cov_type="CRV1")
    with pytest.raises(ValueError, match="negative eigenvalues"):
        clipped.anderson_rubin(0)


@pytest.mark.parametrize("width", [5, 120])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cov_type": "HC1", "weights": ROWS.w},
        {"cluster": ROWS.shop},
        {"cluster": ROWS.firm, "absorb": ROWS.year},
    ],
)
def test_sparse_columns_give_the_dense_fit(width, options):
    X = sparse.random(600, width, 0.05, "csr", random_state=0)
    z = sparse.csr_array(ROWS[["z1", "z2"]].clip(0).to_numpy())
    options = {"endog": (ROWS.d + 1e6).where(ROWS.index != 7), "missing": "drop", **options}
    expected = lf.iv(X.toarray(), ROWS.y, instruments=z.toarray(), **options)
    for instruments in z, pd.DataFrame(z.toarray()):
        fit = lf.iv(X, ROWS.y, instruments=instruments, **options)
        assert_allclose(fit.to_frame(), expected.to_frame(), rtol=1e-7)
        assert fit.overid_test().statistic == pytest.approx(expected.overid_test().statistic)
        assert fit.anderson_rubin(2).pvalue == pytest.approx(expected.anderson_rubin(2).pvalue)


def test_a_sparse_index_cannot_reach_the_instruments():
    X = sparse.random(600, 5, 0.05, "csr", random_state=0)
    X.indices[-1] = 5
    with pytest.raises(lf.DataError, match="outside its columns"):
        lf.iv(X, ROWS.y, endog=ROWS.d, instruments=ROWS.z1)

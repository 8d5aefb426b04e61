"""The solve of many columns: against exact arithmetic when few, and against elimination."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from catalogue import power_law
from linreg_fast._native.solving import factors
from linreg_fast._solvers import cholesky, wide


@contextlib.contextmanager
def route(name):
    """With "wide", any width takes that route and must not fall back on elimination."""
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.AliasedWarning)
        if name == "elimination":
            patch.setattr(wide, "factor", lambda *_: None)
            patch.setattr(wide, "ridge_slopes", lambda *_: None)
        else:
            patch.setattr(wide, "MIN_COLUMNS", 1)
            patch.setattr(wide, "MOST_APPENDED", 1 / 4)
        if name == "wide":
            patch.setattr(
                factors, "eliminate", lambda *_: pytest.fail("it fell back on elimination")
            )
        yield


def near_twins(gap, offset=0.0):
    rng = np.random.default_rng(0)
    X = rng.integers(-1000, 1000, size=(200, 12)) / 512
    X[:, 9] = X[:, 1] - X[:, 2] + gap * X[:, 9]
    return X + offset, X @ np.arange(12) + rng.standard_normal(200)


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 2e-5, 3e-6, 1e-7, 1e-9])
@pytest.mark.parametrize(("offset", "fit_intercept"), [(0, False), (1e3, False), (1e5, True)])
def test_the_promised_digits_hold_at_any_condition(gap, offset, fit_intercept):
    X, y = near_twins(gap, offset)
    with route("wide" if offset != 1e3 else "either"):
        fit = lf.ols(X, y, fit_intercept=fit_intercept)
    exact.assert_accurate(fit, exact.fit(X, y, fit_intercept=fit_intercept))


@pytest.mark.parametrize("width", [1, 5, 12])
def test_a_factor_in_panels_leaves_out_what_depends_on_earlier_columns(width, monkeypatch):
    monkeypatch.setattr(cholesky, "PANEL_COLUMNS", width)
    X = near_twins(0)[0] * np.geomspace(1e-110, 1e110, 12)
    X[:, 0], X[:, 5] = 0, 3 * X[:, 4]
    lower, kept = cholesky.factor(np.triu(X.T @ X), np.sum(X**2, axis=0))
    expected = np.eye(12)
    expected[np.ix_(kept, kept)] = np.linalg.cholesky(X[:, kept].T @ X[:, kept])
    assert np.flatnonzero(~kept).tolist() == [0, 5, 9]
    assert_allclose(lower, expected, rtol=1e-11)


@pytest.mark.parametrize("alpha", [1e3, 1, 1e-7, 1e-14])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_on_dependent_columns_is_the_optimum(alpha, fit_intercept):
    X, y = near_twins(0)
    with route("wide" if alpha > 1e-9 else "either"):
        fit = lf.ridge(X, y, alpha=alpha, fit_intercept=fit_intercept)
    products = exact.products([*X.T, y])
    products = exact.centre(products) if fit_intercept else products[1:, 1:]
    penalised = products[:-1, :-1] + exact.fractions(alpha * np.eye(12))
    assert_allclose(fit.coef, (exact.inverse(penalised) @ products[:-1, -1]).astype(float), 1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_rounded_total_is_aliased(dtype):
    X, y = near_twins(1)
    X = (X / 3 + 50).astype(dtype)
    X[:, 9] = X[:, 0] + X[:, 3]
    with route("wide"):
        fit = lf.ols(X, y)
    truth = exact.fit(np.delete(X, 9, axis=1), y)
    assert fit.aliased == ["x9"]
    assert_allclose(np.delete([fit.params, fit.bse], 10, axis=1), [truth.params, truth.bse], 1e-9)


@pytest.fixture(scope="module")
def towns():
    """Towns of very unequal size, nested in regions. The reference town has one row."""
    rng, n = np.random.default_rng(0), 20_000
    town = 1 + (300 * rng.random(n) ** 4).astype(int)
    town[:2] = 0, 301
    x, kind = rng.standard_normal(n), rng.integers(3, size=n)
    columns = {"town": town, "region": town // 25, "kind": kind, "x": x, "area": np.sqrt(town)}
    columns |= {"year": rng.integers(1990, 2020, n), "w": 10 ** rng.uniform(-2, 2, n)}
    return pd.DataFrame(columns).assign(y=x + town % 7 + kind + rng.standard_normal(n))


FORMULAS = [
    "y ~ x + C(town)",
    "y ~ 0 + C(town) + C(kind) + x",
    "y ~ C(region) + C(town) + x",
    "y ~ C(town) + C(region) + area + x",
    "y ~ C(town) * C(kind)",
    "y ~ C(town) + year + I(year**2)",
    "y ~ C(town) + year + I(year**2) + I(year**3) + I(year**4) + I(year + x) + x",
    "y ~ 0 + C(town) + I(year + 1e9) + x",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"weights": "w", "cov_type": "HC1"}])
def test_rare_and_nested_levels_need_no_elimination(towns, formula, options):
    with route("wide"):
        fit = lf.ols(formula, data=towns, **options)
    with route("elimination"):
        slow = lf.ols(formula, data=towns, **options)
    assert fit.aliased == slow.aliased
    assert_allclose(fit.params, slow.params, rtol=1e-11, atol=1e-13)
    # Robust errors lose log10 κ digits on either route: up to 2e-9 each with the quartic.
    assert_allclose(fit.bse, slow.bse, rtol=4e-9 if options and "**4" in formula else 1e-9)
    assert_allclose(fit.predict(towns), slow.predict(towns), atol=1e-12)


def test_robust_errors_of_rare_levels_are_those_of_dense_columns(towns):
    fit = lf.ols("y ~ C(town) + x", data=towns, cov_type="HC3", weights="w")
    X = np.column_stack([pd.get_dummies(towns["town"], drop_first=True), towns["x"]])
    dense = lf.ols(X, towns["y"], cov_type="HC3", weights=towns["w"])
    assert_allclose(fit.bse, dense.bse, rtol=1e-9)


def test_a_town_in_another_region_cannot_be_predicted(towns):
    with route("wide"):
        fit = lf.ols("y ~ C(region) + C(town)", data=towns)
    with pytest.raises(lf.DataError, match="not seen together"):
        fit.predict({"town": [30], "region": [5]})


@pytest.mark.parametrize("formula", FORMULAS[1:5])
def test_ridge_on_every_level_needs_no_elimination(towns, formula):
    with route("wide"):
        fit = lf.ridge(formula, data=towns, alpha=0.01)
    with route("elimination"):
        slow = lf.ridge(formula, data=towns, alpha=0.01)
    assert_allclose(fit.params, slow.params, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("condition", [1e3, 1e6])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_columns_that_are_all_correlated_need_no_elimination(condition, fit_intercept):
    rng = np.random.default_rng(0)
    X = power_law(rng, 290, 210, condition)
    Y = X @ rng.standard_normal((210, 9)) + rng.standard_normal((290, 9))
    with route("wide"):
        fit = lf.ols(X, Y, fit_intercept=fit_intercept)
    with route("elimination"):
        slow = lf.ols(X, Y, fit_intercept=fit_intercept)
    assert_allclose(fit.params, slow.params, rtol=1e-12)
    assert_allclose(fit.bse, slow.bse, rtol=1e-10)


@pytest.mark.parametrize("cov_type", [None, "HC1"])
def test_tests_of_a_term_and_of_a_nested_model_with_many_levels(towns, cov_type):
    towns = towns[towns.groupby("town")["x"].transform("size") > 5]
    curved, straight, plain = (
        lf.ols(formula, data=towns, cov_type=cov_type)
        for formula in ("y ~ poly(x, 2) + C(town)", "y ~ x + C(town)", "y ~ x")
    )
    squared = lf.ols("y ~ x + I(x**2) + C(town)", data=towns, cov_type=cov_type)
    assert curved.compare(straight).statistic == pytest.approx(squared.tvalues[-1] ** 2, rel=1e-8)
    levels = np.char.startswith(straight.names, "C(town)")
    gaps, covariance = straight.params[levels], straight.cov_params()[levels][:, levels]
    expected = gaps @ np.linalg.solve(covariance, gaps) / levels.sum()
    assert straight.wald_test("C(town)").statistic == pytest.approx(expected, rel=1e-8)
    assert straight.compare(plain).statistic == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("n", "rank"), [(40, 40), (400, 30)])
def test_a_wide_table_of_low_rank_is_fitted_by_its_first_columns(n, rank, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 10, (n, rank)) @ rng.integers(-9, 10, (rank, 600))
    y, rank = rng.normal(size=n), min(rank, n - fit_intercept)
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(X, y, fit_intercept=fit_intercept)
    alone = lf.ols(X[:, :rank], y, fit_intercept=fit_intercept)
    assert fit.aliased == [f"x{j}" for j in range(rank, 600)]
    np.testing.assert_allclose(fit.coef[:rank], alone.coef, rtol=1e-9)
    np.testing.assert_allclose(fit.predict(X), alone.predict(X[:, :rank]), atol=1e-9)

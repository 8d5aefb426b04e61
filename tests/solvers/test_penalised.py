import subprocess
import sys
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

import exact
import linreg_fast as lf
import linreg_fast.sklearn as drop_in
from catalogue import STUDY, STUDY_FEATURES, X, a, conditioned, e, gaussian, i, y
from linreg_fast._native.solving import algebra, factors
from linreg_fast._solvers import held_out
from linreg_fast._solvers import lasso as lasso_solver
from nist import REFERENCE_DATA
from tuning import tune

TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def test_the_standardised_worked_example():
    ridge = lf.ridge(STUDY_FEATURES, "marks", data=STUDY, alpha=1, standardize=True)
    assert_allclose(ridge.coef_standardized, [4.8737321, 5.3125809, 5.3750348], atol=5e-8)
    lasso = lf.accumulate(STUDY_FEATURES, "marks", data=STUDY).lasso(1, standardize=True)
    assert_allclose(lasso.coef_standardized, [0, 7.3678883, 7.7241808], atol=5e-8)
    assert lasso.coef[0] == 0
    assert_allclose(lasso.coef * [STUDY[n].std() for n in STUDY_FEATURES], lasso.coef_standardized)
    assert repr(lasso).startswith("Lasso fit (alpha 1) on 10 rows")


def test_the_intercept_is_not_penalised():
    stats = lf.accumulate([-1, 0, 1], [98, 100, 102])
    assert_allclose([stats.ridge(2).params, stats.lasso(1 / 3).params], [[100, 1], [100, 1.5]])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("positive", [False, True])
def test_the_objectives_are_scikit_learns(fit_intercept, weighted, positive):
    features, target = gaussian(200, 8)
    features += 0.5
    weights = abs(features[:, 0]) if weighted else None
    shared = {"fit_intercept": fit_intercept, "positive": positive}
    for ours, theirs, options in [
        (lf.ridge, linear_model.Ridge, {"alpha": 30}),
        (lf.lasso, linear_model.Lasso, {"alpha": 0.3}),
        (lf.elastic_net, linear_model.ElasticNet, {"alpha": 0.3, "l1_ratio": 0.4}),
    ]:
        fit = ours(features, target, weights=weights, **options, **shared)
        peer = theirs(**options, **shared, **TIGHT).fit(features, target, weights)
        assert_allclose([fit.intercept, *fit.coef], [peer.intercept_, *peer.coef_], atol=2e-5)
        assert np.array_equal(fit.coef == 0, peer.coef_ == 0)
        assert fit.ssr == pytest.approx(
            np.sum((target - peer.predict(features)) ** 2 * (weights if weighted else 1)), rel=1e-5
        )


@given(
    st.integers(0, 2**32),
    st.sampled_from([(30, 6), (200, 9), (5, 9), (6, 10)]),
    st.sampled_from([1, 1e2, 1e5, 1e8]),
    st.sampled_from([0.9, 0.1, 1e-3, 1e-7, 0]),
    st.sampled_from([1, 1, 0.5]),
    st.sampled_from(["plain", "duplicates", "units", "offset", "positive", "no intercept"]),
)
def test_the_optimality_conditions_hold_in_exact_arithmetic(seed, shape, kappa, share, l1, kind):
    rng = np.random.default_rng(seed)
    features = conditioned(rng, *shape, kappa)
    target = features @ rng.standard_normal(shape[1]) + 0.1 * rng.standard_normal(shape[0])
    if kind == "duplicates":
        features[:, 1], features[:, 2] = features[:, 0], features[:, 3] + features[:, 4]
    features *= 10.0 ** rng.integers(-6, 6, shape[1]) if kind == "units" else 1
    features += {"offset": 1e5, "no intercept": 3}.get(kind, 0)
    products = exact.products([*features.T, target])
    products = products[1:, 1:] if kind == "no intercept" else exact.centre(products)
    n = shape[0]
    alpha = share * float(abs(products[:-1, -1]).max()) / n
    options = {"positive": kind == "positive", "fit_intercept": kind != "no intercept"}
    fit = lf.elastic_net(features, target, alpha=alpha, l1_ratio=l1, **options)
    coef = exact.fractions(fit._solution.model.coef[:, 0]).sum(axis=0)
    pull = (products[:-1, -1] - products[:-1, :-1] @ coef).astype(float)
    pull -= n * alpha * (1 - l1) * fit.coef
    norms = np.sqrt(products.diagonal().astype(float))
    slack = 1e-13 * (norms[:-1] * norms[-1] + n * alpha)
    bound, zero = n * alpha * l1, fit.coef == 0
    assert (abs(pull - bound * np.sign(fit.coef)) <= slack)[~zero].all()
    assert ((pull if options["positive"] else abs(pull)) <= bound + slack)[zero].all()
    assert not options["positive"] or fit.coef.min() >= 0


@pytest.mark.parametrize("entry", [lf.ridge, lf.lasso])
def test_no_penalty_gives_least_squares_even_when_ill_conditioned(entry):
    rng = np.random.default_rng(1)
    features, target = conditioned(rng, 100, 5, 1e8) + 100, rng.standard_normal(100)
    assert_allclose(
        entry(features, target, alpha=0).params, exact.fit(features, target).params, 1e-9
    )


def test_ridge_shares_between_equal_columns_and_ignores_a_constant():
    fit = lf.ridge(np.c_[a, a, np.full(60, 0.1)].astype("f4"), 2 * a, alpha=1e-9)
    assert_allclose(fit.coef, [1, 1, 0], atol=1e-9)
    assert lf.lasso(np.c_[a, np.full(60, 0.1)], y, alpha=0.1, standardize=True).coef[1] == 0


def test_paths_run_from_all_zeros_through_the_optima():
    stats = lf.accumulate(*gaussian(100, 6))
    for solve in stats.lasso, stats.ridge, stats.elastic_net:
        alphas, slopes = solve().path(20)
        assert abs(slopes[0]).max() < 2e-3 * abs(slopes[-1]).max()
        assert_allclose(slopes, [solve(alpha).coef for alpha in alphas], atol=1e-12)


# scikit-learn 1.6 comes within rounding of the optimum here, but not within its tolerance.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("correlation", [0, 3])
def test_cross_validation_agrees_with_scikit_learn(weighted, correlation):
    features, target = gaussian(300, 12, noise=4)
    features += correlation * features[:, :1]
    folds = np.random.default_rng(0).integers(0, 4, 300)
    weights = abs(features[:, 1]) if weighted else None
    fit = lf.lasso(
        features, target, alpha="cv", folds=np.array(list("abcd"))[folds], weights=weights
    )
    peer = linear_model.LassoCV(cv=PredefinedSplit(folds), **TIGHT).fit(features, target, weights)
    assert_allclose(fit.alphas, peer.alphas_, rtol=1e-12)
    assert_allclose(fit.mse_path, peer.mse_path_, rtol=1e-9)
    best = np.argmin(peer.mse_path_ @ np.bincount(folds, weights))  # the peer takes a plain mean
    assert fit.alpha == pytest.approx(peer.alphas_[best])
    chosen = linear_model.Lasso(fit.alpha, **TIGHT).fit(features, target, weights)
    assert_allclose(fit.coef, chosen.coef_, atol=1e-9)
    assert_allclose(fit.coef_path[best], fit.coef, atol=1e-11)


def test_each_training_fold_is_standardised_by_itself():
    options = {"standardize": True, "weights": None}
    fit = lf.ridge(X + 1e9, y + e, alpha="cv", folds=i % 3, alphas=[5, 50], **options)
    train, test = i % 3 != 1, i % 3 == 1
    alone = lf.ridge(X[train], (y + e)[train], alpha=50, **options)
    assert fit.mse_path[0, 1] == pytest.approx(
        np.mean(alone.residuals(X[test], (y + e)[test]) ** 2)
    )


def test_hashed_folds_depend_on_the_seed_alone(monkeypatch):
    features, target = gaussian(300_000, 4)
    features[::1000, 0] = np.nan

    def errors(**options):
        fit = lf.lasso(features, target, alpha="cv", alphas=3, missing="drop", **options)
        assert (fit.nobs, fit.n_dropped) == (299_700, 300)
        return fit.mse_path

    first = errors(n_threads=1)
    assert first.shape == (3, 5)
    assert_allclose(first[-1], 1, rtol=0.03)
    assert np.array_equal(errors(n_threads=3), first)
    assert not np.allclose(errors(seed=1), first)
    tune(monkeypatch, BATCH_VALUES=100_001)
    assert_allclose(errors(), first, rtol=1e-12)


def test_a_bad_value_keeps_its_row_number_under_cross_validation():
    features, target = gaussian(300_000, 4)
    target[[200_001, 200_002, 200_003]] = np.inf
    with pytest.raises(lf.DataError, match="'y', row 200001"):
        lf.ridge(features, target, alpha="cv")


def test_several_targets_each_get_their_own_alpha():
    targets = np.c_[y + e, e]
    fit = lf.lasso(X, targets, alpha="cv", cv=3, alphas=10)
    assert (fit.coef_path.shape, fit.mse_path.shape) == ((10, 2, 2), (10, 3, 2))
    assert_allclose(fit.params[:, 1], lf.lasso(X, e, alpha="cv", cv=3, alphas=10).params)
    assert_allclose(lf.ridge(X, targets, alpha=[1, 9]).coef[:, 1], lf.ridge(X, e, alpha=9).coef)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha.* must be finite and not negative"),
        ({"alpha": "auto"}, 'unless it is "cv"'),
        ({"alpha": [1, 2]}, "one number, or one for each"),
        ({"l1_ratio": 2}, "l1_ratio must be"),
        ({"cv": 5}, 'cv= applies only with alpha="cv"'),
        ({"alpha": "cv", "seed": 1.7}, "seed must be a whole number"),
        ({"alpha": "cv", "cv": 1}, "cv must be a whole number"),
        ({"alpha": "cv", "folds": i * 0}, "at least two folds"),
        ({"alpha": "cv", "cv": 10**6}, "limit here is 1,000"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lf.elastic_net(X, y, **options)


@pytest.mark.parametrize("offset", [0, 50, 2000, 1e7])
@pytest.mark.parametrize("alpha", [1e-3, 0.1])
@pytest.mark.parametrize("constant", [np.ones((60, 1)), np.eye(3)[i % 3]])
def test_without_an_intercept_the_columns_may_span_a_constant(constant, alpha, offset):
    features = np.c_[constant, X + np.array([offset, 0])]
    fit = lf.lasso(features, y + e, alpha=alpha, fit_intercept=False)
    pull, zero = fit.residuals(features, y + e) @ features / 60, fit.coef == 0
    assert_allclose(pull[~zero], alpha * np.sign(fit.coef[~zero]), atol=1e-13 * (1 + offset))
    assert (abs(pull[zero]) <= alpha * (1 + 1e-9)).all()


def test_a_weak_penalty_on_more_features_than_rows_takes_few_newton_steps(monkeypatch):
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(20, 200)), rng.normal(size=20)
    widths, factor = [], lasso_solver.factor

    def counted(moments, fit_intercept):
        widths.append(moments.n_features)
        return factor(moments, fit_intercept)

    monkeypatch.setattr(lasso_solver, "factor", counted)
    fit = lf.lasso(features, target, alpha=1e-3)
    assert max(widths, default=0) < 50
    pull = features.T @ fit.residuals(features, target) / 20
    assert_allclose(pull[fit.coef != 0], 1e-3 * np.sign(fit.coef[fit.coef != 0]), rtol=1e-9)
    assert abs(pull).max() < 1e-3 * (1 + 1e-9)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("n_rows", "decades"), [(6, 0), (50, 0), (50, 6)])
def test_a_ridge_path_is_the_fits_at_its_alphas(fit_intercept, standardize, n_rows, decades):
    rng = np.random.default_rng(0)
    features = rng.normal(1, size=(n_rows, 10)) * np.logspace(0, decades, 10)
    features[:, 1], features[:, 2] = features[:, 0], 0.1
    stats = lf.accumulate(features, rng.normal(size=n_rows))
    options = {"fit_intercept": fit_intercept, "standardize": standardize}
    for alpha, slopes in zip(*stats.ridge(1, **options).path(12), strict=True):
        expected = stats.ridge(alpha, **options).coef
        assert_allclose(slopes, expected, rtol=1e-10, atol=1e-13 * abs(expected).max())


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_a_ridge_path_keeps_its_digits_on_nearly_equal_columns(fit_intercept):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(200, 1)) + 2e-4 * rng.normal(size=(200, 6))
    stats = lf.accumulate(features, features.sum(axis=1) + 1e-4 * rng.normal(size=200))
    fit = stats.ridge(1, fit_intercept=fit_intercept)
    for alpha, slopes in zip(*fit.path(np.logspace(-9, 9, 19)), strict=True):
        assert_allclose(slopes, stats.ridge(alpha, fit_intercept=fit_intercept).coef, rtol=1e-13)


@pytest.fixture
def exact_work(monkeypatch):
    """The size of the sums in each call of the double-double algebra, by the function's name."""
    sizes = {"eliminate": [], "refine": [], "gradient": [], "squared_errors": []}
    for name, calls in sizes.items():
        module = {"eliminate": factors, "squared_errors": held_out}.get(name, algebra)
        original = getattr(module, name)

        def counted(sums, *args, calls=calls, original=original):
            calls.append(sums.products[0].size)
            return original(sums, *args)

        monkeypatch.setattr(module, name, counted)
    return sizes


def assert_optimal(fit, features, target):
    pull = features.T @ fit.residuals(features, target) / len(target)
    zero = fit.coef == 0
    assert_allclose(pull[~zero], fit.alpha * np.sign(fit.coef[~zero]), rtol=1e-7)
    assert (abs(pull[zero]) <= fit.alpha * (1 + 1e-7)).all()


def test_a_wide_search_needs_double_double_only_for_the_final_fit(exact_work):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 400))
    target = features[:, :4].sum(axis=1) + rng.normal(size=40)
    fit = lf.lasso(features, target, alpha="cv")
    assert sum(map(sum, exact_work.values())) < 20 * 400**2
    assert_optimal(fit, features, target)
    assert_allclose(fit.coef_path[fit.alphas == fit.alpha], [fit.coef], atol=1e-12)


def test_one_lasso_on_random_walks_factors_its_sums_a_few_times(exact_work):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 120)).cumsum(axis=0)
    target = features[:, :5].sum(axis=1) + 5 * rng.normal(size=1000)
    fit = lf.lasso(features, target, alpha=0.5)
    assert len(exact_work["eliminate"] + exact_work["refine"]) <= 4
    assert_optimal(fit, features, target)


@pytest.mark.parametrize(
    "solve",
    [
        lambda X, Y, alphas: lf.ridge(X, Y, alpha=alphas).coef.T,
        lambda X, Y, alphas: lf.accumulate(X, Y).ridge(alphas).coef.T,
        lambda X, Y, alphas: drop_in.Ridge(alphas).fit(X, Y).coef_,
    ],
)
def test_an_alpha_for_each_target_solves_each_target_once(exact_work, solve):
    targets, alphas = np.random.default_rng(0).normal(size=(60, 200)), np.arange(200.0)[::-1] // 2
    coef = solve(X, targets, alphas)
    assert sum(map(sum, exact_work.values())) <= 200 * 3 * 3
    assert_allclose(coef[77], lf.ridge(X, targets[:, 77], alpha=alphas[77]).coef)


def test_ridge_cv_solves_each_target_once_at_the_alpha_it_chose(exact_work):
    rng = np.random.default_rng(0)
    targets = y[:, None] + np.geomspace(1, 50, 200) * rng.normal(size=(60, 200))
    fit = drop_in.RidgeCV(np.geomspace(1e-2, 1e4, 20), alpha_per_target=True).fit(X, targets)
    assert len(set(fit.alpha_)) > 10
    assert sum(exact_work["refine"]) < (20 + 2) * 3 * 202


def every_level(seed, n_rows=300, counts=(4, 6)):
    """A number in large units, and a column for each level of two categories and for each cell."""
    rng = np.random.default_rng(seed)
    g, h = (rng.integers(0, count, n_rows) for count in counts)
    g[0] = counts[0]  # a level with one row, which one training fold lacks
    codes = g, h, g * counts[1] + h
    number = 1e3 * rng.normal(size=n_rows)
    features = np.column_stack([number, *(np.eye(code.max() + 1)[code] for code in codes)])
    return features, number / 1e3 + g + h % 2 + (g == h) + rng.normal(size=n_rows)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
@pytest.mark.parametrize("alpha", [0, 1e-9, 0.02, "cv"])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"fit_intercept": False}])
def test_with_every_level_the_predictions_do_not_depend_on_the_order(model, alpha, options):
    features, target = every_level(0)
    shuffled = np.random.default_rng(1).permutation(features, axis=1)
    first, second = (model(A, target, alpha=alpha, **options) for A in (features, shuffled))
    assert_allclose(first.predict(features), second.predict(shuffled), atol=1e-9)
    if alpha == "cv":
        assert_allclose(first.mse_path, second.mse_path, rtol=1e-8)
    if alpha == 0:
        least = np.linalg.lstsq(features, target, rcond=1e-10)[0]
        assert_allclose(first.predict(features), features @ least, atol=1e-9)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
def test_with_every_level_a_path_is_the_fits_and_is_not_factored_exactly(model, exact_work):
    features, target = every_level(2)
    fit = model(features, target, alpha="cv", alphas=30)
    assert len(exact_work["eliminate"]) <= 8
    for alpha, slopes in zip(fit.alphas[::4], fit.coef_path[::4], strict=True):
        gap = features @ (slopes - model(features, target, alpha=alpha).coef)
        assert np.ptp(gap) < 1e-9


def spectra(kind):
    if kind == "peaches":
        if not (path := REFERENCE_DATA / "real" / "peach_spectra_brix.csv").exists():
            pytest.skip("the reference data is not here")
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return table[:, 1:], table[:, 0]
    rng = np.random.default_rng(0)
    return rng.normal(size=(30, 300)).cumsum(axis=1).cumsum(axis=1), rng.normal(size=30)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize(("kind", "alpha"), [("walks", 0.01), ("peaches", 0.01), ("peaches", 1e-5)])
def test_a_lasso_of_spectra_needs_few_exact_steps(exact_work, kind, alpha, summed):
    features, target = spectra(kind)
    fit = lf.lasso(
        *([lf.accumulate(features, target)] if summed else [features, target]), alpha=alpha
    )
    assert len(exact_work["eliminate"] + exact_work["refine"]) <= 8
    assert np.count_nonzero(fit.coef) < len(target)
    assert_optimal(fit, features, target)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso, lf.elastic_net])
def test_wide_sums_without_an_intercept_are_never_eliminated_whole(model, exact_work):
    rng = np.random.default_rng(0)
    features, target = rng.normal(size=(20, 800)), rng.normal(size=20)
    fit = model(lf.accumulate(features, target), alpha=0.1, fit_intercept=False)
    assert max(exact_work["eliminate"], default=0) < 50**2
    assert fit.rsquared == pytest.approx(1 - fit.ssr / (20 * target.var()))


@pytest.mark.parametrize("n_levels", [2, 4, 6])
@pytest.mark.parametrize("seed", range(10))
def test_of_several_optima_the_lasso_gives_a_sparsest(n_levels, seed):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(0, n_levels, 200), rng.normal(size=200)
    table = {"y": 109 * g + x + rng.normal(size=200), "x": x, "g": g}
    fit = lf.lasso("y ~ x + C(g)", data=table, alpha=10 ** rng.uniform(-4, -1))
    assert (len(fit.coef), np.count_nonzero(fit.coef)) == (n_levels + 1, n_levels)
    assert np.count_nonzero(fit.path()[1], axis=1).max() <= n_levels


def test_statistics_refuse_an_elastic_net_without_a_ratio():
    with pytest.raises(ValueError, match="l1_ratio must be a number"):
        lf.accumulate(X, y).elastic_net(l1_ratio=None)


@pytest.mark.posix("a timer of CPU time")
def test_ctrl_c_stops_a_long_descent():
    script = """
        import signal, time, numpy as np, linreg_fast as lf
        rows = np.random.default_rng(0).standard_normal((2000, 1500)).cumsum(axis=1)
        stats = lf.accumulate(rows[:, 1:], np.arange(2000) % 7)
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        start = time.process_time()
        try:
            stats.lasso(1e-5)
        except KeyboardInterrupt:
            print(time.process_time() - start < 1.5)
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True)
    assert done.stdout.strip() == b"True", done.stderr

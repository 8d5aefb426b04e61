"""Each target keeps its own rows: whatever is asked of it, the answer is that of its fit alone."""

import dataclasses
import itertools
import json
import pickle
import warnings
from types import SimpleNamespace

import dask.array as da
import dask.dataframe as dd
import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import exact
import linreg_fast as lf
from linreg_fast import plot

N, TARGETS = 240, ["u", "v", "y", "z"]


def table():
    """u and v have the same gaps, and only late. y has none. z lacks the reference level of g."""
    rng, row = np.random.default_rng(0), np.arange(N)
    frame = pd.DataFrame(dict(zip("abi", rng.standard_normal((3, N)), strict=True)))
    frame["d"] = frame.i + rng.standard_normal(N)
    frame["g"] = np.array(list("klmn"))[rng.integers(0, 4, N)]
    frame["w"], frame["time"], frame["state"] = rng.integers(0, 4, N) * 1.0, row, row % 20
    frame["firm"] = rng.integers(0, 50, N)
    for name in TARGETS:
        frame[name] = frame.a - frame.d + frame.firm / 20 + rng.standard_normal(N)
    frame.loc[(row > 150) & (rng.random(N) < 0.3), ["u", "v"]] = np.nan
    frame.loc[(frame.g == "k") | (rng.random(N) < 0.2), "z"] = np.nan
    frame.loc[[7, 200], "a"] = np.nan
    return frame


FRAME = table()
PIECES = [FRAME[start:stop] for start, stop in itertools.pairwise([0, 1, 100, 100, 170, N])]
SEEN = FRAME[FRAME.g != "k"]

MODELS = {
    "plain": (lf.ols, "a + b", {}),
    "no intercept": (lf.ols, "0 + a + g", {}),
    "weights": (lf.ols, "a + b", {"weights": "w"}),
    "counts": (lf.ols, "a * g", {"weights": "w", "weights_type": "frequency"}),
    "levels": (lf.ols, "a + g", {}),
    "learned": (lf.ols, "a + poly(b, 2) + bs(d, df=5)", {}),
    "HC3": (lf.ols, "a + g", {"cov_type": "HC3", "diagnostics": True}),
    "HAC": (lf.ols, "a + b", {"cov_type": "HAC", "time": "time"}),
    "clusters": (lf.ols, "a + I(state < 2)", {"cluster": "state"}),
    "effect": (lf.ols, "a + b | firm", {}),
    "effects": (lf.ols, "a + g | firm + state", {"cluster": "state", "weights": "w"}),
    "iv": (lf.iv, "a + g | d ~ i", {}),
    "iv, effects": (lf.iv, "a | firm | d ~ i", {"cov_type": "HC1"}),
    "ridge": (lf.ridge, "a + g", {"alpha": 3.0, "standardize": True}),
    "lasso, effects": (lf.lasso, "a + b + d | firm", {"alpha": 0.05}),
    "lasso, cv": (lf.lasso, "a + d + g", {"alpha": "cv", "alphas": 6}),
    "ridge, folds": (lf.ridge, "a + d", {"alpha": "cv", "alphas": 6, "folds": "g"}),
}
ONE_PASS = ["plain", "counts", "effect", "iv", "ridge", "lasso, effects", "lasso, cv"]
BY_NAME = "params", "bse", "tvalues", "pvalues"
NUMBERS = (
    *("nobs", "n_dropped", "ssr", "rsquared", "rmse", "intercept", "rank", "df_resid", "df_model"),
    *("scale", "rsquared_adj", "fvalue", "f_pvalue", "aic", "n_levels", "n_singletons", "alpha"),
    *("rsquared_within", "first_stage_f", "alphas", "condition_number"),
)


def fitted(model, targets=TARGETS, data=FRAME):
    function, terms, options = MODELS[model]
    return function(f"{' + '.join(targets)} ~ {terms}", data=data, missing="drop", **options)


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-8, atol=1e-11)


def assert_as_alone(fit, t, alone):
    places = [fit.names.index(name) for name in alone.names]
    for name in (name for name in BY_NAME if hasattr(alone, name)):
        close(getattr(fit, name)[places, t], getattr(alone, name))
    assert np.isnan(np.delete(fit.params[:, t], places)).all()
    for name in (name for name in NUMBERS if getattr(alone, name, None) is not None):
        close(getattr(fit, name)[..., t], getattr(alone, name))
    if isinstance(alone, lf.OLSFit):
        close(fit.conf_int(0.1)[places, :, t], alone.conf_int(0.1))
        close(fit.cov_params()[..., t][np.ix_(places, places)], alone.cov_params())


@pytest.mark.parametrize("model", MODELS)
def test_each_target_has_the_results_of_its_fit_alone(model, tmp_path):
    fit = fitted(model)
    fit.save(tmp_path / "fit")
    for copy in lf.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert json.dumps(copy.to_dict(), allow_nan=False) == json.dumps(fit.to_dict())
    frame, fit = fit.to_frame(), copy
    predictions, residuals = fit.predict(FRAME, unseen="nan"), fit.residuals(data=FRAME)
    for t, target in enumerate(TARGETS):
        alone = fitted(model, [target])
        assert_as_alone(fit, t, alone)
        close(frame.loc[target].loc[alone.names], alone.to_frame())
        close(predictions[:, t], alone.predict(FRAME, unseen="nan"))
        close(residuals[:, t], alone.residuals(data=FRAME))
        close(fit.score(data=FRAME)[t], alone.score(data=FRAME))
        assert f"{alone.nobs}" in repr(fit.summary(target=target))
        assert repr(fit.summary(target=target)) in repr(fit.summary())


@pytest.mark.parametrize("model", ["plain", "levels", "HC3", "clusters", "learned"])
def test_tests_and_intervals_are_those_of_each_fit_alone(model):
    fit = fitted(model)
    joint = "g" if "g" in MODELS[model][1] else "a = 1, Intercept = 1"
    tests = [fit.t_test("a = 1, 2 * a + Intercept = 0"), fit.wald_test(joint)]
    for t, target in enumerate(TARGETS):
        alone = fitted(model, [target])
        theirs = alone.t_test("a = 1, 2 * a + Intercept = 0"), alone.wald_test(joint)
        for test, expected in zip(pickle.loads(pickle.dumps(tests)), theirs, strict=True):
            close(test.pvalue[..., t], expected.pvalue)
        close(np.array(fit.predict_interval(SEEN))[..., t], alone.predict_interval(SEEN))
        close(fit.vif[:, t][~np.isnan(fit.vif[:, t])], alone.vif)
        if alone.diagnostics:
            close(fit.diagnostics.durbin_watson[t], alone.diagnostics.durbin_watson)
            assert fit.diagnostics.influential_rows[t] == alone.diagnostics.influential_rows


@pytest.mark.parametrize("errors", [(None, "HC1"), ("HC1", None)])
def test_fits_compare_whichever_of_them_keeps_its_targets_apart(errors):
    def compared(y):
        larger, smaller = (
            lf.ols(f"{y} ~ {x}", data=FRAME, missing="drop", cov_type=kind)
            for x, kind in zip(("b + I(b**2)", "b"), errors, strict=True)
        )
        return larger.compare(smaller).pvalue

    close(compared(" + ".join(TARGETS)), list(map(compared, TARGETS)))


def test_comparisons_effects_and_paths_are_those_of_each_fit_alone():
    def compared(y):
        larger, smaller = (lf.ols(f"{y} ~ {x}", data=FRAME, missing="drop") for x in ("b + g", "b"))
        return larger.compare(smaller).pvalue

    close(compared(" + ".join(TARGETS)), list(map(compared, TARGETS)))
    effects, (grids, slopes) = fitted("effects").effects, fitted("ridge, folds").path(4)
    for t, target in enumerate(TARGETS):
        alone = fitted("effects", [target]).effects["firm"]
        for level, values in effects["firm"].items():
            close(values[t], alone.get(level, np.nan))
        grid, path = fitted("ridge, folds", [target]).path(4)
        close(grids[:, t], grid)
        close(slopes[..., t], path)


@pytest.mark.parametrize("model", ONE_PASS)
def test_a_stream_that_is_read_once_may_show_its_gaps_late(model):
    fit, whole = fitted(model, data=iter(PIECES)), fitted(model)
    assert fit.names == whole.names
    assert_array_equal(fit.nobs, whole.nobs)
    close(fit.params, whole.params)
    close(fit.residuals(data=iter(PIECES)), whole.residuals(data=FRAME))
    close(fit.score(data=iter(PIECES)), whole.score(data=FRAME))


@pytest.mark.parametrize("model", ["weights", "HC3", "effects", "learned", "ridge, folds"])
def test_files_and_dask_give_what_memory_gives(model, tmp_path):
    FRAME.to_parquet(path := tmp_path / "rows.parquet", row_group_size=70)
    whole, lazy = fitted(model), dd.from_pandas(FRAME, npartitions=3)
    for data in path, lazy:
        close((fit := fitted(model, data=data)).to_frame(), whole.to_frame())
    expected = whole.residuals(data=FRAME)
    close(fit.residuals(data=lazy).compute(), expected)
    close(fit.residuals(data=path, keep="time").read_all().to_pandas().iloc[:, 1:], expected)


@pytest.mark.parametrize("terms", ["a + b", "a + g", "a + g | firm + state"])
def test_statistics_keep_each_targets_rows_through_updates_sums_and_files(terms, tmp_path):
    def summed(targets, data):
        return lf.accumulate(f"{' + '.join(targets)} ~ {terms}", data=data, missing="drop")

    early, late = summed(TARGETS, PIECES[0]), summed(TARGETS[::-1], PIECES[-1])
    for piece in PIECES[1:-1]:
        early.save(tmp_path / "stats")
        early = lf.load(tmp_path / "stats").update(data=piece)
    before = pickle.dumps(early)
    stats = pickle.loads(pickle.dumps(early + late))
    assert pickle.dumps(early) == before
    alphas = [1, 2, 3, 4]
    for t, target in enumerate(TARGETS):
        alone = summed([target], FRAME)
        assert_as_alone(stats.ols(), t, alone.ols())
        assert_as_alone(stats.ols(["a"]), t, alone.ols(["a"]))
        assert_as_alone(stats.ridge(alphas), t, alone.ridge(alphas[t]))
        assert_as_alone(lf.ridge([early, late], alpha=alphas), t, alone.ridge(alphas[t]))
        places = [stats.features.index(name) for name in alone.features]
        assert (stats.nobs[t], stats.n_dropped[t]) == (alone.nobs, alone.n_dropped)
        close(stats.mean_y[t], alone.mean_y)
        close(stats.sum_xy[places, t], alone.sum_xy)
        close(stats.xtx[..., t][np.ix_(places, places)], alone.xtx)
    with pytest.raises(lf.DataError, match="different gaps"):
        stats.corr()


def test_statistics_with_gaps_are_folds_and_are_scored():
    def summed(y, data):
        return lf.accumulate(["a", "b"], y, data=data, missing="drop")

    halves = FRAME[:120], FRAME[120:]
    fit = lf.ridge([summed(TARGETS, half) for half in halves], alpha="cv", alphas=5)
    for t, target in enumerate(TARGETS):
        alone = lf.ridge([summed(target, half) for half in halves], alpha="cv", alphas=5)
        assert_as_alone(fit, t, alone)
    complete = summed(TARGETS, FRAME.dropna()).ols()
    for model in fit, complete:
        close(model.score(summed(TARGETS, FRAME)), model.score(data=FRAME))


def test_a_fit_of_complete_targets_judges_new_rows_target_by_target():
    fit = fitted("levels", data=SEEN.dropna())
    assert (type(fit), type(fit.nobs), type(fit.df_resid)) == (lf.OLSFit, int, int)
    for t, target in enumerate(TARGETS):
        alone = fitted("levels", [target], SEEN.dropna())
        close(fit.residuals(data=SEEN)[:, t], alone.residuals(data=SEEN))
        close(fit.score(data=SEEN)[t], alone.score(data=SEEN))


@pytest.mark.parametrize("model", ["learned", "effects", "iv", "lasso, cv"])
def test_a_target_without_rows_stops_no_model(model):
    fit = fitted(model, ["z", "u"], FRAME.assign(z=np.nan))
    assert np.isnan(fit.params[:, 0]).all()
    assert_as_alone(fit, 1, fitted(model, ["u"]))


def test_a_target_is_scaled_by_its_own_rows():
    targets = ["scale(np.log(u**2))", "center(z)", "y"]
    fit = pickle.loads(pickle.dumps(fitted("learned", targets)))
    for t, target in enumerate(targets):
        assert_as_alone(fit, t, alone := fitted("learned", [target]))
        close(fit.residuals(data=FRAME)[:, t], alone.residuals(data=FRAME))


def test_a_level_that_one_target_lacks_is_unseen_for_that_one():
    with pytest.raises(lf.DataError, match=r"for the target 'z'.*level 'k'"):
        fitted("levels").predict(FRAME)


def test_only_buyers_have_a_value_but_everyone_counts_for_buying():
    rng = np.random.default_rng(1)
    treated = np.arange(400) % 2
    bought = rng.random(400) < 0.3 + 0.3 * treated
    value = np.where(bought, 50 + rng.standard_normal(400), np.nan)
    data = {"T": treated, "bought": bought * 1.0, "value": value}
    fit = lf.ols("bought + value ~ T", data=data, missing="drop")
    gains = [np.nanmean(y[1::2]) - np.nanmean(y[::2]) for y in (bought, value)]
    close(fit.coef[0], gains)
    assert fit.nobs.tolist() == [400, bought.sum()]


def gappy(n_rows, n_features, n_targets, share=0.05):
    rng = np.random.default_rng(2)
    X = rng.standard_normal((n_rows, n_features))
    Y = X @ rng.standard_normal((n_features, n_targets)) + rng.standard_normal((n_rows, n_targets))
    return X, np.where(rng.random(Y.shape) < share, np.nan, Y)


@pytest.mark.parametrize("n_targets", [50, 70])  # few take sums by pattern, and many take records
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False},
        {"weights": np.arange(480) % 3},
        {"weights": np.arange(480) % 3, "weights_type": "frequency"},
    ],
)
def test_targets_with_gaps_of_their_own_keep_all_their_rows(n_targets, options, tmp_path):
    X, Y = gappy(480, 2, n_targets)
    X[[0, 300], 1] = np.nan
    lf.ols(X, Y, missing="drop", **options).save(tmp_path / "fit")
    fit = lf.load(tmp_path / "fit")
    assert fit.nobs.min() > 280
    for t in 0, 31, n_targets - 1:
        alone = lf.ols(X, Y[:, t], missing="drop", **options)
        assert_as_alone(fit, t, alone)
        close(fit.predict(X)[:, t], alone.predict(X))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("n_targets", [9, 64])
def test_an_outlier_in_a_targets_gap_costs_it_no_digits(n_targets):
    X, Y = gappy(60, 3, n_targets, 0.1)
    X = np.c_[X[:, 0], X[:, 0] + 1e-8 * X[:, 1], X[:, 2]] + 100
    X[5], Y[5, :3] = [1e13, -1e14, 1e15], np.nan
    fit = quiet(lf.ols, X, Y, missing="drop")
    for t in range(3):
        rows = ~np.isnan(Y[:, t])
        truth = exact.fit(X[rows], Y[rows, t])
        assert_allclose(fit.params[:, t], truth.params, rtol=1e-9)
        assert_allclose(fit.bse[:, t], truth.bse, rtol=1e-9)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("n_rows", [21, 257, 700])
@pytest.mark.parametrize("weighted", [False, True])
def test_many_targets_keep_their_digits_beside_offsets_and_unequal_weights(n_rows, weighted):
    rng, (noise, Y) = np.random.default_rng(3), gappy(n_rows, 2, 67)
    x = 2**60 + rng.integers(0, 10**6, n_rows)  # more digits than float64 has
    Y = 1e-7 * Y + 1e6 + (x - 2**60)[:, None] / 1e6
    weights = 10 ** rng.uniform(-6, 6, n_rows) if weighted else None
    X = {"x": x, "z": noise[:, 0].astype(np.float32)}
    fit = lf.ols(X, np.asfortranarray(Y) if weighted else Y, weights=weights, missing="drop")
    for t in 0, 33, 66:
        rows = ~np.isnan(Y[:, t])
        own = weights[rows] if weighted else None
        truth = exact.fit([column[rows] for column in X.values()], Y[rows, t], own)
        names = "coef", "intercept", "bse", "ssr", "nobs"
        exact.assert_accurate(SimpleNamespace(**{n: getattr(fit, n)[..., t] for n in names}), truth)


@pytest.mark.parametrize("terms", [None, "a + b + a:b", "0 + a + np.log(b**2)"])
def test_many_patterns_take_no_fit_each(terms):
    X, Y = gappy(200, 12, 70)
    names, features = [f"y{t}" for t in range(70)], list("abcdefghijkl")
    data = pd.DataFrame(np.c_[X, Y], columns=features + names)

    def fit_of(y):
        given = (f"{' + '.join(y)} ~ {terms}",) if terms else (features, y)
        return lf.ols(*given, data=data, missing="drop")

    fit = pickle.loads(pickle.dumps(fit_of(names)))
    found = [fit.predict(data), fit.residuals(data=data), fit.score(data=data), fit.df_resid]
    assert len(fit._predictor.parts) < 35
    assert (fit._parts, "_fits" in vars(fit)) == ((), False)
    for t in 0, 40, 69:
        one = fit_of([names[t]])
        theirs = one.predict(data), one.residuals(data=data), one.score(data=data), one.df_resid
        for own, expected in zip(found, theirs, strict=True):
            close(own[..., t], np.squeeze(expected))
        close(fit.predict_interval(data)[0][:, t], one.predict_interval(data)[0].ravel())


def test_a_short_target_among_many_warns_of_its_own_range():
    x, (_, Y) = np.arange(100.0), gappy(100, 1, 70)
    Y[20:, 5] = np.nan
    with pytest.warns(lf.ExtrapolationWarning, match=r"target 'y5'.* to 1\d\)$"):
        lf.ols(x, Y, missing="drop").predict(x)


def test_gaps_only_in_rows_that_lack_a_feature_leave_the_fit_ordinary():
    X, Y = gappy(200, 2, 70)
    X[:100], Y[100:] = np.nan, np.nan_to_num(Y[100:])
    assert type(lf.ols(X, Y, missing="drop")) is lf.OLSFit


def test_residuals_and_scores_beside_gaps_keep_the_digits_of_integers():
    rng = np.random.default_rng(4)
    x, gaps = np.arange(900) % 2, rng.random((900, 3)) < 0.1
    small = np.ma.MaskedArray(rng.integers(0, 9, (900, 3)) + 5 * x[:, None], gaps)
    large, weights = small + (2**60 + 2**31 - 5), rng.random(900)
    fit, plain = (lf.ols(x, y, missing="drop") for y in (large, small))
    residuals = (small - plain.predict(x)).filled(np.nan)
    close(fit.residuals(x, large), residuals)
    squares = np.ma.average((small - np.ma.average(small, 0, weights)) ** 2, 0, weights)
    errors = np.ma.average(np.ma.masked_invalid(residuals) ** 2, 0, weights)
    close(fit.score(x, large, weights=weights), 1 - errors / squares)


@pytest.mark.parametrize("n_targets", [5, 70])
def test_a_target_whose_squares_underflow_is_named(n_targets):
    X, Y = gappy(80, 2, n_targets)
    Y[:, 3] *= 1e-200
    with pytest.raises(lf.DataError, match=r"'y3'.*too small"):
        lf.ols(X, Y, missing="drop")


@pytest.mark.parametrize("n_targets", [5, 70])
@pytest.mark.parametrize(
    ("value", "message"), [(np.inf, "infinite value.*'y3', row 40"), (1e200, "'y3'.*too large")]
)
def test_a_bad_value_among_the_gaps_is_named(n_targets, value, message):
    X, Y = gappy(80, 2, n_targets)
    Y[40, 3] = value
    with pytest.raises(lf.DataError, match=message):
        lf.ols(X, Y, missing="drop")


@pytest.mark.parametrize(
    ("function", "width", "options"),
    [
        (lf.ridge, 9000, {"alpha": 2.0}),
        (lf.lasso, 300, {"alpha": 3.0}),
        (lf.ridge, 300, {"alpha": "cv", "alphas": 4}),
    ],
)
def test_wide_penalised_fits_keep_each_targets_rows(function, width, options):
    X, Y = gappy(40, width, 3, 0.1)
    Y[:, 0] = np.nan
    fit = pickle.loads(pickle.dumps(function(X, Y, missing="drop", **options)))
    assert np.isnan(fit.params[:, 0]).all()
    for t in 1, 2:
        alone = function(X, Y[:, t], missing="drop", **options)
        close(fit.params[:, t], alone.params)
        close(fit.residuals(X, Y)[:, t], alone.residuals(X, Y[:, t]))
        assert (fit.nobs[t], fit.n_dropped[t]) == (alone.nobs, alone.n_dropped)


def quiet(function, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.AliasedWarning)
        return function(*arguments, **options)


@pytest.mark.parametrize("n_targets", [6, 70])
def test_batches_with_and_without_gaps_add_up_on_any_threads(n_targets):
    X, Y = gappy(9000, 2, n_targets)
    Y[3000:6000] = np.nan_to_num(Y[3000:6000])
    one, two = (lf.ols(X, Y, missing="drop", n_threads=n) for n in (1, 2))
    assert_array_equal(one.params, two.params)
    for cuts in [3000, 6000], [4000]:
        pairs = zip(np.split(X, cuts), np.split(Y, cuts), strict=True)
        close(lf.ols(pairs, missing="drop").to_frame(), one.to_frame())


def test_arrays_of_every_kind_are_read_twice_for_each_target():
    X, Y = gappy(200, 3, 4)
    masked = np.ma.MaskedArray(np.nan_to_num(Y * 100).astype(np.int16), np.isnan(Y))
    options = {"missing": "drop", "cluster": np.arange(200) % 25}
    for features, targets in (scipy.sparse.csr_array(X * (X > 0)), Y), (X, masked):
        fit = lf.ols(features, targets, **options)
        assert_as_alone(fit, 2, lf.ols(features, targets[:, 2], **options))
    roles = {"endog": X[:, 1] + X[:, 2], "instruments": X[:, 2], **options}
    assert_as_alone(lf.iv(X[:, 0], Y, **roles), 2, lf.iv(X[:, 0], Y[:, 2], **roles))


@pytest.mark.parametrize("n_targets", [5, 70])
def test_a_target_with_too_few_rows_is_nan_and_stops_no_other(n_targets):
    X, Y = gappy(80, 2, n_targets)
    Y[:, 0], Y[2:, 1] = np.nan, np.nan
    fit = pickle.loads(pickle.dumps(lf.ols(X, Y, missing="drop")))
    assert fit.nobs.tolist() == (~np.isnan(Y)).sum(axis=0).tolist()
    for values in fit.params, fit.pvalues, fit.rsquared, fit.aic, fit.predict(X), fit.score(X, Y):
        assert np.isnan(values[..., :2]).all()
        assert np.isfinite(values[..., 2:]).all()
    assert "too few" in repr(fit.summary())
    with pytest.raises(lf.DataError, match="too few rows"):
        plot.coefficients(fit, target=0)
    with pytest.raises(lf.DataError, match=r"fewer rows|no rows"):
        lf.ols(X[:2], Y[:2], missing="drop")


@pytest.mark.parametrize(
    "labels", [{"cluster": np.arange(80) // 10}, {"absorb": np.arange(80) % 10}]
)
def test_one_cluster_or_only_singletons_are_too_few_as_well(labels):
    X, Y = gappy(80, 2, 3)
    Y[10:, 0] = np.nan
    assert np.isnan(lf.ols(X, Y, missing="drop", **labels).bse[-1]).tolist() == [True, False, False]


@pytest.mark.parametrize("n_targets", [5, 70])
def test_a_column_that_is_constant_in_some_targets_rows_is_aliased_for_those(n_targets):
    X, Y = gappy(80, 2, n_targets)
    X[:40, 1], Y[40:, 2:4] = 1, np.nan
    with pytest.warns(lf.AliasedWarning, match="for the target 'y2'.*'x1'.*'y3'") as warned:
        fit = lf.ols(X, Y, missing="drop")
    assert len(warned) == 1
    assert fit.aliased[:4] == [[], [], ["x1"], ["x1"]]
    assert_as_alone(fit, 2, quiet(lf.ols, X, Y[:, 2], missing="drop"))
    with pytest.warns(lf.ExtrapolationWarning) as warned:
        fit.predict(X + 100)
    assert len(warned) == 1


LAYOUTS = {
    "C": lambda cube: cube,
    "Fortran": np.asfortranarray,
    "strided": lambda cube: np.repeat(cube, 2, axis=1)[:, ::2],
    "masked": np.ma.masked_invalid,
    "Dask": lambda cube: da.from_array(cube, chunks=(25, 1, 7)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("shape", "share"), [((2, 3), 0), ((2, 3), 0.1), ((2, 40), 0.1)])
def test_results_gain_the_axes_of_y(layout, shape, share):
    X, Y = gappy(60, 1, np.prod(shape), share)
    t, cube = X[:, 0], Y.reshape(60, *shape)
    fit = pickle.loads(pickle.dumps(lf.ols(t, LAYOUTS[layout](cube), missing="drop")))
    alone = lf.ols(t, cube[:, 1, 2], missing="drop")
    assert fit.params.shape == (2, *shape)
    for name in "params", "bse", "coef", "intercept", "nobs", "df_resid", "rsquared":
        close(getattr(fit, name)[..., 1, 2], getattr(alone, name))
    close(fit.predict(t)[:, 1, 2], alone.predict(t))
    close(fit.residuals(t, LAYOUTS[layout](cube))[:, 1, 2], alone.residuals(t, cube[:, 1, 2]))
    close(fit.score(t, cube), fit.rsquared)
    close(fit.to_frame().loc[f"y{shape[1] + 2}"], alone.to_frame())


def test_the_axes_of_y_reach_statistics_tests_and_diagnostics(tmp_path):
    X, Y = gappy(60, 2, 6)
    cube = Y.reshape(60, 2, 3)
    lf.accumulate(X[:30], cube[:30], missing="drop").update(X[30:], cube[30:]).save(tmp_path / "s")
    stats, fit = lf.load(tmp_path / "s"), lf.ols(X, cube, missing="drop", diagnostics=True)
    close(stats.mean_y, np.nanmean(cube, axis=0))
    close(stats.ridge(0).params, fit.params)
    for result in fit.t_test("x0 = 1"), fit.wald_test("x0 = 1"), fit.diagnostics:
        first = dataclasses.astuple(pickle.loads(pickle.dumps(result)))[0]
        assert first.shape[-2:] == (2, 3)
    with pytest.raises(lf.DataError, match=r"shape \(2, 3\), but got \(3, 2\)"):
        stats.update(X, Y.reshape(60, 3, 2))
    with pytest.raises(lf.DataError, match="1-D or 2-D"):
        lf.ols_by(X, cube, by=np.arange(60) % 2)


def drawn(function, *arguments, **options):
    ax = function(*arguments, ax=matplotlib.figure.Figure().subplots(), **options)
    parts = [line.get_xydata() for line in ax.lines] + [own.get_offsets() for own in ax.collections]
    return np.concatenate(parts)


def test_plots_show_each_targets_own_rows():
    X, Y = gappy(50, 1, 3, 0.2)
    for function in plot.fit, plot.residuals, plot.qq:
        fit, alone = (lf.ols(X, y, missing="drop") for y in (Y, Y[:, 1]))
        close(drawn(function, fit, X, Y, target=1), drawn(function, alone, X, Y[:, 1]))
        fit, alone = fitted("levels"), fitted("levels", ["z"])
        close(drawn(function, fit, data=FRAME, target="z"), drawn(function, alone, data=FRAME))
    fit, alone = fitted("lasso, cv"), fitted("lasso, cv", ["z"])
    for function in plot.coefficients, plot.path, plot.cross_validation:
        close(drawn(function, fit, target="z"), drawn(function, alone))


def test_a_gap_in_a_row_of_weight_zero_counts_only_for_its_own_target():
    X, Y = np.split(np.random.default_rng(0).standard_normal((30, 4)), 2, axis=1)
    Y[3, 1] = np.nan
    fit = lf.ols(X, Y, weights=np.arange(30) != 3, missing="drop")
    assert (fit.nobs.tolist(), fit.n_dropped.tolist()) == ([29, 29], [0, 1])


@pytest.mark.parametrize("weighted", [False, True])
def test_the_residual_squares_of_many_targets_are_those_of_each_alone(weighted):
    rng = np.random.default_rng(0)
    x, weights = 1e9 + np.arange(60.0), rng.uniform(1, 2, 60) if weighted else None
    y = x[:, None] - 9e8 + rng.normal(size=(60, 8)) * np.geomspace(1e3, 1e-4, 8)
    y[rng.random(y.shape) < 0.1] = y[1:, 3] = np.nan
    fit = lf.ols(x, y.reshape(60, 2, 4), weights=weights, missing="drop")
    for name in "ssr", "rmse", "scale":
        found = getattr(fit, name).ravel()
        assert np.isnan(found[3])
        for t in 0, 1, 2, 4, 5, 6, 7:
            alone = lf.ols(x, y[:, t], weights=weights, missing="drop")
            assert found[t] == pytest.approx(getattr(alone, name), rel=1e-11)

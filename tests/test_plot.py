import subprocess
import sys
import tracemalloc
from itertools import pairwise

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection, QuadMesh
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import linreg_fast as lf
from catalogue import X, a, b, e, gaussian, i, y
from linreg_fast import plot

matplotlib.use("agg")
NOISY_Y = y + e
FIT = lf.ols(X, NOISY_Y)
ROW_PLOTS = [plot.fit, plot.residuals, plot.qq]


def new():
    return Figure().subplots()


def dots(ax):
    (found,) = [c for c in ax.collections if isinstance(c, PathCollection)]
    return np.asarray(found.get_offsets()).T


def labelled(ax, label):
    (found,) = [artist for artist in ax.get_children() if artist.get_label() == label]
    return found


def band(collection):
    """The x, lower and upper values of a filled band."""
    x, height = np.vstack([path.vertices for path in collection.get_paths()]).T
    at = np.unique(x)
    return at, *np.array([(height[x == v].min(), height[x == v].max()) for v in at]).T


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC3"}, {"cluster": i % 7}, {"fit_intercept": False}]
)
def test_one_feature_gets_its_line_stems_mean_and_band(options):
    fit = lf.ols(a, NOISY_Y, **options)
    ax = plot.fit(fit, a, NOISY_Y, new(), alpha=0.1)
    assert_array_equal(dots(ax), [a, NOISY_Y])
    x, line = labelled(ax, "fit").get_data()
    assert_allclose(line, fit.predict(x), atol=1e-12)
    stems = np.array(labelled(ax, "residual").get_segments())
    assert_allclose(stems[:, 1, 1] - stems[:, 0, 1], fit.residuals(a, NOISY_Y), atol=1e-12)
    assert_allclose(labelled(ax, "mean").get_xydata(), [[a.mean(), NOISY_Y.mean()]])
    x, *limits = band(labelled(ax, "90% confidence band"))
    assert_allclose(limits, fit.predict_interval(x, "confidence", 0.1), atol=1e-12)


@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
def test_several_features_give_observed_against_fitted(model):
    fit = model(X, NOISY_Y)
    assert_allclose(dots(plot.fit(fit, X, NOISY_Y, new())), [fit.predict(X), NOISY_Y])


def test_a_chosen_feature_is_drawn_with_the_others_at_their_means():
    ax = plot.fit(FIT, X, NOISY_Y, new(), feature="x1")
    assert_allclose(dots(ax), [b, NOISY_Y - FIT.coef[0] * (a - a.mean())])
    x, *limits = band(labelled(ax, "95% confidence band"))
    assert_allclose(limits, FIT.predict_interval(np.c_[np.full(len(x), a.mean()), x], "confidence"))


def test_residuals_are_weighted_and_leave_out_rows_that_do_not_count():
    data = {"a": np.where(i == 4, np.nan, a), "y": NOISY_Y, "w": i % 3}
    fit = lf.ols("a", "y", data=data, weights="w", missing="drop")
    used = (i % 3 > 0) & (i != 4)
    ax = plot.residuals(fit, data=data, ax=new())
    expected = np.array([fit.predict(data), fit.residuals(data=data) * np.sqrt(i % 3)])
    assert_allclose(dots(ax), expected[:, used])
    assert ax.get_ylabel() == "residual × √weight"


def test_the_local_mean_follows_a_missed_curve():
    x = np.linspace(-1, 1, 20_000)
    ax = plot.residuals(lf.ols(x, x + x**2), x, x + x**2, new())
    fitted, trend = labelled(ax, "local mean").get_data()
    assert_allclose(trend, (fitted - 1 / 3) ** 2 - 1 / 3, atol=0.01)


def test_qq_has_blom_positions_and_the_line_through_the_quartiles():
    ax, residuals = plot.qq(FIT, X, NOISY_Y, new()), FIT.residuals(X, NOISY_Y)
    assert_allclose(dots(ax), [stats.norm.ppf((i + 0.625) / 60.25), np.sort(residuals)])
    drawn = np.interp(stats.norm.ppf([0.25, 0.75]), *ax.lines[0].get_data())
    assert_allclose(drawn, np.quantile(residuals, [0.25, 0.75]))


def test_frequency_weights_give_the_quantiles_of_repeated_rows():
    counts = i % 4
    weighted = plot.qq(FIT, X, NOISY_Y, new(), weights=counts, weights_type="frequency")
    repeated = plot.qq(FIT, X.repeat(counts, axis=0), NOISY_Y.repeat(counts), new())
    assert_array_equal(dots(weighted), dots(repeated))


def test_qq_of_many_rows_is_accurate_out_to_the_extremes():
    features, target = gaussian(200_000, 2)
    fit = lf.ols(features, target)
    normal, drawn = dots(plot.qq(fit, features, target, new()))
    ranks = np.round(stats.norm.cdf(normal) * 200_000.25 + 0.375).astype(int)
    assert (ranks[0], ranks[-1]) == (1, 200_000)
    assert len(ranks) <= 1400
    assert_allclose(drawn, np.sort(fit.residuals(features, target))[ranks - 1], atol=1e-4)


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_many_rows_are_drawn_as_density_and_an_outlier_as_a_dot(unit):
    features, target = gaussian(200_000, 1)
    features[5], target[5] = 1, 50
    features, target = features * unit, target * unit
    ax = plot.fit(lf.ols(features, target), features, target, new())
    (mesh,) = [c for c in ax.collections if isinstance(c, QuadMesh)]
    assert 0.97 * 200_000 < mesh.get_array().sum() < 200_000
    assert_allclose(dots(ax)[:, dots(ax)[1].argmax()] / unit, [1, 50], rtol=0.02)
    assert ax.get_ylim()[1] > 50.5 * unit


@pytest.mark.parametrize("draw", ROW_PLOTS)
def test_a_stream_that_can_be_read_once_gives_the_same_picture(draw):
    features, target = gaussian(30_000, 1)
    data = {"x": np.sort(features[:, 0]), "y": target}
    fit = lf.ols("x", "y", data=data)
    cuts = pairwise([0, 0, 10, 7000, 7001, 30_000])
    stream = ({name: values[start:stop] for name, values in data.items()} for start, stop in cuts)
    whole = draw(fit, data=data, ax=new())
    assert_array_equal(dots(draw(fit, data=stream, ax=new())), dots(whole))


def test_the_legend_hides_no_row():
    ax = plot.fit(lf.ols(a, e), a, e, new())
    ax.figure.draw_without_rendering()
    assert (
        not ax.get_legend().get_window_extent().count_contains(ax.transData.transform(dots(ax).T))
    )


def test_limits_keep_the_rows_beyond_them_on_their_edges():
    ax = plot.fit(FIT, X, NOISY_Y, new(), feature=0, xlim=(2, 8))
    assert_array_equal(dots(ax)[0], a.clip(2, 8))
    ax = plot.residuals(FIT, X, NOISY_Y, new(), ylim=(-0.1, 0.2))
    assert_allclose(dots(ax)[1], FIT.residuals(X, NOISY_Y).clip(-0.1, 0.2))
    assert_allclose(ax.get_ylim(), (-0.1, 0.2), atol=0.05)


def test_memory_does_not_grow_with_the_rows():
    features, target = (np.broadcast_to(v, (4_000_000,)) for v in (1.0, 2.0))
    fit, ax = lf.ols(a, NOISY_Y), new()
    tracemalloc.start()
    try:
        plot.residuals(fit, features, target, ax, n_threads=2)
        assert tracemalloc.get_traced_memory()[1] < 24e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("draw", ROW_PLOTS)
def test_a_target_is_drawn_as_it_would_be_alone(draw):
    both = np.c_[e, NOISY_Y]
    fit = lf.ols(X, both)
    alone = dots(draw(FIT, X, NOISY_Y, new()))
    assert_allclose(dots(draw(fit, X, both, new(), target="y1")), alone)
    with pytest.raises(ValueError, match="pick one of 'y0', 'y1' with target="):
        draw(fit, X, both)


@pytest.mark.parametrize("draw", ROW_PLOTS)
@pytest.mark.parametrize(
    ("features", "target"),
    [([2, 6], [1, 9]), (X[:, :0], y), (np.arange(6000), np.full(6000, 0.1))],
    ids=["no spare rows", "no features", "constant target"],
)
def test_degenerate_fits_are_drawn(draw, features, target):
    ax = draw(lf.ols(features, target), features, target, new())
    ax.figure.draw_without_rendering()
    assert dots(ax).size
    assert np.isfinite(dots(ax)).all()


def test_coefficients_have_their_intervals():
    ax = plot.coefficients(FIT, ax=new(), alpha=0.2, standardize=True)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["x0", "x1"]
    assert_allclose(ax.lines[-1].get_xdata(), FIT.coef_standardized)
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert_allclose(limits, FIT.conf_int(0.2)[1:] * X.std(axis=0)[:, None])
    ax = plot.coefficients(FIT, ["x1", "Intercept"], new())
    assert_array_equal(ax.lines[-1].get_xdata(), FIT.params[[2, 0]])


def test_of_many_coefficients_the_largest_are_shown():
    fit = lf.ridge(*gaussian(200, 50))
    ax = plot.coefficients(fit, ax=new())
    largest = np.sort(np.argsort(-abs(fit.coef_standardized))[:30])
    assert_array_equal(ax.lines[-1].get_xdata(), fit.coef[largest])
    assert "30 of 50" in ax.get_xlabel()


def test_an_aliased_column_is_marked_and_gets_no_line():
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(np.c_[a, a], NOISY_Y)
    ax = plot.coefficients(fit, ax=new())
    assert ax.get_yticklabels()[1].get_text() == "x1 (aliased)"
    assert np.isnan(ax.lines[-1].get_xdata()[1])
    with pytest.raises(ValueError, match="'x1' is aliased"):
        plot.fit(fit, np.c_[a, a], NOISY_Y, feature=1)


@pytest.mark.parametrize("model", [lf.ridge, lf.lasso])
@pytest.mark.parametrize("alpha", ["cv", 0, 1e-9, 0.3, 1e9])
def test_the_path_passes_through_the_fit_at_the_marked_alpha(model, alpha):
    fit = model(X, np.c_[e, NOISY_Y], alpha=alpha, standardize=True)
    ax = plot.path(fit, new(), target=1)
    alphas, slopes = labelled(ax, "x0").get_data()
    (mark,) = [line for line in ax.lines if line.get_label().startswith("alpha")]
    assert mark.get_xdata()[0] == fit.alpha[1]
    assert ax.get_xlim()[0] < fit.alpha[1] < ax.get_xlim()[1]
    assert_allclose(slopes[alphas == fit.alpha[1]], [fit.coef_standardized[0, 1]], atol=1e-6)


def test_names_stay_text():
    names = ["_hidden", r"$\oops{$"]
    data = {names[0]: a, names[1]: b, "$y_$": NOISY_Y}
    fit = lf.lasso(names, "$y_$", data=data, alpha=0.1)
    drawn = [
        plot.path(fit, new()),
        plot.coefficients(fit, ax=new()),
        plot.fit(fit, data=data, feature=1, ax=new()),
        plot.residuals(fit, data=data, ax=new()),
    ]
    for ax in drawn:
        ax.figure.draw_without_rendering()  # raises on bad mathematics
    shown = [text.get_text().strip() for text in drawn[0].get_legend().get_texts()]
    assert shown[:2] == ["_hidden", r"\$\oops{\$"]


def test_a_new_figure_is_made_only_without_axes_and_settings_stay():
    before, ax = dict(matplotlib.rcParams), new()
    assert plot.qq(FIT, X, NOISY_Y, ax=ax) is ax
    assert not pyplot.get_fignums()
    ax = plot.qq(FIT, X, NOISY_Y)
    assert pyplot.get_fignums() == [ax.figure.number]
    pyplot.close(ax.figure)
    assert dict(matplotlib.rcParams) == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.fit(X, y), TypeError, "must be a fit"),
        (lambda: plot.fit(FIT), TypeError, "a fit holds no rows"),
        (lambda: plot.fit(FIT, X, y, feature="z"), lf.DataError, "no such feature"),
        (lambda: plot.fit(FIT, X, y, ylim=(1, 0)), ValueError, "ylim must be"),
        (lambda: plot.fit(FIT, X, y, color="red"), TypeError, "unexpected keyword"),
        (lambda: plot.qq(FIT, X, np.where(i == 9, np.nan, y)), lf.DataError, "'y', row 9"),
        (lambda: plot.qq(FIT, X, y, weights=-i), lf.DataError, "negative weight"),
        (lambda: plot.qq(FIT, X[:0], y[:0]), lf.DataError, "no rows"),
        (lambda: plot.coefficients(FIT, "z"), ValueError, "must be among"),
        (lambda: plot.event_study(FIT), ValueError, "needs a term such as"),
        (lambda: plot.cross_validation(lf.ridge(X, y)), TypeError, 'alpha="cv"'),
        (lambda: plot.path(FIT), TypeError, "ridge, lasso or elastic-net"),
        (lambda: plot.rolling(lf.rolling_ols(X, y, window=99)), ValueError, "no window has"),
        (lambda: plot.rolling(FIT), TypeError, "result of rolling_ols"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not pyplot.get_fignums()


def test_matplotlib_is_imported_on_first_use():
    code = "import sys, linreg_fast.plot; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_without_matplotlib_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        plot.coefficients(FIT)


def test_absorbed_fits_get_coefficients():
    fit = lf.ols(X, NOISY_Y, absorb=i % 4)
    ax = plot.coefficients(fit, ax=new(), standardize=True)
    assert_allclose(ax.lines[-1].get_xdata(), fit.coef_standardized)


@pytest.mark.parametrize("draw", ROW_PLOTS)
@pytest.mark.parametrize("effects", [["g"], ["g", "h"]])
def test_absorbed_fits_are_drawn_as_with_dummies_but_without_singletons(draw, effects):
    data = {"a": a, "b": b, "y": NOISY_Y, "g": np.where(i == 0, 9, i % 4), "h": i % 7}
    rest = {name: values[1:] for name, values in data.items()}
    fit = lf.ols(f"y ~ a + np.exp(a / 9) + b | {' + '.join(effects)}", data=data)
    dummies = lf.ols(f"y ~ a + np.exp(a / 9) + b + C({') + C('.join(effects)})", data=rest)
    for options in [{}, {"feature": "a"}, {"feature": "b"}] if draw is plot.fit else [{}]:
        expected = dots(draw(dummies, data=rest, ax=new(), **options))
        assert_allclose(dots(draw(fit, data=data, ax=new(), **options)), expected, atol=1e-9)


def test_the_band_of_an_absorbed_fit_is_that_of_its_slope():
    fit = lf.ols(a, NOISY_Y, absorb=i % 4, cov_type="HC1")
    ax = plot.fit(fit, a, NOISY_Y, new(), absorb=i % 4)
    x, lower, upper = band(labelled(ax, "95% confidence band, given the mean"))
    assert_allclose(upper - lower, abs(x - a.mean()) * np.ptp(fit.conf_int()), atol=1e-12)
    with pytest.raises(TypeError, match="pass absorb="):
        plot.qq(fit, a, NOISY_Y)


CURVED = {"x": a + 20, "z": b, "flag": i % 2 == 0, "g": np.array([*"pqr"])[i % 3], "y": NOISY_Y}


@pytest.mark.parametrize(
    "terms",
    ["x + I(x ** 2)", "poly(x, 3)", "bs(x, df=5)", "np.log(x)", "x * I(x > 25)", "center(x)"],
)
def test_a_model_of_one_column_is_drawn_as_its_curve(terms):
    fit = lf.ols(f"y ~ {terms}", data=CURVED, cov_type="HC1")
    ax = plot.fit(fit, data=iter([CURVED]), ax=new())
    assert_array_equal(dots(ax), [CURVED["x"], NOISY_Y])
    x, line = labelled(ax, "fit").get_data()
    assert_allclose(line, fit.predict({"x": x}))
    x, *limits = band(labelled(ax, "95% confidence band"))
    assert_allclose(limits, fit.predict_interval({"x": x}, "confidence"))
    assert ax.get_xlabel() == "x"


@pytest.mark.parametrize("model", [lf.ols, lf.ridge])
@pytest.mark.parametrize(
    "terms", ["poly(x, 2) + z + g", "np.log(x) * z", "x * g + flag", "g / x", "z + I(z / x)"]
)
def test_a_curve_is_the_mean_prediction_as_its_column_moves(model, terms):
    fit = model(f"y ~ {terms}", data=CURVED)
    ax = plot.fit(fit, data=CURVED, feature="x", ax=new())

    def mean_prediction(x):
        return fit.predict({**CURVED, "x": np.full(len(i), x)}).mean()

    x, line = labelled(ax, "fit").get_xydata()[::100].T
    assert_allclose(line, list(map(mean_prediction, x)))
    heights = list(map(mean_prediction, CURVED["x"]))
    assert_allclose(dots(ax), [CURVED["x"], heights + fit.residuals(data=CURVED)])


def test_a_feature_of_a_formula_is_still_a_straight_line():
    fit = lf.ols("y ~ np.log(x)", data=CURVED)
    ax = plot.fit(fit, data=CURVED, feature="np.log(x)", ax=new())
    assert_allclose(dots(ax), [np.log(CURVED["x"]), NOISY_Y])


def test_a_curve_moves_a_time_past_a_date_and_leaves_text_alone():
    data = {**CURVED, "t": np.datetime64("2024-01-01") + i.astype("m8[D]")}
    fit = lf.ols("y ~ t + I(t >= '2024-02-01')", data=data)
    x, line = labelled(plot.fit(fit, data=data, ax=new()), "fit").get_data()
    x = x * 86400  # matplotlib's dates count days
    assert_allclose(line, fit.intercept + np.c_[x >= 1706745600, x] @ fit.coef)
    ax = plot.fit(lf.ols("y ~ I(g == 'p')", data=data), data=data, ax=new())
    assert_array_equal(dots(ax)[0], i % 3 == 0)


@pytest.mark.parametrize("terms", ["x + x:z", "x:g", "I(x * z)", "flag + I(x * flag)"])
def test_a_curve_is_refused_if_the_rest_of_a_term_has_no_mean(terms):
    with pytest.raises(ValueError, match="no term with a mean"):
        plot.fit(lf.ols(f"y ~ {terms}", data=CURVED), data=CURVED, feature="x")


def test_a_curve_of_many_rows_ends_at_their_extremes():
    x = np.geomspace(1e-6, 50, 9000)
    data = {"x": x, "y": np.log(x)}
    ax = plot.fit(lf.ols("y ~ np.log(x)", data=data), data=data, ax=new())
    assert_allclose(labelled(ax, "fit").get_xydata()[[0, -1]], np.c_[x, np.log(x)][[0, -1]])


def test_the_local_mean_reaches_a_thin_arm():
    x = np.append(np.linspace(0, 1, 300), [2, 3, 4])
    fit = lf.ols(x, x**2)
    fitted, trend = labelled(plot.residuals(fit, x, x**2, new()), "local mean").get_data()
    assert_allclose(fitted[[0, -1]], fit.predict(x)[[0, -1]])
    assert trend[-1] == pytest.approx(fit.residuals(x, x**2)[-1], rel=0.2)


def test_cross_validation_has_its_least_error_at_the_marked_alpha():
    fit = lf.lasso(X, np.c_[e, NOISY_Y], alpha="cv", folds=i % 5)
    ax, errors = plot.cross_validation(fit, new(), target=1), fit.mse_path[..., 1]
    alphas, mean = labelled(ax, "mean of 5 folds").get_data()
    assert_allclose([alphas, mean], [fit.alphas[:, 1], errors.mean(axis=1)])
    assert ax.lines[-1].get_xdata()[0] == alphas[mean.argmin()] == fit.alpha[1]
    _, lower, upper = band(labelled(ax, "± 1 standard error"))
    assert_allclose((upper - lower)[::-1] / 2, stats.sem(errors, axis=1))


EVENTS = {"t": i % 5 - 2, "treated": i // 5 % 2 == 0, "firm": i // 5, "a": a, "y": NOISY_Y}


@pytest.mark.parametrize("kind", [int, str])
def test_an_event_study_has_its_intervals_and_its_reference_at_zero(kind):
    data = {**EVENTS, "t": EVENTS["t"].astype(kind)}
    fit = lf.ols("y ~ a + i(t, treated, ref=-1) | firm + t", data=data, cluster="firm")
    ax = plot.event_study(fit, ax=new(), alpha=0.1)
    points, _, (bars,) = ax.containers[0]
    assert_allclose(points.get_xydata(), np.c_[[-2, 0, 1, 2], fit.params[1:]])
    assert_allclose(np.array(bars.get_segments())[:, :, 1], fit.conf_int(0.1)[1:])
    assert_array_equal(labelled(ax, "reference").get_xydata(), [[-1, 0]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("t", "effect on y, with 90% interval")


def test_an_event_study_leaves_out_what_is_aliased():
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols("y ~ i(t, treated) | firm + t", data=EVENTS)
    ax = plot.event_study(fit, ax=new())
    assert_array_equal(ax.containers[0][0].get_xdata(), [-2, -1, 0, 1])
    assert "reference" not in [line.get_label() for line in ax.lines]


def test_an_event_study_draws_the_chosen_term_against_dates_or_names():
    days = np.datetime64("2024-03-01") + (i % 4).astype("m8[D]")
    data = {**EVENTS, "day": days, "g": CURVED["g"]}
    fit = lf.ridge("y ~ i(day, a, ref='2024-03-02') + i(g, ref='q')", data=data)
    ax = plot.event_study(fit, "i(day,a,ref='2024-03-02')", new())
    assert_array_equal(ax.containers[0][0].get_xdata().astype("M8[D]"), data["day"][[0, 2, 3]])
    ax = plot.event_study(fit, "i(g, ref='q')", new())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["p", "q", "r"]
    with pytest.raises(ValueError, match="term= must be one of"):
        plot.event_study(fit)


def test_a_formula_fit_is_drawn_from_its_columns():
    data = {"a": a, "kind": np.array(["p", "q", "r"])[i % 3], "y": NOISY_Y}
    fit = lf.ols("y ~ a + C(kind)", data=data)
    some = {name: values[i % 3 == 2] for name, values in data.items()}
    assert_allclose(dots(plot.fit(fit, data=some, ax=new())), [some["a"], some["y"]])
    assert_allclose(dots(plot.residuals(fit, data=some, ax=new()))[0], fit.predict(some))


def test_rolling_draws_one_group_and_target_with_its_band():
    by = np.array(["p", "q"])[i % 2], i % 3
    result = lf.rolling_ols(X, np.c_[e, NOISY_Y], window=350.0, min_nobs=6, time=10.0 * i, by=by)
    ax, rows = plot.rolling(result, "x1", ("q", 0), "y1", new(), alpha=0.2), i % 6 == 3
    assert_array_equal(labelled(ax, "x1").get_data(), [10 * i[rows], result.params[rows, 2, 1]])
    assert_array_equal(band(ax.collections[0])[1:], result.conf_int(0.2)[rows, 2, :, 1][5:].T)
    for group, message in (None, "several groups"), ("q", "2 label"), (("z", 0), "no such group"):
        with pytest.raises(ValueError, match=message):
            plot.rolling(result, group=group, target=0)


def test_a_long_rolling_series_is_thinned_but_keeps_its_spikes_and_gaps():
    features, target = gaussian(200_000, 1)
    target[[777, 150_001]], target[50_000:60_000] = (900, -700), np.nan
    time = np.datetime64("2020-01-01T00:00") + np.arange(200_000).astype("m8[m]")
    result = lf.rolling_ols(features, target, window=10, time=time, missing="drop")
    slopes = result.params[:, 1]
    ax = plot.rolling(result, ax=new())
    x, drawn = labelled(ax, "x0").get_data()
    assert len(drawn) < 5000
    assert (np.nanmax(drawn), np.nanmin(drawn)) == (np.nanmax(slopes), np.nanmin(slopes))
    assert_array_equal(drawn, slopes[np.searchsorted(time, x)])
    assert band(ax.collections[0])[2].max() >= result.conf_int()[np.nanargmax(slopes), 1, 1]
    assert np.isnan(drawn).mean() == pytest.approx(0.05, abs=0.002)


@pytest.mark.parametrize("dtype", ["f8", "M8[s]", "m8[ms]", "masked"])
def test_rolling_leaves_out_rows_that_have_no_time(dtype):
    features, target = gaussian(8000, 1)
    absent = np.isin(np.arange(8000), [0, 50, 7999])
    time = np.ma.MaskedArray(np.arange(8000), absent)
    if dtype != "masked":
        time = np.where(
            absent, np.array("NaN" if dtype == "f8" else "NaT", dtype), time.data.astype(dtype)
        )

    def drawn(rows):
        options = {"window": None, "time": time[rows], "missing": "drop"}
        result = lf.rolling_ols(features[rows], target[rows], **options)
        return labelled(plot.rolling(result, ax=new()), "x0").get_xydata()

    assert_allclose(drawn(slice(None)), drawn(~absent))


def test_constant_fitted_values_of_many_rows_get_an_axis_of_ordinary_width():
    features, target = gaussian(6000, 2)
    fit = lf.lasso(features, target + 5, alpha=100)
    ax = plot.residuals(fit, features, target + 5, ax=new())
    assert np.ptp(ax.get_xlim()) > 0.01
    assert_allclose(dots(ax)[0], fit.intercept)


def test_the_colour_bar_stays_by_its_axes_above_a_wide_legend():
    features, target = gaussian(6000, 2)
    fit, figure = lf.ridge(features, target), Figure(layout="constrained")
    above, below = figure.subplots(2)
    plot.residuals(fit, features, target, ax=above)
    plot.path(fit, ax=below)
    figure.draw_without_rendering()
    assert 0 < above.collections[-1].colorbar.ax.bbox.x0 - above.bbox.x1 < 0.05 * above.bbox.width


def test_rows_are_ticked_at_whole_numbers():
    ax = plot.rolling(lf.rolling_ols(a[:5], NOISY_Y[:5], window=4), ax=new())
    assert_array_equal(ax.get_xticks() % 1, 0)


def test_a_term_of_several_columns_is_refused_by_name():
    data = {"y": NOISY_Y, "g": i % 3}
    with pytest.raises(ValueError, match=r"'C\(g\)' has several columns"):
        plot.fit(lf.ols("y ~ C(g)", data=data), data=data, feature="C(g)")


def test_an_event_study_whose_reference_has_no_treated_rows_is_refused():
    firm, year = np.divmod(np.arange(60), 6)
    rows = {"firm": firm, "year": year, "treated": firm < 4, "y": np.sin(np.arange(60))}
    rows = {name: column[(firm >= 4) | (year != 2)] for name, column in rows.items()}
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols("y ~ i(year, treated, ref=2) | firm + year", data=rows)
    with pytest.raises(ValueError, match="not measured against its reference"):
        plot.event_study(fit)

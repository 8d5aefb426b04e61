"""Every statistic against statsmodels, and against exact arithmetic where statsmodels fails."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson, jarque_bera

import exact
import linreg_fast as lf
from catalogue import STUDY, STUDY_FEATURES, X, a, conditioned, e, gaussian, i, repeat, y
from tuning import SMALL_TASKS, tune

STATISTICS = """params bse tvalues pvalues df_resid df_model scale ssr centered_tss rsquared
    rsquared_adj fvalue f_pvalue llf aic bic nobs condition_number""".split()  # noqa: SIM905
COV_TYPES = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "one-way", "two-way"]


@pytest.fixture
def small_pieces(monkeypatch):
    """Many batches of many pieces, so that every border is crossed."""
    tune(monkeypatch, **SMALL_TASKS, BATCH_VALUES=4000)


def sample(n=1500, p=5):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((n, p)) + rng.standard_normal((n, 1)) + 2
    clusters = rng.integers(0, 40, n), rng.integers(0, 25, n) * 1000 - 7
    noise = rng.standard_t(8, n) * (1 + abs(features[:, 0]) / 9) + clusters[0] % 3
    return features, 1 + features @ np.linspace(0, 0.1, p) + noise, rng.uniform(0.2, 3, n), clusters


def options_for(cov_type, clusters):
    """Our keywords, and statsmodels'."""
    if not cov_type.endswith("way"):
        return {"cov_type": cov_type}, {"cov_type": cov_type, "use_t": True}
    chosen = clusters[0] if cov_type == "one-way" else clusters
    groups = {"groups": np.transpose(chosen)}
    # By default, a joint test of five slopes is corrected for the 25 clusters of the second way.
    kind = "CRV1" if cov_type == "two-way" else None
    return {"cluster": chosen, "cov_type": kind}, {
        "cov_type": "cluster",
        "cov_kwds": groups,
        "use_t": True,
    }


@pytest.mark.usefixtures("kernel", "small_pieces")
@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("constant", ["intercept", "own", "none"])
def test_every_statistic_agrees_with_statsmodels(cov_type, weighted, constant):
    features, target, weights, clusters = sample()
    design = features if constant == "none" else sm.add_constant(features)
    given = design if constant == "own" else features
    ours, theirs = options_for(cov_type, clusters)
    ours.update(weights=weights if weighted else None, fit_intercept=constant == "intercept")
    fit = lf.ols(given, target, **ours)
    peer = sm.WLS(target, design, weights if weighted else 1.0).fit(**theirs)
    for name in STATISTICS:
        assert_allclose(getattr(fit, name), getattr(peer, name), rtol=1e-8, err_msg=name)
    assert_allclose(fit.conf_int(0.1), peer.conf_int(0.1), rtol=1e-9)
    assert_allclose(fit.cov_params(), peer.cov_params(), rtol=1e-9, atol=1e-15)

    restrictions = np.eye(design.shape[1])[-2:] - 2 * np.eye(design.shape[1])[1], [0.1, 0]
    test, expected = fit.wald_test(restrictions), peer.f_test(restrictions)
    assert_allclose([test.statistic, test.pvalue], [expected.fvalue, expected.pvalue], rtol=1e-8)
    assert (test.df_num, test.df_denom) == (expected.df_num, expected.df_denom)

    new = peer.get_prediction(design[:300], weights=weights[:300])
    if cov_type.endswith("way"):  # statsmodels' intervals ignore the clusters' degrees of freedom
        new.dist_args = (peer.df_resid_inference,)
    for kind in "confidence", "prediction":
        limits = fit.predict_interval(given[:300], kind, 0.2, weights=weights[:300])
        assert_allclose(np.transpose(limits), new.conf_int(kind == "prediction", 0.2), atol=1e-10)


@pytest.mark.usefixtures("kernel", "small_pieces")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("constant", ["intercept", "own", "none"])
def test_diagnostics_agree_with_statsmodels_across_borders_and_gaps(weighted, constant):
    features, target, weights, _ = sample()
    weights = weights if weighted else np.ones(len(target))
    target[[0, 255, 256, 1499]] = target[600:1100] = np.nan
    kept = np.flatnonzero(~np.isnan(target))
    full = sm.add_constant(features)
    design = features if constant == "none" else full
    found = lf.ols(
        full if constant == "own" else features,
        target,
        weights=weights,
        fit_intercept=constant == "intercept",
        missing="drop",
        diagnostics=True,
    ).diagnostics
    root = np.sqrt(weights[kept])
    peer = sm.OLS(target[kept] * root, design[kept] * root[:, None]).fit()
    assert found.durbin_watson == pytest.approx(durbin_watson(peer.resid), rel=1e-12)
    normality = found.jarque_bera, found.jarque_bera_pvalue, found.skew, found["kurtosis"]
    assert_allclose(normality, jarque_bera(peer.resid), rtol=1e-9)
    pagan = het_breuschpagan(peer.resid, full[kept])[:2]
    assert_allclose([found.breusch_pagan, found.breusch_pagan_pvalue], pagan, rtol=1e-9)
    cooks = peer.get_influence().cooks_distance[0]
    top = np.argsort(-cooks)[:5]
    assert found.influential_rows == kept[top].tolist()
    assert_allclose(found.cooks_distance, cooks[top], rtol=1e-10)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_frequency_weights_give_what_repeated_rows_give(cov_type):
    features, target, _, clusters = sample(300)
    counts = np.arange(300) % 4
    rows = np.arange(300).repeat(counts)
    options = options_for(cov_type, clusters)[0]
    fit = lf.ols(
        features, target, weights=counts, weights_type="frequency", diagnostics=True, **options
    )
    options = options_for(cov_type, tuple(c[rows] for c in clusters))[0]
    plain = lf.ols(features[rows], target[rows], diagnostics=True, **options)
    for name in STATISTICS:
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-10, err_msg=name)
    for name in "durbin_watson", "skew", "kurtosis", "breusch_pagan":
        assert fit.diagnostics[name] == pytest.approx(plain.diagnostics[name], rel=1e-10)
    assert fit.diagnostics.influential_rows[0] == rows[plain.diagnostics.influential_rows[0]]


def test_the_known_robust_errors_under_frequency_weights():
    fit = lf.ols(X, y + e, weights=1 + i % 3, weights_type="frequency", cov_type="HC1")
    assert_allclose(fit.bse, [0.0738477054, 0.0100703165, 0.0089798033], rtol=1e-8)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_rows_of_weight_zero_and_their_clusters_do_not_count(cov_type):
    features, target, weights, clusters = sample(400)
    kept = clusters[0] > 3
    fit = lf.ols(features, target, weights=weights * kept, **options_for(cov_type, clusters)[0])
    options = options_for(cov_type, tuple(c[kept] for c in clusters))[0]
    plain = lf.ols(features[kept], target[kept], weights=weights[kept], **options)
    assert_allclose([fit.bse, fit.pvalues], [plain.bse, plain.pvalues], rtol=1e-10)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("case", ["timestamps", "int64", "collinear", "nearly perfect", "units"])
@pytest.mark.parametrize("cov_type", ["HC0", "HC3", "cluster"])
def test_robust_errors_keep_their_digits(case, cov_type):
    features, target = {
        "timestamps": (np.c_[1.8e12 + 250 * i, a], y + e + 1e9),
        "int64": (np.c_[1_800_000_000_000_000_001 + 3 * i, 7 * i % 11], y + e),
        "collinear": (conditioned(np.random.default_rng(0), 60, 3, 1e6) + 10, y + e),
        "nearly perfect": (X, y + 2.0**-30 * e),
        "units": (X * [1e100, 1e-100], (y + e) * 1e-100),
    }[case]
    truth = exact.fit(features, target)
    design = np.c_[np.ones(60, int), exact.fractions(features)]
    residuals = exact.fractions(target) - design @ truth.exact_params
    pull = design @ truth.inverse
    if cov_type == "HC3":
        residuals = residuals / (1 - (pull * design).sum(axis=1))
    scores, factor = pull * residuals[:, None], 1
    if cov_type == "cluster":
        scores, factor = scores.reshape(10, 6, -1).sum(axis=0), 6 / 5 * 59 / (60 - len(pull.T))
    expected = [
        float(abs(s).max()) * float(np.sum((s / abs(s).max()) ** 2)) ** 0.5 for s in scores.T
    ]
    fit = lf.ols(
        features, target, cov_type=cov_type, cluster=i % 6 if cov_type == "cluster" else None
    )
    assert_allclose(fit.bse, np.array(expected) * factor**0.5, rtol=1e-9)


@pytest.mark.usefixtures("kernel")
def test_the_second_pass_at_every_width_and_remainder():
    for p in *range(1, 14), 37:
        features, target = gaussian(250 + 7 * p, p)
        peer = sm.OLS(target, sm.add_constant(features)).fit(cov_type="HC3")
        assert_allclose(lf.ols(features, target, cov_type="HC3").bse, peer.bse, rtol=1e-11)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_the_second_pass_gives_the_same_bits_on_any_threads(cov_type):
    features, target, weights, clusters = sample(150_000)
    options = {**options_for(cov_type, clusters)[0], "weights": weights, "diagnostics": True}
    first, second = (lf.ols(features, target, n_threads=n, **options) for n in (1, 3))
    assert np.array_equal(first.bse, second.bse)
    assert dict(first.diagnostics) == dict(second.diagnostics)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_several_targets_and_an_aliased_column(cov_type):
    features, target, _, clusters = sample(300)
    targets = np.c_[target, np.sin(target)]
    options = {**options_for(cov_type, clusters)[0], "diagnostics": True}
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(np.c_[features, features[:, 0] + 0.1], targets, **options)
    alone = lf.ols(features, targets[:, 1], **options)
    assert_allclose(fit.conf_int()[:-1, :, 1], alone.conf_int())
    assert_allclose(fit.cov_params()[:-1, :-1, 1], alone.cov_params())
    assert np.isnan([*fit.cov_params()[-1, :, 0], *fit.pvalues[-1], fit.vif[-1]]).all()
    for name in "fvalue", "f_pvalue", "aic", "rsquared_adj":
        assert getattr(fit, name)[1] == pytest.approx(getattr(alone, name))
    assert fit.wald_test("x1 = x2").pvalue[1] == pytest.approx(alone.wald_test("x1 = x2").pvalue)
    assert fit.diagnostics.breusch_pagan[1] == pytest.approx(alone.diagnostics.breusch_pagan)
    assert fit.diagnostics.influential_rows[1] == alone.diagnostics.influential_rows
    with pytest.raises(ValueError, match="aliased 'x5'"):
        fit.wald_test("x5 = 0")


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("case", ["perfect", "constant", "no spare rows", "no features"])
def test_degenerate_fits_give_nan_and_no_warnings(cov_type, case):
    rows = slice(3) if case == "no spare rows" else slice(None)
    features = np.c_[a, a**2][rows, : 0 if case == "no features" else 2]
    target = {"perfect": a / 3, "constant": a * 0 + 0.1}.get(case, y + e)[rows]
    options = options_for(cov_type, (i[rows] % 7, i[rows] % 14))[0]
    fit = lf.ols(features, target, diagnostics=True, **options)
    values = {name: getattr(fit, name) for name in STATISTICS}
    fit.conf_int(), fit.cov_params(), fit.vif, fit.predict_interval(features)
    assert np.isnan(values["bse"]).all() == (case == "no spare rows")
    assert np.isnan(fit.diagnostics.durbin_watson) or case == "no features"


def test_a_row_that_is_fitted_exactly_does_not_spoil_hc3():
    fit = lf.ols(np.c_[X, i == 7], y + e, cov_type="HC3", diagnostics=True)
    assert_allclose(fit.bse[:3], lf.ols(X[i != 7], (y + e)[i != 7], cov_type="HC3").bse)
    assert 7 not in fit.diagnostics.influential_rows


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize(
    "spell",
    [
        lambda c: c.astype(str),
        lambda c: [f"firm {v}" for v in c],
        lambda c: c / 4,
        lambda c: c.astype("M8[D]"),
        lambda c: c.astype(">u2"),
        lambda c: c.astype(np.uint64) + 2**63,
        lambda c: c << 40,
    ],
)
def test_clusters_may_be_labelled_in_any_way(spell):
    features, target, _, (first, second) = sample()
    for given, plain in (spell(first), first), ((spell(first), second), np.c_[first, second]):
        fit = lf.ols(features, target, cluster=given)
        assert_allclose(fit.bse, lf.ols(features, target, cluster=plain).bse, rtol=1e-13)
    assert fit.n_clusters == (40, 25)


@pytest.mark.parametrize("gap", [None, np.nan, np.ma.masked])
def test_a_row_without_a_cluster_is_missing(gap):
    labels = np.ma.array(i % 6, dtype=object if gap is None else float)
    labels[17] = gap
    data = {"a": a, "y": y + e, "firm": labels if gap is np.ma.masked else labels.data}
    with pytest.raises(lf.DataError, match=r"missing value.*cluster, row 17"):
        lf.ols("a", "y", data=data, cluster="firm")
    fit = lf.ols("a", "y", data=data, cluster="firm", missing="drop")
    assert (fit.nobs, fit.n_dropped) == (59, 1)
    assert_allclose(fit.bse, lf.ols(a[i != 17], (y + e)[i != 17], cluster=i[i != 17] % 6).bse)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be one of"),
        ({"cov_type": "cluster"}, "pass cluster="),
        ({"cov_type": "HC1", "cluster": i}, "leave out cov_type='HC1'"),
        ({"cluster": (i, i, i)}, "one or two columns"),
        ({"cluster": i * 0}, "at least two clusters"),
        ({"cluster": i[:5]}, "X has 60 rows, but cluster has 5"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lf.ols(X, y + e, **options)


def test_with_fewer_clusters_than_slopes_there_is_no_f_test():
    fit = lf.ols(*gaussian(60, 4), cluster=i % 3)
    assert np.isnan(fit.fvalue)
    assert np.isfinite(fit.bse).all()


def test_variance_inflation_factors():
    features, target, *_ = sample()
    expected = [variance_inflation_factor(sm.add_constant(features), j) for j in range(1, 6)]
    assert_allclose(lf.ols(features + 1e6, target).vif, expected, rtol=1e-9)


def test_restrictions_as_text():
    data = {"a": a, "a b": X[:, 1], "C(g)[T.1, 2]": i % 2, "y": y + e}
    fit = lf.ols(list(data)[:3], "y", data=data)
    for text, pair in {
        "a = 2": ([0, 1, 0, 0], 2),
        "a b": ([0, 0, 1, 0], 0),
        "a/2 + 1e-1 = -a b": ([0, 0.5, 1, 0], -0.1),
        "2*(a - C(g)[T.1, 2]) == 4, Intercept = 3": ([[0, 2, 0, -2], [1, 0, 0, 0]], [4, 3]),
        "a = a b = 0": ([[0, 1, 0, 0], [0, 0, 1, 0]], 0),
    }.items():
        assert fit.wald_test(text).statistic == pytest.approx(fit.wald_test(pair).statistic)
    assert fit.wald_test("a b").pvalue == pytest.approx(fit.pvalues[2])
    for text, message in {
        "c = 0": "no parameter 'c'",
        "a * a = 1": "not linear",
        "__import__('os')": "not linear",
        "a = ": "cannot read",
        "a = 0, 2*a = 0": "follows from the others",
        "1 = 1": "names no parameter",
    }.items():
        with pytest.raises(ValueError, match=message):
            fit.wald_test(text)


def test_nested_models():
    features, target, *_ = sample()
    larger, smaller = lf.ols(features, target), lf.ols(features[:, [4, 2]], target)
    peers = [sm.OLS(target, sm.add_constant(f)).fit() for f in (features, features[:, [4, 2]])]
    test = larger.compare(smaller)
    assert_allclose([test.statistic, test.pvalue, test.df_num], peers[0].compare_f_test(peers[1]))
    robust = lf.ols(features, target, cov_type="HC1")
    assert robust.compare(smaller) == robust.wald_test("x0, x1, x3")
    for other, message in [
        (larger, "takes the smaller model"),
        (lf.ols(features[:, 0] ** 2, target), "not nested"),
        (lf.ols(features[::-1, 0], target), "not nested"),
        (lf.ols(features[1:, 0], target[1:]), "same rows"),
        (lf.ols(features[:, 0], 2 * target), "same y"),
        (lf.ols(features[:, 0], target, weights=np.full(len(target), 2)), "same y and weights"),
    ]:
        with pytest.raises(ValueError, match=message):
            larger.compare(other)


def test_the_worked_examples():
    fit = lf.ols(STUDY_FEATURES, "marks", data=STUDY)
    assert fit.rsquared_adj == pytest.approx(0.9985602, abs=5e-8)
    fit = lf.ols([8, 10, 12, 14, 16], [70, 85, 92, 110, 118])
    assert fit.centered_tss == 1488
    with pytest.warns(lf.ExtrapolationWarning, match=r"1 of 1 row.*'x0' \(fitted on 8 to 16\)"):
        fit.predict([0])
    with pytest.warns(lf.ExtrapolationWarning):
        assert lf.ols([2, 4, 6, 8, 10], [40, 50, 65, 70, 85]).predict([30]) == [194]


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("method", ["predict", "predict_interval"])
def test_extrapolation_warns_once_if_over_a_twentieth_of_the_rows_are_far_out(method):
    predict = getattr(lf.ols(X + 100, y + e), method)
    new = repeat(np.array([[95.01, 117.99]]), 100_000)
    new[:5000] = 200
    predict(new)
    new[-1, 1] = 93.9
    with pytest.warns(lf.ExtrapolationWarning, match="5,001 of 100,000.*'x1'.*'x0'") as caught:
        predict(new)
    assert [warning.filename for warning in caught] == [__file__]


def test_other_rows_in_the_second_pass_are_noticed_even_if_as_many():
    class Resampled:
        seed = 0

        def __iter__(self):
            self.seed += 1
            yield gaussian(100, 2, self.seed)

    with pytest.raises(lf.DataError, match="the data changed"):
        lf.ols(Resampled(), cov_type="HC1")


@pytest.mark.usefixtures("kernel", "small_pieces")
@pytest.mark.parametrize("weights_type", ["analytic", "frequency"])
@pytest.mark.parametrize("absorbed", [False, True])
def test_pairs_of_one_row_give_what_their_sums_would(weights_type, absorbed, monkeypatch):
    features, target, _, (first, second) = sample()
    row = np.arange(len(target))
    options = {"weights": row % 4, "weights_type": weights_type, "missing": "drop"}
    options |= {"cluster": (np.where(row == 9, np.nan, first), second)}
    options |= {"absorb": first if absorbed else None}
    summed = lf.ols(features, np.c_[target, target**2], **options)
    monkeypatch.setattr("linreg_fast._standard_errors.clustered.FEW_PAIR_VALUES", 0)
    by_row = lf.ols(features, np.c_[target, target**2], **options)
    assert_allclose(by_row.cov_params(), summed.cov_params(), rtol=1e-10)

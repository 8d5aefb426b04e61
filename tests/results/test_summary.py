import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import NOISY, NOISY_BSE, STUDY, STUDY_FEATURES, X, a, b, e, gaussian, i, y


def words(fit, **options):
    return " ".join(str(fit.summary(**options)).split())


def figures(fit, name, **options):
    (line,) = re.findall(rf"^{name}  .*", str(fit.summary(**options)), re.MULTILINE)
    return [float(cell.lstrip("<")) for cell in line.split()[1:]]


def fact(fit, label):
    return float(re.search(rf"(?:^|  ){label}  +(\S+)", str(fit.summary()), re.M)[1])


def test_the_worked_example():
    fit = lf.ols("hours", "marks", data={name: values[:5] for name, values in STUDY.items()})
    assert "marks = 29 + 5.5·hours" in words(fit)
    assert (fact(fit, "Observations"), fact(fit, "R²"), fact(fit, "RMSE")) == (5, 0.98374, 2)
    assert "diagnostics=True" in words(fit)
    assert repr(fit.summary()) == str(pickle.loads(pickle.dumps(fit.summary())))


def test_the_figures_are_those_of_statsmodels():
    fit = lf.ols(STUDY_FEATURES, "marks", data=STUDY, diagnostics=True)
    design = sm.add_constant(np.column_stack([STUDY[name] for name in STUDY_FEATURES]))
    peer = sm.OLS(STUDY["marks"], design).fit()
    table = np.column_stack([peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int(0.1)])
    assert_allclose([figures(fit, name, alpha=0.1) for name in fit.names], table, rtol=5e-3)
    assert "[5% 95%]" in words(fit, alpha=0.1)
    expected = {
        "Adjusted R²": peer.rsquared_adj,
        "Residual std err": peer.scale**0.5,
        "F": peer.fvalue,
        "Log-likelihood": peer.llf,
        "AIC": peer.aic,
        "BIC": peer.bic,
        "Condition number": peer.condition_number,
        "Durbin-Watson": sm.stats.durbin_watson(peer.resid),
        "Jarque-Bera": sm.stats.jarque_bera(peer.resid)[0],
    }
    assert {label: fact(fit, label) for label in expected} == pytest.approx(expected, rel=5e-3)
    assert "diagnostics=True" not in words(fit)


@pytest.mark.parametrize("unit", [1e-100, 1e-7, 1e9, 1e100])
def test_figures_keep_their_digits_at_any_size(unit):
    fit = lf.ols(X, (y + e) * unit)
    assert_allclose(figures(fit, "x0")[:2], [NOISY[1] * unit, NOISY_BSE[1] * unit], rtol=5e-4)
    assert max(map(len, str(fit.summary()).splitlines())) <= 100


def test_a_narrow_interval_gets_the_digits_that_show_it():
    fit = lf.ols(X, y + 1e-5 * e)
    value, *_, lower, upper = figures(fit, "x0")
    assert lower < value < upper
    assert fact(fit, "R²") <= 1


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "Standard errors classical"),
        ({"cov_type": "HC3"}, "robust (HC3)"),
        ({"cluster": i % 6}, "clustered (6 clusters)"),
        ({"cluster": (i % 6, i % 7)}, "clustered (6 and 7 clusters)"),
        ({"weights": 1 + i % 3, "weights_type": "frequency"}, "Weights frequency"),
        ({"fit_intercept": False}, "R² (uncentred)"),
    ],
)
def test_it_says_what_kind_of_fit_it_is(options, said):
    assert said in words(lf.ols(X, y + e, **options))


def test_a_column_of_ones_counts_as_a_constant():
    assert "uncentred" not in words(lf.ols(np.c_[np.ones(60), X], y + e, fit_intercept=False))


def test_ordinary_data_gets_no_notes():
    assert "*" not in words(lf.ols(*gaussian(1000, 3), diagnostics=True))


def test_notes_name_aliased_and_collinear_columns():
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(np.c_[a, b, a + 0.1, b + e[::-1] / 10], y + e)
    assert "x2 0 aliased" in words(fit)
    assert "left out: x2." in words(fit)
    assert set(re.findall(r"x\d", words(fit).partition("Nearly collinear")[2])) == {"x1", "x3"}


def test_notes_name_dropped_and_influential_rows():
    features, target = X.copy(), y + e
    features[40, 0], target[3] = 60, np.nan
    text = words(lf.ols(features, target, missing="drop", diagnostics=True))
    assert "missing value: 1 row." in text
    assert re.search(r"Cook's distance: 40 \([\d.]+\)\. ", text)


def test_uneven_variance_is_noted_unless_the_errors_allow_for_it():
    features, noise = gaussian(500, 1)[0], gaussian(500, 1, seed=1)[0]
    target = (noise * np.exp(features / 2))[:, 0]
    assert 'cov_type="HC1"' in words(lf.ols(features, target, diagnostics=True))
    assert "cov_type" not in words(lf.ols(features, target, diagnostics=True, cov_type="HC3"))


@pytest.mark.parametrize("diagnostics", [False, True])
@pytest.mark.parametrize(
    ("features", "target", "said"),
    [
        ([2, 6], [1, 9], "errors cannot be estimated"),
        (X, np.full(60, 0.1), "target is constant"),
        (X, y / 3, "exact to within rounding"),
        (X[:, :0], y, f"y = {y.mean():.6g} "),
    ],
)
def test_degenerate_fits_are_explained(features, target, said, diagnostics):
    text = words(lf.ols(features, target, diagnostics=diagnostics))
    assert said in text
    assert "Influential" not in text


def test_each_target_gets_what_it_would_alone():
    targets = np.column_stack([y + k * e for k in range(1, 13)])
    fit = lf.ols(X, targets, diagnostics=True)
    assert re.findall(r"Target (\w+)", words(fit)) == [f"y{t}" for t in range(10)]
    assert "first 10 of 12 targets" in words(fit)
    alone = words(lf.ols(X, targets[:, 11], diagnostics=True)).partition("y = ")[2]
    assert words(fit, target="y11").partition("y11 = ")[2] == alone
    assert words(fit, target=11) == words(fit, target="y11")
    with pytest.raises(ValueError, match="no such target: 12"):
        fit.summary(target=12)


def test_an_absorbed_fit_counts_its_levels_and_singletons():
    fit = lf.ols(X, y + e, absorb=np.where(i < 2, i + 9, i % 4))
    text = words(fit)
    assert "4 absorbed levels" in text
    assert "·x1 + absorbed effect" in text
    assert "only row of an absorbed level: 2 rows" in text
    assert "uncentred" not in text
    assert fact(fit, "Within R²") == pytest.approx(fit.rsquared_within, 1e-5)


def test_a_penalised_fit_shows_its_penalty_and_no_errors():
    fit = lf.lasso(STUDY_FEATURES, "marks", data=STUDY, alpha=1, standardize=True)
    assert figures(fit, "attendance")[1] == 7.36789
    assert "Non-zero slopes 2 of 3" in words(fit)
    assert "·hours" not in words(fit)
    assert "std err" not in words(fit)


def test_cross_validation_is_reported():
    fit = lf.elastic_net(X, np.c_[y + e, e], alpha="cv", cv=3, alphas=[10, 1])
    assert "3 folds, 2 alphas" in words(fit)
    assert "y0: The best alpha is the smallest" in words(fit)
    pooled = fit.mse_path[1, :, 0] @ fit.fold_weights
    assert fact(fit, "Held-out RMSE") == pytest.approx(pooled**0.5, 1e-5)


def test_wide_fits_list_every_coefficient_that_is_not_zero():
    features, target = gaussian(400, 300)
    assert len(re.findall(r"^x\d+ ", str(lf.ols(features, target).summary()), re.M)) == 300
    sparse = lf.lasso(features, target, alpha=2)
    listed = re.findall(r"^x(\d+) ", str(sparse.summary()), re.M)
    assert list(map(int, listed)) == np.flatnonzero(sparse.coef).tolist()
    assert f"the {300 - len(listed)} slopes that are zero" in words(sparse)


def named(*names):
    features, target = gaussian(50, len(names))
    data = {**dict(zip(names, features.T, strict=True)), "<i>y": target}
    return lf.ols(list(names), "<i>y", data=data, diagnostics=True)


def test_html_has_the_words_of_the_text_and_names_stay_text():
    summary = named("<b>bold</b>", "a & 'b'", "$x$").summary()
    page = ElementTree.fromstring(summary._repr_html_())
    assert not {"b", "i"} & {element.tag for element in page.iter()}
    text = re.sub(r"^(=+|-+|\*)(?= |$)", "", str(summary), flags=re.M)
    assert " ".join(page.itertext()).split() == text.split()


def test_odd_names_leave_the_table_in_shape():
    twins = ["w" * 30 + middle + "w" * 30 for middle in "12"]
    text = str(named("two\nlines\x1b", "価格", "a" * 99 + "z", *twins).summary())
    assert "two\\nlines\\x1b " in text
    assert f"{'a' * 20}…{'a' * 18}z " in text
    assert all(f"\n{name} " in text for name in twins)
    rows = re.split(r"\n-+\n", text.replace("価格", "four"))[1].splitlines()
    assert len(rows) == 6
    assert len({row.index(".") for row in rows}) == 1


def test_the_text_can_be_printed_on_a_windows_console():
    text = str(lf.ols(*gaussian(50, 12), diagnostics=True).summary())
    assert text.encode("cp1252").decode("cp1252") == text


def test_clustered_tests_show_their_own_degrees_of_freedom():
    assert fact(lf.ols(X, y + e, cluster=i % 6), "Df of tests") == 5


def test_robust_errors_that_are_only_rounding_are_named():
    data = {"y": y + e, "a": a, "g": i % 3, "h": i % 7}
    note = "zero to within rounding, so their tests mean nothing: Intercept, C(g)[T.1]"
    assert note in words(lf.ols("y ~ C(g)", data=data, cluster="g", cov_type="CRV1"))
    assert "rounding" not in words(lf.ols("y ~ a + C(g)", data=data, cluster="h"))


def test_what_too_few_clusters_cannot_give_is_explained():
    rng = np.random.default_rng(0)
    features, target, rows = rng.normal(size=(60, 30)), rng.normal(size=60), np.arange(60)
    fit = lf.ols(features, target, cluster=(rows % 2, rows % 3), cov_type="CRV1")
    assert (fit.bse > 0).all()
    assert "negative eigenvalues, which were set to zero" in words(fit)
    assert "there is no Wald F" in words(fit)

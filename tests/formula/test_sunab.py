"""Sun and Abraham's estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf
from solvers.test_instrument_tests import E
from storage import edits

FORMULA = "y ~ sunab(start, year) + x | firm + year"
PERIODS = [k for k in range(-8, 7) if k != -1]


def make_panel():
    i = np.arange(1200)
    d = pd.DataFrame(
        {"firm": i // 10, "year": 2001 + i % 10, "x": i * 7 % 13 / 4, "w": 1 + i**2 % 5}
    )
    d["start"] = np.array([2004, 2006, 2006, 2009, np.nan, 2030])[d.firm % 6]
    d["gain"] = np.where(d.year >= d.start, (d.year - d.start + 1) * (2010 - d.start) / 4, 0)
    d["y"] = d.firm % 7 + 0.3 * i % 10 + d.x + d.gain + i**3 % 17 / 5
    return d[i % 11 > 0]


PANEL = make_panel()
FIT = lf.ols(FORMULA, data=PANEL, cluster="firm", weights="w")


def by_dummies(rows, **options):
    """The fit of a dummy for each cell, and the matrix that averages those by period."""
    since = (rows.year - rows.start).where((rows.start <= 2010) & (rows.year != rows.start - 1))
    cells = pd.get_dummies(since * 1e4 + rows.start)
    shares = np.array([cells[since == k].sum() / (since == k).sum() for k in PERIODS])
    fit = lf.ols(np.c_[cells, rows.x], rows.y, absorb=[rows.firm, rows.year], **options)
    return fit, np.pad(shares, [(0, 0), (0, 1)])


def test_the_known_answer():
    data = {**E, "start": np.array([4, 4, 7, 7, 99, 99])[E["f"]]}
    fit = lf.ols("y ~ a + b + sunab(start, t) | f + t", data=data)
    assert fit.names == ["a", "b", *(f"t::{k}" for k in range(-7, 6) if k != -1)]
    assert_allclose(fit.to_frame().loc["t::0"][:2], [-0.317028985507, 0.62507558879], rtol=1e-10)
    assert_allclose([fit.att().effect, fit.att().sd], [[-0.5195249597], [0.51103258617]], 1e-9)


def test_the_numbers_are_fixests():
    expected = {
        "year::-8": [-0.294824110241, 1.173082543425],
        "year::1": [1.993600165285, 0.278386214893],
        "x": [1.008194761792, 0.088775201783],
    }
    assert_allclose(FIT.to_frame().loc[list(expected)].iloc[:, :2], [*expected.values()], 1e-9)
    assert_allclose([FIT.att().effect, FIT.att().sd], [[3.9940504159], [0.4744273072]], 1e-9)
    fit = lf.ols("y ~ sunab(start, year, ref=-2) + x", data=PANEL, cov_type="HC1")
    assert_allclose(fit.to_frame().loc["year::-1"][:2], [0.024186631072, 0.4713418003], 1e-9)
    assert_allclose([fit.att().effect, fit.att().sd], [[3.9965852893], [0.26109834042]], 1e-9)


def test_parallel_trends_show_no_gap_and_offsets_cost_no_digits():
    far = {"year": PANEL.year + 10**12, "start": PANEL.start + 10**12, "x": PANEL.x + 1e9}
    rows = PANEL.assign(y=1e9 + PANEL.firm % 7 + PANEL.year % 3 + PANEL.x + PANEL.gain, **far)
    fit, since = lf.ols(FORMULA, data=rows), rows.year - rows.start
    assert_allclose(fit.params, [*(rows.gain[since == k].mean() for k in PERIODS), 1], atol=1e-10)
    assert_allclose(fit.att().effect, rows.gain[since >= 0].mean(), rtol=1e-10)


@pytest.mark.parametrize("effects", ["firm + year", "firm[z] + year"])
def test_the_averages_are_those_of_exact_arithmetic_under_offsets(effects):
    rng, (firm, year) = np.random.default_rng(0), np.divmod(np.arange(32), 4)
    start, (x, y, z) = np.array([2, 3, 9])[firm % 3], 1e9 + rng.normal(size=(3, 32))
    w, since = rng.integers(1, 5, 32), year - start
    rows = {"firm": firm, "year": year, "start": start, "x": x, "y": y, "z": z, "w": w}
    fit = lf.ols(f"y ~ sunab(start, year) + x | {effects}", data=rows, weights="w")

    cells = [(start == s) & (year == t) for s in (2, 3) for t in range(4) if t != s - 1]
    columns = [*cells, x, *np.eye(8)[firm].T, *np.eye(4)[year].T[1:]]
    columns += [*np.eye(8)[firm].T * z] if "[" in effects else []
    truth = exact.fit(columns, y, w, fit_intercept=False)
    chosen = [*(since == k for k in (-3, -2, 0, 1)), since >= 0]
    shares = exact.fractions(np.array(chosen) * w @ np.array(cells).T)
    shares /= shares.sum(axis=1, keepdims=True)
    variances = (shares @ truth.inverse[:6, :6] @ shares.T).diagonal().astype(float)
    assert_allclose(
        [np.r_[fit.params[:4], fit.att().effect], np.r_[fit.bse[:4], fit.att().sd] ** 2],
        [(shares @ truth.exact_params[:6]).astype(float), variances * truth.ssr / fit.df_resid],
        rtol=1e-9,
    )
    assert fit.df_resid == 32 - len(columns)


def test_the_refusal_of_always_treated_units_has_the_condition_that_drops_them():
    rows = PANEL.assign(start=PANEL.start.fillna(9999).where(PANEL.firm > 5, 1996 + PANEL.firm))
    with pytest.raises(lf.DataError, match="no rows in their reference period") as refusal:
        lf.ols(FORMULA, data=rows)
    fit = lf.ols(FORMULA, data=rows, where=str(refusal.value).split('"')[1])
    assert_allclose(fit.to_frame(), lf.ols(FORMULA, data=PANEL[PANEL.firm > 5]).to_frame())


def test_few_clusters_are_judged_for_the_averages():
    rows = PANEL[(PANEL.firm < 12) | ~(PANEL.start < 2030)]  # two or four firms in each cohort
    fit = lf.ols(FORMULA, data=rows, cluster="firm")
    cells, averaging = by_dummies(rows, cluster=rows.firm)
    expected = cells.t_test(averaging)
    assert (expected.df_denom < 10).any()
    assert_allclose([fit.bse[:-1], fit.pvalues[:-1]], [expected.sd, expected.pvalue], rtol=1e-7)
    assert_allclose(fit.cov_params().diagonal(), fit.bse**2)
    found, expected = fit.wald_test("year::-3, year::-2"), cells.wald_test(averaging[5:7])
    assert_allclose([found.statistic, found.df_denom], [expected.statistic, expected.df_denom])
    assert "Few clusters carry year::" in str(fit.summary())


def test_the_model_is_that_of_all_the_cells():
    fit, (cells, averaging) = lf.ols(FORMULA, data=PANEL), by_dummies(PANEL)
    for name in "rank", "df_resid", "fvalue", "rsquared", "aic", "condition_number":
        assert getattr(fit, name) == pytest.approx(getattr(cells, name))
    assert_allclose(
        fit.cov_params()[:-1, :-1], averaging @ cells.cov_params() @ averaging.T, atol=1e-12
    )
    assert_allclose(fit.vif, [*[np.nan] * 14, cells.vif[-1]])
    whole = fit.wald_test("sunab(start,year)").statistic
    assert whole == pytest.approx(cells.wald_test(averaging).statistic)
    assert fit.compare(lf.ols("y ~ x | firm + year", data=PANEL)).df_num == 27
    assert np.sum(fit.residuals(data=PANEL) ** 2) == pytest.approx(cells.ssr)
    assert fit.to_dict()["names"] == fit.names


def test_any_start_after_the_last_period_predicts_no_treatment():
    rows = PANEL[PANEL.year >= PANEL.start]
    for start in None, np.nan, np.inf, 2011:
        gains = FIT.predict(rows) - FIT.predict(rows.assign(start=start))
        assert_allclose(np.average(gains, weights=rows.w), FIT.att().effect)
    with pytest.raises(lf.DataError, match="cohort::2007"):
        FIT.predict(rows.assign(start=2007))


def test_the_rows_may_come_in_any_parts():
    years = [own for _, own in PANEL.groupby("year")]  # until 2009, that cohort is never treated
    stats = lf.accumulate(FORMULA, data=iter(years[:8]), weights="w")
    assert stats.ols().names[0] == "year::-5"
    stats = pickle.loads(pickle.dumps(stats)) + lf.accumulate(FORMULA, data=years[8:], weights="w")
    assert_allclose(stats.ols().params, FIT.params)


def test_targets_with_gaps_have_their_own_shares():
    rows = PANEL.assign(z=PANEL.y.where(PANEL.year > 2001), x=PANEL.x.where(PANEL.firm != 4))
    fits = lf.ols(f"z + {FORMULA}", data=rows, missing="drop")
    alone = lf.ols(f"z{FORMULA[1:]}", data=rows, missing="drop")
    assert_allclose(fits.to_frame().loc["z"].loc[alone.names], alone.to_frame())
    assert np.isnan(fits.to_frame().loc["z", "year::-8"]).all()
    assert_allclose(fits.att().sd[:, 0], alone.att().sd)
    assert "start (" not in str(alone.summary())  # its gaps drop no row


def test_a_period_without_untreated_rows_is_nan():
    with pytest.warns(lf.AliasedWarning):
        fit = lf.ols(FORMULA, data=PANEL[(PANEL.year < 2010) | (PANEL.start < 2030)])
    unknown = [f"year::{k}" for k in (1, 4, 6)]
    assert fit.to_frame().params.isna().loc[lambda own: own].index.tolist() == unknown
    assert np.isnan(fit.bse).sum() == 3
    assert "so they are NaN" in str(fit.summary())
    with pytest.raises(ValueError, match="cannot test"):
        fit.att()
    with pytest.warns(lf.AliasedWarning):
        assert np.isnan(lf.ols(FORMULA, data=PANEL[PANEL.start < 2030]).params[:-1]).all()


def test_it_is_saved_whole(tmp_path):
    FIT.save(tmp_path / "fit")
    loaded = lf.load(tmp_path / "fit")
    assert (type(loaded), str(loaded.summary())) == (lf.AbsorbedCohortFit, str(FIT.summary()))
    assert_allclose(loaded.predict(PANEL), FIT.predict(PANEL))
    payload = FIT.__reduce__()[1][0]
    own = list(edits.edits(payload["moments"]["schema"], ("moments", "schema")))
    assert not any(edits.outcome(payload, *edit) for edit in own[::61])


def test_tables_and_plots_have_the_periods():
    from matplotlib.figure import Figure

    from linreg_fast import plot
    from linreg_fast.tables import ETable

    assert "year=-8" in ETable([FIT]).make("tex")
    dots = plot.event_study(FIT, ax=Figure().subplots()).containers[0].lines[0]
    assert_allclose(dots.get_xydata(), np.c_[PERIODS, FIT.params[:-1]])
    assert len(plot.coefficients(FIT, ax=Figure().subplots()).get_yticks()) == 15


@pytest.mark.parametrize(
    ("terms", "changes", "message"),
    [
        ("sunab(start, year)", {"start": PANEL.start.fillna(0)}, "start in 0 have no rows"),
        ("sunab(start, year)", {"start": PANEL.start - 3}, "start in 2001 have no rows"),
        ("sunab(start, year)", {"start": np.nan}, "no cohort"),
        ("sunab(start, year)", {"start": PANEL.start + 0.5}, "whole numbers"),
        ("sunab(start, year)", {"start": -np.inf}, "whole numbers"),
        ("sunab(start, year)", {"year": pd.Timestamp("2020")}, "whole numbers"),
        ("sunab(start, year)", {"year": PANEL.year.where(PANEL.x > 0)}, "missing"),
        (
            "sunab(start, year) + i(year)",
            {"year": PANEL.year - 2000, "start": PANEL.start - 2000},
            "more than once",
        ),
        ("sunab(start, year):x", {}, "by itself"),
        ("sunab(start, year) + sunab(w, year)", {}, "one sunab"),
        ("sunab(start, year + 1)", {}, "two columns"),
        ("sunab(start, year, ref=0)", {}, "before the start"),
        ("np.log(sunab(start, year))", {}, "inside another"),
    ],
)
def test_bad_requests_are_refused(terms, changes, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(f"y ~ {terms}", data=PANEL.assign(**changes))


def test_instruments_are_refused():
    with pytest.raises(lf.DataError, match="no instruments"):
        lf.iv("y ~ sunab(start, year) | x ~ w", data=PANEL)

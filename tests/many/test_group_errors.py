"""Robust, clustered and Newey-West errors by group are those of each group's rows alone."""

import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import exact
import linreg_fast as lf

pytestmark = pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")

KINDS = {
    **{name: {"cov_type": name} for name in ("HC0", "HC1", "HC2", "HC3", "HAC")},
    "no lags": {"cov_type": "HAC", "maxlags": 0},
    "long lags": {"cov_type": "HAC", "maxlags": 21},
    "time": {"cov_type": "HAC", "time": "t"},
    "CRV1": {"cluster": "c", "cov_type": "CRV1"},
    "cluster": {"cluster": "c"},
    "combinations": {"cluster": "c^h"},
}
each_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def rows(n=900, seed=0):
    """Groups of unequal sizes, with from 3 to 150 clusters, and a row that is fitted exactly."""
    rng = np.random.default_rng(seed)
    g = rng.choice(4, n, p=[0.07, 0.13, 0.25, 0.55])
    c = rng.integers(0, np.array([3, 9, 25, 150])[g])
    d = pd.DataFrame({"g": np.array(list("dbca"))[g], "c": c, "t": rng.permutation(n)})
    d["a"], d["b"], d["w"] = rng.normal(size=n), rng.lognormal(size=n), rng.lognormal(size=n)
    d["h"], d["n"] = rng.choice(["p", "q", "r"], n), rng.integers(0, 4, n)
    d["few"], d["one"], d["lone"] = 1.0 * (c < 3), 1.0 * (c == 1), 1.0 * ~d["g"].duplicated()
    for k, name in enumerate(["y", *(f"y{k}" for k in range(12))]):
        d[name] = d["a"] + rng.normal(size=n) * (1 + d["b"]) + k * rng.normal(size=150)[c]
    return d


ROWS = rows()


def assert_as_alone(formula, d, **options):
    fits = lf.ols_by(formula, data=d, by="g", **options)
    for k, key in enumerate(fits.keys):
        alone = lf.ols(formula, data=d[d["g"] == key], **options)
        for name in "bse", "pvalues":
            assert_allclose(getattr(fits, name)[k], getattr(alone, name), 1e-7, 1e-30)
        assert_allclose(fits.conf_int(0.1)[k], alone.conf_int(0.1), 1e-7)
    return fits


@each_kind
@pytest.mark.parametrize(
    "formula", ["y ~ 1", "y ~ 0 + a + b", "y1 ~ a + b + lone", "y3 ~ a + few + one", "y ~ a * h"]
)
def test_each_group_has_the_errors_of_its_rows_alone(kind, formula):
    assert_as_alone(formula, ROWS, **kind)


@each_kind
def test_weights_and_an_aliased_column(kind, kernel):
    assert_as_alone("y2 ~ a + I(2 * a) + b + lone", ROWS, weights="w", **kind)


@pytest.mark.parametrize("kind", ["HC1", "HC3", "cluster"])
def test_frequency_weights(kind):
    assert_as_alone("y2 ~ a + few", ROWS, weights="n", weights_type="frequency", **KINDS[kind])


@each_kind
@pytest.mark.parametrize("gaps", [(), ("a", "c", "t", "h", "w"), ("y0", "y1", "b")])
def test_many_targets_with_and_without_gaps(kind, gaps):
    d, rng = ROWS.copy(), np.random.default_rng(1)
    for name in gaps:
        d[name] = d[name].mask(rng.random(len(d)) < 0.05)
    targets = " + ".join(f"y{k}" for k in range(3 if "y0" in gaps else 11))
    assert_as_alone(f"{targets} ~ a + b + h", d, missing="drop", weights="w", **kind)


@each_kind
def test_one_groups_fit_keeps_its_errors_through_a_file_and_a_pickle(kind, tmp_path):
    for formula in "~ a + few + one", "~ 0 + a + few":
        fits = lf.ols_by(f"y + y4 {formula}", data=ROWS, by="g", **kind)
        fits.save(tmp_path / "fits")
        for copy in lf.load(tmp_path / "fits"), pickle.loads(pickle.dumps(fits)):
            assert_array_equal(copy.conf_int(), fits.conf_int())
        own = pickle.loads(pickle.dumps(copy.fit("c", "y4")))
        alone = lf.ols(f"y4 {formula}", data=ROWS[ROWS["g"] == "c"], **kind)
        assert own.cov_type == alone.cov_type == fits.cov_type
        assert (own.n_clusters, own.maxlags) == (alone.n_clusters, alone.maxlags)
        assert_allclose(own.cov_params(), alone.cov_params(), 1e-8)
        assert_allclose(own.wald_test("a = 0, few = 0").pvalue, alone.wald_test("a, few").pvalue)
        assert_allclose(fits.df_resid_inference[2, :, 1], alone.df_resid_inference)


@each_kind
def test_rows_in_parts_shorter_than_the_lags(kind):
    cuts = [0, 1, 1, 4, 30, 33, 500, 510, len(ROWS)]
    parts = [ROWS[start:stop] for start, stop in pairwise(cuts)]
    whole, cut = (lf.ols_by("y + y1 ~ a + lone", data=d, by="g", **kind) for d in (ROWS, parts))
    assert_allclose(cut.conf_int(), whole.conf_int(), 1e-9)


@pytest.mark.parametrize("by", [["t"], ["g", "t"]])
@pytest.mark.parametrize("times", [np.array, lambda t: t / 7, lambda t: t.astype("M8[s]")])
def test_times_that_rise_in_all_parts_or_only_in_each(by, times):
    d = ROWS.assign(t=times(ROWS["t"].to_numpy())).sort_values(by)
    expected = assert_as_alone("y ~ a + lone", d, **KINDS["time"]).bse
    first, second, third = d[:1], d[1:500], d[500:]
    for parts in [first, d[:0], second, third], [first, third, second], [second, first, third]:
        assert_allclose(
            lf.ols_by("y ~ a + lone", data=parts, by="g", **KINDS["time"]).bse, expected
        )
    for parts in [first, d], [d[:501], third], [pd.concat([first, d])]:
        with pytest.raises(lf.DataError, match="several rows at the time"):
            lf.ols_by("y ~ a", data=parts, by="g", **KINDS["time"])


@each_kind
def test_a_filter_and_a_column_of_vectors(kind, tmp_path):
    table = pl.from_pandas(ROWS).with_columns(emb=pl.concat_arr("a", "b"))
    table.write_parquet(path := tmp_path / "rows.parquet", row_group_size=200)
    expected = assert_as_alone("y + y1 ~ a + b", ROWS.query("n > 0 and g != 'b'"), **kind)
    for data in table, path, table.lazy():
        fits = lf.ols_by("y + y1 ~ emb", data=data, by="g", where="(n > 0) & (g != 'b')", **kind)
        assert_array_equal(fits.keys, expected.keys)
        assert_allclose(fits.conf_int(), expected.conf_int(), 1e-9)


@pytest.mark.parametrize("n_groups", [3, 9000])
@pytest.mark.parametrize("order", [np.sort, np.array])
def test_threads_change_no_bit_and_statsmodels_agrees(n_groups, order):
    rng, n = np.random.default_rng(2), 300_000
    X, y, g = rng.normal(size=(n, 2)), rng.normal(size=n), order(rng.integers(0, n_groups, n))
    users, own = rng.integers(0, 5000, n), g == 1
    peer = sm.OLS(y[own], sm.add_constant(X[own]))
    for ours, theirs in [
        ({"cov_type": "HAC", "maxlags": 4}, ("HAC", {"maxlags": 4})),
        ({"cov_type": "CRV1", "cluster": users}, ("cluster", {"groups": users[own]})),
    ]:
        one, more = (lf.ols_by(X, y, by=g, n_threads=k, **ours) for k in (1, 3))
        assert_array_equal(one.pvalues, pickle.loads(pickle.dumps(more)).pvalues)
        expected = peer.fit(cov_type=theirs[0], cov_kwds=theirs[1], use_t=True)
        assert_allclose(one.conf_int()[1], expected.conf_int(), 1e-9)


@pytest.mark.parametrize("kind", ["HC0", "HC3"])
@pytest.mark.parametrize("whole", [False, True])
def test_offsets_cost_no_digits(kind, whole, kernel):
    rng = np.random.default_rng(3)
    values, g = rng.normal(size=(80, 3)), np.arange(80) % 2
    values = 2**60 + (1000 * values).astype(np.int64) if whole else 1e9 + values
    X, y = values[:, :2], values[:, 2]
    truth = exact.fit(X[::2], y[::2])
    expected = exact.robust_bse(truth, [np.ones(40), *X[::2].T], y[::2], np.ones(40), kind)
    assert_allclose(lf.ols_by(X, y, by=g, cov_type=kind).bse[0], expected, 1e-11)


def test_dummies_in_place_of_the_intercept_cost_no_digits():
    d = ROWS.assign(a=np.round(ROWS["a"] * 1024) / 1024)
    near, far = (
        lf.ols_by("y ~ 0 + h + a", data=own, by="g", cov_type="HC3").bse[:, -1]
        for own in (d, d.assign(a=d["a"] + 1e9))
    )
    assert_allclose(far, near, 1e-12)


def test_the_default_covers_where_two_clusters_are_treated():
    rng, n_groups = np.random.default_rng(4), 400
    g, c = np.divmod(np.arange(n_groups * 150) // 5, 30)
    y = rng.normal(size=len(g)) + rng.normal(size=n_groups * 30).repeat(5)

    def rejected(n_treated, **kind):
        return lf.ols_by(1.0 * (c < n_treated), y, by=g, cluster=c, **kind).pvalues[:, 1]

    assert np.mean(rejected(2) < 0.05) < 0.1 < 0.2 < np.mean(rejected(2, cov_type="CRV1") < 0.05)
    assert np.isnan(rejected(1)).all()


def test_what_a_group_cannot_tell_is_nan_and_spares_the_others():
    d = pd.concat([ROWS, ROWS[:8].assign(g="e", c=0), ROWS[:2].assign(g="f", c=[0, 1])])
    for kind in KINDS["cluster"], KINDS["CRV1"], KINDS["long lags"]:
        fits = lf.ols_by("y ~ a", data=d, by="g", **kind)
        assert_allclose(fits.bse[:4], lf.ols_by("y ~ a", data=ROWS, by="g", **kind).bse)
        assert np.isfinite(fits.params).all()
        assert np.isnan([fits.bse[4:], fits.pvalues[4:], fits.conf_int()[4:, 0]]).all()
        assert np.isnan([pickle.loads(pickle.dumps(fits[key])).bse for key in "ef"]).all()


@each_kind
def test_exact_fits_and_constant_targets(kind):
    d = ROWS.assign(y=3.0, y1=1e6 * ROWS["a"] + 1e6 * ROWS["b"])
    fits = lf.ols_by("y + y1 ~ a + b", data=d, by="g", **kind)
    assert not (fits.bse > 1e-8).any()
    close = d.assign(b=d["a"] + 2.0**-30 * d["b"]).eval("y = (b - a) * 2**30")
    assert not (lf.ols_by("y ~ a + b", data=close, by="g", **kind).bse[:, 0] > 1e-5).any()


@each_kind
def test_a_group_that_lacks_the_reference_level_keeps_its_slopes_error(kind):
    d = ROWS[(ROWS["g"] != "a") | (ROWS["h"] != "p")]
    d = d.assign(g=d["g"].mask(d["t"] < 30))
    fits = lf.ols_by("y1 ~ h + a", data=d, by="g", missing="drop", **kind)
    alone = lf.ols("y1 ~ h + a", data=d[d["g"] == "a"], **kind)
    assert np.isnan(fits.bse[0, :3]).all()
    assert_allclose(fits.conf_int()[0, 3], alone.conf_int()[2])


def test_many_dummies_and_sparse_rows():
    d = ROWS.assign(k=ROWS["t"] % 12, g=ROWS["t"] < 450)
    fits = assert_as_alone("y + y1 ~ a + C(k)", d, cluster="c")
    X = sparse.csr_array(np.c_[d["k"].to_numpy()[:, None] == np.arange(1, 12), d["a"]])
    found = lf.ols_by(X, d["y"], by=d["g"], cluster=d["c"]).bse
    assert_allclose(np.sort(found), np.sort(fits.bse[..., 0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": ["c", "h"]}, "two-way"),
        ({"cluster": "c", "cov_type": "CRV3"}, "CRV3"),
        ({"cov_type": "DK", "time": "t"}, "DK"),
        ({"cov_type": "HC1", "alpha": 1}, "ridge has no standard errors"),
        ({"cov_type": "HC1", "maxlags": 2}, "maxlags= applies only"),
        ({"cov_type": "HAC", "maxlags": 10**30}, "rows of the largest group"),
        ({"cov_type": "HAC", "time": "c"}, "several rows at the time"),
        ({"cov_type": "HAC", "time": ["t", "c"]}, "one column"),
        ({"cov_type": "HAC", "weights": "n", "weights_type": "frequency"}, "frequency"),
        ({"cov_type": "HC1", "data": iter([ROWS])}, "read only once"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        lf.ols_by("y ~ a", by="g", **{"data": ROWS, **options})


def test_rows_that_change_between_the_passes_are_refused():
    class Sampled:
        seeds = iter(range(99))

        def __iter__(self):
            yield ROWS.assign(y=np.random.default_rng(next(self.seeds)).normal(size=len(ROWS)))

    with pytest.raises(lf.DataError, match="data changed"):
        lf.ols_by("y ~ a", data=Sampled(), by="g", cov_type="HC1")


def test_a_notebook_shows_the_first_groups_as_text():
    d = ROWS.assign(g="<script>" + ROWS["c"].map("{:03}".format)).rename(columns={"a": "<b>"})
    fits = lf.ols_by(["<b>"], "y", data=d, by="g", cov_type="HC1")
    page = fits._repr_html_()
    assert "<script>" not in page
    assert "<b>" not in page
    assert page.count("&lt;script&gt;") == 10
    assert f"{fits.params[9, 1]:.6g}" in page
    assert "HC1" in page
    assert f"{len(fits)} groups" in page

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import BASE, X, a, b, e, gaussian, i, y
from many.oracle import KINDS, assert_agrees, own_fit, problem, weighting
from tuning import tune

LABELS = {
    "small": lambda k: k,
    "sparse": lambda k: (k - 3) * 10**15,
    "text": lambda k: np.array([f"store {v}" for v in k], object),
    "floats": lambda k: k / 8,
    "dates": lambda k: k.astype("M8[D]"),
}


@pytest.mark.usefixtures("kernel")
@given(
    st.integers(0, 2**32),
    st.sampled_from(KINDS),
    st.sampled_from(list(LABELS)),
    st.sampled_from([None, "analytic", "wild", "frequency"]),
    st.sampled_from([1, 3, 21]),
    st.sampled_from([200, 10**9]),
)
def test_each_group_is_the_exact_fit_of_its_rows(seed, kind, spelling, weights, n_groups, batch):
    rng = np.random.default_rng(seed)
    features, target, intercept = problem(kind, rng, 300)
    target[rng.random(300) < 0.1] = np.nan
    by, options = LABELS[spelling](rng.integers(0, n_groups, 300)), weighting(weights, rng, 300)
    with pytest.MonkeyPatch.context() as patch:
        tune(patch, BATCH_VALUES=batch)
        fits = lf.ols_by(
            features, target, by=by, fit_intercept=intercept, missing="drop", **options
        )
    assert np.array_equal(fits.keys, np.unique(by))
    for g, key in enumerate(fits.keys):
        assert_agrees(fits, g, *own_fit(features, target, by == key, intercept, options))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "analytic", "wild", "frequency"])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_groups_in_runs_of_any_length_are_exact(kind, weights, missing):
    rng = np.random.default_rng(KINDS.index(kind))
    by = np.repeat([0, 1, 0, 2, 1, *np.arange(60) % 3, 2], [131, 1, 45, 150, 185, *[1] * 60, 301])
    features, target, intercept = problem(kind, rng, len(by))
    if missing == "drop":
        target[131], target[::11] = np.nan, np.nan
    options = weighting(weights, rng, len(by))
    fits = lf.ols_by(features, target, by=by, fit_intercept=intercept, missing=missing, **options)
    for g in range(3):
        assert_agrees(fits, g, *own_fit(features, target, by == g, intercept, options))
        if kind != "float32":  # whose aliased column makes a full fit warn
            assert fits[g].n_dropped == np.isnan(target[by == g]).sum()


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("by", [np.arange(150) % 2, np.arange(150) // 75], ids=["mixed", "runs"])
def test_every_width(by):
    for p in *range(17), 40:
        features, target = gaussian(150, p)
        fits = lf.ols_by(features, target, by=by)
        assert_agrees(fits, 1, *own_fit(features, target, by == 1, True, {}))


@pytest.mark.usefixtures("kernel")
def test_a_bad_group_stops_no_other():
    features = np.vstack([X, X[:1], X[[7] * 5], X[:3] * np.nan])
    target = np.concatenate([y, y[:1], y[[7] * 5], y[:3]])
    by = np.repeat(["base", "one", "same", "void"], [60, 1, 5, 3])
    fits = lf.ols_by(features, target, by=by, missing="drop")
    assert_allclose(fits.params, [BASE, [np.nan] * 3, [y[7], np.nan, np.nan], [np.nan] * 3])
    assert list(fits.nobs) == [60, 1, 5, 0]
    with pytest.raises(lf.DataError, match="all 3 had a missing value"):
        fits["void"]


def test_a_groups_full_fit_is_had_by_its_key():
    data = {"a": a, "b": b, "y": y + e, "w": 1 + i % 4, "g": i % 2, "h": np.where(i < 30, "p", "q")}
    fits = pickle.loads(
        pickle.dumps(lf.ols_by(["a", "b"], "y", data=data, by=["h", "g"], weights="w"))
    )
    assert fits.keys.tolist() == [("p", 0), ("p", 1), ("q", 0), ("q", 1)]
    rows = (i >= 30) & (i % 2 == 0)
    fit, alone = fits["q", 0], lf.ols(X[rows], (y + e)[rows], weights=data["w"][rows])
    for name in "params", "pvalues", "llf", "vif", "condition_number":
        assert_allclose(getattr(fit, name), getattr(alone, name), rtol=1e-12)
    assert_allclose(fits.conf_int(0.1)[2], alone.conf_int(0.1))
    with pytest.warns(lf.ExtrapolationWarning, match="fitted on 0 to 10"):
        fit.predict({"a": [99], "b": [1]})
    assert fits.keys[1] in fits
    assert ("r", 0) not in fits
    with pytest.raises(KeyError):
        fits["q"]
    frame = fits.to_frame()
    assert frame.index.names == ["h", "g"]
    assert frame["params"].loc[("q", 0), "b"] == fits.params[2, 2]
    assert list(frame["nobs"]) == [15] * 4


def test_each_target_drops_its_own_rows():
    targets = np.c_[y + e, np.where(i == 30, np.nan, y)]
    fits = lf.ols_by(X, targets, by=i % 2, missing="drop")
    assert fits.nobs.tolist() == [[30, 29], [30, 30]]
    assert_allclose(fits.params[:, :, 1], [BASE, BASE])
    assert_allclose(fits.fit(0, "y0").bse, fits.bse[0, :, 0])
    assert fits.to_frame()["y1", "nobs"].tolist() == [29, 30]
    with pytest.raises(ValueError, match="there are several targets"):
        fits[0]


def test_any_thread_count_gives_the_same_bits():
    features, target = gaussian(200_000, 3)
    by = np.random.default_rng(0).integers(0, 9000, 200_000)
    first, second = (lf.ols_by(features, target, by=by, n_threads=n) for n in (1, 3))
    assert np.array_equal(first.bse, second.bse, equal_nan=True)
    assert first.nobs.sum() == 200_000


def test_min_nobs_and_missing_labels():
    by = np.ma.masked_equal(np.minimum(i // 10, 2), 1)
    fits = lf.ols_by(X, y, by=by, missing="drop", min_nobs=11)
    assert (list(fits.keys), list(fits.nobs)) == ([0, 2], [10, 40])
    assert_allclose(fits.params, [[np.nan] * 3, BASE])


@pytest.mark.parametrize(
    "entry",
    [
        lambda *data, **options: lf.ols_by(*data, by=np.arange(len(data[1])) % 3, **options),
        lambda *data, **options: lf.rolling_ols(*data, window=8, **options),
        lambda *data, **options: lf.ols(*data, absorb=np.arange(len(data[1])) % 3, **options),
    ],
    ids=["groups", "windows", "absorb"],
)
@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (np.where(i == 59, np.nan, a), {}, "missing value.*'x0', row 59"),
        (np.where(i == 59, np.inf, a), {"missing": "drop"}, "infinite value.*'x0', row 59"),
        (a, {"weights": 5 - i}, "negative weight.*row 6"),
        (a, {"weights": i * 0}, "weights are all zero"),
        (a, {"weights": i / 2, "weights_type": "frequency"}, "row 1 is not a whole number"),
        (a * 2.0**600, {}, "'x0'.* too large"),
        (a * 2.0**-600, {}, "'x0'.* too small"),
        (a[:0], {}, "no rows"),
    ],
)
def test_bad_values_are_named(entry, features, options, message):
    with pytest.raises(lf.DataError, match=message):
        entry(features, y[: len(features)], **options)


def test_groups_whose_sums_cannot_be_held_are_refused():
    with pytest.raises(lf.DataError, match="1,000 groups would need"):
        lf.ols_by(np.broadcast_to(1.0, (1000, 2000)), np.ones(1000), by=np.arange(1000))


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        ((i % 2 / 10).astype(np.float32), 0.1),
        ((i % 2).astype("M8[D]"), "1970-01-02"),
        (np.fromiter(((k % 2, "a") for k in i), object), (1, "a")),
        (i % 2 == 1, True),
    ],
)
def test_a_group_is_found_by_its_label_as_the_user_writes_it(labels, key):
    fits = lf.ols_by(X, y + e, by=labels)
    assert_allclose(fits[key].params, fits.params[1])
    assert "nothing" not in fits


def test_a_formula_without_an_intercept_keeps_every_level():
    data = {"a": a, "g": np.array(list("pqr"))[i % 3], "y": y + e, "all": i * 0}
    fit = lf.ols("y ~ a + g", data=data, fit_intercept=False)
    fits = lf.ols_by("y ~ a + g", data=data, by="all", fit_intercept=False)
    assert_allclose(fits.params[0], fit.params)
    assert_allclose(
        lf.rolling_ols("y ~ a + g", data=data, fit_intercept=False).params[-1], fit.params
    )
    absorbed = lf.ols("y ~ a + g - 1", data=data, absorb="all")
    assert absorbed.names == lf.ols("y ~ a + g", data=data).names[1:]


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("outlier", [1e3, 1e13])
@pytest.mark.parametrize("weighted", [False, True])
def test_an_outlier_in_a_large_groups_first_row_hides_no_aliased_column(outlier, weighted):
    rng, n = np.random.default_rng(0), 400_000
    features = rng.integers(-4096, 4096, (n, 2)) / 1024
    features[:4] = np.round(outlier * rng.uniform(1, 2, (4, 2)))
    options = {"by": np.arange(n) % 4, "weights": rng.uniform(1, 2, n) if weighted else None}
    target = rng.standard_normal(n)
    fits = lf.ols_by(np.c_[features, features.sum(axis=1)], target, **options)
    assert np.isnan(fits.params[:, 3]).all()
    np.testing.assert_allclose(fits.params[:, :3], lf.ols_by(features, target, **options).params)

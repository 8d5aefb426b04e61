"""Forward and best-subset selection, against trying every subset."""

import itertools
import signal
import time

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import exact
import linreg_fast as lf


def correlated(seed, n=60, p=8):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)).cumsum(axis=1)
    return X, X @ rng.normal(size=p) + rng.normal(size=n), rng


def columns(fit):
    return {int(name[1:]) for name in fit.names if name != "Intercept"}


def by_trying(loss, p, method):
    """The chosen columns of each size."""
    chosen = [set()]
    for size in range(1, p + 1):
        subsets = map(set, itertools.combinations(range(p), size))
        allowed = [own for own in subsets if method == "best" or own > chosen[-1]]
        chosen.append(min(allowed, key=lambda own: loss(sorted(own))))
    return chosen[1:]


@pytest.mark.parametrize("method", ["forward", "best"])
@pytest.mark.parametrize("case", ["plain", "no intercept", "weights", "effects", "targets"])
@pytest.mark.parametrize("seed", range(3))
def test_the_choice_and_the_fits(method, case, seed):
    X, y, rng = correlated(seed)
    w = rng.lognormal(size=60) if case in ("weights", "effects") else np.ones(60)
    options, fixed = {"weights": w}, np.ones((60, int(case != "no intercept")))
    if case == "effects":
        options["absorb"] = tuple(rng.integers(0, 5, (2, 60)))
        fixed = np.hstack([np.eye(5)[labels] for labels in options["absorb"]])
        X[:, 2] += 9 * options["absorb"][1]
    y = np.column_stack([y, 1e6 * (X[:, 1] + rng.normal(size=60))]) if case == "targets" else y

    def loss(own):
        A, Y = (a * np.sqrt(w)[:, None] for a in (np.c_[fixed, X[:, own]], y.reshape(60, -1)))
        return np.sum((Y - A @ np.linalg.lstsq(A, Y, rcond=None)[0]) ** 2 / y.var(axis=0))

    stats, intercept = lf.accumulate(X, y, **options), {"fit_intercept": case != "no intercept"}
    expected = by_trying(loss, 8, method)
    for k in 1, 2, 3, 5, 99, None:
        fits = stats.subsets(k, method, **intercept)
        assert list(map(columns, fits)) == expected[:k]
    for fit, own in zip(fits, expected, strict=True):
        alone = lf.ols(X[:, sorted(own)], y, **options, **intercept)
        assert_allclose([fit.params, fit.bse], [alone.params, alone.bse], rtol=1e-9)


@pytest.mark.parametrize("method", ["forward", "best"])
def test_ill_conditioned_columns_far_from_zero(method):
    """In float64, the sums could not tell these subsets apart."""
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 11, 30)
    X, y = x[:, None] ** np.arange(1, 6) + [1e3, 0, 0, 0, 0], 1e6 + np.sin(3 * x)
    expected = by_trying(lambda own: exact.fit(X[:, own], y).ssr, 5, method)
    assert list(map(columns, lf.accumulate(X, y).subsets(5, method))) == expected


@pytest.mark.parametrize("method", ["forward", "best"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_no_fit_has_an_aliased_column(method, dtype):
    X, y, _ = correlated(0, p=4)
    X = np.c_[X, X[:, 0] + X[:, 1], X[:, 2], np.full(60, 7.1), X[:, 3] - X[:, 2]].astype(dtype)
    fits = lf.accumulate(X, y).subsets(8, method)
    assert [fit.rank for fit in fits] == [2, 3, 4, 5]
    assert_allclose(fits[-1].ssr, lf.ols(X[:, :4], y).ssr, rtol=1e-5)
    assert len(lf.accumulate(X[:3], y[:3]).subsets(8, method)) == 2


def test_each_dummy_is_a_feature():
    rng = np.random.default_rng(0)
    rows = {"g": rng.choice(list("abc"), 90), "x": rng.normal(size=90), "firm": np.arange(90) % 4}
    rows["y"] = 9 * (rows["g"] == "c") + rows["x"] + rng.normal(size=90) / 9
    for formula in "y ~ g + x", "y ~ g + x + firm | firm":
        stats = lf.accumulate(formula, data=rows)
        fits = stats.subsets(9, "best")
        chosen = [["g[T.c]"], ["g[T.c]", "x"], ["g[T.b]", "g[T.c]", "x"]]
        assert [fit.names[-len(fit.coef) :] for fit in fits] == chosen
        assert_allclose(fits[1].predict(rows), stats.ols(chosen[1]).predict(rows))


@pytest.mark.parametrize("method", ["forward", "best"])
def test_vectors_beside_slopes_by_level(method):
    X, y, rng = correlated(0, p=5)
    firm, year = np.arange(60) % 4, rng.integers(0, 9, 60)
    X[:, 1] += 9 * firm * year
    X[:, 4] = firm * year  # the slopes leave nothing of it
    fixed = np.c_[np.eye(4)[firm], np.eye(4)[firm] * year[:, None]]
    rows = pl.DataFrame({"y": y, "emb": X, "firm": firm, "year": 10**9 + year})
    fits = lf.accumulate("y ~ emb | firm[year]", data=rows).subsets(None, method)
    expected = by_trying(
        lambda own: np.linalg.lstsq(np.c_[fixed, X[:, own]], y, None)[1][0], 4, method
    )
    for fit, own in zip(fits, map(sorted, expected), strict=True):
        assert fit.names == [f"emb[{j}]" for j in own]
        params = np.linalg.lstsq(A := np.c_[fixed, X[:, own]], y, rcond=None)[0]
        assert_allclose(fit.params, params[8:])
        assert_allclose(fit.predict(rows), A @ params)
        assert_allclose(rows.select(fit.to_expr())["prediction"], A @ params)


def test_cohorts_are_refused():
    """The cells that were left out would join the reference, and bias the others' averages."""
    unit, year = np.divmod(np.arange(60), 5)
    rows = {"start": np.array([2, 3, 9])[unit % 3], "year": year, "y": correlated(0)[1]}
    with pytest.raises(lf.DataError, match="sunab"):
        lf.accumulate("y ~ sunab(start, year)", data=rows).subsets(2)


def test_effects_of_arrays_follow_the_chosen_features():
    X, y, rng = correlated(0, p=3)
    labels = tuple(rng.integers(0, 5, (2, 60)))
    fit = lf.accumulate(X, y, absorb=labels).ols([2, 0, 1])
    assert_allclose(fit.params, lf.ols(X[:, [2, 0, 1]], y, absorb=labels).params)


def test_planted_features_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1500))
    y = X[:, [3, 17, 29]] @ [3, 2, 1] + rng.normal(size=200) / 9
    assert columns(lf.accumulate(X, y).subsets(10)[2]) == {3, 17, 29}
    assert columns(lf.accumulate(X[:, :32], y).subsets(32, "best")[2]) == {3, 17, 29}


def test_refusals():
    X, y, _ = correlated(0, p=33)
    stats = lf.accumulate(X, y)
    with pytest.raises(lf.DataError, match="33 features have over 1,000,000,000 subsets of 16"):
        stats.subsets(20, "best")
    for k in 0, -1, 1.5:
        with pytest.raises(ValueError, match="k must be"):
            stats.subsets(k)
    with pytest.raises(ValueError, match="method must be"):
        stats.subsets(2, "backward")
    with pytest.raises(lf.DataError, match="no rows"):
        lf.SufficientStats().subsets(2)
    with pytest.raises(lf.DataError, match="different gaps"):
        lf.accumulate(X, np.c_[y, np.where(y > 0, y, np.nan)], missing="drop").subsets(2)
    assert lf.accumulate("y ~ 1", data={"y": y}).subsets(2) == []


@pytest.mark.posix("timers")
def test_the_search_answers_a_signal():
    """Features that matter alike would keep it busy for a long time."""
    X = np.random.default_rng(0).normal(size=(999, 33))
    stats = lf.accumulate(X[:, 1:], X.sum(axis=1))
    before, start = signal.signal(signal.SIGVTALRM, signal.default_int_handler), time.thread_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    with pytest.raises(KeyboardInterrupt):
        stats.subsets(32, "best")
    signal.signal(signal.SIGVTALRM, before)
    assert time.thread_time() - start < 5

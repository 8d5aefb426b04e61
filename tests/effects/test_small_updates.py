"""A small update of statistics with many levels costs by its own rows, and no result shows it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast._sums import backlog, guards
from linreg_fast._sums.effect_sums import EffectSums
from peaks import peak_bytes

FORMULA = "y ~ x + g | f + t"


def rows(n, seed=0, **columns):
    rng = np.random.default_rng(seed)
    made = {"x": rng.normal(size=n), "y": rng.normal(size=n), "w": rng.uniform(1, 2, n)}
    made |= {"f": rng.integers(0, 20_000, n), "t": rng.integers(0, 5, n)}
    return pd.DataFrame({**made, "g": rng.choice(["p", "\u00e9"], n), **columns})


def waiting():
    return lf.accumulate(FORMULA, data=rows(20_000)).update(rows(3, 1)).update(rows(3, 2))


@pytest.mark.parametrize("labels", [int, str])
def test_an_update_and_the_counts_take_no_memory_for_the_known_levels(labels):
    data = rows(200_000, f=np.arange(200_000).astype(labels))
    stats = lf.accumulate(FORMULA, data=data).update(data[:1])
    assert peak_bytes(lambda: (repr(stats.update(data[5:6])), stats.formula)) < 400_000
    assert (stats.nobs, stats.n_dropped, stats.absorbed) == (200_002, 0, ["f", "t"])


def test_updates_share_the_copies_of_the_levels_but_do_not_pile_up(monkeypatch):
    copies, merged = [], EffectSums.merged
    monkeypatch.setattr(EffectSums, "merged", lambda *both: copies.append(1) or merged(*both))
    X, y = np.random.default_rng(0).normal(size=(2, 100_000))
    stats = lf.accumulate(X, y, absorb=np.arange(100_000))
    for k in range(350):
        stats.update(X[:1], y[:1], absorb=np.array([k]))
    assert 2 <= len(copies) <= 8


ODD_UPDATES = {
    "plain": lambda more: more,
    "no rows": lambda more: more[:0],
    "dropped rows": lambda more: more.assign(x=np.nan),
    "a new column": lambda more: more.assign(g="a"),
    "another form of a level": lambda more: more.assign(g="e\u0301"),
    "text labels": lambda more: more.assign(f=more.f.astype(str)),
    "float labels": lambda more: more.assign(f=more.f + 0.5),
}


@pytest.mark.parametrize("odd", ODD_UPDATES)
def test_no_bit_depends_on_when_the_updates_are_merged(odd, monkeypatch):
    def updated(look):
        stats = lf.accumulate(FORMULA, data=rows(20_000), weights="w", missing="drop")
        for k in range(1, 12):
            more = ODD_UPDATES[odd](rows(4, k)) if k % 4 == 0 else rows(4, k)
            stats.update("y ~ x + g | t + f" if k == 10 else FORMULA, data=more, weights="w")
            if look and k % 3 == 0:
                assert stats.sum_y
        return repr(stats), stats.n_dropped, pickle.dumps(stats)

    unseen, seen = updated(False), updated(True)
    monkeypatch.setattr(backlog, "OVERHEAD", 10**9)  # so that none waits
    assert unseen == seen == updated(False)


@pytest.mark.parametrize(
    ("formula", "columns", "message"),
    [
        ("y ~ w + g | f + t", {}, "expected the formula"),
        ("y ~ x + g | f", {}, "expected the effects"),
        ("y ~ x + g | f + t^g", {}, "expected the effects"),
        (FORMULA, {"t": np.datetime64("2024-01-01")}, "labels of t are times"),
    ],
)
def test_a_bad_update_raises_at_once_and_changes_nothing(formula, columns, message):
    stats = waiting()
    with pytest.raises(lf.DataError, match=message):
        stats.update(formula, data=rows(1, **columns))
    assert pickle.dumps(stats) == pickle.dumps(waiting())


def test_an_overflow_between_updates_is_raised_by_an_update():
    stats = waiting().update(rows(1, x=1e150, f=rows(20_000).f[0]))
    with pytest.raises(lf.DataError, match="too large"):
        stats.update(rows(1))


def test_levels_without_rows_take_updates():
    stats = lf.accumulate(FORMULA, data=rows(20_000, w=0.0), weights="w")
    stats.update(rows(2, w=0.0), weights="w").update(rows(60, f=1), weights="w")
    expected = lf.ols(FORMULA, data=rows(60, f=1), weights="w")
    assert_allclose(stats.ols().params, expected.params, 1e-9)


def test_the_update_that_passes_the_memory_limit_is_the_one_refused(monkeypatch):
    stats = lf.accumulate("y ~ x | f", data=rows(20_000, f=np.arange(20_000)))
    most = 16 * stats._sums.effects[0].room.shape[2] * 25_000
    monkeypatch.setattr(guards.check_memory, "__defaults__", (most,))
    monkeypatch.setattr(backlog, "MAX_BYTES", most)
    for start in range(20_000, 25_000, 500):
        stats.update(rows(500, f=start + np.arange(500)))
    with pytest.raises(lf.DataError, match="25,001 levels"):
        stats.update(rows(1, f=-1))
    assert stats.nobs == 25_000


def test_an_interrupted_merge_loses_nothing(monkeypatch):
    stats, calls, merge = waiting(), [], EffectSums.merge

    def interrupted(*both):
        calls.append(merge(*both))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(EffectSums, "merge", interrupted)
    with pytest.raises(KeyboardInterrupt):
        stats.ols()
    assert pickle.dumps(stats) == pickle.dumps(waiting())


def test_a_sum_and_its_terms_are_updated_apart():
    stats = waiting()
    for total in sum([stats]), stats + lf.SufficientStats(), stats + stats:
        assert total.update(rows(2, 3)).update(rows(2, 4)).sum_y != stats.sum_y
    assert pickle.dumps(stats) == pickle.dumps(waiting())


def test_threads_that_update_and_look_lose_no_rows():
    parts = [rows(20_000), *(rows(2, k) for k in range(1, 60))]
    stats = lf.accumulate(FORMULA, data=parts[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda k: stats.update(parts[k]) and (k % 7 or stats.sum_y), range(1, 60)))
    assert_allclose(stats.ols().params, lf.ols(FORMULA, data=pd.concat(parts)).params, 1e-9)
    assert stats.nobs == 20_118

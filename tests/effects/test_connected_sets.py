"""Which absorbed effects can be compared."""

import itertools

import numpy as np
import pytest

import linreg_fast as lf
from effects.panels import SHAPES, effects_of

# Workers 0 and 1 move between the firms a and b, and workers 2 to 4 between c and d.
i = np.arange(20)
MARKETS = {"worker": i // 4, "firm": np.array(list("abcd"))[i % 2 + 2 * (i >= 8)], "t": i // 2 % 2}
MARKETS |= {"x": i * i % 7, "y": i**3 % 11, "z": i % 5 + i * i % 3}
SETS = {"worker": {0: 1, 1: 1, 2: 0, 3: 0, 4: 0}, "firm": {"a": 1, "b": 1, "c": 0, "d": 0}}

FITS = {
    "ols": lambda: lf.ols("y ~ x | worker + firm", data=MARKETS),
    "targets": lambda: lf.ols("y + z ~ x | worker + firm", data=MARKETS),
    "ridge": lambda: lf.ridge("y ~ x | firm + worker", data=MARKETS),
    "iv": lambda: lf.iv("y ~ 1 | worker + firm | x ~ z", data=MARKETS),
    "statistics": lambda: lf.accumulate("y ~ x | worker + firm", data=MARKETS).ols(),
}


def words(fit):
    return " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("kind", FITS)
def test_markets_without_a_mover_are_two_sets_and_the_larger_is_first(kind, tmp_path):
    FITS[kind]().save(tmp_path / "fit.npz")
    for fit in FITS[kind](), lf.load(tmp_path / "fit.npz"):
        assert fit.connected_sets == SETS
        assert "Connected sets 2" in words(fit)
        assert "firm (2 sets)" in words(fit)
    with pytest.raises(TypeError, match="cannot be changed"):
        fit.connected_sets["firm"]["a"] = 0


def test_years_that_both_markets_share_do_not_connect_them():
    fit = lf.ols("y ~ x | t + worker + firm", data=MARKETS)
    assert fit.connected_sets == {"t": {0: 0, 1: 0}, **SETS}
    assert "set: worker (2 sets), firm (2 sets)." in words(fit).replace(" and firm", ", firm")


def test_connected_effects_are_one_set_and_get_no_note():
    assert lf.ols("y ~ x | firm", data=MARKETS).connected_sets == dict.fromkeys("abcd", 0)
    fit = lf.ols("y ~ x | worker + t", data=MARKETS)
    assert "Connected sets 1" in words(fit)
    assert "connected_sets" not in words(fit)


def test_sets_of_equal_weight_are_numbered_whatever_the_order_of_the_rows():
    for rows in i[:16], i[15::-1]:
        fit = lf.ols("y ~ x | worker + firm", data={k: v[rows] for k, v in MARKETS.items()})
        assert fit.connected_sets["firm"] == {"a": 0, "b": 0, "c": 1, "d": 1}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_two_levels_share_a_set_if_and_only_if_the_rows_tell_their_difference(shape, seed):
    rng, n = np.random.default_rng(seed), 90
    effects, weights = effects_of(shape, rng, n), rng.integers(0, 5, n)
    fit = lf.ols(*rng.standard_normal((2, n)), absorb=effects, weights=weights)
    dummies = [effect[weights > 0, None] == np.unique(effect[weights > 0]) for effect in effects]
    design = np.hstack(dummies).astype(float)
    untold = np.eye(design.shape[1]) - np.linalg.pinv(design, 1e-10) @ design
    parts = np.split(untold, np.cumsum([own.shape[1] for own in dummies])[:-1])
    for part, (name, sets) in zip(parts, fit.connected_sets.items(), strict=True):
        assert list(sets) == list(fit.effects[name])
        for (j, first), (k, second) in itertools.combinations(enumerate(sets.values()), 2):
            assert (first == second) == np.allclose(part[j], part[k], atol=1e-8)

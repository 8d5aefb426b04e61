"""Groups whose formula has a category with enough levels to be summed by code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from many.oracle import assert_agrees, own_fit, weighting

N, LEVELS = 600, 12


def panel(seed, n=N, n_groups=3):
    rng = np.random.default_rng(seed)
    rows = {
        "t": 1_800_000_000_000_000_001 + rng.integers(0, 10**6, n),
        "x": 1e9 + rng.standard_normal(n),
        "g": rng.integers(0, LEVELS, n),
        "h": rng.integers(0, 3, n),
        "day": rng.integers(0, n_groups, n),
    }
    return {**rows, "y": rows["x"] + rows["g"] + rng.standard_normal(n)}


def in_parts(rows, step):
    return [{name: v[k : k + step] for name, v in rows.items()} for k in range(0, N, step)]


def with_dummies(rows, fits):
    def column(name):
        if "[" not in name:
            return rows[name]
        return rows[name[2]] == int(name[:-1].split("[")[1].removeprefix("T."))

    return np.column_stack([column(name) for name in fits.names if name != "Intercept"])


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("weights", [None, "wild", "frequency"])
@pytest.mark.parametrize("terms", ["x + C(g)", "C(g)", "0 + C(h) + C(g) + x"])
@pytest.mark.parametrize(("ordered", "step"), [(False, N), (False, 70), (True, 470)])
def test_each_group_is_the_exact_fit_of_its_rows(weights, terms, ordered, step):
    rows, options = panel(0), weighting(weights, np.random.default_rng(1), N)
    rows["y"][::17] = np.nan
    rows["day"] = np.sort(rows["day"]) if ordered else rows["day"]
    named = {**options, "weights": "w"} if options else {}
    parts = in_parts({**rows, "w": options.get("weights", rows["x"])}, step)
    fits = lf.ols_by(f"y ~ {terms}", data=parts, by="day", missing="drop", **named)
    X, intercept = with_dummies(rows, fits), "Intercept" in fits.names
    for day in range(3):
        assert_agrees(fits, day, *own_fit(X, rows["y"], rows["day"] == day, intercept, options))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("heavy", [1, 1e40])
@pytest.mark.parametrize("arrange", [np.array, np.sort])
def test_each_target_has_the_full_fit_of_its_rows(heavy, arrange):
    rows = panel(2)
    rows["day"] = arrange(rows["day"])
    rows |= {"z": np.where(rows["h"] == 0, np.nan, -rows["y"]), "w": 1.0 + rows["h"]}
    rows["w"][rows["g"] == 5] *= heavy
    formula, options = " ~ t + C(g) + x + x:C(h)", {"weights": "w", "missing": "drop"}
    fits = lf.ols_by("y + z" + formula, data=in_parts(rows, 250), by="day", **options)
    own = {name: values[rows["day"] == 1] for name, values in rows.items()}
    assert fits.nobs[1].tolist() == [len(own["y"]), np.count_nonzero(own["h"])]
    fit, alone = fits.fit(1, "y"), lf.ols("y" + formula, data=own, **options)
    for name in "params", "bse", "llf", "rsquared":
        assert_allclose(getattr(fit, name), getattr(alone, name), rtol=1e-7)
    assert_allclose(fits.params[1, :, 0], alone.params, rtol=1e-7)
    assert_allclose(fit.predict(own), alone.predict(own))
    with pytest.warns(lf.ExtrapolationWarning, match=f"on {own['x'].min():.12g} to "):
        fit.predict({**own, "x": own["x"] + 99})


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("arrange", [np.array, np.sort])
def test_a_group_may_lack_levels(arrange):
    rows = panel(3, n_groups=4)
    rows["day"] = arrange(rows["day"])
    day, g = rows["day"], rows["g"]
    g[(day == 1) & (g == 4)], g[(day == 2) & (g == 0)], g[day == 3] = 5, 5, 7
    fits = lf.ols_by("y ~ x + C(g)", data=rows, by="day", weights="x")
    known = [np.array(fits.names)[~np.isnan(params)].tolist() for params in fits.params]
    assert known == [fits.names, [n for n in fits.names if n != "C(g)[T.4]"], ["x"], ["x"]]
    options, only = {"weights": rows["x"]}, day == 3
    assert_allclose(
        fits.params[3, -1], own_fit(rows["x"][:, None], rows["y"], only, True, options)[1].params[1]
    )


@pytest.mark.parametrize("ordered", [False, True])
def test_any_thread_count_gives_the_same_bits_and_the_same_error(ordered):
    rows = panel(4, 150_000, 60)
    rows["day"] = np.sort(rows["day"]) if ordered else rows["day"]
    fits = [lf.ols_by("y ~ x + C(g)", data=rows, by="day", n_threads=n) for n in (1, 2, 5)]
    assert len({fit.params.tobytes() + fit.bse.tobytes() for fit in fits}) == 1
    for first in 1300, 4100, 6300, 9000:
        bad = {**rows, "x": rows["x"].copy()}
        bad["x"][first::2500] = np.inf
        with pytest.raises(lf.DataError, match=f"'x', row {first}"):
            lf.ols_by("y ~ x + C(g)", data=bad, by="day", n_threads=5)

"""Statistics with absorbed effects add up, and give the fit of all their rows."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import X, a, b, e, i, y
from effects.panels import SHAPES, effects_of
from linreg_fast._cli import main

ROWS = pd.DataFrame({"a": a, "b": b, "f": i % 6, "t": i // 6, "y": y + e})
ROWS["g"] = np.array(list("pqr"))[i * i % 7 % 3]
FORMULA = "y ~ a + b + g | f + t"


def assert_same_fit(found, expected):
    assert (found.names, found.nobs, found.n_levels) == (
        expected.names,
        expected.nobs,
        expected.n_levels,
    )
    for name in "params", "bse", "df_resid", "rsquared", "rsquared_within", "llf":
        if hasattr(expected, name):
            assert_allclose(
                getattr(found, name), getattr(expected, name), 1e-9, 1e-13, err_msg=name
            )


@given(st.integers(0, 2**32), st.sampled_from(SHAPES), st.integers(1, 3), st.booleans())
def test_parts_in_any_order_give_the_fit_of_all_rows(seed, shape, n_effects, weighted):
    rng = np.random.default_rng(seed)
    effects = {f"e{k}": own for k, own in enumerate(effects_of(shape, rng, 60)[:n_effects])}
    rows = ROWS.assign(**effects, w=rng.uniform(0.1, 3, 60), a=a + 1e9).sort_values("g")
    formula, options = (
        f"y ~ g * b + a | {' + '.join(effects)}",
        {"weights": "w"} if weighted else {},
    )
    spans = np.split(np.arange(60), np.sort(rng.integers(0, 61, 4)))
    parts = [lf.accumulate(formula, data=rows.iloc[span], **options) for span in spans]
    total = sum(pickle.loads(pickle.dumps(parts[k])) for k in rng.permutation(5))
    assert_same_fit(total.ols(), lf.ols(formula, data=rows, **options))
    assert_same_fit(total.ridge(2), lf.ridge(formula, data=rows, alpha=2, **options))


@pytest.mark.parametrize("labels", ["object", "category"])
def test_an_update_knows_the_formula_and_the_effects(labels):
    rows = ROWS.astype({"g": labels})
    stats = lf.accumulate(FORMULA, data=rows[:20]).update(rows[20:30]).update(data=rows[30:40])
    stats.update("y ~ a + b + g | t + f", data=rows[40:])
    assert_same_fit(stats.ols(), lf.ols(FORMULA, data=rows))
    assert_same_fit(stats.ols(["g", "b"]), lf.ols("y ~ b + g | f + t", data=rows))
    assert_same_fit(stats.lasso(0.01), lf.lasso(FORMULA, data=rows, alpha=0.01))
    assert_allclose(stats.ols().predict(rows), lf.ols(FORMULA, data=rows).predict(rows))
    assert (stats.absorbed, stats.formula) == (["f", "t"], "y ~ a + b + g")
    plain = lf.accumulate("y ~ a + b + g", data=rows)
    for name in "nobs", "mean_x", "sum_y", "xtx":
        assert_allclose(getattr(stats, name), getattr(plain, name), atol=1e-20, err_msg=name)
    assert_allclose(stats.cov(), plain.cov(), atol=1e-14)


def test_the_order_of_named_effects_does_not_matter_in_a_sum():
    total = lf.accumulate(FORMULA, data=ROWS[::2])
    total += lf.accumulate("y ~ a + b + g | t + f", data=ROWS[1::2])
    assert_same_fit(total.ols(), lf.ols(FORMULA, data=ROWS))


def test_arrays_need_their_labels_each_time():
    stats = lf.accumulate(X[:30], y[:30] + e[:30], absorb=(i[:30] % 6, i[:30] // 6))
    with pytest.raises(lf.DataError, match="the same absorb="):
        stats.update(X[30:], y[30:])
    stats.update(X[30:], y[30:] + e[30:], absorb=(i[30:] % 6, i[30:] // 6))
    assert_same_fit(stats.ols(), lf.ols(X, y + e, absorb=(i % 6, i // 6)))


@pytest.mark.parametrize("effects", ["", "| f", "| f + b", "| f + t^b", "| f + t + b"])
def test_other_effects_are_refused_and_change_nothing(effects):
    stats = lf.accumulate("y ~ a | f + t", data=ROWS)
    before, other = pickle.dumps(stats), lf.accumulate(f"y ~ a {effects}", data=ROWS)
    for first, second in (stats, other), (other, stats):
        with pytest.raises(lf.DataError, match="effects"):
            first + second
    with pytest.raises(lf.DataError, match="effects"):
        other.update("y ~ a | f + t", data=ROWS)
    assert (stats + stats).nobs == 120
    assert pickle.dumps(stats) == before


def test_a_file_grows_with_the_cells_and_not_the_rows(tmp_path):
    rng, path, sizes = np.random.default_rng(0), tmp_path / "stats.npz", []
    for n in 20_000, 400_000:
        firm = rng.integers(0, 2000, n)
        effects = firm, firm + rng.integers(0, 2, n)
        lf.accumulate(*rng.standard_normal((2, n)), absorb=effects).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.05 * sizes[0] < 500_000


def test_a_long_stream_keeps_each_cell_about_once():
    from linreg_fast._models.summing import first_pass
    from linreg_fast._sources.recognise import open_source
    from linreg_fast._sources.request import Request

    chunk = pd.concat([ROWS] * 500)
    request = Request(FORMULA, data=[chunk] * 30).with_effects(None)
    assert sum(map(len, first_pass(open_source(request), request).cells)) < 100_000


def test_only_statistics_with_effects_need_version_2(tmp_path):
    versions = []
    for formula in "y ~ a", "y ~ a | f":
        lf.accumulate(formula, data=ROWS).save(tmp_path / "stats.npz")
        with np.load(tmp_path / "stats.npz") as archive:
            versions.append(json.loads(archive["header"].tobytes())["version"])
    assert versions == [1, 2]


def test_the_command_line_adds_up_nightly_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ROWS[:25].to_csv("1.csv", index=False)
    ROWS[25:].to_csv("2.csv", index=False)
    assert main(["accumulate", "1.csv", FORMULA, "-o", "1.npz"]) == 0
    assert (
        main(["accumulate", "2.csv", "y~a+b+g", "--absorb", "f", "--absorb", "t", "-o", "2.npz"])
        == 0
    )
    for inputs in ["1.npz", "2.npz"], ["1.npz", "2.csv", FORMULA], ["1.csv", "2.csv", FORMULA]:
        assert main(["fit", *inputs, "--json"]) == 0
        assert_allclose(json.loads(capsys.readouterr().out)["bse"], lf.ols(FORMULA, data=ROWS).bse)
    for formula in "y ~ a + b + g | f", "y ~ a + b + g":
        assert main(["fit", "1.npz", formula]) == 1
        assert "effects" in capsys.readouterr().err


def test_files_whose_labels_are_read_as_other_types_add_up(tmp_path):
    rows, paths = (
        ROWS.assign(f=(10001 + ROWS.f).astype(str)),
        [tmp_path / "1.csv", tmp_path / "2.csv"],
    )
    rows.loc[50:, "f"] = rows.f[50:].replace("10001", "02134")
    rows[:30].to_csv(paths[0], index=False)
    rows[30:].to_csv(paths[1], index=False)
    expected = lf.ols(FORMULA, data=paths)
    for first, second in paths, paths[::-1]:
        fit = lf.accumulate(FORMULA, data=first).update(data=second).ols()
        assert_same_fit(fit, expected)
        assert_allclose(fit.predict(first), expected.predict(first))
    dated = lf.accumulate(FORMULA, data=ROWS.assign(t=ROWS.t.astype("M8[s]")))
    with pytest.raises(lf.DataError, match="labels of t are times in some rows and whole numbers"):
        dated.update(data=ROWS)

"""Each row of a scan is the fit of that candidate alone."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import exact
import linreg_fast as lf
from catalogue import LAYOUTS
from linreg_fast._models import scan

FIELDS = "coef", "bse", "tvalues", "pvalues", "nobs"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(scan, "BLOCK_CANDIDATES", 70)
    monkeypatch.setattr(scan, "GROUP_TARGETS", 2)


@pytest.fixture
def fast(monkeypatch):
    monkeypatch.setattr("linreg_fast._passes.gram.MIN_FAST_ROWS", 0)


def study(n=300, m=110, k=()):
    """Genotypes, targets and three covariates."""
    rng = np.random.default_rng(0)
    G, C = rng.integers(0, 3, (n, m), np.int8), rng.standard_normal((n, 3))
    return G, (rng.standard_normal((*k[::-1], n)) + C[:, 0] + G[:, 1] / 2).T, C


def with_gaps(values, share, seed=1):
    return np.ma.masked_array(values, np.random.default_rng(seed).random(values.shape) < share)


def assert_as_alone(found, G, y, C, which=None, **options):
    for j in which or range(0, G.shape[1], 9):
        for t in np.ndindex(y.shape[1:]):
            X = {**{f"c{i}": column for i, column in enumerate(C.T)}, "g": G[:, j]}
            with warnings.catch_warnings(action="ignore", category=lf.AliasedWarning):
                alone = lf.ols(X, y[:, *t], **options)
            expected = alone.params[-1], alone.bse[-1], alone.tvalues[-1], alone.pvalues[-1]
            if "g" in alone.aliased:
                expected = [np.nan] * 4
            own = [getattr(found, name)[j, *t] for name in FIELDS]
            np.testing.assert_allclose(own, [*expected, alone.nobs], rtol=1e-8)


def assert_exact(found, G, y, C, which, weights=None):
    for j in which:
        truth = exact.fit([*C.T, G[:, j]], y, weights)
        assert found.bse[j] == pytest.approx(truth.bse[-1], rel=1e-9, abs=0)
        assert abs(found.coef[j] - truth.slopes[-1]) <= 1e-9 * (
            abs(truth.slopes[-1]) + truth.bse[-1]
        )


def assert_same(found, expected, rtol=0):
    for name in FIELDS:
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), rtol=rtol)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["i1", "u1", "?", "f4", "f8", "i8"])
def test_any_dtype_and_layout(fast, layout, dtype):
    G, y, C = study()
    G = G.astype(dtype)
    assert_exact(lf.scan(LAYOUTS[layout](G), y, covariates=C), G, y, C, [1, 109])


@pytest.mark.parametrize("n_covariates", [0, 1, 3])
@pytest.mark.parametrize("k", [(), (1,), (5,), (2, 2)])
def test_any_covariates_and_targets(n_covariates, k):
    G, y, C = study(k=k)
    C = C[:, :n_covariates]
    found = lf.scan(G, y, covariates=C if n_covariates else None)
    assert found.coef.shape == found.nobs.shape == found.pvalues.shape == (110, *k)
    assert_as_alone(found, G, y, C, [1, 70, 109])


@pytest.mark.parametrize("kind", ["analytic", "frequency"])
@pytest.mark.parametrize("n_effects", [0, 1, 2])
@pytest.mark.parametrize("gaps", [0, 0.02])
def test_weights_and_effects(fast, kind, n_effects, gaps):
    G, y, C = study(m=75)
    rng = np.random.default_rng(2)
    effects = [rng.integers(0, size, len(y)) for size in (90, 7)][:n_effects]  # with singletons
    G[:, 9] = effects[-1] % 3 if effects else 2
    G = with_gaps(G, gaps) if gaps else G
    options = {"weights": rng.integers(0, 4, len(y)), "weights_type": kind, "missing": "drop"}
    options["absorb"] = effects or None
    found = lf.scan(G, y, covariates=C, **options)
    assert np.isnan(found.coef).nonzero()[0].tolist() == [9]
    assert_as_alone(found, G, y, C, **options)


@pytest.mark.parametrize("n", [60, 5000], ids=["exact", "fast"])
@pytest.mark.parametrize("weighted", [False, True])
def test_offsets_cost_no_digits(kernel, n, weighted):
    G, y, C = study(n, 40)
    weights = np.random.default_rng(3).random(n) if weighted else None
    y, C = y + 1e9, C + np.array([1e9, -1e12, 0])
    for far in G + np.int8(125), G + 1e9 + np.sin(C[:, :1]), G.astype(np.int64) + 2**62:
        assert_exact(lf.scan(far, y, covariates=C, weights=weights), far, y, C, [1, 39], weights)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("noise", [1e-1, 1e-2, 1e-3, 1e-5, 1e-8])
def test_nearly_aliased_candidates_and_nearly_perfect_fits(fast, noise, gaps):
    G, _, C = study(m=70)
    rng = np.random.default_rng(4)
    G = G.astype(float)
    G[:, 0] = C @ [1, 2, 3] + noise * rng.standard_normal(len(C))
    y = 2 * G[:, 1] + C[:, 0] + noise * rng.standard_normal(len(C))
    if gaps:
        G[:, 3:] = with_gaps(G[:, 3:], 0.05).filled(np.nan)
    assert_exact(lf.scan(G, y, covariates=C, missing="drop"), G, y, C, [0, 1, 2])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_constant_and_aliased_candidates_are_nan(fast, dtype):
    G, y, C = study()
    G, C = G.astype(dtype), np.c_[C, np.ones(len(C)), C[:, 0] - C[:, 1]]
    G[:, 0], G[:, 9], G[:, 18], G[:, 72] = 0, 0.1, C[:, 1], C @ [0.3, 0.7, 1.1, 5, 0]
    found = lf.scan(G, y, covariates=C)
    assert np.isnan(found.coef).nonzero()[0].tolist() == [0, 9, 18, 72]
    assert_as_alone(found, G, y, C)


def test_a_target_that_the_covariates_explain_has_no_test():
    G, _, C = study()
    found = lf.scan(G, np.c_[C[:, 1], np.full(len(C), 0.1)], covariates=C)
    assert not found.coef.any()
    assert np.isnan(found.pvalues).all()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("m", [12, 110])
def test_each_pair_keeps_its_own_rows(m, stream):
    G, y, C = study(m=m, k=(4,))
    G, y, C = with_gaps(G, 0.03), with_gaps(y, 0.05, 2), with_gaps(C, 0.01, 3)
    G.mask[:100], G.mask[:, 2], G.mask[:, 3] = False, True, np.arange(len(G)) > 3
    y.mask[:, 1], y.mask[:200, 2] = y.mask[:, 0], y.mask[:200, 0]
    if stream:
        table = {
            f"{n}{j}": c for n, a in zip("gyc", (G, y, C), strict=True) for j, c in enumerate(a.T)
        }
        g, ys, c = ([name for name in table if name[0] == letter] for letter in "gyc")
        parts = [{n: v[i : i + 100] for n, v in table.items()} for i in (0, 100, 200)]
        found = lf.scan(g, ys, covariates=c, data=parts, missing="drop")
        assert_same(lf.scan(g, ys, covariates=c, data=iter(parts), missing="drop"), found, 1e-9)
    else:
        found = lf.scan(G, y, covariates=C, missing="drop")
    assert not found.nobs[2].any()
    assert np.isnan(found.bse[2:4]).all()
    assert_as_alone(found, G, y, C, [0, 1, m - 1], missing="drop")


def test_no_degrees_of_freedom_leave_a_slope_with_no_error():
    found = lf.scan(np.array([[0, 1], [2, 1]]), [1, 4])
    np.testing.assert_array_equal([found.coef, found.bse], [[1.5, np.nan], [np.nan] * 2])


@pytest.mark.parametrize("n", [500, 140_000])
def test_threads_change_no_bit(n):
    G, y, C = study(n, 75)
    assert_same(lf.scan(G, y, covariates=C, n_threads=1), lf.scan(G, y, covariates=C, n_threads=3))


def test_a_memory_map_of_many_candidates_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "BLOCK_CANDIDATES", 2048)
    G, y, C = study(200, 140_000)
    np.save(tmp_path / "g.npy", G)
    tracemalloc.start()
    found = lf.scan(np.load(tmp_path / "g.npy", mmap_mode="r"), y, covariates=C, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < G.nbytes * 0.6
    assert_as_alone(found, G, y, C, [1, 139_999])


def test_streams_of_pairs_and_dask_arrays_have_no_limit_either():
    array = pytest.importorskip("dask.array")
    G, y, C = study(40, 9000)
    assert_same(lf.scan(iter([(G[:15], y[:15]), (G[15:], y[15:])])), lf.scan(G, y), 1e-9)
    found = lf.scan(array.from_array(G, (15, 5000)), y, covariates=C)
    assert_same(found, lf.scan(G, y, covariates=C), 1e-9)


@pytest.mark.parametrize("k", [(), (2,)])
def test_frames_files_and_pickles_of_the_result(k, tmp_path):
    G, y, C = study(m=3, k=k)
    found = lf.scan(pd.DataFrame(G, columns=[*"abc"]), y, covariates={"age": C[:, 0]})
    frame = found.to_frame()
    assert list(frame.columns) == list(FIELDS)
    assert frame.loc[("b", "y1") if k else "b", "bse"] == found.bse[1].ravel()[-1]
    assert found.to_polars().to_pandas().equals(frame.reset_index())
    targets = "'y0', 'y1'" if k else "'y'"
    assert repr(found) == f"Scan of 3 candidate(s) for {targets}, beside 'age'"
    for own in found, lf.scan(G, y):
        own.save(tmp_path / "scan")
        for again in lf.load(tmp_path / "scan"), pickle.loads(pickle.dumps(own)):
            assert_same(again, own)
            assert (again.names, repr(again)) == (own.names, repr(own))
    assert own.names == ["x0", "x1", "x2"]
    assert not any(getattr(own, name).flags.writeable for name in FIELDS)


@pytest.mark.parametrize(
    ("place", "name"), [(0, "'x100', row 7"), (1, "'y', row 7"), (2, "'covariate2', row 7")]
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_value_is_named(fast, place, name, value):
    G, y, C = study()
    G = G.astype(float) if place == 0 else G
    (G[:, 100], y, C[:, 2])[place][7] = value
    with pytest.raises(lf.DataError, match=name):
        lf.scan(G, y, covariates=C)


def test_refusals():
    G, y, C = study()
    for arguments, options, error, message in [
        (("y ~ a",), {"data": {"y": y, "a": y}}, TypeError, "dense columns"),
        ((scipy.sparse.csr_array(G), y), {}, TypeError, "dense columns"),
        (([(G, y)],), {"covariates": C}, TypeError, "covariates need y"),
        ((G[:, :0], y), {"covariates": C}, lf.DataError, "no candidates"),
        ((G, y), {"covariates": C[1:]}, lf.DataError, "covariates has 299"),
        ((G, y * np.nan), {"missing": "drop"}, lf.DataError, "no rows"),
        ((G, y), {"covariates": np.broadcast_to(0, (300, 9000))}, lf.DataError, "too many"),
    ]:
        with pytest.raises(error, match=message):
            lf.scan(*arguments, **options)


@pytest.mark.parametrize("gaps", [0, 0.02])
@pytest.mark.parametrize("absorb", [None, "firm[year]", ["firm[year]", "year"]], ids=str)
def test_vector_columns_a_condition_and_slopes_by_level(absorb, gaps):
    G, y, C = study(m=75)
    G, rng = with_gaps(G.astype(float), gaps).filled(np.nan), np.random.default_rng(5)
    G[:, 9] = year = rng.integers(2000, 2008, len(y))
    table = {"G": G, "y": y, "C": C, "firm": rng.integers(0, 20, len(y)), "year": year}
    options = {"absorb": absorb, "missing": "drop"}
    found = lf.scan("G", "y", covariates="C", data=table, where="firm > 2", **options)
    assert found.names[9] == "G[9]"
    assert np.isnan(found.coef).nonzero()[0].tolist() == ([9] if absorb else [])
    passing = {name: column[table["firm"] > 2] for name, column in table.items()}
    for j in 0, 1, 74:
        alone = lf.ols(["C", "g"], "y", data=passing | {"g": passing["G"][:, j]}, **options)
        expected = alone.params[-1], alone.bse[-1], alone.pvalues[-1], alone.nobs
        own = found.coef[j], found.bse[j], found.pvalues[j], found.nobs[j]
        np.testing.assert_allclose(own, expected, rtol=1e-8)


def test_a_scan_of_a_long_vector_is_saved(tmp_path):
    G, y, _ = study(20, 9000)
    lf.scan("G", "y", data={"G": G, "y": y}).save(tmp_path / "scan")
    assert_same(lf.load(tmp_path / "scan"), lf.scan(G, y), 1e-9)


@pytest.mark.parametrize(("size", "too"), [(1e200, "large"), (1e-200, "small")])
def test_a_candidate_with_gaps_that_is_out_of_range_is_named(size, too):
    G, y, C = study()
    G = with_gaps(G.astype(float), 0.02).filled(np.nan)
    G[:, 30] *= size
    with pytest.raises(lf.DataError, match=f"'x30'.* {too}"):
        lf.scan(G, y, covariates=C, missing="drop")

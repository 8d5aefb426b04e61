"""The labelled pass: any order of rows, any spread of labels, and any number of threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast import _kernels
from linreg_fast._native.labels.sorting import sorted_rows
from linreg_fast._passes import scores
from peaks import peak_bytes
from tuning import SMALL_TASKS, tune

N_ROWS = 20_000
ROW = np.arange(N_ROWS)
ORDERS = {
    "few": lambda rng: rng.integers(0, 7, N_ROWS),
    "some": lambda rng: rng.integers(0, 600, N_ROWS),
    "many": lambda rng: rng.integers(0, 3000, N_ROWS),
    "in runs": lambda _: ROW // 9,
    "in runs, falling": lambda _: -(ROW // 40),
    "in turns": lambda _: ROW % 3001,
    "one has half": lambda rng: rng.integers(1, 2000, N_ROWS) * rng.integers(0, 2, N_ROWS),
    "one has half, in runs": lambda _: np.where(abs(ROW - 9000) < 5000, 0, ROW // 7),
}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    tune(monkeypatch, **SMALL_TASKS, SHARED_ROWS=1000, SORTED_VALUES=30_000, ROWS_PER_CELL=0)


@pytest.fixture(params=ORDERS)
def rows(request):
    """With gaps in a number and in the labels, weights of zero, and dtypes of several sizes."""
    rng = np.random.default_rng(0)
    labels, x = ORDERS[request.param](rng), rng.normal(size=(N_ROWS, 2))
    small, c = rng.integers(0, 9, N_ROWS).astype("i2"), rng.integers(0, 12, N_ROWS)
    y = x.sum(axis=1) + small + np.sin(labels) + c % 3 + rng.normal(size=N_ROWS)
    x[::211, 0] = np.nan
    return {
        **{"y": y, "a": x[:, 0], "b": x[:, 1].astype("f4"), "small": small, "c": c},
        "g": np.ma.MaskedArray(labels, ROW % 307 == 0),
        "w": rng.integers(0, 20, N_ROWS) / 7,
    }


def complete(rows, weighted):
    """Of the rows that count: the design, y, the weights and the labels' numbers."""
    w = rows["w"] if weighted else np.ones(N_ROWS)
    kept = ~np.isnan(rows["a"]) & ~rows["g"].mask & (w > 0)
    X = np.column_stack(
        [rows["c"][:, None] == np.arange(1, 12), rows["a"], rows["b"], rows["small"]]
    )
    return X[kept], rows["y"][kept], w[kept], np.unique(rows["g"].data[kept], False, True)[1]


def on_any_threads(fit, *names):
    fits = [fit(n_threads) for n_threads in (1, 2, 16)]
    for name in names:
        assert len({np.asarray(getattr(own, name)).tobytes() for own in fits}) == 1, name
    return fits[0]


def totals(codes, values):
    return np.column_stack([np.bincount(codes, column) for column in values.T])


MODEL = "y ~ C(c) + a + b + small"
either = pytest.mark.parametrize("weighted", [False, True])


@pytest.fixture(params=["as columns", "by code"])
def route(request):
    if request.param == "by code":
        request.getfixturevalue("by_code")
    else:
        patch = request.getfixturevalue("monkeypatch")
        patch.setattr("linreg_fast._passes.by_code.pays", lambda table, exact: False)


@either
@pytest.mark.usefixtures("kernel", "route")
def test_effects_give_the_fit_of_the_demeaned_rows(rows, weighted):
    options = {"data": rows, "weights": "w" if weighted else None, "missing": "drop"}
    fit = on_any_threads(
        lambda n: lf.ols(f"{MODEL} | g", n_threads=n, **options), "params", "bse", "rsquared"
    )
    X, y, w, codes = complete(rows, weighted)
    both = np.c_[X, y]
    both -= (totals(codes, both * w[:, None]) / np.bincount(codes, w)[:, None])[codes]
    both *= np.sqrt(w)[:, None]
    expected, (ssr,), *_ = np.linalg.lstsq(both[:, :-1], both[:, -1], None)
    assert_allclose(fit.params, expected, atol=1e-12)
    assert fit.ssr == pytest.approx(ssr, 1e-12)


@either
@pytest.mark.usefixtures("kernel", "route")
def test_clusters_give_the_sandwich(rows, weighted):
    options = {"data": rows, "weights": "w" if weighted else None, "missing": "drop"}
    on_any_threads(lambda n: lf.ols(MODEL, cluster="g", n_threads=n, **options), "bse")
    fit = lf.ols(MODEL, cluster="g", cov_type="CRV1", n_threads=16, **options)
    X, y, w, codes = complete(rows, weighted)
    X = np.c_[np.ones(len(y)), X]
    pulls = totals(codes, X * (w * (y - X @ fit.params))[:, None]) @ np.linalg.inv(X.T * w @ X)
    factor = len(pulls) / (len(pulls) - 1) * (len(y) - 1) / (len(y) - X.shape[1])
    assert_allclose(fit.bse, np.sqrt(factor * (pulls**2).sum(axis=0)), 1e-10)


@either
@pytest.mark.usefixtures("kernel")
def test_groups_give_each_its_own_line(rows, weighted):
    options = {"data": rows, "weights": "w" if weighted else None, "missing": "drop"}
    fits = on_any_threads(
        lambda n: lf.ols_by("y ~ a", by="g", n_threads=n, **options), "params", "bse", "nobs"
    )
    X, y, w, codes = complete(rows, weighted)
    both = np.c_[X[:, -3], y]
    both -= (totals(codes, both * w[:, None]) / np.bincount(codes, w)[:, None])[codes]
    xx, xy = totals(codes, both * (w * both[:, 0])[:, None]).T
    several = np.bincount(codes) > 1
    assert np.array_equal(fits.nobs[fits.nobs > 0], np.bincount(codes))
    assert_allclose(fits.params[fits.nobs > 1, 1], xy[several] / xx[several], 1e-8)


@pytest.mark.usefixtures("route")
def test_two_effects_with_clusters_do_not_depend_on_the_threads_or_the_order(rows):
    rows["t"], rows["firm"] = ROW % 11, ROW * 7 % 1013
    options = {"missing": "drop", "cluster": "firm", "weights": "w"}
    fit = on_any_threads(
        lambda n: lf.ols(f"{MODEL} | g + t", data=rows, n_threads=n, **options), "params", "bse"
    )
    order = np.random.default_rng(1).permutation(N_ROWS)
    shuffled = {name: column[order] for name, column in rows.items()}
    other = lf.ols(f"{MODEL} | g + t", data=shuffled, cov_type="CRV1", **options)
    assert_allclose(fit.params, other.params, atol=1e-11)
    assert_allclose(fit.bse, other.bse, 1e-9)


def test_folds_are_the_statistics_of_their_rows(rows):
    rows["g"] = rows["g"] % 23
    options = {"missing": "drop", "weights": "w"}
    fit = on_any_threads(
        lambda n: lf.ridge("y ~ a + b", data=rows, alpha="cv", folds="g", n_threads=n, **options),
        "params",
    )
    parts = [
        {name: column[(rows["g"] == k).filled(False)] for name, column in rows.items()}
        for k in np.unique(rows["g"].compressed())
    ]
    folds = [lf.accumulate("y ~ a + b", data=part, **options) for part in parts]
    assert_allclose(fit.params, lf.ridge(folds, alpha="cv").params, 1e-12)


@pytest.mark.parametrize("n_threads", [1, 16])
@pytest.mark.parametrize("model", ["effects", "groups", "folds"])
def test_the_first_bad_value_is_named_by_its_own_row(rows, model, n_threads):
    rows["b"][[4321, 4400, 17_000]] = np.inf
    rows["k"], options = rows["g"] % 5, {"data": rows, "missing": "drop", "n_threads": n_threads}
    call = {
        "effects": lambda: lf.ols("b", "y", absorb="g", **options),
        "groups": lambda: lf.ols_by("b", "y", by="g", **options),
        "folds": lambda: lf.ridge("b", "y", alpha="cv", folds="k", **options),
    }[model]
    with pytest.raises(lf.DataError, match=r"'b', row 4321\b"):
        call()


@pytest.mark.parametrize("n_threads", [1, 5])
def test_rows_are_sorted_stably(rows, n_threads):
    codes = (rows["g"] - rows["g"].min()).filled(-1).astype(np.int32)
    expected, count = np.argsort(codes, kind="stable"), codes.max() + 1
    order, _, ends = sorted_rows(codes, count, n_threads, False)
    places, ordered, _ = sorted_rows(codes, count, n_threads, True)
    assert np.array_equal(order, expected)
    assert np.array_equal(places[expected], ROW)
    assert np.array_equal(ordered, codes[expected])
    assert np.array_equal(ends, np.bincount(codes + 1).cumsum())
    assert sorted_rows(ordered, count, n_threads, False)[0] is None


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("term", ["C(state)", "C(c):stamp", "C(c):x", "C(nearly)"])
@pytest.mark.filterwarnings("ignore::linreg_fast.AliasedWarning")
def test_dummies_that_the_effect_absorbs_or_nearly_give_what_columns_do(term, weighted, request):
    rng, unit = np.random.default_rng(0), ROW // 20
    rows = {"y": rng.normal(size=N_ROWS), "x": rng.normal(size=N_ROWS), "unit": unit}
    rows |= {"state": unit % 9, "c": unit % 4, "nearly": unit % 9 + (ROW % 997 == 0)}
    rows |= {
        "stamp": 1.7e12 + 1e9 * unit + rng.normal(size=N_ROWS),
        "w": rng.lognormal(0, 3, N_ROWS),
    }
    formula, weights = f"y ~ {term} + I(x * x) | unit", "w" if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("linreg_fast._passes.by_code.pays", lambda table, exact: False)
        expected = lf.ols(formula, data=rows, weights=weights)
    request.getfixturevalue("by_code")
    fit = lf.ols(formula, data=rows, weights=weights)
    assert fit.aliased == expected.aliased
    assert_allclose([fit.params, fit.bse], [expected.params, expected.bse], 1e-11)


def test_many_targets_and_clusters_take_only_their_sums(monkeypatch):
    monkeypatch.undo()
    rng, n_clusters = np.random.default_rng(0), 50_000
    X, y = rng.normal(size=(400_000, 5)), rng.normal(size=(400_000, 10))
    clusters = rng.integers(0, n_clusters, len(y))
    peak = peak_bytes(lambda: lf.ols(X, y, cluster=clusters, n_threads=4))
    assert peak < n_clusters * 10 * 64 + 32 * len(y)


@either
@pytest.mark.parametrize("effects", ["unit", "unit + t"])
@pytest.mark.parametrize("cluster", ["unit", "firm", ["firm", "t"]], ids=str)
@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.usefixtures("kernel")
def test_clusters_beside_effects_are_the_same_by_code(effects, cluster, weighted, offset, request):
    """With singletons, gaps, two targets, and a level that two units carry."""
    rng, unit = np.random.default_rng(0), np.minimum(ROW // 9, 2000) + np.maximum(ROW - 19_990, 0)
    rows = dict(zip("yzx", rng.normal(size=(3, N_ROWS)), strict=True))
    rows |= {"unit": unit, "t": ROW % 9, "firm": rng.integers(0, 900, N_ROWS) // (1 + ROW % 2)}
    rows |= {"c": np.where((ROW < 18) & (ROW % 2 > 0), 5, rng.integers(0, 5, N_ROWS))}
    rows |= {"x": np.where(ROW % 101, rows["x"] + offset, np.nan), "w": rng.integers(0, 9, N_ROWS)}
    options = {"cluster": cluster, "missing": "drop", "weights": "w" if weighted else None}
    formula = f"y + z ~ x + C(c) | {effects}"
    expected = lf.ols(formula, data=rows, **options)
    request.getfixturevalue("by_code")
    fit = on_any_threads(lambda n: lf.ols(formula, data=rows, n_threads=n, **options), "bse")
    assert_allclose([fit.bse, fit.pvalues], [expected.bse, expected.pvalues], 1e-8)


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}], ids=str)
def test_dummies_beside_an_effect_reach_no_kernel_as_columns(options, monkeypatch):
    rng, widths, gram, scorer = np.random.default_rng(0), [], _kernels.gram, scores.Scorer
    rows = {"y": rng.normal(size=400_000), "x": rng.normal(size=400_000)}
    rows |= {"c": rng.integers(0, 60, 400_000), "g": rng.integers(0, 9000, 400_000)}
    monkeypatch.setattr(_kernels, "gram", lambda t, *a: widths.append(t.n_features) or gram(t, *a))
    monkeypatch.setattr(
        scores, "Scorer", lambda t, *a: widths.append(t.n_features) or scorer(t, *a)
    )
    lf.ols("y ~ x + C(c) | g", data=rows, **options)
    assert set(widths) == {1}


@pytest.mark.parametrize("effects", ["unit + t", "t + unit + firm"])
@pytest.mark.parametrize("weights", [None, "by_period", "by_stretch"])
@pytest.mark.parametrize("offset", [0, 2**30])
@pytest.mark.usefixtures("kernel")
def test_units_with_the_same_cells_fit_as_they_do_in_any_order(effects, weights, offset):
    """Stretches of like units are swept as one. A gap, a move or a weight ends each."""
    rng, unit, t = np.random.default_rng(0), ROW // 8, ROW % 8
    x, y = rng.integers(-999, 999, (2, N_ROWS)) / 64 + (unit % 7 + t * t) + offset
    rows = {"y": y + x, "x": x, "unit": unit, "t": t, "firm": (unit // 30 + (t > unit // 500)) % 40}
    rows |= {"by_period": 1 + t / 3, "by_stretch": 1 + t * (unit // 11 % 3) / 7}
    order = np.flatnonzero(ROW % 811)

    def fit_of(order, n_threads=1):
        data = {name: column[order] for name, column in rows.items()}
        options = {"weights": weights, "cov_type": "HC1", "n_threads": n_threads}
        return lf.ols(f"y ~ x | {effects}", data=data, **options)

    fit, other = on_any_threads(lambda n: fit_of(order, n), "bse"), fit_of(rng.permutation(order))
    assert_allclose([fit.params, fit.bse], [other.params, other.bse], 1e-11)
    assert_allclose(fit.predict(rows) - rows["y"], other.predict(rows) - rows["y"], atol=1e-6)

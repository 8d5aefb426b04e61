"""Penalised fits that never form all the sums: a working set, and ridge in the dual."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import exact
import linreg_fast as lf
from linreg_fast._solvers.many_features.matrix import Matrix
from peaks import peak_bytes

pytestmark = pytest.mark.filterwarnings("ignore::linreg_fast.ExtrapolationWarning")

MODELS = [lf.ridge, lf.lasso, lf.elastic_net]


def wide(n=40, p=300, seed=0):
    """Correlated columns in unequal units, two thirds of whose values are zero."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 3)) @ rng.normal(size=(3, p))
    X *= rng.uniform(0.5, 3, p) * (rng.random((n, p)) < 1 / 3)
    X[:, 5], X[:, 6], X[:, 7], X[:, 8] = 0, X[:, 0], rng.normal(3, size=n), 2.5
    return X, 4 + X[:, :4] @ [1, -1, 2, 1] + X[:, 7] + rng.normal(size=n)


def case(kind, n=40, p=300, *, twins=True):
    X, y = wide(n, p)
    X[:, 6] *= twins
    rows, options = np.arange(n), {}
    if "offsets" in kind:
        X, y = X + 1e9 * (np.arange(p) % 3 == 1), y + 1e9
    if "gaps" in kind:
        X[3, 200], X[9, 2], y[11], options["missing"] = np.nan, np.nan, np.nan, "drop"
    if "weights" in kind:
        options["weights"] = (rows % 4) * 0.7
    if "counts" in kind:
        options |= {"weights": rows % 3, "weights_type": "frequency"}
    if "targets" in kind:
        y = np.c_[y, np.sin(rows), np.full(n, 3.0)] + 0 * y[:, None]
    if "no intercept" in kind:
        options["fit_intercept"], X[:, 8] = False, rows
    options |= {name: True for name in ("standardize", "positive") if name in kind}
    forms = {
        "sparse": sparse.csc_array,
        "float32": np.float32,
        "integers": lambda X: np.int64(3 * X),
        "masked": np.ma.masked_invalid,
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
    }
    return next((form(X) for name, form in forms.items() if name in kind), X), y, options


KINDS = [
    "plain",
    "offsets",
    "weights standardize",
    "counts gaps",
    "positive",
    "no intercept",
    "no intercept standardize weights",
    "targets standardize",
    "float32 weights",
    "integers",
    "masked gaps",
    "pandas offsets gaps",
    "polars",
    "sparse",
    "sparse offsets standardize",
    "sparse gaps weights targets",
    "sparse no intercept positive",
]


def from_sums(model, X, y, options, **more):
    reading = {k: v for k, v in options.items() if k in ("weights", "weights_type", "missing")}
    flags = {k: v for k, v in options.items() if k not in reading}
    return model(lf.accumulate(X, y, **reading), **flags, **more)


def shared(coef):
    """Columns 0 and 6 are equal, so the lasso may use either."""
    coef = np.array(coef)
    coef[0], coef[6] = coef[0] + coef[6], 0
    return coef


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", MODELS)
def test_a_fit_and_its_path_are_those_of_all_the_sums(model, kind):
    X, y, options = case(kind)
    fit, expected = model(X, y, alpha=0.05, **options), from_sums(model, X, y, options, alpha=0.05)
    assert_allclose(shared(fit.coef), shared(expected.coef), atol=1e-10)
    for name in "ssr", "rsquared", "rmse", "nobs", "n_dropped":
        assert_allclose(getattr(fit, name), getattr(expected, name), rtol=1e-9, atol=1e-20)
    assert_allclose(fit.intercept, expected.intercept, atol=1e-9 + ("offsets" in kind))
    assert_allclose(fit.predict(X), expected.predict(X), rtol=1e-15, atol=1e-9)
    assert_allclose(fit.coef_standardized.sum(), expected.coef_standardized.sum(), rtol=1e-8)
    assert fit._moments.missing == expected._moments.missing
    alphas = np.geomspace(3000 if model is lf.ridge else 30, 0.05, 61)
    found, known = (shared(each.path(alphas)[1].swapaxes(0, 1)) for each in (fit, expected))
    assert_allclose(found, known, atol=1e-9)


@pytest.mark.parametrize("kind", [*KINDS[:3], *KINDS[4:8], *KINDS[-2:]])
@pytest.mark.parametrize("model", MODELS[:2])
def test_a_search_is_that_of_all_the_sums(model, kind):
    X, y, options = case(kind, twins=False)
    folds, reading = np.array(list("cab"))[np.arange(40) % 3], ("weights", "missing")
    fit = model(X, y, alpha="cv", folds=folds, alphas=12, **options)
    given = {k: v for k, v in options.items() if k in reading}
    parts = [
        lf.accumulate(X, y, **given | {"weights": options.get("weights", 1) * (folds == fold)})
        for fold in "abc"
    ]
    expected = model(
        parts, alpha="cv", alphas=12, **{k: options[k] for k in options.keys() - given}
    )
    assert_allclose(fit.alphas, expected.alphas, rtol=1e-6)
    assert_allclose(
        fit.mse_path, expected.mse_path, rtol=1e-5 if "offsets" in kind else 1e-8, atol=1e-20
    )
    assert_allclose(fit.fold_weights, expected.fold_weights)
    assert_allclose(fit.predict(X), expected.predict(X), rtol=1e-15, atol=1e-5)
    assert_allclose(fit.coef_path.sum(axis=1), expected.coef_path.sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("model", MODELS[:2])
@pytest.mark.parametrize(
    ("n", "p", "counts", "centred"),
    [(40, 300, 1, True), (40, 300, 10, False), (1100, 1000, 1, False)],
)
def test_r_squared_without_an_intercept_is_the_same_by_either_route(model, n, p, counts, centred):
    X, y = wide(n, p)
    X[0] = 0  # so the columns span no constant
    options = {"fit_intercept": False, "weights": np.full(n, counts), "weights_type": "frequency"}
    for fit in model(X, y, alpha=2, **options), from_sums(model, X, y, options, alpha=2):
        total = np.sum((y - centred * y.mean()) ** 2)
        assert fit.rsquared == pytest.approx(1 - np.sum((y - X @ fit.coef) ** 2) / total)


@pytest.mark.parametrize("sign", [1, -1])
def test_ridge_in_units_so_far_apart_that_the_dual_would_overflow_or_vanish(sign):
    (X, y), of_x, of_y = wide(), 2.0 ** (370 * sign), 2.0 ** (-330 * sign)
    fit = lf.ridge(X * of_x, y * of_y, alpha=of_x**2)
    assert_allclose(fit.coef * of_x / of_y, lf.ridge(X, y).coef, atol=1e-12)


def assert_optimal(fit, X, y):
    """Over all columns, with the residuals in double-double."""
    n, ratio, zero = len(y), fit.l1_ratio, fit.coef == 0
    pull = X.T @ fit.residuals(X, y) / n - fit.alpha * (1 - ratio) * fit.coef
    assert_allclose(pull[~zero], fit.alpha * ratio * np.sign(fit.coef[~zero]), rtol=1e-8)
    assert abs(pull).max() <= fit.alpha * ratio * (1 + 1e-8)


@pytest.mark.parametrize("model", MODELS[1:])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "p", "alpha"), [(60, 9000, 0.3), (60, 9000, 1e-4), (1100, 1000, 0.2)]
)
def test_the_conditions_of_an_optimum_hold_over_all_columns(model, form, n, p, alpha):
    X, y = wide(n, p)
    assert_optimal(model(form(X), y, alpha=alpha), X, y)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_copies_of_active_columns_cost_few_rounds(offset, monkeypatch):
    rng, sizes, moments = np.random.default_rng(0), [], Matrix.moments
    monkeypatch.setattr(Matrix, "moments", lambda *own: sizes.append(len(own[1])) or moments(*own))
    X = rng.integers(0, 3, (20, 60)).repeat(25, axis=1) + offset
    y = rng.normal(size=20)
    fit = lf.lasso(X, y, alpha=1e-3)
    assert_optimal(fit, X - offset, y - offset * fit.coef.sum())
    assert len(sizes) < 40


def test_long_data_whose_slopes_are_mostly_active_takes_all_the_sums():
    X, y = wide(1100, 1000)
    fit = lf.lasso(X, y, alpha=1e-3)
    assert_optimal(fit, X, y)
    assert fit.path([5e-4])[1].any()


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("model", MODELS[1:])
def test_a_path_has_the_columns_that_come_and_go_on_the_way(model, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(30, 1500)).cumsum(axis=1), rng.normal(size=30)
    alphas = np.geomspace(30, 0.1, 400)
    expected = model(lf.accumulate(X, y), alpha=0.1).path(alphas)[1]
    assert (expected.any(axis=0) & (expected[-1] == 0)).any()
    assert_allclose(model(X, y, alpha=0.1).path(alphas)[1], expected, atol=1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("alpha", [1e-12, 1e-6, 1e-3, 1e6])
@pytest.mark.parametrize("kind", ["plain", "smooth", "offset", "units", "equal rows"])
def test_the_dual_has_the_promised_digits(kind, alpha, fit_intercept):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(7, 260)), rng.normal(size=7)
    X = {
        "smooth": X.cumsum(axis=1).cumsum(axis=1).cumsum(axis=1) / 1e4,
        "offset": X + (1e12 if fit_intercept else 1e4),
        "units": X * np.where(np.arange(260) < 2, 1e6, 1),
        "equal rows": X[[0, 1, 2, 3, 4, 5, 5]],
    }.get(kind, X)
    A, b = (a - fit_intercept * a.mean(axis=0) for a in map(exact.fractions, (X, y)))
    duals = exact.inverse(A @ A.T + np.diag([Fraction(alpha)] * 7)) @ b
    coef, norms = (A.T @ duals).astype(float), np.sqrt((A * A).sum(axis=0).astype(float))
    fit = lf.ridge(X, y, alpha=alpha, fit_intercept=fit_intercept)
    size = max(np.linalg.norm(coef * norms), np.sqrt(float(b @ b)))
    assert np.linalg.norm((fit.coef - coef) * norms) <= 1e-9 * size
    assert fit.ssr == pytest.approx(alpha**2 * float(duals @ duals), rel=1e-9, abs=1e-27 * size**2)


@pytest.mark.parametrize("alpha", [0.5, "cv"])
@pytest.mark.parametrize("model", MODELS)
def test_a_fit_beyond_the_limit_of_the_sums_is_an_ordinary_one(model, alpha, tmp_path):
    X, y = wide(20, 9000)
    fit = model(X, np.c_[y, X[:, 7]], alpha=alpha, **({"alphas": 5} if alpha == "cv" else {}))
    fit.save(tmp_path / "fit")
    assert isinstance(fit, lf.PenalisedFit)
    assert_allclose(fit.predict(X), X @ fit.coef + fit.intercept)
    assert_allclose(fit.predict(X[:1]), fit.predict(sparse.csr_array(X))[:1])
    assert_allclose(fit.score(X, np.c_[y, X[:, 7]]), fit.rsquared, atol=1e-15)
    for copy in lf.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit)):
        assert str(copy.summary()) == str(fit.summary())
        assert_array_equal(copy.predict(X), fit.predict(X))
        alphas, slopes = copy.path(7)
        assert_array_equal(alphas[-1], fit.alpha)
        assert_allclose(slopes[-1], fit.coef, atol=1e-10)
    with pytest.raises(ValueError, match=r"only down to its own alpha.*fit again"):
        fit.path([fit.alpha.min() / 2])


@pytest.mark.parametrize("model", MODELS)
def test_named_columns_and_hashed_folds_are_those_of_a_stream(model):
    X, y = wide()
    table = {f"c{j}": column for j, column in enumerate(X.T)} | {"y": y, "w": 1 + abs(y)}
    options = {"alpha": "cv", "alphas": 6, "seed": 3, "weights": "w"}
    fit, expected = (model(list(table)[:-2], "y", data=d, **options) for d in (table, [table]))
    assert type(fit) is not type(expected)
    assert_allclose(fit.mse_path, expected.mse_path, rtol=1e-8)
    assert_allclose(fit.predict(table), expected.predict(table))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("model", MODELS[:2])
def test_bad_values_are_named(model, form):
    X, y = wide()
    with pytest.raises(lf.DataError, match=r"negative weight .* row 2"):
        model(form(X), y, weights=np.where(np.arange(40) == 2, -1, 1))
    with pytest.raises(lf.DataError, match="no rows"):
        model(form(X), y, weights=np.zeros(40))
    with pytest.raises(lf.DataError, match=r"'y', row 4"):
        model(form(X), np.where(np.arange(40) == 4, np.nan, y))
    with pytest.raises(lf.DataError, match="too large"):
        model(form(X * 1e170), y)
    X[30, 250] = np.inf
    for missing in "raise", "drop":
        with pytest.raises(lf.DataError, match=r"'x250', row 30"):
            model(form(X), y, missing=missing)


def test_what_only_the_sums_could_do_is_refused_beyond_their_limit():
    X, y = wide(20, 9000)
    with pytest.raises(
        lf.DataError, match="too many for their sums, and this penalty is too faint"
    ):
        lf.ridge(X[np.arange(21) % 20], np.append(y, 0), alpha=1e-12)
    with pytest.raises(lf.DataError, match="too faint"):
        lf.lasso(X, y, alpha=0)


@pytest.mark.parametrize("model", MODELS)
def test_a_search_ends_on_rows_that_repeat(model):
    X, y = wide(24, 9000)
    fit = model(X[np.arange(24) // 2], y[np.arange(24) // 2] + np.sin(y), alpha="cv", alphas=8)
    assert fit.rsquared > 0.5


@pytest.mark.parametrize("model", MODELS[:2])
def test_the_rows_are_neither_copied_nor_kept_and_threads_change_no_bit(model):
    X = np.random.default_rng(0).standard_normal((500, 30_000), np.float32) + np.float32(1)
    y, fits = X[:, :5].sum(axis=1), []
    assert peak_bytes(lambda: fits.append(model(X, y, alpha=0.3, n_threads=1))) < 0.8 * X.nbytes
    assert len(pickle.dumps(fits[0])) < X.nbytes / 3
    assert_array_equal(model(X, y, alpha=0.3, n_threads=3).params, fits[0].params)


def test_a_search_goes_as_low_as_that_of_the_sums_with_slopes_for_most_rows():
    X = np.random.default_rng(13).standard_normal((40, 300))
    y, folds = X[:, :6] @ 3.0 ** -np.arange(6), np.arange(40) % 4
    parts = [lf.accumulate(X[folds == k], y[folds == k]) for k in range(4)]
    fit, truth = lf.lasso(X, y, alpha="cv", folds=folds), lf.lasso(parts, alpha="cv")
    np.testing.assert_allclose(fit.alphas, truth.alphas, rtol=1e-9)
    assert fit.alpha == pytest.approx(truth.alpha)

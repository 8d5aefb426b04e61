"""Every guard holds on every entry point."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import a, b, e, gaussian, i, y
from linreg_fast import sklearn as estimators
from peaks import peak_bytes


def halves(X, y, **options):
    """The same keywords for the first and the last half of the rows."""
    half = len(X) // 2
    for rows in slice(half), slice(half, None):
        weights = {"weights": options["weights"][rows]} if "weights" in options else {}
        yield {"X": X[rows], "y": y[rows], **options, **weights}


def updated(*data, **options):
    first, second = halves(*data, **options)
    return lf.accumulate(**first).update(**second).ols()


def estimator(name):
    return lambda X, y, weights=None: getattr(estimators, name)().fit(X, y, weights)


def labels_for(y):
    return np.arange(len(y)) % 3


def effects_for(y):
    return labels_for(y), np.arange(len(y)) % 2


LABELLED = {  # the argument that takes labels, and the function
    "clustered": ("cluster", lf.ols),
    "absorbed": ("absorb", lf.ols),
    "folds": ("folds", lambda *data, **options: lf.ridge(*data, alpha="cv", **options)),
    "groups": ("by", lf.ols_by),
    "windows by group": ("by", lf.rolling_ols),
}
ENTRIES = {
    "ols": lf.ols,
    "accumulate": lambda *data, **options: lf.accumulate(*data, **options).ols(),
    "update": updated,
    "ridge": lf.ridge,
    "instruments": lambda X, y, **options: lf.iv(
        X,
        y,
        endog=np.sin(np.arange(len(y))),
        instruments=np.sin(np.arange(len(y)) + 0.1),
        **options,
    ),
    "two effects": lambda X, y, **options: lf.ols(X, y, absorb=effects_for(y), **options),
    "ridge with effects": lambda X, y, **options: lf.ridge(X, y, absorb=effects_for(y), **options),
    "statistics with effects": lambda X, y, **options: lf.accumulate(
        X, y, absorb=effects_for(y), **options
    ).ols(),
    "lasso": lf.lasso,
    "cross-validated": lambda *data, **options: lf.lasso(*data, alpha="cv", **options),
    "windows": lambda *data, **options: lf.rolling_ols(*data, window=8, **options),
    "fading": lambda *data, **options: lf.rolling_ols(*data, halflife=8, **options),
    **{
        name: lambda X, y, role=role, fit=fit, **options: fit(
            X, y, **{role: labels_for(y)}, **options
        )
        for name, (role, fit) in LABELLED.items()
    },
    **{name: estimator(name) for name in estimators.__all__},
}
SKLEARN = set(estimators.__all__)

TARGET, LAST = y + e, i == 59
COUNTS = {"weights_type": "frequency"}

# X, y, keywords, and the message. scikit-learn's users get its wording.
REFUSALS = {
    "missing": (np.where(LAST, np.nan, a), TARGET, {}, "missing value.*'x0'|NaN.*row 59"),
    "missing y": (a, np.where(LAST, np.nan, y), {}, "missing value.*'y'|y contains NaN"),
    "infinite": (np.where(LAST, np.inf, a), TARGET, {}, "infinite value.*'x0'|infinity.*row 59"),
    "negative weight": (a, TARGET, {"weights": 5.0 - i}, "(?i)negative.*row (6|59)"),
    "no weight": (a, TARGET, {"weights": 0 * a}, "weights are all zero"),
    "no rows": (a[:0], TARGET[:0], {}, "no rows|0 sample"),
    "large": (a * 1e150, TARGET, {}, "'x0'.* too large"),
    "large y": (a, TARGET * 1e150, {}, "'y0?'.* too large"),
    "small": (a * 1e-170, TARGET, {}, "'x0'.* too small"),
    "small y": (a, TARGET * 1e-170, {}, "'y0?'.* too small"),
    "fraction of a row": (a, TARGET, {"weights": i / 2, **COUNTS}, "not a whole number"),
    "too many rows": (a, TARGET, {"weights": 0 * a + 2.0**62, **COUNTS}, r"under 2\*\*63"),
}


@pytest.mark.parametrize(
    ("entry", "guard"),
    [
        (entry, guard)
        for entry in ENTRIES
        for guard, (_, _, options, _) in REFUSALS.items()
        if not (entry in SKLEARN and "weights_type" in options)
    ],
)
def test_bad_rows_are_refused(entry, guard):
    x, target, options, message = REFUSALS[guard]
    with pytest.raises(ValueError, match=message):
        ENTRIES[entry](x[:, None], target, **options)


@pytest.mark.parametrize("entry", ENTRIES)
def test_a_feature_is_never_taken_for_the_intercept(entry):
    frame = pd.DataFrame({"Intercept": a, "b": b})
    if entry in SKLEARN:  # no parameter is named there
        assert list(ENTRIES[entry](frame, TARGET).feature_names_in_) == ["Intercept", "b"]
    elif entry == "absorbed" or "effects" in entry:
        assert ENTRIES[entry](frame, TARGET).names == ["Intercept", "b"]
    else:
        with pytest.raises(lf.DataError, match="a feature is named 'Intercept'"):
            ENTRIES[entry](frame, TARGET)


@pytest.mark.parametrize("entry", [name for name in ENTRIES if name not in SKLEARN])
def test_no_target_loses_rows_to_another(entry):
    targets = np.c_[TARGET, np.where(LAST, np.nan, y)]
    first, second = np.reshape(ENTRIES[entry](a, targets, missing="drop").nobs, (-1, 2))[-1]
    assert first == second + 1


@pytest.mark.parametrize("entry", LABELLED)
@pytest.mark.parametrize("spell", [np.array, list, tuple, pd.Series, pd.Categorical])
def test_a_missing_label_is_a_missing_value(entry, spell):
    role, fit = LABELLED[entry]
    labels = spell(np.array([*np.array(list("pqr"))[i[:-1] % 3], np.nan], object))
    with pytest.raises(lf.DataError, match=f"missing value.* in {role}, row 59"):
        fit(a, TARGET, **{role: labels})
    found = fit(a, TARGET, **{role: labels}, missing="drop").params
    expected = fit(a[:-1], TARGET[:-1], **{role: i[:-1] % 3}).params
    assert_allclose(found[: len(expected)], expected)


def refused(message, function, *arguments, **options):
    def call():
        with pytest.raises(lf.DataError, match=message):
            function(*arguments, **options)

    return call


def ones(*shape):
    return np.broadcast_to(1.0, shape)


@pytest.mark.parametrize("entry", [name for name in ENTRIES if name not in SKLEARN])
def test_too_many_features_are_refused_at_once(entry):
    # Beyond the limit, a penalty takes rows in memory; but not a ridge that must be positive.
    options = {"positive": True} if entry in ("ridge", "folds") else {}
    rows = ones(1000, 8193), ones(1000)
    given = [iter([rows])] if entry in ("lasso", "cross-validated") else rows
    call = refused("8,19[35] features", ENTRIES[entry], *given, **options)
    assert peak_bytes(call) < 1 << 20


@pytest.mark.parametrize("entry", sorted(name for name in SKLEARN if "CV" not in name))
def test_too_many_features_are_refused_by_partial_fit(entry):
    fit = getattr(estimators, entry)().partial_fit
    assert peak_bytes(refused("8,19[35] features", fit, ones(1000, 8193), ones(1000))) < 1 << 20


N = 10**6
TOO_MUCH = {
    "HC1": (lf.ols, (N, 500), (N, 3000), {"cov_type": "HC1"}, "3,000 targets"),
    "clusters": (lf.ols, (N, 500), (N, 3000), {"cluster": np.arange(N) % 9}, "3,000 targets"),
    "diagnostics": (lf.ols, (N, 500), (N, 3000), {"diagnostics": True}, "3,000 targets"),
    "window": (lf.rolling_ols, (N, 100), (N,), {"window": 300_000}, "300,000 rows in one"),
    "period": (
        *(lf.rolling_ols, (N, 100), (N,)),
        *({"window": 300_000.0, "time": np.arange(N)}, "300,000 rows in one"),
    ),
    "expanding": (lf.rolling_ols, (N, 60), (N,), {"by": np.arange(N)}, "1,000,000 groups"),
    "groups": (lf.ols_by, (N, 60), (N,), {"by": np.arange(N)}, "1,000,000 groups"),
}


@pytest.mark.parametrize("case", TOO_MUCH)
def test_sums_that_cannot_be_held_are_refused_before_any_is_made(case):
    function, x_shape, y_shape, options, message = TOO_MUCH[case]
    call = refused(f"the sums of {message}", function, ones(*x_shape), ones(*y_shape), **options)
    assert peak_bytes(call) < 150 << 20  # the labels' numbering


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("column", ["x0", "y"])
@pytest.mark.parametrize("options", [{"by": i < 30}, {"window": 8}, {"by": i < 30, "time": i}])
def test_values_too_small_are_refused_in_one_group_or_window(column, options):
    scale = np.where(i < 30, 1, 1e-170)
    data = (a * scale, TARGET) if column == "x0" else (a, TARGET * scale)
    fit = lf.ols_by if len(options) == 1 and "by" in options else lf.rolling_ols
    with pytest.raises(lf.DataError, match=f"'{column}' .in some .* too small"):
        fit(*data, **options)


DAYS = np.datetime64("2024-01-01", "us") + i * np.timedelta64(1, "D")


@pytest.mark.parametrize("other", [DAYS.astype(np.int64), DAYS - DAYS[0]])
@pytest.mark.parametrize("model", [("t", "y"), ("y ~ t",), ("y ~ I(t / 86400) * x",)])
def test_a_column_keeps_its_type(model, other):
    first, later = {"t": DAYS, "x": a, "y": TARGET}, {"t": other, "x": a, "y": TARGET}
    stats = lf.accumulate(*model, data=first)
    for call in (
        lambda: stats.update(data=later),
        lambda: stats + lf.accumulate(*model, data=later),
        lambda: stats.ols().predict(later),
        lambda: stats.ridge().score(data=later),
        lambda: lf.ols(*model, data=later).predict(first),
    ):
        with pytest.raises(lf.DataError, match=r"column 't' holds \w+ in the earlier rows, but"):
            call()
    gaps = {**later, "t": np.full(60, np.nan)}
    assert stats.update(data=gaps, missing="drop").n_dropped == 60


def test_an_array_keeps_its_type_also_through_a_file(tmp_path):
    lf.accumulate(DAYS, TARGET).save(tmp_path / "days.npz")
    stats = lf.SufficientStats.load(tmp_path / "days.npz")
    assert_allclose(stats.ols().predict(DAYS.astype("M8[D]")), stats.ols().predict(DAYS))
    with pytest.raises(lf.DataError, match="holds times in the earlier rows, but numbers"):
        stats.update(DAYS.astype(np.int64), TARGET)
    with pytest.raises(lf.DataError, match="holds times in the earlier rows, but numbers"):
        lf.rolling_ols([(DAYS, TARGET), (DAYS.astype(np.int64), TARGET)])


@pytest.fixture
def denormals_are_zero():
    """Set the flags that loading a library built with -Ofast sets."""
    if (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"):
        pytest.skip("needs glibc's floating-point environment on x86-64")
    libm, before = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(before)
    libm.fesetenv((ctypes.c_uint32 * 8)(*before[:7], before[7] | 0x8040))
    yield
    libm.fesetenv(before)


SMALL_HALVES = (a * 3e-6).astype(np.float16)
THEIR_VALUES = SMALL_HALVES.astype(float)


@pytest.mark.usefixtures("kernel", "denormals_are_zero")
def test_small_float16_values_are_read_whatever_the_cpu_flags():
    assert_allclose(lf.ols(SMALL_HALVES, TARGET).params, lf.ols(THEIR_VALUES, TARGET).params)


def test_two_way_clusters_keep_no_sums_for_pairs_of_one_row():
    features, target = gaussian(400_000, 30)
    firm, year = np.divmod(np.arange(400_000), 400)
    sums_of_all_pairs = 400_000 * 31 * 8
    call = lambda: lf.ols(features, target, cluster=(firm, year), n_threads=1)  # noqa: E731
    assert peak_bytes(call) < sums_of_all_pairs / 3

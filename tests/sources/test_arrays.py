from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linreg_fast as lf
from catalogue import BASE, X, a, b, gaussian, i, y
from tuning import tune

DATA = {"a": a, "b": b, "y": y, "w": 1 + i % 2, "note": np.array(["text"] * 60)}
entries = pytest.mark.parametrize("entry", [lf.ols, lf.accumulate, lf.SufficientStats().update])


@entries
@pytest.mark.parametrize(
    ("features", "target", "message"),
    [
        (X + 0j, y, "X must hold real numbers, not complex"),
        (X, y.astype(str), "y must hold real numbers, not text"),
        (np.array([[1, "2"], [3, 4]], object), [1, 2], "column 1, row 0 is '2'"),
        ([1, 2j, None], [1, 2, 3], "row 1 is 2j"),
        (X[:, :, None], y, r"1-D or 2-D array, but has shape \(60, 2, 1\)"),
        (X, 3.0, "y must be a 1-D or 2-D array, but is a float"),
        (X, y[:59], "X has 60 rows, but y has 59"),
        ([[1, 2], [3]], [1, 2], "X is not a rectangular array"),
        (X, X[:, :0], "y has no columns"),
        (np.zeros(3, [("a", "f8")]), [1, 2, 3], "pass it as data="),
    ],
)
def test_what_is_not_numbers_is_refused(entry, features, target, message):
    with pytest.raises(lf.DataError, match=message):
        entry(features, target)


@pytest.mark.parametrize(
    ("features", "target", "options", "message"),
    [
        (X[:0], y[:0], {}, "no rows to fit$"),
        ([], [], {}, "no rows to fit$"),
        (X, y * np.nan, {"missing": "drop"}, "all 60 had a missing value"),
        (X, y, {"weights": np.zeros(60)}, "the weights are all zero"),
    ],
)
def test_no_rows_is_an_error_with_its_cause(features, target, options, message):
    with pytest.raises(lf.DataError, match=message):
        lf.ols(features, target, **options)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("n", [60, 9000])
@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (-0.5, {}, r"negative weight \(-0.5\) in row 41"),
        (-1, {"missing": "drop"}, "negative weight"),
        (np.nan, {}, "missing value .* in the weights, row 41"),
        (np.inf, {"missing": "drop"}, "infinite value .* in the weights, row 41"),
        (2.5, {"weights_type": "frequency"}, "2.5 in row 41 is not a whole number"),
    ],
)
def test_a_bad_weight_is_named(n, value, options, message):
    weights = np.ones(n)
    weights[41] = value
    with pytest.raises(lf.DataError, match=message):
        lf.ols(*gaussian(n, 2), weights=weights, **options)


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("left_out_by", ["a missing value", "zero weight"])
def test_infinity_is_an_error_even_in_a_row_that_is_left_out(left_out_by):
    features, target = gaussian(9000, 2)
    weights = np.ones(9000)
    features[5001, 1] = np.inf
    weights[5001] = 0 if left_out_by == "zero weight" else np.nan
    with pytest.raises(lf.DataError, match=r"infinite value.*'x1', row 5001"):
        lf.ols(features, target, weights=weights, missing="drop")


@pytest.mark.parametrize(
    "options", [{"missing": "ignore"}, {"weights_type": "f"}, {"n_threads": 0}, {"n_threads": 1.5}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        lf.ols(X, y, **options)


def test_python_objects_are_read_as_numbers():
    fit = lf.ols([Decimal("0.25"), 0.5, True, None], [1, 2, 4, 5], missing="drop")
    assert_allclose(fit.params, [0, 4], atol=1e-15)
    big = [2**62 + k for k in range(3)]
    assert lf.ols([*big, None], [0, 2, 4, 0], missing="drop").coef == [2]


def test_a_long_array_is_read_in_batches_that_keep_their_row_numbers(monkeypatch):
    features, target = gaussian(1000, 2)
    whole = lf.ols(features, target)
    tune(monkeypatch, BATCH_VALUES=700)
    assert_allclose(lf.ols(features, target).params, whole.params, rtol=1e-15)
    target[950] = np.nan
    with pytest.raises(lf.DataError, match="row 950;"):
        lf.ols(features, target)


def test_only_the_named_columns_are_read():
    fit = lf.ols(["b", "a"], "y", data=DATA, weights="w")
    assert fit.names == ["Intercept", "b", "a"]
    assert_allclose(fit.params, np.array(BASE)[[0, 2, 1]], rtol=1e-15)
    assert lf.ols("a", ["y"], data=DATA).params.shape == (2, 1)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((["a", "c"], "y"), lf.DataError, "no column 'c'; it has 'a', 'b'"),
        ((["a", "a"], "y"), lf.DataError, "named more than once: 'a'"),
        ((["a", "y"], "y"), lf.DataError, "named more than once: 'y'"),
        ((["note"], "y"), lf.DataError, "column 'note' must hold real numbers"),
        ((X, "y"), TypeError, "X must be given by column name"),
        ((["a"], y), TypeError, "y must be given by column name"),
    ],
)
def test_bad_names_are_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        lf.ols(*arguments, data=DATA)


def test_columns_of_different_lengths_are_refused():
    with pytest.raises(lf.DataError, match="column 'a' has 60 rows, but column 'y' has 3"):
        lf.ols("a", "y", data={"a": a, "y": y[:3]})


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("times", [1, 100])
@pytest.mark.parametrize(
    "dtype", ["M8[D]", "M8[h]", "M8[s]", "M8[ms]", "M8[us]", ">M8[ns]", "m8[ns]"]
)
def test_times_are_seconds_since_1970_at_any_resolution(dtype, times):
    days = np.tile(20_000 + a.astype(int), times)
    moments = days.astype(f"{np.dtype(dtype).kind}8[D]").astype(dtype)
    moments[3] = "NaT"
    target = np.tile(y, times)
    fit = lf.ols(moments, target, missing="drop")
    plain = lf.ols(np.delete(days * 86400, 3), np.delete(target, 3))
    assert fit.n_dropped == 1
    assert_allclose(fit.params, plain.params, rtol=1e-13)


def test_nanoseconds_keep_every_digit():
    moments = np.datetime64("2027-01-01", "ns") + (3 * i).astype("m8[ns]")
    assert_allclose(lf.ols(moments, 6 * i).coef, 2e9, rtol=1e-14)

"""What is planned once for a fit, or shared among threads, changes no result."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import linreg_fast as lf
from linreg_fast._formula import reading

RECORD = {"x": 0.5, "z": 2.0, "g": "q", "h": "left"}


@pytest.fixture
def fit(frame):
    return lf.ols("y ~ x * g + log(z) + h", data=frame)


def test_records_on_many_threads_give_the_bits_of_their_frame(fit, frame):
    with ThreadPoolExecutor(4) as pool:
        each = list(pool.map(fit.predict, frame.to_dict("records")))
    np.testing.assert_array_equal(np.concatenate(each), fit.predict(frame))


def test_one_call_leaves_nothing_of_its_options_or_columns_to_the_next(fit):
    new, gap = {**RECORD, "g": "new"}, {**RECORD, "h": None}
    for _ in range(2):
        assert np.isnan(fit.predict(new, unseen="nan"))
        with pytest.raises(lf.DataError, match="has not seen"):
            fit.predict(new)
        assert np.isnan(fit.predict(gap, missing="drop"))
        with pytest.raises(lf.DataError, match="missing value"):
            fit.predict(gap)
        assert np.isfinite(fit.predict(RECORD))
        with pytest.raises(lf.DataError, match="but times in these"):
            fit.predict({**RECORD, "x": np.datetime64("2024-01-01")})
        with pytest.raises(lf.DataError, match="no column 'h'"):
            fit.predict({name: [RECORD[name]] for name in "xzg"})


def test_predicting_adds_nothing_to_a_pickle(fit):
    before = pickle.dumps(fit), pickle.dumps(fit._schema)
    fit.predict(RECORD)
    assert (pickle.dumps(fit), pickle.dumps(fit._schema)) == before


def test_predicting_keeps_neither_the_rows_nor_the_fit_alive(frame):
    fit, x = lf.ols("y ~ x + g", data=frame), np.zeros(1)
    fit.predict({"x": x, "g": ["q"]})
    rows, schema = weakref.ref(x), weakref.ref(fit._schema)
    del x
    gc.collect()
    assert rows() is None
    del fit
    gc.collect()
    assert schema() is None


@pytest.mark.parametrize("n_threads", [1, 3])
def test_factors_made_side_by_side_give_the_same_bits(frame, monkeypatch, n_threads):
    formula = "y ~ x*u + log(z):g + I(k * firm) + I(x > 0) + sqrt(w - 0.6) + bs(z, 4):h"
    frame.loc[frame["w"] < 0.6, "y"] = np.nan
    expected = lf.ols(formula, data=frame, missing="drop")
    predictions = expected.predict(frame.dropna())
    monkeypatch.setattr(reading, "SHARED_ROWS", 1)
    fit = lf.ols(formula, data=frame, missing="drop", n_threads=n_threads)
    np.testing.assert_array_equal(fit.params, expected.params)
    np.testing.assert_array_equal(fit.predict(frame.dropna(), n_threads=n_threads), predictions)


def test_of_factors_made_side_by_side_the_first_that_fails_is_named(frame, monkeypatch):
    monkeypatch.setattr(reading, "SHARED_ROWS", 1)
    with pytest.raises(lf.DataError, match=r"^log\(x\) has no finite value"):
        lf.ols("y ~ log(z) + log(x) + log(u)", data=frame, n_threads=3)

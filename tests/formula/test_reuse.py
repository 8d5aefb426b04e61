"""What is planned once for a fit, or shared among threads, changes no result."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import linreg_fast as lf
from linreg_fast._formula import reading
from linreg_fast._sources.formula import design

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


@pytest.fixture
def short_slices(monkeypatch):
    for module in reading, design:
        monkeypatch.setattr(module, "FEWEST_ROWS", 7)
    monkeypatch.setattr(reading, "MOST_ROWS", 7)


def test_slices_made_side_by_side_give_the_same_bits_on_any_threads(frame, request):
    formula = "y ~ x*u + log(z) + I(k * firm) + I(x > 0) + sqrt(w - 0.6)"
    frame.loc[frame["w"] < 0.6, "y"] = np.nan
    options = {"data": frame, "missing": "drop", "cov_type": "HC1"}
    whole = lf.ols(formula, **options)
    request.getfixturevalue("short_slices")
    fits = [lf.ols(formula, n_threads=n, **options) for n in (1, 2, 5)]
    assert len({fit.params.tobytes() + fit.bse.tobytes() for fit in fits}) == 1
    np.testing.assert_allclose([fits[0].params, fits[0].bse], [whole.params, whole.bse], rtol=1e-11)
    assert fits[0].n_dropped == whole.n_dropped > 0
    np.testing.assert_allclose(fits[0].predict(frame.dropna()), whole.predict(frame.dropna()))


@pytest.mark.usefixtures("short_slices")
def test_of_slices_made_side_by_side_the_first_that_fails_is_named(frame):
    frame.loc[[20, 30, 50], "z"] = -1
    with pytest.raises(lf.DataError, match=r"^log\(z\) has no finite value in row 20,"):
        lf.ols("y ~ log(z) + x", data=frame, n_threads=3)

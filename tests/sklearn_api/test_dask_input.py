"""Dask collections, which the estimators compute, as scikit-learn's do."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold

import linreg_fast.sklearn as ours

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

NAMES = list("abcdef")


@pytest.fixture
def rows(data):
    X, Y, w = data
    return pd.DataFrame(X, columns=NAMES).assign(y=Y[:, 0], w=w, g=np.arange(103) % 7)


@pytest.mark.parametrize("name", ours.__all__)
def test_a_dask_frame_gives_the_fit_of_its_rows(rows, name):
    frame = dd.from_pandas(rows, npartitions=3)
    found, expected = (getattr(ours, name)().fit(d[NAMES], d.y, d.w) for d in (frame, rows))
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-12)
    assert list(found.feature_names_in_) == NAMES
    np.testing.assert_allclose(found.predict(frame[NAMES]), expected.predict(rows[NAMES]))
    assert found.score(frame[NAMES], frame.y) == pytest.approx(expected.score(rows[NAMES], rows.y))


def test_dask_arrays_may_be_cut_in_any_way_and_mixed_with_values_in_memory(data):
    X, Y, w = data
    cut = dask.array.from_array
    found = ours.Ridge().fit(cut(X[:50], (20, 4)), cut(Y[:50], (7, 1)), w[:50].tolist())
    found.partial_fit(X=X[50:], y=cut(Y[50:], 9), sample_weight=cut(w[50:], 11))
    np.testing.assert_allclose(found.coef_, ours.Ridge().fit(X, Y, w).coef_, rtol=1e-12)


def test_arguments_from_one_frame_are_computed_together(rows):
    rng = np.random.default_rng(0)
    frame = dd.from_pandas(rows, npartitions=3)
    frame = frame.map_partitions(lambda part: part.sample(frac=1, random_state=rng), meta=rows[:0])
    frame = frame.shuffle("g")
    with sklearn.config_context(enable_metadata_routing=True):
        found, expected = (
            ours.LassoCV(cv=GroupKFold(7)).fit(d[NAMES], d.y, sample_weight=d.w, groups=d.g)
            for d in (frame, rows)
        )
    np.testing.assert_allclose(found.mse_path_, expected.mse_path_)
    assert found.score(frame[NAMES], frame.y) == pytest.approx(expected.score(rows[NAMES], rows.y))


def test_rows_that_a_shuffle_leaves_unpaired_are_refused(rows):
    frame = dd.from_pandas(rows, npartitions=3).shuffle("g")
    with pytest.raises(ValueError, match=r"X and y cannot be paired.*persist"):
        ours.Ridge().fit(frame[NAMES], rows.y)
    fit = ours.Ridge().fit(frame[NAMES], frame.y, 2.0)
    with pytest.raises(ValueError, match=r"would not match the rows of X.*persist"):
        fit.predict(frame[NAMES])
    kept = frame.persist()
    np.testing.assert_array_equal(fit.predict(kept[NAMES]), fit.predict(kept.compute()[NAMES]))

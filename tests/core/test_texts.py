"""Text labels are numbered by their bytes, and must behave as Python's strings do."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import linreg_fast as lf
from linreg_fast._core.labels import LabelIndex
from tuning import tune

LETTERS = st.sampled_from(["a", "b", "\0", " ", "é", "e\u0301", "日", "\ud800", "😀", "x" * 300])
TEXTS = st.lists(st.lists(LETTERS, max_size=9).map("".join), max_size=80)


def objects(labels):
    return np.fromiter(labels, object, len(labels))


@given(TEXTS, TEXTS, TEXTS)
def test_texts_are_numbered_merged_and_sorted_as_by_a_dict(first, second, asked):
    groups, codes = LabelIndex.of([objects(first)], as_written=True)
    other, more = LabelIndex.of([objects(second)], as_written=True)
    groups = pickle.loads(pickle.dumps(copy.deepcopy(groups)))
    numbers = {text: k for k, text in enumerate(dict.fromkeys(first + second))}
    assert [*codes, *groups.merge(other)[more]] == [numbers[text] for text in first + second]
    assert groups.encode([objects(asked)], add=False).tolist() == [
        numbers.get(t, -1) for t in asked
    ]
    assert groups.columns[0][groups.sorted_order()].tolist() == sorted(numbers)


def test_numbers_that_come_after_texts_keep_those_numbers():
    groups, _ = LabelIndex.of([objects(["b", "a"])])
    assert groups.encode([np.array([7, 7])]).tolist() == [2, 2]
    assert groups.encode([objects(["a", "7", "b"])]).tolist() == [1, 3, 0]


SERIES = {
    "string": pa.array,
    "sliced": lambda ids: pa.array(["skipped", None, *ids], pa.large_string())[2:],
    "view": lambda ids: pa.array(ids, pa.string_view()),
    "chunks": lambda ids: pa.chunked_array([ids[:7], ids[7:]], pa.string()),
    "dictionary": lambda ids: pa.array(ids).dictionary_encode(),
    "polars": lambda ids: pl.concat([pl.Series(ids[:7]), pl.Series(ids[7:])], rechunk=False),
    "pandas": lambda ids: pd.Series(ids, dtype="string[pyarrow]"),
    "objects": objects,
}


@pytest.mark.parametrize("kind", SERIES)
def test_many_text_ids_give_the_fits_of_their_numbers(kind, monkeypatch):
    tune(monkeypatch, CHUNK_VALUES=1)
    rng = np.random.default_rng(0)
    (x, y), numbers = rng.normal(size=(2, 30_000)), rng.integers(0, 6000, 30_000)
    names = ["", None, *(f"{'größe ' * (k % 3)}{k * 7919}" for k in range(2, 6000))]
    ids, numbers = SERIES[kind]([names[k] for k in numbers]), np.ma.masked_equal(numbers, 1)
    found, expected = (lf.ols(x, y, absorb=g, cluster=g, missing="drop") for g in (ids, numbers))
    assert_allclose([found.params, found.bse], [expected.params, expected.bse], rtol=1e-12)
    assert found.effects == pytest.approx({names[k]: v for k, v in expected.effects.items()})
    assert lf.ols_by(x, y, by=ids, missing="drop").keys.tolist() == sorted(found.effects)

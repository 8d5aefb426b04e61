"""Pickles written by version 0.1.0, which every later version must open with ``pickle.load``."""

import json
import pickle

import numpy as np
import pytest
import scipy
from numpy.lib import NumpyVersion

from storage.released import FOLDER, MAKERS_OF_0_1, as_json, numbers

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")

# The quantiles of t have about nine digits in older versions of SciPy.
TOLERANCE = 1e-10 if NumpyVersion(scipy.__version__) >= "1.17.0" else 1e-6


def assert_same(found, expected, where=""):
    """Later versions may add entries."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_same(found[name], value, f"{where}.{name}")
    elif isinstance(expected, list):
        for k, pair in enumerate(zip(found, expected, strict=True)):
            assert_same(*pair, f"{where}[{k}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=TOLERANCE, abs=1e-13, nan_ok=True), where
    else:
        assert found == expected, where


def load(name):
    if NumpyVersion(np.__version__) < "1.26.1":
        pytest.skip("this NumPy cannot read the pickles of NumPy 2")
    with (FOLDER / f"{name}.pickle").open("rb") as file:
        return pickle.load(file)


def assert_gives_its_numbers(value, name):
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert_same(json.loads(as_json(numbers(value))), expected, name)


@pytest.mark.parametrize("name", MAKERS_OF_0_1)
def test_a_released_pickle_gives_its_numbers(name):
    assert_gives_its_numbers(load(name), name)


@pytest.mark.parametrize("name", MAKERS_OF_0_1)
def test_a_released_pickle_can_be_pickled_again(name):
    assert_gives_its_numbers(pickle.loads(pickle.dumps(load(name))), name)

"""What released versions saved and pickled, which every later version must open."""

import json
import pickle

import numpy as np
import pytest
import scipy
from numpy.lib import NumpyVersion

import linreg_fast as lf
from storage.released import FIRST, HERE, LATER, MAKERS, as_json, numbers

pytestmark = pytest.mark.filterwarnings(
    "ignore:Trying to unpickle estimator",
    "ignore::linreg_fast.AliasedWarning",
    "ignore:shop has levels that may be one label",  # version 0.2.0 summed its two forms apart
)

FOLDERS = "pickles_0_1", "results_1", "pickles_0_2", "files_0_2"
STORED = [
    f"{folder}/{path.name}"
    for folder in FOLDERS
    for path in sorted((HERE / folder).iterdir())
    if path.suffix != ".json"
]

# The quantiles of t have about nine digits in older versions of SciPy.
TOLERANCE = 1e-10 if NumpyVersion(scipy.__version__) >= "1.17.0" else 1e-6

# The fits that have weights, and those that have absorbed effects.
WEIGHTED = {"ols_robust", "absorbed_text", "two_way"}
ABSORBED = {"absorbed", "absorbed_text", "by_period", "instruments_absorbed"}
ABSORBED |= {"effects", "effects_ridge", "effects_spelled"}


def with_deliberate_changes(released, stem):
    """What a later version gives in place of a released number. The changelog has each."""
    if stem in WEIGHTED:  # rmse was the root of ssr / nobs, and so in the unit of the weights
        released["rmse"] = (np.array(released["rmse"]) / np.sqrt(FIRST["w"].mean())).tolist()
    if stem in ABSORBED:
        assert released["intercept"] == 0
        released["intercept"] = None
    return released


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
    if name.endswith(".npz"):
        return lf.load(HERE / name)
    with (HERE / name).open("rb") as file:
        return pickle.load(file)


def assert_gives_its_numbers(value, name):
    expected = json.loads((HERE / name).with_suffix(".json").read_text())
    expected = with_deliberate_changes(expected, (HERE / name).stem)
    assert_same(json.loads(as_json(numbers(value))), expected, name)


@pytest.mark.parametrize("name", STORED)
def test_what_a_release_stored_gives_its_numbers(name):
    assert_gives_its_numbers(load(name), name)


@pytest.mark.parametrize("name", STORED)
def test_what_a_release_stored_can_be_pickled_again(name):
    assert_gives_its_numbers(pickle.loads(pickle.dumps(load(name))), name)


def test_groups_of_the_first_version_predict():
    fits = load("pickles_0_1/groups.pickle")
    assert np.allclose(fits.predict(LATER), MAKERS["groups"]().predict(LATER), rtol=1e-10)

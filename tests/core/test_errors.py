import importlib
import sys
import tomllib
from pathlib import Path

import pytest

from linreg_fast._core import libraries


def test_too_old_a_scikit_learn_is_named_with_the_version_needed(monkeypatch):
    monkeypatch.setattr(pytest.importorskip("sklearn"), "__version__", "1.5.0rc1")
    monkeypatch.delitem(sys.modules, "linreg_fast.sklearn", raising=False)
    with pytest.raises(ImportError, match=r"needs scikit-learn 1\.6 or later, but 1\.5\.0rc1 is"):
        importlib.import_module("linreg_fast.sklearn")


def test_the_versions_that_are_checked_are_those_that_the_extras_declare():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    declared = {need for extra in extras.keys() - {"all"} for need in extras[extra]}
    checked = {f"{name}>={version}" for name, version in libraries.OLDEST.items()}
    assert {need.replace("scikit-learn", "sklearn") for need in declared} <= checked

"""The library's errors and warnings, and the helpers that word them."""

import importlib
import re
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any

# The oldest release of each optional library that works, by the name that it is imported under.
OLDEST = {
    "dask": "2025.1",
    "formulaic": "1.2",
    "matplotlib": "3.8",
    "pandas": "2.1",
    "polars": "1.37.1",  # before it, a query that failed midway seemed to have ended
    "pyarrow": "18",
    "pyspark": "4",
    "sklearn": "1.9",
}


class DataError(ValueError):
    """The data cannot be fitted as given. The message names the cause."""


class AliasedWarning(UserWarning):
    """Columns depend on earlier ones, and were left out of the fit."""


class DroppedTargetsWarning(UserWarning):
    """Rows were dropped for all targets because some targets were missing."""


class ExtrapolationWarning(UserWarning):
    """Many of the rows to predict lie far outside the range that the model was fitted on."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the nearest caller outside this package."""
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("linreg_fast"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def require(module: str, extra: str) -> Any:
    """Import an optional library, or say what to install."""
    library = module.partition(".")[0]
    try:
        check_version(library)
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {_package(library)}: install it, or run "
            f'`pip install ".[{extra}]"` in a clone of linreg_fast'
        ) from error


def check_version(library: str) -> None:
    """Refuse an optional library that is too old."""
    found = importlib.import_module(library).__version__
    oldest = OLDEST.get(library, "0")
    if _release(found) < _release(oldest):
        raise ImportError(
            f"this needs {_package(library)} {oldest} or later, but {found} is installed; "
            f"run `pip install --upgrade {_package(library)}`"
        )


def _package(library: str) -> str:
    return "scikit-learn" if library == "sklearn" else library


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def listing(names: Sequence[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")

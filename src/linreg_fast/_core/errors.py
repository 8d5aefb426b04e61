"""The library's errors and warnings, and the helpers that word them."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from types import FrameType
from typing import Any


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
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module.partition('.')[0]}: install it, or run "
            f'`pip install ".[{extra}]"` in a clone of linreg_fast'
        ) from error


def listing(names: Sequence[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    shown = ", ".join(repr(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")

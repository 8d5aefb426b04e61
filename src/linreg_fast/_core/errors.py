"""The library's errors and warnings, and the helpers that word them."""

import numbers
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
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


_QUIET = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Silence our warnings, for work that repeats a step of a fit and would repeat them."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the nearest caller outside this package."""
    if _QUIET.get():
        return
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("linreg_fast"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")


def missing_value(place: str, where: str) -> DataError:
    return DataError(
        f"missing value (NaN, null or masked) in {place}, {where}; "
        'pass missing="drop" to leave out such rows'
    )


def enumerated(items: Sequence[Any], most: int = 5, spell: Callable[[Any], str] = str) -> str:
    """The first few items, and a count of the rest."""
    shown = ", ".join(map(spell, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def listing(names: Sequence[object], most: int = 8) -> str:
    """The first few names, each as its ``repr``, and a count of the rest."""
    return enumerated(names, most, repr)


def check_positive(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, numbers.Integral) and int(value) > 0):
        raise ValueError(f"{name} must be a positive integer or None, not {value!r}")

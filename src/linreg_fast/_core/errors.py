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
    """The data cannot be fitted as given. The message names the cause.

    Examples
    --------
    >>> lf.ols([0, 1, np.nan], [1, 3, 5])
    Traceback (most recent call last):
    linreg_fast._core.errors.DataError: missing value ... in column 'x0', row 2; pass missing=...
    """


class TooFewRows(DataError):
    """Among targets with different gaps, this makes one target NaN and does not stop the rest."""


class AliasedWarning(UserWarning):
    """Columns depend on earlier ones, and were left out of the fit.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lf.AliasedWarning):
    ...     lf.ols([[0, 0], [1, 2], [2, 4]], [1, 3, 5]).aliased
    ['x1']
    """


class DroppedTargetsWarning(UserWarning):
    """Never given, since each target keeps its own rows. Filters may still name it.

    Examples
    --------
    >>> lf.ols([0, 1, 2], [[1, 1], [3, 2], [5, np.nan]], missing="drop").nobs.tolist()
    [3, 2]
    """


class ExtrapolationWarning(UserWarning):
    """Many of the rows to predict lie far outside the range that the model was fitted on.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lf.ExtrapolationWarning):
    ...     lf.ols([0, 1, 2], [1, 3, 5]).predict([100]).round(6).tolist()
    [201.0]
    """


_WITHHELD = ContextVar[list[Any] | None]("withheld", default=None)


@contextmanager
def quietly() -> Iterator[list[tuple[str, type[Warning]]]]:
    """List our warnings instead of giving them, for work that would repeat them."""
    withheld: list[tuple[str, type[Warning]]] = []
    token = _WITHHELD.set(withheld)
    try:
        yield withheld
    finally:
        _WITHHELD.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the nearest caller outside this package."""
    if (withheld := _WITHHELD.get()) is not None:
        withheld.append((message, category))
        return
    level = 2
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").startswith("linreg_fast"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_once(warned: Sequence[tuple[Sequence[str], str, type[Warning]]]) -> None:
    """Give the first warning of each category, and name all the targets that had one."""
    for category in dict.fromkeys(category for _, _, category in warned):
        own = [(targets, message) for targets, message, kind in warned if kind is category]
        first, *others = dict.fromkeys(name for targets, _ in own for name in targets)
        also = f" (and likewise for {listing(others)})" * bool(others)
        warn(f"for the target {first!r}: {own[0][1]}{also}", category)


@contextmanager
def naming_targets(targets: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        plural = "s" * (len(targets) > 1)
        raise type(error)(f"for the target{plural} {listing(targets)}: {error}") from None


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

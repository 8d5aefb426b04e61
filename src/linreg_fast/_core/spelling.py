"""The same label or name, as different readers and keyboards spell it."""

import datetime
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from linreg_fast._core.errors import DataError, listing

T = TypeVar("T")

# ISO 8601 without an offset, from the year alone down to fractions of a second.
LOCAL_TIME = re.compile(r"\s*\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?)?)?")
_TIME_WITH_OFFSET = re.compile(r"\d[T ]\d\d.*[-+Z]")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def composed(label: T) -> T | str:
    """Text with each accent joined to its letter. The two forms look alike, and are unequal."""
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def tidy(text: str) -> str:
    """Composed, and without the padding that some readers of CSV keep and others drop."""
    return composed(text).strip()


def in_utc(time: Any) -> Any:
    """A time without its zone, which NumPy cannot hold."""
    if isinstance(time, datetime.datetime) and time.tzinfo:
        return time.astimezone(datetime.UTC).replace(tzinfo=None)
    return time


def read_time(text: str) -> np.datetime64:
    """ISO 8601 text, in UTC unless it states an offset. NumPy would warn of one."""
    if _TIME_WITH_OFFSET.search(text):
        return np.datetime64(in_utc(datetime.datetime.fromisoformat(text)), "us")
    return np.datetime64(text)


def match_labels(labels: Iterable[Any], known: Sequence[Any], name: str) -> list[int]:
    """The position of each label among the ``known`` ones of the column ``name``, or -1.

    An equal one goes first. Otherwise text matches text that differs in its padding, its accents'
    form or its spelling of a time, and matches the number or boolean that it spells. But "020"
    is not "20": neither has lost anything on the way. A label with two matches is an error.
    """
    exact = {label: k for k, label in enumerate(known)}
    similar: dict[Hashable, list[int]] = defaultdict(list)

    def position(label: Any) -> int:
        if label in exact:
            return exact[label]
        if not similar:
            for k, other in enumerate(known):
                for reading in _readings(other):
                    similar[reading, isinstance(other, str)].append(k)
        own, *spelled = _readings(label)
        found = similar[own, True] + [k for value in spelled for k in similar[value, False]]
        if len(found) > 1:
            raise DataError(
                f"{name} has the label {label!r}, which could be any of "
                f"{listing([known[k] for k in found])}; spell it as the fit does"
            )
        return found[0] if found else -1

    return list(map(position, labels))


def _readings(label: Any) -> list[Hashable]:
    """What the label is, and then what else a reader could have made of its text."""
    if not isinstance(label, str):
        return [label]
    text = tidy(label)
    with suppress(ValueError):
        if _DECIMAL.fullmatch(text):
            return [text, int(text) if text.lstrip("+-").isdecimal() else float(text)]
        if re.match(r"\d{4}-\d\d-\d\d", text) and (
            LOCAL_TIME.fullmatch(text) or _TIME_WITH_OFFSET.search(text)
        ):
            return [str(np.datetime_as_string(read_time(text), unit="auto"))]
    return [text, text.lower() == "true"] if text.lower() in ("true", "false") else [text]

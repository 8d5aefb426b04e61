"""The forms of one label that Python holds unequal, and labels that only look alike.

Categories, absorbed effects, clusters, groups and folds all go by these rules.
"""

import datetime
import functools
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from linreg_fast._core.errors import warn
from linreg_fast._core.remembering import remembered
from linreg_fast._core.time.periods import is_period
from linreg_fast._core.time.zones import as_instant
from linreg_fast._core.types import Floats
from linreg_fast._native.labels.texts import Texts, texts_of

# A decimal of this many digits can always be told from its float32. With more, 1048576.2 would be
# taken for 1048576.25.
FLOAT32_DIGITS = 6

# Among more labels than this, hashes pick out those that may look alike: IDs come by the million.
FEW_LABELS = 32

# The powers of ten that float64 holds exactly.
_POWERS = np.array([float(10**k) for k in range(23)])


def float_forms(values: Floats) -> tuple[Floats, Floats]:
    """Each number as a short decimal such as 0.1, and as the float32 of that.

    A number that is neither of these is returned unchanged in both arrays.
    """
    with np.errstate(all="ignore"):
        places = FLOAT32_DIGITS - 1 - np.floor(np.log10(abs(values)))
        power = _POWERS[np.clip(places, 0, len(_POWERS) - 1).astype(np.intp)]
        short = np.rint(values * power) / power
        narrow = short.astype(np.float32).astype(np.float64)
    two = ((values == short) | (values == narrow)) & (places > 0)
    return np.where(two, short, values), np.where(two, narrow, values)


def usual_form(label: Any) -> Any:
    """The one form that stands for all the forms of a label. For most, it is the label itself."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label)  # joins each accent to its letter
    if isinstance(label, float | np.float32):
        if (number := float(label)).is_integer() or float(np.float32(number)) != number:
            return label
        return _short_decimal(number)
    if isinstance(label, datetime.date | np.datetime64) or is_period(label):
        return _in_microseconds(as_instant(label))
    return tuple(map(usual_form, label)) if isinstance(label, tuple) else label


@functools.lru_cache(maxsize=1 << 14)
def _short_decimal(number: float) -> float:
    """Cached, since each slice of a category asks for the same."""
    return float(float_forms(np.array([number]))[0][0])


def _in_microseconds(time: np.datetime64) -> np.datetime64:
    """The time in microseconds, if that is exact: equal times in two units may hash differently."""
    if time.dtype != "M8[us]":
        with suppress(OverflowError):
            if (usual := time.astype("M8[us]")).astype(time.dtype) == time:
                return usual
    return time


class AnyForm(dict[Any, Any]):
    """A dict that finds a label in any of its forms. Its keys must not change."""

    def _key(self, label: Any) -> Any:
        return label if super().__contains__(label) else _keys(self).get(usual_form(label), label)

    def __getitem__(self, label: Any) -> Any:
        return super().__getitem__(self._key(label))

    def __contains__(self, label: Any) -> bool:
        return super().__contains__(self._key(label))

    def get(self, label: Any, default: Any = None, /) -> Any:
        return super().get(self._key(label), default)


@remembered
def _keys(values: AnyForm) -> dict[Any, Any]:
    return {usual_form(label): label for label in values}


def lookalikes(labels: list[Any] | Texts) -> list[tuple[str, str]]:
    """Pairs of these distinct labels that differ only in letter case or spaces."""
    if not isinstance(labels, Texts):
        labels = [str(label) for label in labels if isinstance(label, str)]
        labels = (len(labels) > FEW_LABELS and texts_of(labels)) or labels
    if isinstance(labels, Texts):
        ordered = np.sort(hashes := labels.folded_hashes())
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        labels = np.asarray(labels[np.isin(hashes, repeated)]).tolist() if len(repeated) else []
    first: dict[str, str] = {}
    pairs = ((first.setdefault(_folded(text), text), text) for text in sorted(labels))
    return [pair for pair in pairs if pair[0] != pair[1]]


def _folded(text: str) -> str:
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def warn_of_lookalikes(pairs: Sequence[tuple[str, str]], name: str, advice: str) -> None:
    if pairs:
        shown = "; ".join(f"{first!r} and {second!r}" for first, second in pairs[:3])
        more = f", and {len(pairs) - 3:,} more pairs" if len(pairs) > 3 else ""
        warn(
            f"{name} has levels that may be one label typed two ways: {shown}{more}. {advice}",
            UserWarning,
        )

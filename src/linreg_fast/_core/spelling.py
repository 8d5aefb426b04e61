"""The same label or name, as different readers and keyboards spell it."""

import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.forms import usual_form
from linreg_fast._core.time.zones import as_instant

# ISO 8601 without an offset, from the year alone down to fractions of a second.
LOCAL_TIME = re.compile(r"\s*\d{4}(-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?)?)?")
_TIME = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d.*)?)?")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def tidy(text: str) -> str:
    """With accents joined to their letters, and without the padding that some CSV readers keep."""
    return unicodedata.normalize("NFC", text).strip()


def label_finder(known: Sequence[Any], name: str) -> Callable[[Any], int]:
    """A function that gives a label's position among the ``known`` ones of column ``name``, or -1.

    An equal one goes first, and then one with the same usual form. Otherwise text matches text that
    differs in its padding or its spelling of a time, and matches the number or boolean that it
    spells. But "020" is not "20": both are still text, so no reader has dropped a zero. A label
    with two matches is an error.
    """
    exact = {label: k for k, label in enumerate(known)}

    @functools.cache
    def similar() -> dict[Hashable, list[int]]:
        found = defaultdict[Hashable, list[int]](list)
        for k, other in enumerate(known):
            for reading in _readings(other):
                found[reading, isinstance(other, str)].append(k)
        return found

    def position(label: Any) -> int:
        if label in exact:
            return exact[label]
        own, *spelled = _readings(label)
        keys = (own, True), *((value, False) for value in spelled)
        found = [k for key in keys for k in similar().get(key, ())]
        if not isinstance(label, str):
            found = similar().get((own, False), found)
        if len(found) > 1:
            raise DataError(
                f"{name} has the label {label!r}, which could be any of "
                f"{listing([known[k] for k in found])}; spell it as the fit does"
            )
        return found[0] if found else -1

    return position


def _readings(label: Any) -> list[Hashable]:
    """What the label is, and then what else a reader could have made of its text."""
    if not isinstance(label, str):
        return [usual_form(label)]
    text = tidy(label)
    with suppress(ValueError):
        if _DECIMAL.fullmatch(text):
            return [text, usual_form(int(text) if text.lstrip("+-").isdecimal() else float(text))]
        if _TIME.fullmatch(text):
            return [str(np.datetime_as_string(as_instant(text), unit="auto"))]
    return [text, text.lower() == "true"] if text.lower() in ("true", "false") else [text]


def positions(wanted: Collection[str], names: Sequence[str], table: str = "data") -> dict[str, int]:
    """Where each wanted column is among ``names``. It must be there, and only once."""
    index = {name: j for j, name in enumerate(names)}
    if len(index) == len(names) and all(map(index.__contains__, wanted)):
        return {name: index[name] for name in wanted}
    counts, spelled = Counter(names), spellings(wanted, names, table)
    if absent := [name for name, own in spelled.items() if own not in index]:
        raise DataError(f"{table} has no column {listing(absent)}; it has {listing(names, 20)}")
    if repeated := [own for own in spelled.values() if counts[own] > 1]:
        raise DataError(f"columns of {table} are named more than once: {listing(repeated)}")
    return {name: index[own] for name, own in spelled.items()}


def spellings(wanted: Iterable[str], names: Sequence[str], table: str = "data") -> dict[str, str]:
    """Each wanted name as the table has it: exactly, or else with other padding or accents."""
    spelled = {name: name for name in wanted}
    if not (lacking := spelled.keys() - names):
        return spelled
    similar = defaultdict(list)
    for name in names:
        if name not in spelled:
            similar[tidy(name)].append(name)
    for name in sorted(lacking):
        found = similar.pop(tidy(name), [name])  # so that no column serves two names
        if len(found) > 1:
            raise DataError(
                f"{table} has no column {name!r}, and it could be any of {listing(found)}; "
                "rename the one that is meant"
            )
        spelled[name] = found[0]
    return spelled

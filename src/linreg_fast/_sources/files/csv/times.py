"""Dates and times as people spell them, rewritten as ISO 8601 for Arrow's strict cast."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
from pyarrow import compute

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
MONTH = rf"(?i:{'|'.join(name[:3] for name in MONTHS)})[a-zA-Z]*"
WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DAY = r"\d\d?(?i:st|nd|rd|th)?"

# Wider than what can be read, so that a year of two digits is an error and not a category.
LOOK = (
    r"^\d{1,4}(-\d\d?-|/\d\d?/|\.\d\d?\.)(\d\d?|\d{4})($|,?[ T]+\d)"
    rf"|^{WEEKDAY}(({DAY}|\d{{4}})[-/. ]+{MONTH}|{MONTH}\.?[- ]{DAY})[-/., ]+\d\d"
)

PARTS = r"^(?P<date>.*?)(?:,?[ T]+(?P<clock>\d\d?:\d\d.*))?$"
EITHER_ORDER = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b")
DATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<year>\d{{4}})[-/. ](?P<month>\d\d?|{MONTH})[-/. ](?P<day>\d\d?)",
        rf"{WEEKDAY}(?P<day>{DAY})[-/. ]+(?P<month>{MONTH})[-/., ]+(?P<year>\d{{4}})",
        rf"{WEEKDAY}(?P<month>{MONTH})\.?[- ](?P<day>{DAY})[-, ]+(?P<year>\d{{4}})",
    )
]
CLOCK = re.compile(r"(?i)(\d\d?)(:[\d:.]+) ?([ap]m)? ?(?:(utc|gmt|z)|([-+][\d:]+))?")

# Whether the day comes before the month, or None if nothing tells. Asking may read the files.
DayFirst = Callable[[], bool | None]


def find_day_first(blocks: Iterable[Any]) -> bool | None:
    """Whether the day comes first in the first unambiguous date. The cast checks all the others."""
    for cells in blocks:
        for text in _parts(cells)[0].unique().drop_null().to_pylist():
            if match := EITHER_ORDER.fullmatch(text):
                first, second = int(match[1]), int(match[2])
                if min(first, second) <= 12 < max(first, second):
                    return first > second
    return None


def as_iso(cells: Any, day_first: DayFirst) -> Any:
    """What is not understood stays as it is."""
    dates, clocks = _parts(cells)
    dates = _rewritten(dates, lambda text: _iso_date(text, day_first))
    return compute.binary_join_element_wise(dates, _rewritten(clocks, _iso_clock), "")


def _parts(cells: Any) -> list[Any]:
    """Split into dates and clock times, since each has far fewer distinct values than the whole."""
    return compute.extract_regex(cells, f"(?s){PARTS}").flatten()


def _rewritten(texts: Any, rewrite: Callable[[str], str]) -> Any:
    coded = texts.dictionary_encode()
    return pa.array(map(rewrite, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)


def _iso_date(text: str, day_first: DayFirst) -> str:
    if match := EITHER_ORDER.fullmatch(text):
        first, second, year = match.groups()
        order = int(first) == int(second) or day_first()
        if order is None:
            return text
        day, month = (first, second) if order else (second, first)
    elif match := next(filter(None, (date.fullmatch(text) for date in DATES)), None):
        year, month, day = match["year"], match["month"].lower(), match["day"].lower()
        month = next((str(k) for k, name in enumerate(MONTHS, 1) if name.startswith(month)), month)
    else:
        return text
    return f"{year}-{month:0>2}-{day.rstrip('stndrh'):0>2}"


def _iso_clock(text: str) -> str:
    match = CLOCK.fullmatch(text)
    if not match or (match[3] and int(match[1]) > 12):
        return text and f" {text}"
    hour, rest, half, utc, offset = match.groups()
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    return f" {hours:02}{rest}{'Z' if utc else offset or ''}"

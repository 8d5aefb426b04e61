"""Arrow text as numbers or ISO 8601 times, for the cells of CSV files and the names of folders."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyarrow import compute

from linreg_fast._sources.frames import arrow

OFFSET = r"(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?$"

# Texts that are looked at before a whole column is.
PROBE = 256


def as_times(texts: Any) -> Any:
    """None unless all are times, and all or none of them have an offset."""
    types = (pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in (None, "UTC"))
    return first_cast(texts, *types)


def offsets(texts: Any) -> set[str]:
    """The offsets, as "+09:00" or "UTC", of times that all have one."""
    ends = compute.utf8_slice_codeunits(texts.drop_null(), -len("+09:00")).unique()
    parts = compute.extract_regex(compute.replace_substring(ends, "Z", "+00"), OFFSET).flatten()
    spelled = compute.binary_join_element_wise(parts[0], compute.utf8_rpad(parts[1], 2, "0"), ":")
    return {"UTC" if text[1:] == "00:00" else text for text in spelled.unique().to_pylist()}


def first_cast(texts: Any, *types: Any) -> Any:
    """The texts in the first type that holds them all, or None."""
    for type in types:
        with suppress(pa.ArrowInvalid):
            texts[:PROBE].cast(type)  # a cast that fails words an error for every cell, slowly
            return texts.cast(type)
    return None


def matching(texts: Any, pattern: str, *, null: bool = True) -> Any:
    matches = compute.match_substring_regex(texts, pattern).fill_null(null)
    return arrow.to_column(matches, "any", "")

"""Arrow text as numbers or ISO 8601 times, for the cells of CSV files and the names of folders."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from linreg_fast._sources.frames import arrow

OFFSET = r"(?P<hours>[-+]\d\d):?(?P<minutes>\d\d)?$"

# Cells that are tried first, so that a wrong guess of a column's type fails quickly.
PROBE = 256

# Bytes that are searched at a time, which stay in cache.
SEARCHED = 1 << 17


def parse_times(texts: Any) -> Any:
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
            texts[:PROBE].cast(type)  # a failing cast is slow: it formats an error for each cell
            values = texts.cast(type)
            if not (pa.types.is_integer(values.type) and _has_hexadecimal(texts)):
                return values
    return None


def may_hold_hexadecimal(text: Any) -> bool:
    """Whether these bytes have "0x". Arrow takes 0x10 for 16, and 0xFFFFFFFFFFFFFFFF for -1."""
    codes = np.frombuffer(text, np.uint8)
    pieces = (codes[start : start + SEARCHED + 1] for start in range(0, len(codes), SEARCHED))
    # Many times as fast as `in`. The bit of 32 makes X lower case.
    return any(((p[:-1] == ord("0")) & (p[1:] | 32 == ord("x"))).any() for p in pieces)


def _has_hexadecimal(texts: Any) -> bool:
    """The bytes are quick to search, but also hold the text of nulls and of other slices."""
    return may_hold_hexadecimal(texts.buffers()[2] or b"") and bool(
        matching(texts, "[xX]", null=False).any()
    )


def matching(texts: Any, pattern: str, *, null: bool = True) -> Any:
    matches = compute.match_substring_regex(texts, pattern).fill_null(null)
    return arrow.to_column(matches, "any", "")

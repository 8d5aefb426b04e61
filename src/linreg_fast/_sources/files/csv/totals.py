"""A spreadsheet's closing row of sums would pass for one more, very influential, row."""

import math
import re
from collections import deque
from collections.abc import Mapping

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array
from linreg_fast._sources.files.csv.blocks import Lines

TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
AVERAGE = re.compile(r"(averages?|mean):?", re.IGNORECASE)
CLOSING_ROWS = 4  # a total may be followed by an average, a count and the like
TOLERANCE = 0.02  # the cells may be rounded, or their sum


def refuse_total(last: Lines, columns: Mapping[str, Array], sums: Mapping[str, float]) -> None:
    """Given the file's last block, its numeric columns, and their sums over the whole file."""
    text, dialect = last.text, last.header.dialect
    if _ends_in_sums(columns, sums):
        raise DataError(
            f"{last.where(len(last.table) - 1)} has the sums of the rows above it; remove it, or "
            "move it up if it is an observation"
        )
    closing = text.rstrip(f'\n "{dialect.delimiter}'.encode()).rsplit(b"\n", CLOSING_ROWS)
    if not re.search(rb"(?i)total|sum|average|mean", b"".join(closing[-CLOSING_ROWS:])):
        return
    # Where there are subtotals, the rows above a total add up to twice as much.
    shares = (1, 0.5) if text.lower().count(b"total") > 1 else (1,)
    for row, found in deque(enumerate(dialect.filled_rows(text)), CLOSING_ROWS):
        for k, word in enumerate(filter(None, dialect.cells(found[0]))):
            # "Average" is also a common rating, so it counts only at the start of the last row.
            starts_last = k == 0 and row == len(last.table) - 1
            if not (TOTAL.fullmatch(word) or (starts_last and AVERAGE.fullmatch(word))):
                continue
            may_be_a_name = word.lower() in ("total", "sum") or text.count(word.encode()) > 1
            if not may_be_a_name or _sums_up(row, columns, sums, shares):
                raise DataError(
                    f"{last.where(row)} says {word!r} and seems to sum up the others; "
                    "remove it, or rename it if it is an observation"
                )


def _ends_in_sums(columns: Mapping[str, Array], sums: Mapping[str, float]) -> bool:
    """A row with no label must be the exact sum of four or more, in each of several columns."""
    return len(columns) > 1 and all(
        len(own) > 4 and own[-1] and math.isclose(2.0 * own[-1], sums[name]) and own[-1] != own[-2]
        for name, own in columns.items()
    )


def _sums_up(
    row: int, columns: Mapping[str, Array], sums: Mapping[str, float], shares: tuple[float, ...]
) -> bool:
    """Whether the row has the sum of those above in any column, or more than that in all."""
    exceeds = []
    for name, column in columns.items():
        values = np.ma.filled(column.astype(float), np.nan)
        value, above = values[row], sums[name] - np.nansum(values[row:])
        if np.isnan(value):
            continue
        # A value that another row has too, as in a column of zeros and ones, shows nothing.
        is_new = value not in values[:row]
        if is_new and np.isclose(value, np.multiply(above, shares), TOLERANCE, 0).any():
            return True
        exceeds.append(value > above > np.nanmax(values[:row], initial=0))
    return bool(exceeds) and all(exceeds)

"""Numbers with a decimal point or a decimal comma, and with their thousands set apart."""

import re
from typing import Any

import pyarrow as pa
from pyarrow import compute

from linreg_fast._core.errors import DataError
from linreg_fast._sources.files.csv.blocks import Lines
from linreg_fast._sources.files.csv.header import SAMPLE_BYTES
from linreg_fast._sources.files.texts import PROBE, first_cast, matching

# What may stand between thousands, by the decimal mark.
SEPARATORS = {mark: f"[{other} '’\u00a0\u202f]" for mark, other in (".,", ",.")}
NOTATIONS = {
    mark: rf"^[-+−]?([1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}|\d*)"
    rf"([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, separator in SEPARATORS.items()
}

# The numbers that pyarrow reads as they stand.
PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(inf|nan)", re.ASCII | re.IGNORECASE)


def needs_point(cell: str) -> bool:
    """As :func:`votes`, which takes longer to compile its patterns than a small file to fit."""
    return bool(
        "." in cell and re.match(NOTATIONS["."], cell) and not re.match(NOTATIONS[","], cell)
    )


def parse_numbers(mark: str | None, cells: Any) -> Any:
    """None unless all are numbers. Integers if all are, since float64 holds only 16 digits."""
    types = "int64", "uint64", "float64"
    if mark != "," and (values := first_cast(cells, *types)) is not None:
        return values
    if not matching(cells, NOTATIONS[mark or "."]).all():
        return None
    bare = compute.replace_substring_regex(cells, rf"^\+|{SEPARATORS[mark or '.']}", "")
    bare = compute.replace_substring(compute.replace_substring(bare, ",", "."), "−", "-")
    return first_cast(bare, *types)


def votes(cells: Any) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a comma."""
    point, comma = (matching(cells, NOTATIONS[mark]) for mark in ".,")
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def find_mark(name: str, cells: Any, block: Lines) -> str | None:
    """The decimal mark, judged by the column or else by the file. None if no cell needs one."""
    for some in cells[:PROBE], cells:
        point, comma = votes(some)
        if point or comma:
            return "." if point >= comma else ","
    marked = matching(cells, "[.,]", null=False) & matching(cells, NOTATIONS["."])
    if not marked.any():
        return None
    dialect = block.header.dialect
    rows = [dialect.cells(row[0]) for row in dialect.filled_rows(block.text[:SAMPLE_BYTES])]
    point, comma = votes(
        pa.array([cell for row in block.header.sample + rows for cell in row], "string")
    )
    if bool(point) != bool(comma):
        return "." if point else ","
    row = int(marked.argmax())
    text = cells[row].as_py()
    # 1.200 beside 950 suggests thousands: a writer of three decimals would have put 950.000.
    grouped = all(matching(cells, p, null=False).any() for p in (r"\.\d\d0$", r"^[1-9]\d*$"))
    if "." in text and dialect.delimiter != ";" and not comma and not grouped:
        return "."
    raise DataError(
        f"column {name!r} has {text!r} in {block.where(row)}, which could be a fraction or a "
        'number of thousands; pass the decimal mark as decimal="." or decimal=","'
    )

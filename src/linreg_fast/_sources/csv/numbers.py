"""Numbers with a decimal point or a decimal comma, and with their thousands set apart."""

from typing import Any

import pyarrow as pa
from pyarrow import compute

from linreg_fast._sources.csv.header import Layout
from linreg_fast._sources.texts import first_cast, matching

# What may stand between thousands, by the decimal mark.
SEPARATORS = {mark: f"[{other} '’\u00a0\u202f]" for mark, other in (".,", ",.")}
NOTATIONS = {
    mark: rf"^[-+−]?([1-9]\d{{0,2}}({separator}\d{{2,3}})*{separator}\d{{3}}|\d*)"
    rf"([{mark}]\d*)?([eE][-+]?\d+)?$"
    for mark, separator in SEPARATORS.items()
}


def as_numbers(mark: str, cells: Any) -> Any:
    """None unless all are numbers. Integers if all are, since float64 holds only 16 digits."""
    types = "int64", "uint64", "float64"
    if mark == "." and (values := first_cast(cells, *types)) is not None:
        return values
    if not matching(cells, NOTATIONS[mark]).all():
        return None
    bare = compute.replace_substring_regex(cells, rf"^\+|{SEPARATORS[mark]}", "")
    bare = compute.replace_substring(compute.replace_substring(bare, ",", "."), "−", "-")
    return first_cast(bare, *types)


def votes(cells: Any) -> tuple[int, int]:
    """How many cells are numbers only with a decimal point, and how many only with a comma."""
    point, comma = (matching(cells, NOTATIONS[mark]) for mark in ".,")
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def likely_mark(cells: Any, example: str, layout: Layout) -> str | None:
    """For a column whose numbers, such as 1.200, can all be read both ways."""
    point, comma = votes(pa.array([cell for row in layout.sample for cell in row], "string"))
    if bool(point) != bool(comma):
        return "." if point else ","
    # A writer that pads 1.2 to 1.200 would not leave 950 bare.
    grouped = all(matching(cells, p, null=False).any() for p in (r"\.\d\d0$", r"^[1-9]\d*$"))
    plain = "." in example and layout.dialect.delimiter != ";" and not comma and not grouped
    return "." if plain else None

"""A file's delimiter, and which of its lines is the header."""

import codecs
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from linreg_fast._core.errors import DataError
from linreg_fast._sources.csv.text import Dialect, read_lines

# On a tie the earlier wins: a comma may be part of a number, and the others may not.
DIALECTS = [Dialect(delimiter) for delimiter in "\t;|, "]

# bzip2 reports damage only at the end of a block of about 1 MB, and gives garbage until then.
HEAD_BYTES = 1 << 21
SAMPLE_BYTES, MIN_SAMPLE_ROWS = 1 << 16, 32

Row = list[str]


@dataclass(frozen=True)
class Layout:
    path: str
    encoding: str
    dialect: Dialect
    names: list[str]
    header_end: int  # in bytes
    sample: list[Row]  # the first rows below the header
    trailing: bool  # the rows end in a delimiter, but the header does not


def find_layout(path: str, encoding: str, wanted: Collection[str]) -> Layout:
    """Take the delimiter that shows the wanted names, and makes the most regular table.

    A wrong guess cannot give wrong numbers, since the header must then hold the model's names.
    """

    def merit(layout: Layout) -> tuple[bool, bool, bool, int]:
        names, width = layout.names, len(layout.names) + layout.trailing
        regular = sum(1 if len(row) == width else -1 for row in layout.sample)
        # Spaces are the last resort, since any title or text has them.
        return _holds(names, wanted), len(names) > 1, layout.dialect.delimiter != " ", regular

    head = next(read_lines(path, encoding, HEAD_BYTES), b"")
    layouts = [_layout(path, encoding, head, dialect, wanted) for dialect in DIALECTS]
    if not any(layouts):
        raise DataError(f"{path} is empty, or its header has a quote that is not closed")
    return max(filter(None, layouts), key=merit)


def _layout(
    path: str, encoding: str, head: bytes, dialect: Dialect, wanted: Collection[str]
) -> Layout | None:
    found = []
    for row in dialect.filled_rows(head, len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)):
        found.append(row)
        if len(found) >= MIN_SAMPLE_ROWS and row.end() > SAMPLE_BYTES:
            break
    if not found:
        return None
    rows = [dialect.cells(row[0]) for row in found]
    line = _find_header(rows, wanted)
    names, sample = rows[line], rows[line + 1 :]
    trailing = False
    if sample and all(len(row) == len(names) + 1 for row in sample[:MIN_SAMPLE_ROWS]):
        trailing = not any(row[-1] for row in sample[:MIN_SAMPLE_ROWS])
        quoted = all(row[0].startswith(b'"') for row in found[line:])
        if not trailing and _are_row_names([row[0] for row in sample], quoted, dialect):
            names = ["", *names]
    while sample and len(names) > len(sample[0]) and not names[-1]:
        names.pop()  # only the header ends in a delimiter
    return Layout(path, encoding, dialect, names, found[line].end(), sample, trailing)


def _find_header(rows: list[Row], wanted: Collection[str]) -> int:
    """The first row that spans the table, unless the names are in another with no data above it."""
    usual = Counter(map(_reach, reversed(rows))).most_common(1)[0][0]
    first = next((k for k, row in enumerate(rows) if _reach(row) >= usual))
    if first and len(rows[first - 1]) == usual - 1 and _holds(rows[first - 1], wanted):
        shape = _shape(rows[first])
        if any(shape) and shape in map(_shape, rows[first + 1 :]):
            return first - 1  # the first full row is data, so the header lacks a cell
    if _holds(rows[first], wanted):
        return first
    named = next((k for k, row in enumerate(rows[:-1]) if _holds(row, wanted)), first)
    shapes = list(map(_shape, rows))
    return first if any(shape in shapes[named + 1 :] for shape in shapes[:named]) else named


def _are_row_names(cells: list[str], quoted: bool, dialect: Dialect) -> bool:
    """Whether the cells look as R writes row names. Otherwise any column may lack its name."""
    numbered = cells == [str(k + 1) for k in range(len(cells))]
    bare = dialect.delimiter in " \t" and (numbered or not any(_shape(cells)))
    return (quoted or bare) and len(set(cells)) == len(cells)


def _holds(row: Row, wanted: Collection[str]) -> bool:
    return {name.casefold() for name in wanted} <= {cell.casefold() for cell in row}


def _shape(row: Row) -> list[bool]:
    """Which cells begin as numbers do."""
    return [bool(re.match(r"\W*\d", cell)) for cell in row]


def _reach(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell), 0)

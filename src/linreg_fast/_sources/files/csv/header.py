"""A file's delimiter, and which of its lines is the header."""

import codecs
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import tidy
from linreg_fast._sources.files.csv.text import Dialect, read_lines

# On a tie the earlier wins: a comma may be part of a number, and the others may not.
DELIMITERS = "\t;|,"

# bzip2 reports damage only at the end of a block of about 1 MB, and gives garbage until then.
HEAD_BYTES = 1 << 21
SAMPLE_BYTES, MIN_SAMPLE_ROWS = 1 << 16, 32

# If so many first rows all have the same several cells, they are the table and no title.
REGULAR_ROWS = 128

Row = list[str]


@dataclass(frozen=True)
class Header:
    path: str
    encoding: str
    dialect: Dialect
    names: list[str]
    end: int  # of the header row, in bytes
    sample: list[Row]  # the first rows below the header
    trailing: bool  # the rows end in a delimiter, but the header does not


def find_header(path: str, encoding: str, wanted: Collection[str]) -> Header:
    """Take the delimiter that shows the wanted names, and makes the most regular table.

    A wrong guess cannot give wrong numbers, since the header must then hold the model's names.
    """
    head = next(read_lines(path, encoding, HEAD_BYTES), b"")

    def headers(delimiters: Iterable[str]) -> list[Header]:
        found = (_header(path, encoding, head, Dialect(d), wanted) for d in delimiters)
        return [header for header in found if header]

    def merit(header: Header) -> tuple[bool, bool, int]:
        width = len(header.names) + header.trailing
        regular = sum(1 if len(row) == width else -1 for row in header.sample)
        return _holds(header.names, wanted), len(header.names) > 1, regular

    def is_convincing(names: Row) -> bool:
        return _holds(names, wanted) and len(names) > 1 and not any(_shape(names))

    found = headers(d for d in DELIMITERS if d.encode() in head)
    if not any(is_convincing(header.names) for header in found):
        # Spaces are tried last, since any title line has them. A tab that the file lacks gives
        # the reading as a single column.
        found = headers("\t") + found + headers(" ")
    if not found:
        raise DataError(f"{path} is empty, or its header has a quote that is not closed")
    return max(found, key=merit)


def _header(
    path: str, encoding: str, head: bytes, dialect: Dialect, wanted: Collection[str]
) -> Header | None:
    found = []
    for row in dialect.filled_rows(head, len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8)):
        found.append(row)
        if len(found) >= MIN_SAMPLE_ROWS and row.end() > SAMPLE_BYTES:
            break
        if len(found) == REGULAR_ROWS:
            widths = {own[0].count(dialect.delimiter.encode()) + 1 for own in found}
            if widths == {_reach(dialect.cells(found[0][0]))} and min(widths) > 1:
                break
    if not found:
        return None
    rows = [dialect.cells(row[0]) for row in found]
    line = _header_row(rows, wanted)
    quoted = all(row[0].startswith(b'"') for row in found[line:])
    # With row names the header is one cell short, so the row just found may be the one below it.
    is_data = any(shape := _shape(rows[line])) and shape in map(_shape, rows[line + 1 :])
    above = rows[line - 1] if line and is_data else []
    if _holds(above, wanted) and _has_row_names(above, rows[line:], quoted, dialect):
        line -= 1
    names, sample = rows[line], rows[line + 1 :]
    trailing = bool(sample) and all(row[len(names) :] == [""] for row in sample[:MIN_SAMPLE_ROWS])
    if not trailing and _has_row_names(names, sample, quoted, dialect):
        names = ["", *names]
    while sample and len(names) > len(sample[0]) and not names[-1]:
        names.pop()  # only the header ends in a delimiter
    return Header(path, encoding, dialect, names, found[line].end(), sample, trailing)


def _header_row(rows: list[Row], wanted: Collection[str]) -> int:
    """The first row of full width, or else a row with the wanted names and no data above it."""
    usual = Counter(map(_reach, reversed(rows))).most_common(1)[0][0]
    first = next(k for k, row in enumerate(rows) if _reach(row) >= usual)
    if _holds(rows[first], wanted):
        return first
    named = next((k for k, row in enumerate(rows[:-1]) if _holds(row, wanted)), first)
    shapes = list(map(_shape, rows))
    return first if any(shape in shapes[named + 1 :] for shape in shapes[:named]) else named


def _has_row_names(header: Row, rows: list[Row], quoted: bool, dialect: Dialect) -> bool:
    """Whether each row has one cell more than the header, and starts as R's row names do.

    In any other such file, it is not known which column lacks its name.
    """
    rows = rows[:MIN_SAMPLE_ROWS]
    if len(header) < 2 or {len(row) for row in rows} != {len(header) + 1}:
        return False
    names = [row[0] for row in rows]
    numbered = names == [str(k + 1) for k in range(len(names))]
    bare = dialect.delimiter in " \t" and (numbered or not any(_shape(names)))
    return (quoted or bare) and len(set(names)) == len(names)


def _holds(row: Row, wanted: Collection[str]) -> bool:
    return {tidy(name).casefold() for name in wanted} <= {tidy(cell).casefold() for cell in row}


def _shape(row: Row) -> list[bool]:
    """Which cells begin as numbers do."""
    return list(map(bool, map(re.compile(r"\W*\d").match, row)))


def _reach(row: Row) -> int:
    """The number of cells up to the last that is filled."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell), 0)

"""The rows below the header, split by pyarrow a block at a time.

Its own streaming reader parses on one thread, and drops the rows after an unclosed quote.
"""

import itertools
import os
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from linreg_fast._core.errors import DataError
from linreg_fast._core.threads import read_ahead
from linreg_fast._sources.files.csv.header import Header
from linreg_fast._sources.files.csv.text import MAX_ROW_BYTES, read_lines
from linreg_fast._sources.files.texts import may_hold_hexadecimal

# Larger blocks would keep more threads busy, but take more memory.
BLOCK_BYTES = 1 << 23

# pyarrow's threads take parts of a block. Each part of each column costs time of its own.
PART_BYTES, PART_BYTES_PER_COLUMN = 1 << 20, 1 << 14

# A smaller file is read before threads would have started.
THREADED_BYTES = 1 << 19

# Before version 26, pyarrow can miss a delimiter or quote that follows a NUL. So it gets these
# bytes instead, which are in no valid UTF-8.
FOR_NUL = b"\xc0\x80"


@dataclass(frozen=True)
class Lines:
    header: Header
    text: bytes
    start: int  # in bytes of the file's lines, as `read_lines` gives them
    table: Any  # its columns are named by their positions in the file

    def column(self, position: int) -> Any:
        cells = self.table[str(position)]
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()

    def where(self, row: int) -> str:
        found = next(itertools.islice(self.header.dialect.filled_rows(self.text), row, None))
        line = _line_at(self.header, self.start) + self.text.count(b"\n", 0, found.start())
        return f"line {line} of {self.header.path}"


@dataclass
class Splitter:
    """Reads the chosen columns of a file. They come as text, apart from those in ``numeric``."""

    header: Header
    chosen: list[int]
    n_threads: int
    numeric: dict[int, list[Any]] = field(default_factory=dict)  # the types that each may have
    nulls: frozenset[str] = frozenset()  # of the numeric columns
    floats: list[int] = field(default_factory=list)  # last block's; quicker than inferring again

    def __post_init__(self) -> None:
        if os.path.getsize(self.header.path) < THREADED_BYTES:
            self.n_threads = 1

    def blocks(self) -> Generator[Lines, None, None]:
        header, dialect = self.header, self.header.dialect
        end, rest = 0, b""
        pieces = read_ahead(read_lines(header.path, header.encoding, BLOCK_BYTES), self.n_threads)
        with closing(pieces):
            for piece in pieces:
                text, end = rest + piece[max(header.end - end, 0) :], end + len(piece)
                start = end - len(text)
                table, rest = None if header.trailing else self._table(text), b""
                if table is None or not self._is_sound(table, text):
                    text, rest = dialect.tidied(text, trailing=header.trailing)
                    table = self._table(text, block_size=len(text) + 1)  # holds any row
                if table is None:
                    raise self._ragged(Lines(header, text, start, table))
                if len(table):
                    yield Lines(header, text, start, table)
                if len(rest) > MAX_ROW_BYTES:
                    break
        if rest:
            raise DataError(
                f"the row at line {_line_at(header, end - len(rest))} of {header.path} has a quote "
                "that is not closed, or text after one that is; correct it, or see if the file "
                "was cut short"
            )

    def _table(self, text: bytes, block_size: int | None = None) -> Any:
        """None if a row has too few or too many cells."""
        names = list(map(str, range(len(self.header.names))))
        chosen = self.chosen or [0]  # a table without columns would not count its rows
        threaded, delimiter = self.n_threads > 1, self.header.dialect.delimiter
        types = {names[j]: pa.string() for j in chosen if j not in self.numeric}
        types |= {names[j]: pa.float64() for j in self.floats}
        shared = min(len(chosen) * PART_BYTES_PER_COLUMN, len(text) // self.n_threads + 1)
        part = block_size or max(shared, PART_BYTES)
        try:
            table = _read_csv(
                text or b"\n",
                csv.ReadOptions(use_threads=threaded, block_size=part, column_names=names),
                csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in text),
                csv.ConvertOptions(
                    check_utf8=False,
                    include_columns=[names[j] for j in chosen],
                    column_types=types,
                    null_values=list(self.nulls),
                ),
            )
        except pa.ArrowInvalid:
            expected, self.floats = self.floats, []
            return self._table(text, block_size) if expected else None
        exact = {j: types for j, types in self.numeric.items() if _is_exact(table[str(j)], types)}
        integers = [j for j in exact if table[str(j)].type == pa.int64()]
        if integers and may_hold_hexadecimal(text):
            exact = {j: types for j, types in exact.items() if j not in integers}
        self.floats = [j for j in exact if table[str(j)].type == pa.float64()]
        if exact == self.numeric:
            return table
        self.numeric = exact  # the others are text from here on
        return self._table(text, block_size)

    def _is_sound(self, table: Any, text: bytes) -> bool:
        """Whether pyarrow cannot have misread a quote, or kept a row that is empty."""
        dialect = self.header.dialect
        if b'"' in text:
            closed = dialect.row.match(text, text.rfind(b"\n", 0, -1) + 1)
            if not (closed and len(table) == _count_lines(text) and dialect.is_standard(text)):
                return False
        return not (all(map(_has_blanks, table.columns)) and dialect.empty_row.search(b"\n" + text))

    def _ragged(self, block: Lines) -> DataError:
        dialect, width = self.header.dialect, len(self.header.names)
        rows = (dialect.cells(row[0]) for row in dialect.filled_rows(block.text))
        row, cells = next((k, cells) for k, cells in enumerate(rows) if len(cells) != width)
        return DataError(
            f"{block.where(row)} has {len(cells)} cell(s), but the header has {width}: "
            f"{dialect.delimiter.join(cells)[:60]!r}; correct or remove that line, or give every "
            "column a name in the header"
        )


def _read_csv(text: bytes, *options: Any) -> Any:
    # Copy the text into Arrow's memory. An Arrow thread may hold the last reference to it, and
    # freeing a Python object there while the interpreter exits aborts the process.
    buffer = pa.allocate_buffer(
        len(data := text.replace(b"\0", FOR_NUL) if b"\0" in text else text)
    )
    pa.FixedSizeBufferWriter(buffer).write(data)
    table = csv.read_csv(pa.BufferReader(buffer), *options)
    for j in range(table.num_columns) if data is not text else ():
        if table[j].type == pa.string():
            cells = compute.replace_substring(table[j], FOR_NUL, b"\0")
            table = table.set_column(j, table.field(j), cells)
    return table


def _line_at(header: Header, position: int) -> int:
    """The number of the line that holds this byte, from 1. Only a message needs it."""
    line = 1
    with closing(read_lines(header.path, header.encoding, BLOCK_BYTES)) as pieces:
        while position > 0 and (piece := next(pieces, b"")):
            line, position = line + _count_lines(piece[:position]), position - len(piece)
    return line


def _count_lines(text: bytes) -> int:
    """Several times as fast as ``bytes.count``."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _is_exact(column: Any, types: list[Any]) -> bool:
    """Integers that int64 cannot hold come as floats, which lack their last digits."""
    if column.type not in types:
        return False
    if column.type == pa.int64():
        return True
    parts = (np.asarray(chunk) for chunk in column.chunks if len(chunk))  # a null becomes NaN
    return not any(np.fmax.reduce(abs(part)) >= 2**53 for part in parts)


def _has_blanks(column: Any) -> bool:
    if column.type != pa.string():
        return column.null_count > 0
    return compute.any(compute.equal(compute.utf8_trim_whitespace(column), "")).as_py()

"""The text of a CSV file's cells: which line is the header, and then blocks of rows.

pyarrow splits the blocks that have one full row on every line. It would pass over some faults
in the others, such as a quote that is never closed, so Python's strict reader takes those.
"""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from linreg_fast._core.errors import DataError

# On a tie the earlier wins: a comma may be part of a number, and the others may not.
DELIMITERS = "\t;|,"

SAMPLE_CHARACTERS, MIN_SAMPLE_LINES = 1 << 16, 32
BLOCK_CHARACTERS = 1 << 23

TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?", re.IGNORECASE)
AVERAGE = re.compile(r"(averages?|mean):?", re.IGNORECASE)
CLOSING_LINES = 4  # a total may be followed by an average, a count and the like


@dataclass(frozen=True)
class Layout:
    path: str
    encoding: str
    delimiter: str
    names: list[str]
    header_line: int  # its last, from 1
    sample: list[list[str]]  # the first rows below the header


@dataclass(frozen=True)
class Cells:
    """Consecutive rows."""

    columns: list[Any]  # Arrow arrays of text
    lines: Sequence[int]  # of each row in the file, from 1
    path: str

    def where(self, row: int) -> str:
        return f"line {self.lines[row]} of {self.path}"


@contextmanager
def _opened(path: str, encoding: str) -> Iterator[TextIO]:
    openers: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
    with openers.get(Path(path).suffix.lower(), open)(path, "rt", encoding=encoding) as file:
        try:
            yield file
        except UnicodeError as error:
            raise DataError(
                f"{path} is not {encoding} text ({error}); "
                'pass its encoding, such as encoding="cp1252" or "utf-16"'
            ) from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise DataError(f"{path} is damaged or cut short: {error}") from None


def find_layout(path: str, encoding: str, wanted: Collection[str] = ()) -> Layout:
    """Take the delimiter that shows the wanted names, and makes the most regular table.

    A wrong guess cannot give wrong numbers, since the header must then hold the model's names.
    """
    with _opened(path, encoding) as file:
        lines = [file.readline().removeprefix("\ufeff"), *file.readlines(SAMPLE_CHARACTERS)]
        lines += itertools.islice(file, max(MIN_SAMPLE_LINES - len(lines), 0))
    best: tuple[bool, bool, int] | None = None
    for delimiter in DELIMITERS:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows: list[tuple[int, list[str]]] = []
        with suppress(csv.Error):  # reading the rows reports it, if this is the delimiter
            rows.extend((reader.line_num, row) for row in reader if _reach(row))
        if not rows:
            continue
        first = _find_header([row for _, row in rows], wanted)
        (line, header), sample = rows[first], [row for _, row in rows[first + 1 :]]
        regular = sum(1 if len(row) == len(header) else -1 for row in sample)
        merit = _holds(header, wanted), len(header) > 1, regular
        if best is None or merit > best:
            best = merit
            names = [name.strip() for name in header]
            while not names[-1] and sample and len(names) > len(sample[0]):
                names.pop()  # only the header ends in a delimiter
            layout = Layout(path, encoding, delimiter, names, line, sample)
    if best is None:
        raise DataError(f"{path} is empty: it has no header")
    return layout


def _find_header(rows: list[list[str]], wanted: Collection[str]) -> int:
    """The first row that spans the table, unless the names are in another with no data above it."""
    usual = Counter(map(_reach, reversed(rows))).most_common(1)[0][0]
    first = next(k for k, row in enumerate(rows) if _reach(row) >= usual)
    if _holds(rows[first], wanted):
        return first
    named = next((k for k, row in enumerate(rows[:-1]) if _holds(row, wanted)), first)
    shapes = [[bool(re.match(r"\W*\d", cell)) for cell in row] for row in rows]
    return first if any(shape in shapes[named + 1 :] for shape in shapes[:named]) else named


def _holds(row: list[str], wanted: Collection[str]) -> bool:
    return {name.casefold() for name in wanted} <= {cell.strip().casefold() for cell in row}


def _reach(row: list[str]) -> int:
    """The number of cells up to the last that is filled."""
    return next((len(row) - k for k, cell in enumerate(reversed(row)) if cell.strip()), 0)


def read_cells(
    layout: Layout, chosen: Sequence[int], nulls: frozenset[str], n_threads: int
) -> Generator[Cells, None, None]:
    """The chosen columns, with null for the texts in ``nulls``. Empty rows are passed over."""
    line, last = layout.header_line, None
    with _opened(layout.path, layout.encoding) as file:
        for _ in range(line):
            file.readline()
        while block := file.read(BLOCK_CHARACTERS) + file.readline():
            n_lines = block.count("\n") + (not block.endswith("\n"))
            columns = _split_fast(block, n_lines, layout, chosen, nulls, n_threads)
            if columns is not None:
                cells = Cells(columns, range(line + 1, line + 1 + n_lines), layout.path)
            else:
                # A quoted cell may run on beyond the block.
                text = itertools.chain(io.StringIO(block), file)
                cells, n_lines = _split_strictly(text, n_lines, line, layout, chosen, nulls)
            if cells.lines:
                last = block, cells.lines[-1]
                yield cells
            line += n_lines
    if last:
        _refuse_total(*last, layout)


def _strict_reader(lines: Iterable[str], layout: Layout) -> Any:
    return csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)


def _split_fast(
    block: str,
    n_lines: int,
    layout: Layout,
    chosen: Sequence[int],
    nulls: frozenset[str],
    n_threads: int,
) -> list[Any] | None:
    """None unless every line is a full row."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    delimiter, width, quoted = layout.delimiter, len(layout.names), '"' in block
    for cell in ("", '""')[: 1 + quoted]:
        empty_row = delimiter.join([cell] * width) + "\n"
        at_an_end = block.startswith(empty_row) or block.endswith("\n" + empty_row[:-1])
        if at_an_end or "\n" + empty_row in block:
            return None
    if quoted and (f'{delimiter} "' in block or not _ends_outside_quotes(block, layout)):
        return None
    keys = list(map(str, chosen))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(block.encode()),
            arrow_csv.ReadOptions(
                use_threads=n_threads > 1, column_names=list(map(str, range(width)))
            ),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=keys or ["0"],
                column_types=dict.fromkeys(keys or ["0"], pa.string()),
                null_values=list(nulls),
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [table[key].combine_chunks() for key in keys] if len(table) == n_lines else None


def _ends_outside_quotes(block: str, layout: Layout) -> bool:
    try:
        next(_strict_reader([block[block.rfind("\n", 0, -1) + 1 :]], layout))
    except csv.Error:
        return False
    return True


def _split_strictly(
    text: Iterable[str],
    n_lines: int,
    line: int,
    layout: Layout,
    chosen: Sequence[int],
    nulls: frozenset[str],
) -> tuple[Cells, int]:
    """The rows that start in the ``n_lines`` lines after ``line``, and how many lines they take."""
    import pyarrow as pa

    reader, width = _strict_reader(text, layout), len(layout.names)
    rows, lines = [], []
    while reader.line_num < n_lines:
        start = line + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise DataError(
                f"the row at line {start} of {layout.path} has a quote that is not closed, or "
                f"text after one that is ({error}); correct it, or see if the file was cut short"
            ) from None
        if not "".join(row).strip():
            continue
        if len(row) != width:
            raise DataError(
                f"line {start} of {layout.path} has {len(row)} cell(s), but the header has "
                f"{width}: {layout.delimiter.join(row)[:60]!r}; correct or remove that line"
            )
        rows.append([None if row[j] in nulls else row[j] for j in chosen])
        lines.append(start)
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    return Cells(columns, lines, layout.path), reader.line_num


def _refuse_total(block: str, line: int, layout: Layout) -> None:
    """A spreadsheet's closing row of sums would pass for one more, very influential, row."""
    closing = block.rstrip(f'\n "{layout.delimiter}').rsplit("\n", CLOSING_LINES)[-CLOSING_LINES:]
    for back, text in enumerate(reversed(closing)):
        words = [word for cell in text.split(layout.delimiter) if (word := cell.strip('" '))]
        for k, word in enumerate(words):
            # "Average" is also a common rating, so it counts only at the start of the last row.
            sums_up = TOTAL.fullmatch(word) or (k == back == 0 and AVERAGE.fullmatch(word))
            if sums_up and block.count(word) == 1:
                raise DataError(
                    f"line {line - back} of {layout.path} says {word!r} and seems to sum up the "
                    "others; remove it, or rename it if it is an observation"
                )

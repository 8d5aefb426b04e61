"""A file's lines as UTF-8, and the pattern of a row in them.

pyarrow splits the table. The pattern is for what pyarrow does not tell: where a row begins,
whether its quotes are closed, and what the ragged rows around the header hold.
"""

import mmap
import re
from collections.abc import Generator, Iterator

import pyarrow as pa

from linreg_fast._core.errors import DataError
from linreg_fast._sources.files.csv.compressed import open_bytes

NO_BREAK_SPACE = "\u00a0"

# Without a limit, a quote that is never closed would draw the rest of the file into memory.
MAX_ROW_BYTES = 1 << 26

# A quoted cell, in which a quote is doubled, or follows a backslash as Spark writes it.
# Formatted with a line feed, each matches only a cell that keeps to one line.
DOUBLED = r'"(?>[^"{0}]*(?:""[^"{0}]*)*)"'
ESCAPED = r'"(?>(?:[^"\\{0}]|\\[^"{0}])*)\\"(?>(?:[^"\\{0}]|\\.)*)"'


def read_lines(path: str, encoding: str, size: int) -> Generator[bytes, None, None]:
    """About ``size`` bytes of whole lines at a time, each of which ends in a line feed."""
    rest = b""
    with open_bytes(path) as file:
        try:
            stream = pa.transcoding_input_stream(file, encoding, "utf-8")
            piece = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)  # only what is filled takes memory
            while length := stream.readinto(piece):
                # A carriage return at the very end may be half of a line's ending.
                end = piece.rfind(b"\n", 0, length) + 1
                if end := max(piece.rfind(b"\r", end, length - 1) + 1, end):
                    yield _normalised(rest + memoryview(piece)[:end])
                    rest = b""
                rest += piece[end:length]
                if len(rest) > MAX_ROW_BYTES:
                    raise DataError(f"{path} has a line of over {MAX_ROW_BYTES >> 20} MiB")
            if rest:
                yield _normalised(rest + b"\n")
        except UnicodeError as error:
            raise DataError(
                f"{path} is not {encoding} text ({error}); "
                'pass its encoding, such as encoding="cp1252" or "utf-16"'
            ) from None
        except OSError as error:
            raise DataError(f"{path} is damaged or cut short: {error}") from None


def _normalised(text: bytes) -> bytes:
    if not text.isascii():
        text.decode()  # pyarrow would check only the columns that are read
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


class Dialect:
    """The rows of text with one delimiter, and quotes as people and programs write them."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        between, padding = re.escape(delimiter), "" if delimiter == " " else " *"
        doubled_in_line, escaped_in_line = (form.format(r"\n") for form in (DOUBLED, ESCAPED))
        # "C:\" ends in a backslash. Read as Spark's, it could run on to a quote on a later line,
        # so that reading is tried last.
        quoted = f"{escaped_in_line}|{DOUBLED.format('')}|{ESCAPED.format('')}"
        # A loose cell has text after its closing quote, as in: "Big" shop. It must keep to one
        # line, or two stray quotes would swallow the rows between them.
        quoted = rf'(?:{quoted})(?={padding}[{between}\n])|({doubled_in_line})(?<!\\")'
        cell = rf'(?>(?:{padding}(?:{quoted})|(?!{padding}"))[^{between}\n]*)'
        empty = rf'(?>(?:[ \t\f{between}]|{NO_BREAK_SPACE}|" *")*)\n'
        self.row = re.compile(rf"(?P<empty>{empty})|{cell}(?:{between}{cell})*\n".encode())
        self.empty_row = re.compile(rf"\n{empty}".encode())
        self._cell = re.compile(rf"({cell})[{between}\n]".encode())
        self._quoted = re.compile(rf"(?<![^{between}\n]){padding}({quoted})".encode())
        self._trailing = re.compile(rf"{between}{padding}(?=\n\Z)".encode())

    def filled_rows(self, text: bytes, start: int = 0) -> Iterator[re.Match[bytes]]:
        """The rows that are not empty, as far as the first whose quotes are not closed."""
        while row := self.row.match(text, start):
            if not row["empty"]:
                yield row
            start = row.end()

    def tidied(self, text: bytes, *, trailing: bool) -> tuple[bytes, bytes]:
        """The same lines as pyarrow needs them, and what is left from an unclosed quote on."""
        tidy, end = bytearray(), 0
        while row := self.row.match(text, end):
            has_loose_cell = any(row.groups()[1:])
            if has_loose_cell and row[0].count(b'"') % 2:
                break  # one of its quotes has no partner
            line = b"\n" if row["empty"] else self._standard(row[0])
            tidy += self._trailing.sub(b"", line) if trailing else line
            end = row.end()
        return bytes(tidy), text[end:]

    def cells(self, row: bytes) -> list[str]:
        if b'"' not in row:
            return list(map(str.strip, row.decode().split(self.delimiter)))
        cells = (cell.decode().strip() for cell, _ in self._cell.findall(self._standard(row)))
        return [
            cell[1:].removesuffix('"').replace('""', '"').strip() if cell[:1] == '"' else cell
            for cell in cells
        ]

    def is_standard(self, text: bytes) -> bool:
        """Whether no quote follows a backslash or padding, which pyarrow would misread."""
        return b'\\"' not in text and (self.delimiter == " " or b' "' not in text)

    def _standard(self, row: bytes) -> bytes:
        return row if self.is_standard(row) else self._quoted.sub(_doubled, row)


def _doubled(quoted: re.Match[bytes]) -> bytes:
    if not re.fullmatch(ESCAPED.format("").encode(), quoted[1]):
        return quoted[1]
    return b'"%b"' % re.sub(rb'\\([\\"])', rb"\1", quoted[1][1:-1]).replace(b'"', b'""')

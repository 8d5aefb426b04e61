"""The bytes of a file that may be compressed, in one stream or in several end to end.

Parallel compressors and ``cat`` make several. Python's ``bz2.open`` and ``lzma.open`` take a later
stream that is damaged for the end of the file, and pyarrow's bzip2 fails on an empty one.
"""

import importlib
import io
from pathlib import Path
from typing import Any

import pyarrow as pa

# The standard library's module for each suffix, and its decompressor. Some Pythons lack one.
DECOMPRESSORS = {".bz2": ("bz2", "BZ2Decompressor"), ".xz": ("lzma", "LZMADecompressor")}

READ_BYTES = 1 << 16


def open_bytes(path: str) -> Any:
    """An Arrow stream, whose reads raise OSError where the file is damaged."""
    suffix = Path(path).suffix.lower()
    if suffix in DECOMPRESSORS:
        return pa.input_stream(io.BufferedReader(_Streams(path, *DECOMPRESSORS[suffix])), None)
    return pa.input_stream(pa.OSFile(path), "gzip" if suffix == ".gz" else None)


class _Streams(io.RawIOBase):
    def __init__(self, path: str, module: str, decompressor: str) -> None:
        self._codec = importlib.import_module(module)
        self._new_stream = getattr(self._codec, decompressor)
        self._stream, self._file = self._new_stream(), pa.OSFile(path)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream.eof:
                if not (packed := self._next_start()):
                    return 0
                self._stream = self._new_stream()
            elif not self._stream.needs_input:
                packed = b""
            elif not (packed := self._file.read(READ_BYTES)):
                raise OSError("it ends within a compressed stream")
            try:
                data = self._stream.decompress(packed, len(buffer))
            except getattr(self._codec, "LZMAError", ()) as error:  # bz2 raises OSError itself
                raise OSError(error) from None
        buffer[: len(data)] = data
        return len(data)

    def _next_start(self) -> bytes:
        """What follows the stream that has ended, past any padding of zeros."""
        start = self._stream.unused_data.lstrip(b"\0")
        while not start and (more := self._file.read(READ_BYTES)):
            start = more.lstrip(b"\0")
        return start

    def close(self) -> None:
        self._file.close()
        super().close()

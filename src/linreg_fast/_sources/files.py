"""Which files a path stands for, and the columns that their folders' names hold."""

import errno
import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded
from linreg_fast._sources import arrow
from linreg_fast._sources.local import LocalData
from linreg_fast._sources.tables import Column, Role, Wanted
from linreg_fast._sources.values import decoded

Format = Literal["Parquet", "CSV"]

SUFFIXES: dict[Format, re.Pattern[str]] = {
    "Parquet": re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE),
    "CSV": re.compile(r"\.(csv|tsv|txt)(\.(gz|bz2|xz))?$", re.IGNORECASE),
}
UNREAD = re.compile(r"\.(xls[xmb]?|ods|zip|zst|feather|arrow|orc|jsonl?|dta|sav)$", re.IGNORECASE)
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def is_paths(value: Any) -> bool:
    paths = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def names_files(value: Any) -> bool:
    """Whether ``value`` is surely paths, where it could also be column names or a formula."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str):
        return "~" not in first[1:] and any(suffix.search(first) for suffix in SUFFIXES.values())
    return isinstance(first, os.PathLike)


def find_files(data: Any) -> tuple[Format, list[str]]:
    """The files of a path, folder or glob, or of a list of those, and their format."""
    found = [
        entry
        for path in (data if isinstance(data, list | tuple) else [data])
        for entry in _expanded(os.path.expanduser(os.fspath(path)))
    ]
    first_format, first_path = found[0]
    for format, path in found:
        if format != first_format:
            raise DataError(
                f"{first_path} is {first_format}, but {path} is {format}; "
                'choose one kind with a pattern such as "folder/*.parquet"'
            )
    paths = [path for _, path in found]
    refuse_repeats(paths)
    return first_format, paths


def refuse_repeats(paths: Sequence[str]) -> None:
    """Patterns that overlap would leave the coefficients plausible and the errors too small."""
    for path, count in Counter(map(os.path.abspath, paths)).most_common(1):
        if count > 1:
            raise DataError(f"{path} is given {count} times; name each file once")


def _expanded(pattern: str) -> Iterator[tuple[Format, str]]:
    if re.match(r"\w\w+://", pattern):
        raise DataError(
            f"{pattern} is not a local path; open it as a pyarrow dataset, a Polars LazyFrame "
            "or a DuckDB relation, and pass that"
        )
    matches = [pattern] if os.path.exists(pattern) else _matches(pattern)
    paths = {path for match in matches for path in _below(match)}
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "no data files at", pattern)
    for path in sorted(paths, key=_natural_order):
        if not os.path.isfile(path):
            raise DataError(f"{path} is not a regular file, so it cannot be read more than once")
        format = _format(path)
        # Passing over a file that holds rows would give a fit on some of them.
        if format is None and path not in matches:
            raise DataError(
                f"{path} is neither Parquet nor named as CSV; "
                'choose the files with a pattern such as "folder/*.csv"'
            )
        if format is None and (other := UNREAD.search(path)):
            raise DataError(
                f"{path} is a {other[0]} file, but only Parquet and CSV (plain, .gz, .bz2 or .xz) "
                "are read; convert it, or load it as a frame and pass that"
            )
        yield format or "CSV", path


def _matches(pattern: str) -> list[str]:
    """Like a folder, a pattern passes over what its wildcards find under a hidden name."""
    spelled = Path(pattern).parts
    asked = {part for part in spelled if _hidden(part)}
    return [
        match
        for match in glob.glob(pattern, recursive=True)
        if all(
            any(fnmatch(part, own) for own in asked) for part in Path(match).parts if _hidden(part)
        )
    ]


def _hidden(name: str) -> bool:
    """Writers keep their markers and unfinished output under such names."""
    return name.startswith((".", "_")) and "=" not in name


def _below(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for name in os.listdir(path):
        if not _hidden(name):
            yield from _below(os.path.join(path, name))


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """part-2 comes before part-10."""
    return [int(s) if k % 2 else s for k, s in enumerate(re.split(r"([0-9]+)", path))], path


def _format(path: str) -> Format | None:
    for format, suffix in SUFFIXES.items():
        if suffix.search(path):
            return format
    with open(path, "rb") as file:
        return "Parquet" if file.read(4) == b"PAR1" else None


def folder_keys(path: str) -> dict[str, str | None]:
    """The partition columns of a file in folders such as ``year=2024/shop=a``."""
    pairs = (folder.partition("=") for folder in Path(path).parts[:-1])
    return {
        unquote(name): None if value in ("", NULL_PARTITION) else unquote(value)
        for name, sign, value in pairs
        if name and sign
    }


@dataclass(frozen=True)
class Files(LocalData):
    paths: Sequence[str]

    def with_folder_keys(self, names: list[str], path: str) -> list[str]:
        """A column in the file goes before a folder of the same name."""
        return names + [name for name in folder_keys(path) if name not in names]

    def partitions(self, wanted: Wanted) -> dict[str, Column]:
        """The wanted partition columns, with one row per file."""
        keys = [folder_keys(path) for path in self.paths]
        columns = {}
        for name in wanted.keys() & set().union(*keys):
            column = _typed([own.get(name) for own in keys], wanted[name])
            if wanted[name] == "number" and isinstance(column, Coded):
                column = decoded(column, f"column {name!r}", lambda k: f"that of {self.paths[k]}")
            columns[name] = column
        return columns


def repeated(column: Column, row: int, n_rows: int) -> Column:
    return column[np.full(n_rows, row)]


def _typed(texts: list[str | None], role: Role) -> Column:
    """Numbers, times or booleans if all are; for labels, only if that keeps them apart."""
    import pyarrow as pa

    words = pa.array(texts, pa.string())
    kinds = pa.int64(), pa.float64(), pa.timestamp("us"), pa.bool_()
    for kind in () if isinstance(role, frozenset) else kinds:
        values = arrow.cast(words, kind)
        if values is not None and (role == "number" or len(values.unique()) == len(words.unique())):
            return arrow.to_column(values, "any", "")
    return arrow.to_column(words, "any", "")

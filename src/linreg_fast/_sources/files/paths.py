"""Which files a path stands for, and their format."""

import errno
import glob
import itertools
import os
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._core.libraries import require
from linreg_fast._sources.request import Request
from linreg_fast._sources.tables import Data

# The suffixes of each format, and its reader in this folder. A reader is imported when it is
# needed, so that a program that fits arrays does not wait for it.
FORMATS = {
    "Parquet": (r"parquet|parq|pq", "parquet:ParquetFiles"),
    "CSV": (r"(csv|tsv|txt)(\.(gz|bz2|xz))?", "csv.table:CsvFiles"),
}
SUFFIXES = {name: re.compile(rf"(?i)\.({suffixes})$") for name, (suffixes, _) in FORMATS.items()}
UNREAD = re.compile(r"\.(xls[xmb]?|ods|zip|zst|feather|arrow|orc|jsonl?|dta|sav)$", re.IGNORECASE)

# What marks the folder of each table format, and a call that reads the table's current rows.
TABLE_FORMATS = {
    "a Delta": ("_delta_log", "polars.scan_delta(path)"),
    "an Iceberg": ("metadata/[v0-9]*.metadata.json*", "polars.scan_iceberg(table)"),
    "a Hudi": (".hoodie", 'spark.read.format("hudi").load(path)'),
}

# How other libraries sort the files of a folder or a glob. DuckDB 2 sorts the folders first.
OTHER_ORDERS: dict[str, Callable[[str], Any]] = {
    "pandas, Polars and pyarrow": lambda path: path.replace(os.sep, "/"),
    "DuckDB": lambda path: path.replace(os.sep, "/").rpartition("/"),
}


def is_paths(value: Any) -> bool:
    paths = value if isinstance(value, list | tuple) and value else [value]
    return all(isinstance(path, str | os.PathLike) for path in paths)


def names_files(value: Any) -> bool:
    """Whether ``value`` is surely paths, where it could also be column names or a formula."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    if isinstance(first, str):
        return any(suffix.search(first) for suffix in SUFFIXES.values()) and not is_formula(first)
    return isinstance(first, os.PathLike)


def is_formula(text: str) -> bool:
    """A tilde is also in paths: ~/rows.csv, and short names on Windows such as C:/PROGRA~1."""
    path = os.path.expanduser(text)
    return "~" in path and not (os.path.isabs(path) or os.path.exists(path))


def open_files(request: Request) -> Data:
    """The files of a path, folder or glob, or of a list of those."""
    given = request.data if isinstance(request.data, list | tuple) else [request.data]
    patterns = [os.path.expanduser(os.fspath(path)) for path in given]
    expanded = [_expanded(pattern) for pattern in patterns]
    matches = [match for of_pattern in expanded for match in of_pattern]
    paths = [path for path, _ in matches]
    if len(paths) > 1 or paths != patterns:  # a single file that is named may be part of a table
        refuse_table_formats(paths)
    formats = [_checked_format(path, named) for path, named in matches]
    for format, path in zip(formats, paths, strict=True):
        if format != formats[0]:
            raise DataError(
                f"{paths[0]} is {formats[0]}, but {path} is {format}; "
                'choose one kind with a pattern such as "folder/*.parquet"'
            )
    refuse_repeats(paths)
    order_error = _order_error(expanded, request.in_windows)
    if order_error and request.in_windows:  # their results have a row for each row of the files
        raise DataError(order_error)
    require("pyarrow", "files")
    reader = pkgutil.resolve_name(f"{__package__}.{FORMATS[formats[0]][1]}")
    return reader(request, paths, order_error)


def _order_error(expanded: list[list[tuple[str, bool]]], in_windows: bool) -> str:
    """What to say if other readers take a pattern's files in another order than we do.

    A bare array of values per row would then be set beside the wrong rows, with nothing to show it.
    """
    for matches, (readers, key) in itertools.product(expanded, OTHER_ORDERS.items()):
        paths = [path for path, _ in matches]
        for own, theirs in zip(paths, sorted(paths, key=key), strict=True):
            if own != theirs:
                return (
                    f"a result per row would be in an order that is open to doubt: {own} comes "
                    f"before {theirs} here, but after it in {readers}; pass a list of the files "
                    "or folders in the order that you mean"
                    + ", or name the rows' keys in keep="
                    * (not in_windows)
                )
    return ""


def refuse_repeats(paths: Sequence[str]) -> None:
    """Rows that count twice would leave the coefficients plausible and the errors too small."""
    names: dict[object, list[str]] = {}
    for path in paths:
        status = os.stat(path)
        # Some file systems give every file the inode number 0.
        names.setdefault((status.st_dev, status.st_ino or os.path.realpath(path)), []).append(path)
    for first, *others in names.values():
        if others:
            also = f", also as {others[0]}" if others[0] != first else ""
            raise DataError(
                f"{first} is given {len(others) + 1} times{also}; name each file once, "
                "by a pattern that leaves out links to it"
            )


def refuse_table_formats(paths: Iterable[str]) -> None:
    """Delta, Iceberg and Hudi keep the files of rows that were removed from the table."""
    files = [Path(path) for path in paths if not SUFFIXES["CSV"].search(path)]
    # A link may lead into a table, or a table's files may be links out of it.
    folders = {file.resolve().parent for file in files} | {file.parent.resolve() for file in files}
    for folder in sorted(folders.union(*(folder.parents for folder in folders))):
        for format, (marker, call) in TABLE_FORMATS.items():
            if glob.glob(marker, root_dir=folder):
                raise DataError(
                    f"{folder} is {format} table, whose files also hold rows that were removed "
                    f"from it; open it with a reader of that format, as in {call}, and pass that"
                )


def _expanded(pattern: str) -> list[tuple[str, bool]]:
    """Each file, and whether the pattern names it and not only a folder above it."""
    if re.match(r"\w\w+://", pattern):
        raise DataError(
            f"{pattern} is not a local path; open it as a pyarrow dataset, a Polars LazyFrame "
            "or a DuckDB relation, and pass that"
        )
    matches = {pattern} if os.path.exists(pattern) else set(_matches(pattern))
    paths = {path for match in matches for path in _below(match)}
    if not paths:
        raise FileNotFoundError(errno.ENOENT, "no data files at", pattern)
    return [(path, path in matches) for path in sorted(paths, key=_natural_order)]


def _checked_format(path: str, named: bool) -> str:
    if not os.path.isfile(path):
        raise DataError(f"{path} is not a regular file, so it cannot be read more than once")
    for format, suffix in SUFFIXES.items():
        if suffix.search(path):
            return format
    with open(path, "rb") as file:
        if file.read(4) == b"PAR1":
            return "Parquet"
    # Skipping a file that holds rows would give a fit on only some of the data.
    if not named:
        raise DataError(
            f"{path} is neither Parquet nor named as CSV; "
            'choose the files with a pattern such as "folder/*.csv"'
        )
    if other := UNREAD.search(path):
        raise DataError(
            f"{path} is a {other[0]} file, but only Parquet and CSV (plain, .gz, .bz2 or .xz) "
            "are read; convert it, or load it as a frame and pass that"
        )
    return "CSV"


def _matches(pattern: str) -> list[str]:
    """A glob's matches. As in a folder, hidden names are skipped, unless the pattern has them."""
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
    """Writers keep their markers and unfinished output under such names. _id=7 is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _below(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    if os.path.islink(path) and Path(path).parent.resolve().is_relative_to(Path(path).resolve()):
        raise DataError(f"{path} links to a folder above it; name the files by a pattern")
    for name in os.listdir(path):
        if not _hidden(name):
            yield from _below(os.path.join(path, name))


def _natural_order(path: str) -> tuple[list[str | int], str]:
    """part-2 comes before part-10."""
    return [int(s) if k % 2 else s for k, s in enumerate(re.split(r"([0-9]+)", path))], path

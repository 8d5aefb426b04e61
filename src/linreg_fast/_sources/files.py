"""Which files a path stands for, and the columns that their folders' names hold."""

import errno
import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Coded
from linreg_fast._core.zones import common_zone, with_zone
from linreg_fast._sources import arrow, texts
from linreg_fast._sources.local import LocalData, spellings
from linreg_fast._sources.tables import Column, Role, Wanted
from linreg_fast._sources.values import decoded

Format = Literal["Parquet", "CSV"]

SUFFIXES: dict[Format, re.Pattern[str]] = {
    "Parquet": re.compile(r"\.(parquet|parq|pq)$", re.IGNORECASE),
    "CSV": re.compile(r"\.(csv|tsv|txt)(\.(gz|bz2|xz))?$", re.IGNORECASE),
}
UNREAD = re.compile(r"\.(xls[xmb]?|ods|zip|zst|feather|arrow|orc|jsonl?|dta|sav)$", re.IGNORECASE)
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"

# What marks the folder of each table format, and a call that reads the table's current rows.
TABLE_FORMATS = {
    "a Delta": ("_delta_log", "polars.scan_delta(path)"),
    "an Iceberg": ("metadata/[v0-9]*.metadata.json*", "polars.scan_iceberg(table)"),
    "a Hudi": (".hoodie", 'spark.read.format("hudi").load(path)'),
}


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
    given = data if isinstance(data, list | tuple) else [data]
    patterns = [os.path.expanduser(os.fspath(path)) for path in given]
    matches = [match for pattern in patterns for match in _expanded(pattern)]
    paths = [path for path, _ in matches]
    if len(paths) > 1 or paths != patterns:  # one file by its name is meant as a file
        refuse_table_formats(paths)
    found = [(_checked_format(path, named), path) for path, named in matches]
    first_format, first_path = found[0]
    for format, path in found:
        if format != first_format:
            raise DataError(
                f"{first_path} is {first_format}, but {path} is {format}; "
                'choose one kind with a pattern such as "folder/*.parquet"'
            )
    refuse_repeats(paths)
    return first_format, paths


def refuse_repeats(paths: Sequence[str]) -> None:
    """Rows that count twice would leave the coefficients plausible and the errors too small."""
    names: dict[object, list[str]] = {}
    for path in paths:
        status = os.stat(path)
        # Some file systems number no files.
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


def _checked_format(path: str, named: bool) -> Format:
    if not os.path.isfile(path):
        raise DataError(f"{path} is not a regular file, so it cannot be read more than once")
    format = _format(path)
    # Passing over a file that holds rows would give a fit on some of them.
    if format is None and not named:
        raise DataError(
            f"{path} is neither Parquet nor named as CSV; "
            'choose the files with a pattern such as "folder/*.csv"'
        )
    if format is None and (other := UNREAD.search(path)):
        raise DataError(
            f"{path} is a {other[0]} file, but only Parquet and CSV (plain, .gz, .bz2 or .xz) "
            "are read; convert it, or load it as a frame and pass that"
        )
    return format or "CSV"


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


def _format(path: str) -> Format | None:
    for format, suffix in SUFFIXES.items():
        if suffix.search(path):
            return format
    with open(path, "rb") as file:
        return "Parquet" if file.read(4) == b"PAR1" else None


def folder_keys(path: str) -> dict[str, str]:
    """The partition columns of a file in folders such as ``year=2024/shop=a``."""
    pairs = (folder.partition("=") for folder in Path(path).parts[:-1])
    return {unquote(name): unquote(value) for name, sign, value in pairs if name and sign}


@dataclass(frozen=True)
class Files(LocalData):
    paths: Sequence[str]

    def saved_as_text(self, name: str) -> bool:
        """Whether the files record that a partition column was text."""
        return False

    def with_folder_keys(self, names: list[str], path: str) -> list[str]:
        """A column in the file goes before a folder of the same name."""
        return names + [name for name in folder_keys(path) if name not in names]

    def partitions(self, wanted: Wanted) -> dict[str, Column]:
        """The wanted partition columns, with one row per file."""
        keys = [folder_keys(path) for path in self.paths]
        columns, in_folders = {}, set().union(*keys)
        for name, spelled in spellings(wanted, sorted(in_folders)).items():
            if spelled not in in_folders:
                continue
            values = [own.get(spelled, NULL_PARTITION) for own in keys]
            column = _typed(values, wanted[name], self.saved_as_text(spelled))
            if wanted[name] == "number" and isinstance(column, Coded):
                column = decoded(column, f"column {name!r}", lambda k: f"that of {self.paths[k]}")
            columns[name] = column
        return columns


def repeated(column: Column, row: int, n_rows: int) -> Column:
    return column[np.full(n_rows, row)]


def _typed(values: list[str], role: Role, saved_as_text: bool) -> Column:
    """Numbers, times or booleans if all are; for labels, only if that loses nothing of them."""
    import pyarrow as pa

    known = role if isinstance(role, frozenset) else frozenset()
    # DuckDB up to 1.4 writes NULL where other writers have Hive's name for it.
    null_is_text = saved_as_text or "NULL" in known or NULL_PARTITION in values
    nulls = {NULL_PARTITION} if null_is_text else {NULL_PARTITION, "NULL"}
    words = pa.array([None if value in nulls else value for value in values], pa.string())
    filled = pa.array([value or None for value in words.to_pylist()], pa.string())
    if isinstance(role, frozenset) or (role != "number" and filled.null_count == len(filled)):
        return arrow.to_column(words, "any", "")
    are_codes = saved_as_text or texts.matching(filled, r"^-?0[^.]", null=False).any()
    types = () if are_codes and role != "number" else ("int64", "uint64", "float64", "bool")
    if (typed := texts.first_cast(filled, *types)) is None:
        typed = texts.as_times(filled)
    if typed is None or (role != "number" and len(typed.unique()) < len(filled.unique())):
        return arrow.to_column(words, "any", "")
    column: Any = arrow.to_column(typed, "any", "")
    has_zone = getattr(typed.type, "tz", None)
    return with_zone(column, common_zone(texts.offsets(filled))) if has_zone else column

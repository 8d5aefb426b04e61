"""Files as one table, with the columns that their folders' names hold."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from linreg_fast._core.chunks import Chunk, Column, Role, Wanted
from linreg_fast._core.coded import Coded
from linreg_fast._core.errors import DataError
from linreg_fast._core.spelling import spellings
from linreg_fast._core.time.zones import common_zone, with_zone
from linreg_fast._core.values import decoded
from linreg_fast._sources.files import texts
from linreg_fast._sources.files.holding import HELD_BYTES, holding, recalled
from linreg_fast._sources.frames import arrow
from linreg_fast._sources.plans import Plan
from linreg_fast._sources.request import Request
from linreg_fast._sources.tables import LocalData

if TYPE_CHECKING:
    from linreg_fast._formula.condition import Condition

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def folder_keys(path: str) -> dict[str, str]:
    """The partition columns of a file in folders such as ``year=2024/shop=a``."""
    pairs = (folder.partition("=") for folder in Path(path).parts[:-1])
    return {unquote(name): unquote(value) for name, sign, value in pairs if name and sign}


class Files(LocalData):
    def __init__(self, request: Request, paths: Sequence[str], order_error: str) -> None:
        super().__init__(request)
        self.paths, self.order_error = paths, order_error
        self.chosen = dict(enumerate(paths))  # those whose folders do not rule them out
        if self.where and (keys := set(self.where.wanted).intersection(*map(folder_keys, paths))):
            with suppress(DataError):  # it is for the rows to raise
                self._choose(self.where, keys)

    def _choose(self, where: "Condition", keys: set[str]) -> None:
        """Leave out the files whose rows all fail, and the condition if the others' all pass."""
        stored = self.stored_keys(keys)
        columns = self.partitions({name: where.wanted[name] for name in keys - stored.keys()})
        columns |= {name: column for name, column in stored.items() if column is not None}
        may, sure = (np.broadcast_to(own, len(self.paths)) for own in where.verdicts(columns))
        self.chosen = {k: path for k, path in self.chosen.items() if may[k]}
        self.where = None if (may == sure).all() else where

    @abstractmethod
    def stored_keys(self, keys: set[str]) -> dict[str, Column | None]:
        """Those that any readable file has as a column of its own.

        If every file is known to have one value in it, they come with a row for each file.
        """

    @abstractmethod
    def own_names(self, wanted: Wanted) -> list[str]:
        """The columns in the first file."""

    @abstractmethod
    def read_files(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        """As :meth:`read_all`."""

    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Plan[Chunk]:
        request = self.request
        if not keep and (held := recalled(request.held, wanted)):
            return held
        chunks, again = self.read_files(wanted, keep), request.reads_twice or request.has_formula
        if keep or not again or sum(map(os.path.getsize, self.chosen.values())) > HELD_BYTES:
            return chunks
        return holding(request.held, wanted, chunks)

    @property
    def names(self) -> list[str]:
        return self.names_for({})

    def names_for(self, wanted: Wanted) -> list[str]:
        return self.with_folder_keys(self.own_names(wanted), self.paths[0])

    def saved_as_text(self, name: str) -> bool:
        """Whether the files record that a partition column was text."""
        return False

    def with_folder_keys(self, names: list[str], path: str) -> list[str]:
        """A column in the file goes before a folder of the same name."""
        return names + [name for name in folder_keys(path) if name not in names]

    def partitions(self, wanted: Wanted) -> dict[str, Column]:
        """The wanted partition columns, with one row per file."""
        columns = {}
        for name, words, typed in self._in_folders(wanted):
            column: Any = arrow.to_column(typed, "any", "")
            if getattr(typed.type, "tz", None):
                column = with_zone(column, common_zone(texts.offsets(words)))
            if wanted[name] == "number" and isinstance(column, Coded):
                column = decoded(column, f"column {name!r}", lambda k: f"that of {self.paths[k]}")
            columns[name] = column
        return columns

    def kept_partitions(self, keep: Sequence[str]) -> dict[str, Any]:
        """The same for columns to keep, as Arrow arrays."""
        columns = {}
        for name, words, typed in self._in_folders(dict.fromkeys(keep, "label")):
            dates = texts.first_cast(words, "date32") if pa.types.is_temporal(typed.type) else None
            columns[name] = typed if dates is None else dates
        return columns

    def _in_folders(self, wanted: Wanted) -> Iterator[tuple[str, Any, Any]]:
        """The name of each that is in the folders, its text and its values."""
        keys = [folder_keys(path) for path in self.paths]
        in_folders = set().union(*keys)
        for name, spelled in spellings(wanted, sorted(in_folders)).items():
            if spelled in in_folders:
                values = [own.get(spelled, NULL_PARTITION) for own in keys]
                if wanted[name] == "number":  # text in a folder that is left out is no error
                    values = [v if k in self.chosen else "" for k, v in enumerate(values)]
                yield name, *_folder_values(values, wanted[name], self.saved_as_text(spelled))


def repeated(column: Column, row: int, n_rows: int) -> Column:
    return column[np.full(n_rows, row)]


def _folder_values(values: list[str], role: Role, saved_as_text: bool) -> tuple[Any, Any]:
    """A partition column as text, with null for an empty value, and in the type that it spells.

    That is numbers, times or booleans if all the values are. Labels stay text if 007 would become
    7, or if two of them would become one.
    """
    known = role if isinstance(role, frozenset) else frozenset()
    # DuckDB up to 1.4 writes NULL where other writers have Hive's name for it.
    null_is_text = saved_as_text or "NULL" in known or NULL_PARTITION in values
    nulls = {NULL_PARTITION} if null_is_text else {NULL_PARTITION, "NULL"}
    words = pa.array([None if value in nulls else value for value in values], pa.string())
    filled = pa.array([value or None for value in words.to_pylist()], pa.string())
    if isinstance(role, frozenset) or (role != "number" and filled.null_count == len(filled)):
        return filled, words
    are_codes = saved_as_text or texts.matching(filled, r"^-?0[^.]", null=False).any()
    types = () if are_codes and role != "number" else ("int64", "uint64", "float64", "bool")
    if (typed := texts.first_cast(filled, *types)) is None:
        typed = texts.parse_times(filled)
    if typed is None or (role != "number" and len(typed.unique()) < len(filled.unique())):
        return filled, words
    return filled, typed

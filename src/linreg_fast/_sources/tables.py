"""Tables of named columns as sources: where the rows live, times what is made of their columns.

A :class:`Data` knows how to read columns and nothing of models. A :class:`Design` knows how to
turn columns into a batch and nothing of storage. So each new kind of either works with all of
the other.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from linreg_fast._core.batch import Batch
from linreg_fast._core.labels import Coded
from linreg_fast._core.types import Array, Floats
from linreg_fast._sources.base import Outputs, Source, joined

T = TypeVar("T")

# Numbers, booleans and times are 1-D arrays, masked where null. Text and categories are `Coded`
# or arrays of str.
Column = Array | Coded

# The columns to read, and what each is for. Only a formula leaves that to the data ("any").
# A set stands for text that is known to have those labels, for the formats that cannot tell "7"
# from 7, or "NA" from a missing value.
Role = Literal["number", "label", "any"] | frozenset[str]
Wanted = Mapping[str, Role]


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of the wanted columns, in memory."""

    columns: Mapping[str, Column]
    n_rows: int
    n_threads: int  # that work on this chunk may use
    first_row: int = 0  # of the whole table; on a cluster, of the partition
    partition: int = 0
    origin: str = ""  # the file or partition, for error messages
    origin_row: int = 0  # the table's row at which the origin starts


class Data(ABC):
    """A table with named columns. Its three methods mirror those of :class:`Source`."""

    @property
    def rereadable(self) -> bool:
        return True

    @property
    @abstractmethod
    def names(self) -> list[str] | None:
        """The columns that there are; None if only reading can tell, which then checks."""

    @property
    def saved_index(self) -> list[str]:
        """The columns that hold the index of the pandas frame that the table was saved from."""
        return []

    def peeked(self) -> "Data":
        """The same table, whose ``names`` are known even if that takes reading its first rows."""
        return self

    def names_for(self, wanted: Wanted) -> list[str] | None:
        """The same, where knowing what is wanted helps to find them."""
        return self.names

    @abstractmethod
    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        """The chunks in row order; at least one, which may be empty."""

    def reduce(
        self, wanted: Wanted, function: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        return functools.reduce(merge, map(function, self.chunks(wanted)))

    def map(
        self, wanted: Wanted, function: Callable[[Chunk], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        return joined(map(function, self.chunks(wanted)))


class Design(Protocol):
    """Which columns a model reads, and how. It travels to workers, so it holds no rows."""

    @property
    def wanted(self) -> Wanted: ...

    def batches(self, chunk: Chunk) -> Iterator[Batch]:
        """The chunk's rows as one or more batches."""


@dataclass(frozen=True)
class TableSource(Source):
    data: Data
    design: Design

    @property
    def rereadable(self) -> bool:
        return self.data.rereadable

    def batches(self) -> Iterator[Batch]:
        for chunk in self.data.chunks(self.design.wanted):
            yield from self.design.batches(chunk)

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        design = self.design

        def of_chunk(chunk: Chunk) -> T:
            return functools.reduce(merge, map(function, design.batches(chunk)))

        return self.data.reduce(design.wanted, of_chunk, merge)

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        design = self.design

        def of_chunk(chunk: Chunk) -> Sequence[Floats]:
            return joined(map(function, design.batches(chunk)))

        return self.data.map(design.wanted, of_chunk, outputs)

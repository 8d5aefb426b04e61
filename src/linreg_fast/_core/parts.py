"""Rows that come in parts: the seam between the user's data and every pass over it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from linreg_fast._core.types import Floats, T

P = TypeVar("P")
Q = TypeVar("Q")

# One array for each of a pass's outputs, with an entry for each row.
PerRow = Sequence[Floats]


@dataclass(frozen=True)
class Outputs:
    """What a pass gives per row, for the sources that must know before it runs."""

    names: tuple[str, ...]
    targets: tuple[str, ...] | None  # a column each, or None if the arrays are 1-D
    finish: Callable[[], None] = lambda: None  # for a stream to call after its last row

    @property
    def columns(self) -> list[str]:
        """Their names in a table."""
        if self.targets is None:
            return list(self.names)
        return [f"{name}_{target}" for name in self.names for target in self.targets]


class Parts(ABC, Generic[P]):
    """Consecutive parts of some rows: the chunks of a table, or the batches that are made of them.

    A function that is given to a method may run on another thread or machine.
    """

    rereadable: bool = True  # the rows can be read more than once
    n_rows: int | None = None  # if that is known without reading them

    @abstractmethod
    def __iter__(self) -> Iterator[P]:
        """The parts in row order; at least one, which may be empty."""

    @abstractmethod
    def reduce(self, function: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        """Apply ``function`` to each part, and merge the results in row order.

        ``merge`` must be associative, and may reuse the memory of either argument.
        """

    @abstractmethod
    def map(self, function: Callable[[P], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        """Join the values per row that ``function`` gives. Dask and Spark do so lazily."""

    def through(self, convert: Callable[[P], Iterable[Q]]) -> "Parts[Q]":
        """The same rows, with each part converted to one or more others where it is read."""
        return Converted(self, convert)


class Single(Parts[P]):
    """Rows that are one part, in memory."""

    def __init__(self, part: P, n_rows: int) -> None:
        self.part, self.n_rows = part, n_rows

    def __iter__(self) -> Iterator[P]:
        yield self.part

    def reduce(self, function: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        return function(self.part)

    def map(self, function: Callable[[P], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        return tuple(function(self.part))


class Converted(Parts[Q]):
    def __init__(self, parts: Parts[P], convert: Callable[[P], Iterable[Q]]) -> None:
        self.parts, self.convert = parts, convert
        self.rereadable, self.n_rows = parts.rereadable, parts.n_rows

    def __iter__(self) -> Iterator[Q]:
        for part in self.parts:
            yield from self.convert(part)

    def reduce(self, function: Callable[[Q], T], merge: Callable[[T, T], T]) -> T:
        return self.parts.reduce(reducing(self.convert, function, merge), merge)

    def map(self, function: Callable[[Q], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        return self.parts.map(concatenating(self.convert, function), outputs)


def reducing(
    read: Callable[..., Iterable[P]], function: Callable[[P], T], merge: Callable[[T, T], T]
) -> Callable[..., T]:
    """The task that reduces whatever ``read`` makes of its arguments."""

    def task(*given: Any) -> T:
        if isinstance(parts := read(*given), Parts):
            return parts.reduce(function, merge)
        return functools.reduce(merge, map(function, parts))

    return task


def concatenating(
    read: Callable[..., Iterable[P]], function: Callable[[P], PerRow]
) -> Callable[..., PerRow]:
    """The task that gives the values per row for whatever ``read`` makes of its arguments."""
    return lambda *given: concatenated(map(function, read(*given)))


def concatenated(results: Iterable[PerRow], n_rows: int | None = None) -> tuple[Floats, ...]:
    """Each output's arrays, end to end. Knowing their total length saves holding them twice."""
    if n_rows is None:
        parts = zip(*results, strict=True)
        return tuple(part[0] if len(part) == 1 else np.concatenate(part) for part in parts)
    wholes: tuple[Floats, ...] = ()
    start = 0
    for result in results:
        stop = start + len(result[0])
        if stop - start == n_rows:
            wholes = tuple(result)
        else:
            wholes = wholes or tuple(np.empty((n_rows, *a.shape[1:]), a.dtype) for a in result)
            for whole, array in zip(wholes, result, strict=True):
                whole[start:stop] = array
        start = stop
    return wholes

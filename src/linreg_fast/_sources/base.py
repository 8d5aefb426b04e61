"""The seam between the user's data and the passes over it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.types import Floats

T = TypeVar("T")


@dataclass(frozen=True)
class Outputs:
    """What a pass gives per row, for the sources that must know before it runs."""

    names: tuple[str, ...]
    targets: tuple[str, ...] | None  # a column each, or None if the arrays are 1-D


class Source(ABC):
    """Rows, a batch at a time. Every pass goes through these three methods."""

    @property
    def rereadable(self) -> bool:
        """Whether the rows can be read more than once."""
        return True

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The batches in row order; at least one, which may be empty."""

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """Apply ``function`` to each batch, and merge the results in row order.

        ``function`` may run on several batches at once. ``merge`` must be associative, and may
        reuse the memory of either argument.
        """
        return functools.reduce(merge, map(function, self.batches()))

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        """Join the arrays, one per output, of the values per row that ``function`` gives."""
        return joined(map(function, self.batches()))

    def prepared(self, prepare: Callable[[Batch], Batch]) -> "Source":
        """The same rows, with ``prepare`` applied to each batch before any pass sees it."""
        return _Prepared(self, prepare)


@dataclass(frozen=True)
class _Prepared(Source):
    source: Source
    prepare: Callable[[Batch], Batch]

    @property
    def rereadable(self) -> bool:
        return self.source.rereadable

    def batches(self) -> Iterator[Batch]:
        return map(self.prepare, self.source.batches())

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        prepare = self.prepare  # the function may travel to a cluster, and the source must not
        return self.source.reduce(lambda batch: function(prepare(batch)), merge)

    def map(
        self, function: Callable[[Batch], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        prepare = self.prepare
        return self.source.map(lambda batch: function(prepare(batch)), outputs)


def joined(results: Iterable[Sequence[Floats]], n_rows: int | None = None) -> tuple[Floats, ...]:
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

"""The seam between the user's data and the passes over it."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.types import Floats

T = TypeVar("T")


class Source(ABC):
    """Rows, a batch at a time. Every pass goes through these three methods."""

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """The batches in row order; at least one, which may be empty."""

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        """Apply ``function`` to each batch, and merge the results in row order."""
        return functools.reduce(merge, map(function, self.batches()))

    def map(self, function: Callable[[Batch], Floats]) -> Floats:
        """Join the values per row that ``function`` gives for each batch."""
        parts = [function(batch) for batch in self.batches()]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

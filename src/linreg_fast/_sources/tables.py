"""A table with named columns, wherever its rows are.

A :class:`Data` knows how to read columns and nothing of models. A design (``designs.py``) knows how
to turn columns into a batch and nothing of storage. So each new kind of either works with all of
the other.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import replace

from linreg_fast._core.chunks import Chunk, Place, Wanted
from linreg_fast._core.parts import Parts
from linreg_fast._core.spelling import positions
from linreg_fast._formula.vectors import Widths, spread
from linreg_fast._sources.request import Request


class Data(ABC):
    rereadable = True
    takes_csv_options = False

    def __init__(self, request: Request) -> None:
        self.request, self.given, self.where = request, request.data, None
        self.widths = dict(request.known.vectors if request.known else ())
        self._looked_at: set[str] = set()
        if not self.takes_csv_options:
            request.refuse_csv_options()
        if request.where is not None:
            from linreg_fast._formula.condition import Condition  # slow to import

            self.where = Condition(request.where)

    @property
    def start(self) -> Place:
        return Place(unfiltered=bool(self.where))

    @property
    @abstractmethod
    def names(self) -> list[str] | None:
        """The columns that there are; None if only reading can tell, which then checks."""

    @abstractmethod
    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Parts[Chunk]:
        """The table's own columns, in all rows but some that are sure to fail ``where``."""

    def read(self, wanted: Wanted, keep: Sequence[str] = ()) -> Parts[Chunk]:
        """The wanted columns, and those to ``keep``. No row is read until a pass runs."""
        stored, elements = self._as_stored(wanted)
        chunks = self.read_all({**self.where.wanted, **stored} if self.where else stored, keep)
        if self.where:
            from linreg_fast._sources.passing import passing

            chunks = passing(self.where, stored, chunks, self.request.by_row_number)
        return chunks.through(functools.partial(_with_elements, elements)) if elements else chunks

    def vector_widths(self, names: Collection[str]) -> Widths:
        """The length of the vectors in these columns. Others have 0, or are left out."""
        return {}

    def find_vectors(self, names: Collection[str]) -> Widths:
        """Note which of these columns hold vectors, so that their elements can be read."""
        if new := [name for name in names if name not in self._looked_at]:
            self._looked_at.update(found := self.vector_widths(new))
            self.widths |= {name: width for name, width in found.items() if width}
        return self.widths

    def _as_stored(self, wanted: Wanted) -> tuple[Wanted, dict[str, tuple[str, int]]]:
        """With each vector in the place of its elements; and each one's vector and position."""
        if not self.widths:
            return wanted, {}
        own = self.widths.keys() & (self.names or self.widths)
        elements = {
            e: (n, k) for n in own for k, e in enumerate(spread([n], self.widths)) if e in wanted
        }
        vectors = {name: self.widths[name] for name, _ in elements.values()}
        return vectors | {n: role for n, role in wanted.items() if n not in elements}, elements

    @property
    def saved_index(self) -> list[str]:
        """The columns that hold the index of the pandas frame that the table was saved from."""
        return []

    def names_for(self, wanted: Wanted) -> list[str] | None:
        """``names``, where knowing what is wanted helps to find them."""
        return self.names

    def peek(self) -> None:
        """Find out ``names``, even if that takes reading the first rows."""
        return

    def check_present(self, wanted: Wanted) -> None:
        wanted = self._as_stored(wanted)[0]
        if (available := self.names_for(wanted)) is not None:
            positions(sorted(wanted), available)


class LocalData(Data):
    """A table that this process reads, in the order of its rows."""

    can_pause = True  # the user's own code may run while it is half read


def _with_elements(elements: dict[str, tuple[str, int]], chunk: Chunk) -> list[Chunk]:
    """Views, in which the kernels find the adjacent columns of a 2-D array again."""
    views = {name: chunk.columns[vector][:, k] for name, (vector, k) in elements.items()}
    return [replace(chunk, columns={**chunk.columns, **views})]

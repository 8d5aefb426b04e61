"""A table with named columns, wherever its rows are.

A :class:`Data` knows how to read columns and nothing of models. A design (``designs.py``) knows how
to turn columns into a batch and nothing of storage. So each new kind of either works with all of
the other.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.parts import Parts
from linreg_fast._core.spelling import positions
from linreg_fast._sources.plans import Plan
from linreg_fast._sources.request import Request


class Data(ABC):
    rereadable = True
    takes_csv_options = False

    def __init__(self, request: Request) -> None:
        self.request, self.given = request, request.data
        if not self.takes_csv_options:
            request.refuse_csv_options()

    @property
    @abstractmethod
    def names(self) -> list[str] | None:
        """The columns that there are; None if only reading can tell, which then checks."""

    @abstractmethod
    def read(self, wanted: Wanted) -> Parts[Chunk]:
        """The wanted columns. No row is read until a pass runs over the result."""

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
        if (available := self.names_for(wanted)) is not None:
            positions(sorted(wanted), available)


class LocalData(Data):
    """A table that this process reads, in the order of its rows."""

    can_pause = True  # the user's own code may run while it is half read

    @abstractmethod
    def read(self, wanted: Wanted, keep: Sequence[str] = ()) -> Plan[Chunk]:
        """Each chunk also has the columns to ``keep``, as they are."""

"""Some rows of a table's columns in memory, and where in the table they are."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from linreg_fast._core.coded import Coded
from linreg_fast._core.frozen import frozen
from linreg_fast._core.parts import Parts
from linreg_fast._core.types import Array

# Numbers, booleans and times are 1-D arrays, and vectors 2-D, masked where null. Text and
# categories are `Coded` or arrays of str.
Column = Array | Coded

# The columns to read, and what each is for. Only a formula ("any") and where= ("filter") leave that
# to the data. A set stands for text that is known to have those labels, for the formats that cannot
# tell "7" from 7, or "NA" from a missing value. An integer stands for vectors of that length.
Role = Literal["number", "label", "any", "filter"] | frozenset[str] | int
Wanted = Mapping[str, Role]


def roles_of(keys: Mapping[str, Sequence[str]]) -> Wanted:
    """Of the columns of labels, by argument. The variables of slopes travel with them."""
    slopes = [name for role, names in keys.items() if role.startswith("slopes") for name in names]
    return {name: "number" if name in slopes else "label" for own in keys.values() for name in own}


class Place(NamedTuple):
    """Where some consecutive rows start."""

    row: int = 0  # of the whole table; in Dask and Spark, of the partition
    partition: int = 0
    origin: str = ""  # the file or partition, for error messages
    origin_row: int = 0  # the table's row at which the origin starts
    unfiltered: bool = False  # where= may yet leave out a bad value, so it is no error so far
    numbers: Array | None = None  # of the rows in their origin, if where= left others out

    def after(self, n_rows: int) -> "Place":
        numbers = None if self.numbers is None else self.numbers[n_rows:]
        return Place(self.row + n_rows, *self[1:-1], numbers)

    def name(self, row: int) -> str:
        """One of these rows, as an error names it."""
        number = self.row - self.origin_row + row if self.numbers is None else self.numbers[row]
        return f"row {number} of {self.origin}" if self.origin else f"row {number}"


START = Place()


@frozen
class Chunk:
    """Consecutive rows of the wanted columns."""

    columns: Mapping[str, Column]
    n_rows: int
    n_threads: int  # that work on this chunk may use
    place: Place = START
    kept: Any = None  # the columns of keep=, by name; see _sources/frames/kept.py


# Reads some columns of a table, once for each pass over the result.
Read = Callable[[Wanted], Parts[Chunk]]

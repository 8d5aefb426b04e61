"""The columns of ``keep=``. A stream states its types first, so their cells are read twice.

They are mostly keys, so a column stays text unless another type loses nothing of any cell.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyarrow import compute

from linreg_fast._core.errors import DataError
from linreg_fast._sources.files import texts
from linreg_fast._sources.files.csv.blocks import Lines
from linreg_fast._sources.files.csv.values import LOOKS, ColumnReader, nulled
from linreg_fast._sources.frames.kept import common_type

# Not 007, +49, 555 123 or 12E3, which are codes; nor a whole number that a float would round.
NUMBER = r"^-?((0|[1-9]\d{0,14})([eE][-+]\d+)?|(0|[1-9]\d*)?[.,]\d+([eE][-+]?\d+)?|(?i:inf))$"


@dataclass
class KeptReader(ColumnReader):
    """It must :meth:`survey` all the blocks before it gives any :meth:`values`."""

    type: Any = field(default_factory=pa.null)
    has_long: bool = False  # an integer that a float would round
    has_padded: bool = False  # a fraction such as 1.10
    decimals: set[int] = field(default_factory=set)  # the lengths of the fractions

    @property
    def is_text(self) -> bool:
        return bool(self.type == pa.string())

    def survey(self, cells: Any, block: Lines) -> None:
        """Widen the type so that it holds these cells too."""
        if len(present := self._present(cells)):
            self.type = common_type(self.type, self._type_of(present, block)) or pa.string()
        # 1.1 and 1.10 may be two codes, unless all have as many decimals.
        merges = self.has_long or (self.has_padded and len(self.decimals) > 1)
        if merges and self.type == pa.float64():
            self.type = pa.string()

    def values(self, cells: Any, block: Lines) -> Any:
        """Text is as it was written, so NA may be a country."""
        if self.is_text or self.type == pa.null():
            return nulled(cells, self.options.na_values | {""})
        if self.type == pa.float64():
            return self._numbers(cells, block).cast(self.type)
        return self._cleaned(cells).cast(self.type)

    def _type_of(self, cells: Any, block: Lines) -> Any:
        integers = texts.first_cast(cells, "int64")
        if integers is not None and integers.cast(pa.string()).equals(cells):
            least, most = compute.min_max(integers).as_py().values()
            self.has_long |= max(-least, most) > 2**53
            return integers.type
        if _all_match(cells, NUMBER):
            fractions = compute.extract_regex(cells, r"[.,](?P<digits>\d+)").flatten()[0]
            self.decimals.update(compute.utf8_length(fractions).drop_null().unique().to_pylist())
            self.has_padded |= bool(texts.matching(fractions, ".0$", null=False).any())
            with suppress(DataError):  # the decimal mark is in doubt
                self._numbers(cells, block)
                return pa.float64()
        if _all_match(cells, LOOKS["booleans"]):
            return pa.bool_()
        times = texts.first_cast(cells, "date32") or texts.parse_times(cells)
        return pa.string() if times is None else times.type


def _all_match(cells: Any, pattern: str) -> bool:
    return all(texts.matching(some, pattern).all() for some in (cells[: texts.PROBE], cells))

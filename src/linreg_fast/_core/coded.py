"""Columns of labels, as arrays or as codes into their levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linreg_fast._core.types import Array
from linreg_fast._native.labels.texts import TextIndex, Texts

# A longer list of categories is not read whole for each chunk, so its order has no say.
MAX_ORDERED = 4096


@dataclass(frozen=True)
class Coded:
    """A categorical column: positions in ``levels``, negative where missing."""

    codes: Array
    stored: Array | Texts  # the levels; text stays bytes until they are asked for
    ordered: bool = False  # the order of the levels is part of the column's type
    ranked: bool = False  # the type also says that each level is less than the next

    @property
    def levels(self) -> Array:
        return np.asanyarray(self.stored)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.codes[rows], self.stored, self.ordered, self.ranked)


class CodedText(Coded):
    """Text with no gaps. Numbering it is most of a fit's work, so that waits until it is needed."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts

    def __getattr__(self, name: str) -> Any:
        if name not in ("codes", "stored"):
            raise AttributeError(name)
        index = TextIndex()
        vars(self).update(codes=index.encode(self.texts), stored=index.texts)
        return vars(self)[name]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: Any) -> "CodedText":
        return CodedText(self.texts[rows])


# One label per row. In an array, masked entries, None, NaN and NaT are missing.
Key = Array | Coded


def missing_labels(key: Key | Texts) -> NDArray[np.bool_] | None:
    """Which labels are missing, or None if none is."""
    if isinstance(key, Texts | CodedText):
        return None
    if isinstance(key, Coded):
        return key.codes < 0 if len(key) and key.codes.min() < 0 else None
    values, missing = np.ma.getdata(key), np.ma.getmask(key)
    if values.dtype == object:
        missing = missing | np.equal(values, None) | (values != values)  # type: ignore[call-overload]
    elif hasattr(values.dtype, "na_object"):  # NumPy's strings, whose mark for a gap may be None
        missing = missing | np.isnan(values.astype(np.dtypes.StringDType(na_object=np.nan)))
    elif values.dtype.kind in "fmM" and len(values) and np.isnan(values.min()):
        missing = missing | np.isnan(values)
    return np.asarray(missing) if np.any(missing) else None

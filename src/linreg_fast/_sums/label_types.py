"""Labels that were read apart, and so may have come out as different types."""

import datetime
import numbers
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import LabelIndex
from linreg_fast._core.time.periods import period_type
from linreg_fast._core.types import Array

_TYPES: list[tuple[str, Any]] = [
    ("text", str),
    ("times", (datetime.date, np.datetime64)),
    ("durations", (datetime.timedelta, np.timedelta64)),
    ("whole numbers", numbers.Integral),
    ("numbers", (numbers.Number, np.bool_)),
]


def in_one_type(first: LabelIndex, second: LabelIndex, name: str) -> tuple[LabelIndex, LabelIndex]:
    """A file of whole numbers and one with a label such as 02134 or X1 are text together."""
    kinds = [list(map(kinds_of, groups.labels)) for groups in (first, second)]
    pairs: list[set[str]] = [
        own | theirs if len(own) == len(theirs) == 1 else set()
        for own, theirs in zip(*kinds, strict=True)
    ]
    as_text = [pair == {"whole numbers", "text"} for pair in pairs]
    for pair in pairs:
        if len(pair) > 1 and pair not in ({"whole numbers", "text"}, {"whole numbers", "numbers"}):
            raise DataError(
                f"the labels of {name} are {' in some rows and '.join(sorted(pair))} in "
                "others; give the column one type in all rows"
            )

    def converted(groups: LabelIndex) -> LabelIndex:
        columns = zip(groups.given_columns(), as_text, strict=True)
        texts = [
            np.array(list(map(str, own.tolist())), object) if text else own for own, text in columns
        ]
        return LabelIndex.of(texts, as_written=groups.as_written)[0]

    return (converted(first), converted(second)) if any(as_text) else (first, second)


def kinds_of(labels: Array) -> set[str]:
    if period_type(labels):
        return {"times"}
    types = (
        set(map(type, labels)) if labels.dtype == object else {type(label) for label in labels[:1]}
    )
    return {next((kind for kind, of in _TYPES if issubclass(own, of)), "objects") for own in types}

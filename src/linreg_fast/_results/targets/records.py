"""The sums of many targets with gaps of their own, with no Python object for each."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._native.records import grouping
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class TargetRecords:
    """Each target has a record, as a group does."""

    schema: Schema
    roundoff: Annotated[Floats, "p"]
    records: Annotated[Floats, "k record"]

    def merge(self, other: "TargetRecords") -> "TargetRecords":
        schema = self.schema.merged(other.schema)
        targets = np.arange(len(self.records), dtype=np.int32)
        adding = grouping.Grouping(len(self.roundoff), 0, 1, 1)
        adding.merge_into(self.records, targets, other.records)
        return TargetRecords(schema, np.maximum(self.roundoff, other.roundoff), self.records)

    def moments(self, target: int) -> Moments:
        sums = grouping.as_sums(len(self.roundoff), self.records[target])
        return Moments(self.schema.of_targets([target]), sums, self.roundoff).checked()

"""The absorbed levels of a fit, and how later passes match rows to them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.labels import Groups, label_list, missing_labels
from linreg_fast._core.types import Floats
from linreg_fast._native.totals import as_offsets
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments


@dataclass(frozen=True, eq=False)
class Absorbed:
    """A level with one row gets an effect, but does not count in nobs or the errors."""

    levels: Groups  # those with an observation
    means: Annotated[Floats, "2 n q"]
    weight: Annotated[Floats, "n"]
    count: Annotated[Floats, "n"]
    overall: Moments  # of the rows as they were, without the singletons
    model: Linear  # with the effects
    idle: Groups | None = None  # the levels whose rows were all dropped, or had no weight

    def numbered(self, batch: Batch) -> list[Batch]:
        """The batch whose rows know their level's number, so that the effects apply to them."""
        keys = batch.keys["absorb"]
        codes = self.levels.encode(keys, add=False)
        unseen = codes < 0
        if self.idle and unseen.any():
            unseen &= self.idle.encode(keys, add=False) < 0
        for missing in map(missing_labels, keys):
            unseen &= True if missing is None else ~missing
        for row in np.flatnonzero(unseen)[:1].tolist():
            label = listing(label_list(Groups.of([key[row : row + 1] for key in keys])[0].columns))
            where = batch.place.name(row)
            raise DataError(f"the absorbed level {label} in {where} was not in the fit")
        return [dataclasses.replace(batch, table=batch.table.grouped(codes, len(self.levels)))]

    def demeaning(self) -> Callable[[Batch], list[Batch]]:
        """Takes rows about their levels' means, and drops the singletons, for the second pass."""
        levels, offsets, single = self.levels, as_offsets(self.means), self.count == 1
        any_single = single.any()

        def demeaned(batch: Batch) -> list[Batch]:
            codes = levels.encode(batch.keys["absorb"], add=False)
            if any_single:
                codes[single[codes]] = -1
            table = batch.table.grouped(codes, len(single), offsets)
            return [dataclasses.replace(batch, table=table, absorbed=(codes, len(single)))]

        return demeaned

"""Small updates of sums that have many levels, at a cost that depends on the update's size alone.

Sums never change, so a merge copies all their levels. Updates therefore wait, and share one copy
when they have grown as large as the sums, or when the sums are needed. They are merged one by one
from the left in either case, so no bit depends on when.

Only an update whose merge cannot fail may wait. Any other is merged at once, and raises there.
"""

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from linreg_fast._kernels import LARGEST_SQUARES
from linreg_fast._sums.effect_sums import EffectSums, level_values
from linreg_fast._sums.guards import MAX_BYTES
from linreg_fast._sums.label_types import kinds_of

# The fixed cost of a waiting update, counted in levels. Less would let more of them wait, in more
# memory; sums with fewer levels than this are copied about as fast as an update is summed.
OVERHEAD = 1000


@dataclass(frozen=True, eq=False)
class Backlog:
    base: EffectSums
    outline: EffectSums  # has the columns, counts and ranges of all rows, but the base's levels
    room: int  # for more levels and cells
    waiting: tuple[EffectSums, ...] = ()
    kinds: list[set[str]] | None = None  # of the base's labels, which are slow to look through

    @classmethod
    def of(cls, base: EffectSums) -> "Backlog":
        limit = MAX_BYTES // (8 * max(level_values(e.n_columns, e.n_slopes) for e in base.effects))
        return cls(base, base, min(_size(base), limit - max(len(e.labels) for e in base.effects)))

    def queued(self, more: EffectSums) -> "Backlog | None":
        """With ``more`` waiting too, or None if it must be merged now."""
        room = self.room - _size(more) - len(more.schema.columns) - OVERHEAD
        if room < 0 or (more.names, more.shapes) != (self.base.names, self.base.shapes):
            return None
        more = dataclasses.replace(more, within=more.within.spelled_like(self.outline.schema))
        within, kinds = self.outline.within.merged(more.within), self.kinds or _kinds(self.base)
        peak = float(np.abs([within.sums.minimum, within.sums.maximum]).max())
        if (
            within.schema.columns != self.base.schema.columns
            or not all(map(set.issubset, _kinds(more), kinds))
            or within.sums.weight * peak * peak >= LARGEST_SQUARES
        ):
            return None
        outline = dataclasses.replace(self.base, within=within)
        return Backlog(self.base, outline, room, (*self.waiting, more), kinds)

    def total(self) -> EffectSums:
        first, *rest = self.waiting
        return functools.reduce(EffectSums.merge, rest, self.base.merged(first))


def _size(sums: EffectSums) -> int:
    return sum(len(effect.labels) for effect in sums.effects) + sum(map(len, sums.cells))


def _kinds(sums: EffectSums) -> list[set[str]]:
    return [kinds_of(labels) for effect in sums.effects for labels in effect.labels.labels]

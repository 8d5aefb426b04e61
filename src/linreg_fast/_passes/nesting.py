"""Whether each level of an absorbed effect lies within one cluster.

Such an effect costs clustered errors no degrees of freedom.
"""

import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import LabelIndex, as_labels
from linreg_fast._core.threads import side_by_side
from linreg_fast._native.labels.links import clusters_of_levels
from linreg_fast._passes.scores import Clustering
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.by_label import ByLabel


@dataclass(eq=False)
class Nesting:
    effect: int
    holds: bool = True
    # Each level's cluster plus 1, and the numbering of those clusters. None once it is settled.
    seen: tuple[ByLabel, LabelIndex] | None = None
    # The rows that share both their level and their cluster with the level's last row in their
    # batch. There are many if each level has few clusters, with several rows in each.
    n_alike: int = 0

    def merge(self, other: "Nesting") -> None:
        self.n_alike += other.n_alike
        self.holds &= other.holds
        if not (self.holds and self.seen and other.seen):
            self.seen = None
            return
        (own, clusters), (theirs, more_clusters) = self.seen, other.seen
        codes = own.renumber(theirs)
        before, after = (
            own.room[codes],
            np.append(np.int64(0), clusters.merge(more_clusters) + 1)[theirs.array],
        )
        self.holds = bool(((before == after) | (before == 0) | (after == 0)).all())
        own.room[codes] = np.maximum(before, after)


def nesting_in(ways: Sequence[Clustering], batch: Batch, known: int | None = None) -> list[Nesting]:
    """For each clustering and each effect. The ``known`` effect is the clustering itself."""
    if (absorbed := batch.absorbed) is None:
        return []

    def of(way: Clustering, effect: int) -> Nesting:
        if effect == known:
            return Nesting(effect)
        levels, codes = as_labels(absorbed[effect])
        clusters, n_rows, n_alike = clusters_of_levels(codes, way.codes, len(levels))
        seen = (ByLabel(levels, clusters), way.clusters) if n_alike == n_rows else None
        return Nesting(effect, bool(seen), seen, n_alike - int(np.count_nonzero(clusters)))

    calls = [functools.partial(of, way, effect) for way in ways for effect in range(len(absorbed))]
    # Models with the same effects have their codes from the memo too, and so in the same memory.
    found = batch.once(id(absorbed.base), lambda: side_by_side(batch.n_threads, *calls))
    return copy.deepcopy(found) if batch.memo else found  # since merging changes them

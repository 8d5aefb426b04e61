"""Whether each level of an absorbed effect lies within one cluster.

Such an effect costs clustered errors no degrees of freedom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.labels import Codes, Groups, as_labels
from linreg_fast._native.totals import grown
from linreg_fast._sums.batch import Batch


@dataclass(eq=False)
class Nesting:
    effect: int
    holds: bool = True
    # The levels and the clusters so far, and each level's cluster plus 1. None once it is settled.
    seen: tuple[Groups, Groups, Codes] | None = None
    # The rows that share both their level and their cluster with the level's last row in their
    # batch. There are many if each level has few clusters, with several rows in each.
    n_alike: int = 0

    def merge(self, other: "Nesting") -> None:
        self.n_alike += other.n_alike
        self.holds &= other.holds
        if not (self.holds and self.seen and other.seen):
            self.seen = None
            return
        (levels, clusters, own), (more_levels, more_clusters, theirs) = self.seen, other.seen
        present = np.flatnonzero(theirs[: len(more_levels)])
        codes = levels.merge(more_levels)[present]
        own = grown(own, len(levels))
        theirs, before = clusters.merge(more_clusters)[theirs[present] - 1] + 1, own[codes]
        own[codes], self.holds = theirs, bool(((before == 0) | (before == theirs)).all())
        self.seen = levels, clusters, own


def nesting_in(ways: Sequence[Any], batch: Batch, known: int | None = None) -> list[Nesting]:
    """For each clustering and each effect. The ``known`` effect is the clustering itself."""
    found = []
    for way in ways:
        for effect, codes in enumerate(() if batch.absorbed is None else batch.absorbed):
            found.append(Nesting(effect) if effect == known else _of_rows(effect, codes, way))
    return found


def _of_rows(effect: int, codes: Codes, way: Any) -> Nesting:
    counted = slice(None) if codes.min(initial=0) >= 0 else codes >= 0
    levels, codes = as_labels(codes[counted])
    own, clusters = np.zeros(len(levels), np.int32), way.codes[counted] + 1
    own[codes] = clusters
    holds = (n_alike := np.count_nonzero(own[codes] == clusters)) == len(codes)
    seen = (levels, way.clusters, own) if holds else None
    return Nesting(effect, bool(holds), seen, int(n_alike - np.count_nonzero(own)))

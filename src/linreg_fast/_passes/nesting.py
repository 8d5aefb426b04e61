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

    def merge(self, other: "Nesting") -> None:
        self.holds &= other.holds
        if not (self.holds and self.seen and other.seen):
            self.seen = None
            return
        (levels, clusters, own), (more_levels, more_clusters, theirs) = self.seen, other.seen
        present = np.flatnonzero(theirs[: len(more_levels)])
        codes = levels.encode(more_levels.columns)[present]
        own = grown(own, len(levels))
        self.holds = _assign(
            own, codes, clusters.encode(more_clusters.columns)[theirs[present] - 1]
        )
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
    own = np.zeros(len(levels), np.int32)
    holds = _assign(own, codes, way.codes[counted])
    return Nesting(effect, holds, (levels, way.clusters, own) if holds else None)


def _assign(own: Codes, levels: Codes, clusters: Codes) -> bool:
    """Note each level's cluster, plus 1, in ``own``. False if a level then has two."""
    before = own[levels]
    own[levels] = clusters + 1
    return bool(
        (own[levels] == clusters + 1).all() and ((before == 0) | (before == clusters + 1)).all()
    )

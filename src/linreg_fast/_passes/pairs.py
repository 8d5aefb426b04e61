"""Which pairs of cluster labels occur, and which more than once, at eight bytes for each."""

from dataclasses import dataclass

import numpy as np

from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.types import Array
from linreg_fast._sums.batch import Batch, Source


@dataclass(eq=False)
class Pairs:
    labels: list[LabelIndex]  # of the two columns
    parts: list[Array]  # of pair codes. The first is sorted, and has no pair more than twice.
    n_unsorted: int = 0

    def merge(self, other: "Pairs") -> "Pairs":
        first, second = map(LabelIndex.merge, self.labels, other.labels)
        for part in other.parts:
            self.parts.append(pair_codes(first[part >> 32], second[part & 0xFFFFFFFF]))
            self.n_unsorted += len(part)
        return self.sorted() if self.n_unsorted > len(self.parts[0]) else self

    def sorted(self) -> "Pairs":
        pairs = np.concatenate(self.parts)
        self.parts.clear()
        pairs.sort()
        needed = pairs >= 0  # or else a label is missing
        needed[2:] &= pairs[2:] != pairs[:-2]
        return Pairs(self.labels, [pairs[needed]])


def pair_codes(first: Codes, second: Codes) -> Array:
    """One number for each pair of codes; negative if either is."""
    return first.astype(np.int64) << 32 | second


def find_pairs(source: Source) -> tuple[list[LabelIndex], Array]:
    """The numbering of the two "cluster" columns, and their sorted pairs, each once or twice."""

    def of_piece(batch: Batch) -> Pairs:
        labels, codes = zip(
            *(LabelIndex.of(keys, batch.n_threads) for keys in batch.terms("cluster")), strict=True
        )
        return Pairs(list(labels), [pair_codes(*codes)]).sorted()

    total = source.through(Batch.labelled_pieces).reduce(of_piece, Pairs.merge)
    return total.labels, (total.sorted() if total.n_unsorted else total).parts[0]

"""Bartlett's weighted products of a series of scores, summed across the borders of its parts.

The weight of two scores k apart, 1 - k / (L + 1), is the number of windows of L + 1 scores that
hold both, over L + 1. So the weighted products are those of the windows' sums, at any L for one
cost. A part keeps its first and its last L scores, for the windows that cross its borders.
"""

from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Floats
from linreg_fast._native import scoring
from linreg_fast._native.table import Table
from linreg_fast._sums.moments import symmetric


@dataclass(eq=False)
class Series:
    """Scores are (n_targets, n, length)."""

    lags: int
    products: Floats  # (n_targets, n, n): of the windows that lie within, over L + 1
    head: Floats
    tail: Floats

    @classmethod
    def of(cls, scores: Floats, lags: int) -> "Series":
        head, tail = scores[..., :lags], scores[..., max(scores.shape[2] - lags, 0) :]
        return cls(lags, window_products(scores, lags), head.copy(), tail.copy())

    def merge(self, later: "Series") -> None:
        border = np.concatenate([self.tail, later.head], axis=2)
        self.products += later.products + window_products(border, self.lags)
        self.head = np.concatenate([self.head, later.head], axis=2)[..., : self.lags]
        tail = np.concatenate([self.tail, later.tail], axis=2)
        self.tail = tail[..., max(tail.shape[2] - self.lags, 0) :]

    def whole(self) -> Floats:
        """The products, with those of the windows that reach past either end."""
        zeros = np.zeros((*self.head.shape[:2], self.lags))
        padded = Series.of(zeros, self.lags)
        padded.merge(self)
        padded.merge(Series.of(zeros, self.lags))
        return padded.products


def window_products(scores: Floats, lags: int) -> Floats:
    k, n, length = scores.shape
    products = np.zeros((k, n, n))
    for t in range(k if length > lags else 0):
        windows = Table([scoring.moving_sums(scores[t], lags + 1).T], 0)
        sums = _kernels.gram(windows, False)
        products[t] = symmetric(sums.gram(centred=False)[:n]) / (lags + 1)
    return products

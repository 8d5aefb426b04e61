"""Bartlett's weighted products of a series of scores, summed across the borders of its parts.

The weight of two scores k apart, 1 - k / (L + 1), is the number of windows of L + 1 scores that
hold both, over L + 1. So the weighted products are those of the windows' sums, at any L for one
cost. A part keeps its first and its last L scores, for the windows that cross its borders.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.coded import Key
from linreg_fast._core.labels import Codes, LabelIndex
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import scoring
from linreg_fast._native.table import Table
from linreg_fast._passes.projection import squares
from linreg_fast._sums.batch import PIECE_VALUES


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


@dataclass(eq=False)
class Dated:
    """The scores of rows that are not in order yet, with their times and perhaps their units."""

    scores: list[Floats]  # in parts, each (length, n_targets, n)
    counted: list[Array]  # which of the batch's rows are in each part, until they are labelled
    labels: list[list[tuple[LabelIndex, Codes]]]  # for each batch and role

    @classmethod
    def of(cls, scores: Floats, counted: Array) -> "Dated":
        return cls([scores.transpose(2, 0, 1).copy()], [counted], [])

    def merge(self, later: "Dated") -> None:
        self.scores += later.scores
        self.counted += later.counted
        self.labels += later.labels

    def label(self, roles: Sequence[Sequence[Key]]) -> None:
        """Note the labels of the batch that all these rows are from."""
        chosen, self.counted = np.flatnonzero(np.concatenate(self.counted)), []
        self.labels = [[LabelIndex.of([key[chosen] for key in keys]) for keys in roles]]

    def numbered(self) -> list[tuple[LabelIndex, Codes]]:
        """For each role, the labels of all batches, and each row's."""
        found = []
        for (whole, codes), *later in zip(*self.labels, strict=True):
            more = (whole.merge(groups)[own] for groups, own in later)
            found.append((whole, np.concatenate([codes, *more])))
        return found

    def series(self, order: Array, steps: Array, lags: int) -> Series:
        """Of the rows in this order, each so many ``steps`` after the last, with zeros between."""
        scores = np.empty((len(order), *self.scores[0].shape[1:]))
        stop = len(order)
        while self.scores:  # so that they are not held twice
            part = self.scores.pop()
            scores[stop - len(part) : stop], stop = part, stop - len(part)
        ends = np.cumsum(np.minimum(steps, lags + 1))
        total = Series.of(scores[:0].transpose(1, 2, 0), lags)
        length = PIECE_VALUES // scores[0].size + lags + 1
        for start in range(0, ends[-1], length):
            some = slice(*np.searchsorted(ends, [start, start + length], "right"))
            spaced = np.zeros((length, *scores.shape[1:]))
            spaced[ends[some] - start - 1] = scores.take(order[some], axis=0)
            total.merge(Series.of(spaced.transpose(1, 2, 0).copy(), lags))
        return total


def window_products(scores: Floats, lags: int) -> Floats:
    k, n, length = scores.shape
    if length <= lags:
        return np.zeros((k, n, n))
    windows = scoring.moving_sums(np.ascontiguousarray(scores).reshape(k * n, length), lags + 1)
    return squares(windows.reshape(k, n, -1), _by_kernel) / (lags + 1)


def _by_kernel(windows: Floats) -> Floats:
    return _kernels.gram(Table([windows.T], 0), False).gram(centred=False)[: len(windows)]

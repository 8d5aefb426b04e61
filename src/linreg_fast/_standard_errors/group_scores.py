"""The second pass of groups: their rows' scores, summed by group or by cell.

Targets with the same rows are a *set*: either all of them, or each by itself. A *cell* is a cluster
or a time within a group. Groups go by their codes, not by the order of their labels.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.coded import Key
from linreg_fast._core.labels import Codes, LabelIndex, as_labels
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.labels import numbering
from linreg_fast._native.records.group_scores import CELLS, PRODUCTS, SERIES, GroupScorer
from linreg_fast._passes.groups import GroupSums
from linreg_fast._passes.predicting.group_predictor import solved_models
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.by_label import ByLabel
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.moments import symmetric
from linreg_fast._sums.small_fits import SmallFit

WHAT = "groups, or clusters or times in them,"


def scoring_models(sums: GroupSums, fit: SmallFit, n_threads: int) -> Floats:
    """As ``GroupScorer`` takes them. Bundles have the same rows, so they become one set."""
    models, n = solved_models(sums, fit, None, n_threads), sums.n_shared
    if n == 1:
        return models
    targets = models[..., :n].reshape(*models.shape[:3], 1, -1)[..., : len(sums.schema.targets)]
    return np.concatenate([targets, models[..., :1, n:]], axis=4)


@dataclass(frozen=True, eq=False)
class GroupRows:
    """The rows of fitted groups, to be read again."""

    source: Source
    sums: GroupSums
    codes: Codes | None  # each row's group, if the first pass kept that
    scorer: Callable[[int], GroupScorer]  # given what a row adds
    check: Callable[[float, float], None]  # given the count and ssr of all groups and targets

    def series(self) -> Floats:
        """The products of each group's scores, with its rows in their order."""
        codes_of, series = self._codes_of, self._no_series()
        found = self._summed(SERIES, lambda batch: as_labels(codes_of(batch)))
        series[groups_of(found.labels)] = found.array
        return symmetric(self.scorer(SERIES).products(series))

    def cells(self, role: str) -> tuple[LabelIndex, Floats]:
        """Their labels, after their groups' codes; and their sums, (n_cells, n_sets, values)."""
        codes_of, n_targets = self._codes_of, len(self.sums.schema.targets)

        def number(batch: Batch) -> tuple[LabelIndex, Codes]:
            """By group, so that rows which are sorted by cell come in long runs of one group."""
            cells, codes = LabelIndex.of(_cell_keys(codes_of, role, batch), batch.n_threads)
            if (np.diff(own := groups_of(cells)) >= 0).all() or len(cells) > len(codes) // 2:
                return cells, codes
            ordered = LabelIndex.of(cells.keys(order := np.argsort(own, kind="stable")))[0]
            # By its module, since this goes to workers and Cython 3.1.0 pickles no fused function.
            return ordered, numbering.looked_up(codes, np.argsort(order))

        found = self._summed(CELLS, number)
        return found.labels, self._by_set(found.array, 4 + n_targets // self.n_sets * self.pitch)

    def series_of(self, cells: Floats, groups: Codes, order: Array | None = None) -> Floats:
        """The same for its cells, in this order if they have one."""
        self.scorer(SERIES).add_cells(cells, groups, order, series := self._no_series())
        return symmetric(self.scorer(SERIES).products(series))

    def products(self, clusters: LabelIndex) -> Floats:
        """Those of the orthonormal columns in each of these cells, with padding."""
        keys = functools.partial(_cell_keys, self._codes_of, "cluster")

        def number(batch: Batch) -> tuple[LabelIndex, Codes]:
            return as_labels(clusters.encode(keys(batch), batch.n_threads, add=False))

        found = self._summed(PRODUCTS, number, groups_of(clusters))
        sums = found.array[found.labels.sorted_order()]
        return symmetric(self._by_set(sums, self.pitch, self.pitch))

    @property
    def n_sets(self) -> int:
        return 1 if self.sums.n_shared > 1 else len(self.sums.schema.targets)

    @property
    def pitch(self) -> int:
        return len(self.sums.roundoff) // 4 * 4 + 4

    @property
    def _codes_of(self) -> Callable[[Batch], Codes]:
        groups, codes = self.sums.groups, self.codes
        if codes is not None:
            return lambda _: codes
        return lambda batch: groups.encode(batch.keys["by"], batch.n_threads, add=False)

    def _by_set(self, sums: Floats, *shape: int) -> Floats:
        return sums[:, : self.n_sets * np.prod(shape)].reshape(len(sums), self.n_sets, *shape)

    def _no_series(self) -> Floats:
        check_memory(len(self.sums.groups), size := self.scorer(SERIES).size, WHAT)
        return np.zeros((len(self.sums.groups), size))

    def _summed(
        self, adds: int, number: Callable[..., Any], groups: Codes | None = None
    ) -> ByLabel:
        """``number`` labels a batch's rows, by their group first or by a place in ``groups``."""
        scorer = self.scorer  # the workers need no more than this

        def of_batch(batch: Batch) -> tuple[ByLabel, Floats]:
            (labels, codes), own = number(batch), scorer(adds)
            check_memory(len(labels), own.size, WHAT)
            of_labels = groups_of(labels) if groups is None else groups[groups_of(labels)]
            found, totals = own.sum_rows(batch.table, codes, of_labels, batch.n_threads)
            return ByLabel(labels, found), totals

        def merge(first: Any, later: Any) -> tuple[ByLabel, Floats]:
            codes = first[0].renumber(later[0])
            scorer(adds).merge_into(first[0].room, codes, later[0].array)
            return first[0], first[1] + later[1]

        found, totals = self.source.through(Batch.labelled_pieces).reduce(of_batch, merge)
        if adds != PRODUCTS:
            self.check(*totals)
        return found


def _cell_keys(codes_of: Callable[[Batch], Codes], role: str, batch: Batch) -> list[Key]:
    return [np.ma.masked_less(codes_of(batch), 0, copy=False), *batch.keys[role]]


def groups_of(cells: LabelIndex) -> Codes:
    return np.asarray(cells.keys()[0], np.int32)

"""Errors that may be correlated over time: Newey-West by row, and Driscoll-Kraay by period."""

import dataclasses
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError, TooFewRows
from linreg_fast._core.labels import LabelIndex, label_list, shown_label
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._passes.nesting import Nesting
from linreg_fast._passes.projection import project
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._passes.series import Dated, Series, window_products
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.carriers import carriers, stacked_owned
from linreg_fast._standard_errors.kind import Classical, Rows
from linreg_fast._standard_errors.shares import Clusters, few_clusters, measuring
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.model import ratio
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True)
class Autocorrelated(Classical):
    lags: int | None = None

    def __post_init__(self) -> None:
        if not (self.lags is None or (isinstance(self.lags, numbers.Integral) and self.lags >= 0)):
            raise ValueError(f"maxlags must be a whole number from 0 up, not {self.lags!r}")

    def _lags(self, lengths: Any, default: Any, unit: str) -> Array:
        if self.lags is None:
            return np.array(np.minimum(default, lengths - 1).clip(0), np.int64)
        if self.lags >= (most := int(np.max(lengths))):
            raise TooFewRows(f"maxlags must be less than the {most:,} {unit}, not {self.lags:,}")
        return np.full_like(lengths, self.lags, np.int64)

    def _lags_of_periods(self, count: int) -> int:
        if count < 2:
            raise TooFewRows("errors over time need at least two periods")
        return int(self._lags(count, count**0.25, "periods"))


class NeweyWest(Autocorrelated):
    """Over the rows that count, in their order."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        lags = self._lags_of_series(fitted)
        return _row_scorer(fitted, lambda scores, *_: Series.of(scores, lags))

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        (series,) = scores.own
        middle = series.whole() + _stand_ins(scores)
        return dataclasses.replace(fitted.classical, kind="HAC", middle=middle, lags=series.lags)

    def lags_of_rows(self, n_obs: Any, unit: str = "rows") -> Array:
        return self._lags(n_obs, 4 * (n_obs / 100) ** (2 / 9), unit)

    def _lags_of_series(self, fitted: Fitted) -> int:
        lags = int(self.lags_of_rows(fitted.moments.n_obs))
        check_memory(lags, 16 * _width(fitted), "lags")
        return lags


class NeweyWestByTime(NeweyWest):
    """Over the rows in the order of ``time=`` and, as in fixest, within each unit of ``panel=``.

    The rows may come in any order, so their scores are kept until all have been read.
    """

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        check_memory(fitted.moments.n_obs, _width(fitted) + 4, "rows that are sorted by time")
        of_rows = _row_scorer(fitted, Dated.of)

        def of_batch(batch: Batch) -> Scores:
            scores = of_rows(batch)
            scores.own[0].label(
                [batch.keys[role] for role in ("time", "panel") if role in batch.keys]
            )
            return scores

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        (dated,), classical = scores.own, fitted.classical
        (periods, times), *panel = dated.numbered()
        for units, _ in panel:
            units.warn_of_lookalikes("panel")
        order = periods.sorted_order()
        times = np.argsort(order)[times]
        lags = self._lags_of_periods(len(order)) if panel else self._lags_of_series(fitted)
        positions = times + (panel[0][1].astype(np.int64) * (len(order) + lags) if panel else 0)
        rows_in_order = np.argsort(positions, kind="stable")
        steps = np.diff(positions[rows_in_order], prepend=-1)
        for row in rows_in_order[np.flatnonzero(steps == 0)[:1]]:
            (time,) = label_list([periods.columns[0][order[times[row]], None]])
            if not panel:
                raise DataError(f"several rows have the time {time}; name their units with panel=")
            unit = shown_label(panel[0][0].columns, panel[0][1][row])
            raise DataError(
                f"the unit {unit} has several rows at the time {time}, and Newey-West needs one; "
                'use cluster= or cov_type="DK"'
            )
        middle = dated.series(rows_in_order, steps, lags).whole() + _stand_ins(scores)
        if not panel:
            return dataclasses.replace(classical, kind="HAC", middle=middle, lags=lags)
        return _over_periods("HAC", fitted, middle, len(order), lags)


def refuse_frequencies(schema: Schema) -> None:
    if schema.weights_type == "frequency":
        raise DataError(
            "Newey-West errors need each observation's place in the series, which frequency "
            "weights do not give"
        )


def _stand_ins(scores: Scores) -> Floats | float:
    return 0 if scores.outer is None else scores.outer


def _width(fitted: Fitted) -> int:
    return len(fitted.unit) * (fitted.moments.n_features + 1)


def _row_scorer(fitted: Fitted, keep: Callable[[Floats, Array], Any]) -> Callable[[Batch], Scores]:
    """``keep`` is given the scores of the rows that count in a piece, and which those are."""
    refuse_frequencies(fitted.moments.schema)
    model, whitening, unit = fitted.solution.model, fitted.classical.whitening, fitted.unit
    constant, width = whitening.constant, _width(fitted)

    def of_batch(batch: Batch) -> Scores:
        def of_rows(start: int, stop: int) -> Scores:
            rows = project(batch, start, stop, model, whitening)
            counted, rows = rows.weight > 0, rows.counted()
            weighted, outer = rows.values * rows.weight, None
            ssr = np.einsum("tr,tr->t", weighted, rows.values)
            scores = _times_columns(weighted / np.sqrt(unit)[:, None], rows.z, constant)
            # As under HC0, a row of leverage 1 counts with the residual variance.
            if (exact := np.flatnonzero(rows.weight * rows.leverage >= 1 - MIN_SLACK)).size:
                roots = np.sqrt(rows.weight[None, exact])
                outer = window_products(_times_columns(roots, rows.z[:, exact], constant), 0)
            return Scores(ssr, outer, [], len(rows.weight), own=[keep(scores, counted)])

        return batch.reduce_pieces(of_rows, Scores.merge, width)

    return of_batch


def _times_columns(factors: Floats, z: Floats, constant: float) -> Floats:
    scores = np.empty((len(factors), len(z) + 1, z.shape[1]))
    scores[:, 0] = constant * factors
    np.multiply(factors[:, None], z, out=scores[:, 1:])
    return scores


class DriscollKraay(Autocorrelated):
    """Over the sums of each period that has rows, in the order of time, as in pyfixest."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        measures = measuring(fitted)

        def of_batch(batch: Batch) -> Scores:
            periods = Clustering(
                *LabelIndex.of(batch.keys["time"], batch.n_threads), few_clusters(fitted, batch)
            )
            return fitted.scores(batch, clusterings=[periods], **measures)

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores, rows: Rows) -> Covariance:
        (sums,), absorbed = scores.clusters, fitted.absorbed
        order = sums.labels.sorted_order()
        order = order[sums.sizes[order] > 0]
        lags, places = self._lags_of_periods(len(order)), np.zeros(len(sums.sizes), np.int64)
        places[order] = np.arange(len(order))
        by_period = sums.whitened(order, fitted.classical.whitening, fitted.unit)

        def middle(changed: Array, change: Floats | float) -> Floats:
            series = by_period.transpose(1, 2, 0).copy()
            series.transpose(2, 0, 1)[places[changed]] += change
            return Series.of(series, lags).whole()

        textbook = _over_periods("DK", fitted, middle(order[:0], 0), len(order), lags)
        periods = Clusters(sums, lambda batch: batch.keys["time"])
        crossing = [Nesting(k, False) for k in range(len(absorbed.effects) if absorbed else 0)]
        way, heavy, owned = carriers(fitted, periods, rows, crossing, fitted.classical.df, middle)
        way = dataclasses.replace(way, periods=places[heavy], lags=lags)
        return dataclasses.replace(textbook, ways=(way,), owned=stacked_owned([owned]))


def _over_periods(kind: str, fitted: Fitted, middle: Floats, count: int, lags: int) -> Covariance:
    """With fixest's small-sample rules for a panel."""
    classical = fitted.classical
    factor = ratio(fitted.moments.n_obs - 1, classical.df) * count / (count - 1)
    return Covariance(
        kind, classical.whitening, classical.scale * factor, count - 1, middle, lags=lags
    )

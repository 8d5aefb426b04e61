"""Errors that may be correlated over time: Newey-West by row, and Driscoll-Kraay by period."""

import dataclasses
import numbers
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Groups
from linreg_fast._core.types import Floats
from linreg_fast._kernels import MIN_SLACK
from linreg_fast._passes.projection import Projection, project
from linreg_fast._passes.scores import Clustering, Scores
from linreg_fast._passes.series import Series, window_products
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.ols import Fitted
from linreg_fast._standard_errors.kind import Classical
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.guards import check_memory
from linreg_fast._sums.model import ratio


@dataclass(frozen=True)
class Autocorrelated(Classical):
    lags: int | None = None

    def __post_init__(self) -> None:
        if not (self.lags is None or (isinstance(self.lags, numbers.Integral) and self.lags >= 0)):
            raise ValueError(f"maxlags must be a whole number from 0 up, not {self.lags!r}")

    def _lags(self, length: int, default: float, unit: str) -> int:
        if self.lags is not None and self.lags >= length:
            raise DataError(f"maxlags must be less than the {length:,} {unit}, not {self.lags:,}")
        return min(int(default), length - 1) if self.lags is None else int(self.lags)


class NeweyWest(Autocorrelated):
    """Over the rows that count, in their order."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        n_obs, schema = fitted.moments.n_obs, fitted.moments.schema
        if schema.weights_type == "frequency":
            raise DataError(
                "Newey-West errors need each observation's place in the series, which frequency "
                "weights do not give"
            )
        lags = self._lags(n_obs, 4 * (n_obs / 100) ** (2 / 9), "rows")
        model, whitening, unit = fitted.solution.model, fitted.classical.whitening, fitted.unit
        width = len(unit) * (len(schema.features) + 1)
        check_memory(lags, 16 * width, "lags")

        def of_batch(batch: Batch) -> Scores:
            def of_rows(start: int, stop: int) -> Scores:
                rows = project(batch, start, stop, model, whitening)
                return _of_projection(rows.counted(), whitening.constant, unit, lags)

            return batch.reduce_pieces(of_rows, Scores.merge, width)

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        (series,) = scores.own
        return dataclasses.replace(
            fitted.classical, kind="HAC", middle=series.whole(), lags=series.lags
        )


def _of_projection(rows: Projection, constant: float, unit: Floats, lags: int) -> Scores:
    weighted = rows.values * rows.weight
    ssr = np.einsum("tr,tr->t", weighted, rows.values)
    series = Series.of(_times_columns(weighted / np.sqrt(unit)[:, None], rows.z, constant), lags)
    # As under HC0, a row of leverage 1 counts with the residual variance.
    if (exact := np.flatnonzero(rows.weight * rows.leverage >= 1 - MIN_SLACK)).size:
        stand_ins = _times_columns(np.sqrt(rows.weight[None, exact]), rows.z[:, exact], constant)
        series.products += window_products(stand_ins, 0)
    return Scores(ssr, None, [], n_obs=len(rows.weight), own=[series])


def _times_columns(factors: Floats, z: Floats, constant: float) -> Floats:
    scores = np.empty((len(factors), len(z) + 1, z.shape[1]))
    scores[:, 0] = constant * factors
    np.multiply(factors[:, None], z, out=scores[:, 1:])
    return scores


class DriscollKraay(Autocorrelated):
    """Over the sums of each period that has rows, in the order of time, as in pyfixest."""

    def scorer(self, fitted: Fitted, source: Source) -> Callable[[Batch], Scores]:
        def of_batch(batch: Batch) -> Scores:
            periods, codes = Groups.of(batch.keys["time"])
            if periods.width > 1 or any(isinstance(t, str | bytes) for t in periods.columns[0][:1]):
                raise DataError("time= must be one column of numbers or dates, which have an order")
            return fitted.scores(batch, clusterings=[Clustering(periods, codes)])

        return of_batch

    def covariance(self, fitted: Fitted, scores: Scores) -> Covariance:
        (sums,), classical = scores.clusters, fitted.classical
        order = sums.clusters.sorted_order()
        order = order[sums.seen[order] > 0]
        if (count := len(order)) < 2:
            raise DataError("Driscoll-Kraay errors need at least two periods")
        lags = self._lags(count, count**0.25, "periods")
        to_z = classical.whitening.from_centred
        by_period = sums.sums[order, :, : len(to_z)] @ to_z / np.sqrt(fitted.unit)[:, None]
        middle = Series.of(np.ascontiguousarray(by_period.transpose(1, 2, 0)), lags).whole()
        factor = ratio(fitted.moments.n_obs - 1, classical.df) * count / (count - 1)
        return Covariance(
            "DK", classical.whitening, classical.scale * factor, count - 1, middle, lags=lags
        )

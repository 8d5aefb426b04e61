"""Robust, clustered and Newey-West errors of all groups at once, by the rules of single fits."""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import LabelIndex, shown_label
from linreg_fast._core.types import Array, Floats
from linreg_fast._native.records.group_scores import GroupScorer
from linreg_fast._passes.groups import GroupSums, RowOrder
from linreg_fast._solvers.covariance import VANISHING, Covariance
from linreg_fast._solvers.few_clusters import HEAVY, OWNED
from linreg_fast._standard_errors.autocorrelated import (
    NeweyWest,
    NeweyWestByTime,
    refuse_frequencies,
)
from linreg_fast._standard_errors.carriers import heavy_way, owned_rows, stacked_owned
from linreg_fast._standard_errors.clustered import OneWay, adjusted
from linreg_fast._standard_errors.group_scores import GroupRows, groups_of, scoring_models
from linreg_fast._standard_errors.heteroskedastic import Heteroskedastic
from linreg_fast._standard_errors.kind import check_same_rows
from linreg_fast._standard_errors.shares import Shares
from linreg_fast._sums.batch import Source
from linreg_fast._sums.model import ratio
from linreg_fast._sums.small_fits import Estimates, SmallFit

GroupKind = Heteroskedastic | NeweyWest | OneWay


@dataclass(frozen=True, eq=False)
class HeavyCells:
    """The clusters that may carry much of a coefficient of their group."""

    owners: Annotated[Array, "cells", np.int64]  # group * n_targets + set, in rising order
    weights: Annotated[Floats, "cells"]
    products: Annotated[Floats, "cells p+1 p+1"]  # the H of few_clusters.py
    scores: Annotated[Floats, "cells set p+1"]


@dataclass(frozen=True, eq=False)
class GroupErrors:
    """The parts of each group's ``Covariance``, for each target."""

    kind: str
    middle: Annotated[Floats, "n k p+1 p+1"]
    factor: Annotated[Floats, "n k"]  # of the classical scale
    counts: Annotated[Array, "n k", np.int64]  # of clusters, or of lags
    clustered_by: tuple[str, ...] | None = None  # None without clusters
    heavy: HeavyCells | None = None

    def covariance(self, sums: GroupSums, code: int, t: slice, classical: Covariance) -> Covariance:
        """Of one group, for targets of one set."""
        count, factor = int(self.counts[code, t.start]), float(self.factor[code, t.start])
        own = replace(
            classical, kind=self.kind, scale=classical.scale * factor, middle=self.middle[code, t]
        )
        if self.clustered_by is None:
            return replace(own, lags=count if self.kind == "HAC" else None)
        own = replace(own, df=count - 1, n_clusters=(count,), clustered_by=self.clustered_by)
        if self.heavy is None or count < 2:
            return own
        heavy, moments, middle = self.heavy, sums.moments(code, t.start), self.middle[code, t]
        place = t.start % heavy.scores.shape[1]
        owner = code * self.counts.shape[1] + t.start - place
        cells = slice(*heavy.owners.searchsorted([owner, owner + 1]))
        values, vectors = np.linalg.eigh(heavy.products[cells])
        large = values > HEAVY
        shares = Shares(large.nonzero()[0], values[large], vectors.swapaxes(1, 2)[large])
        scores_of = heavy.scores[cells, place : place + t.stop - t.start].__getitem__
        adjusting = functools.partial(adjusted, scores_of, middle, count / (count - 1))
        lefts, weights = np.maximum(shares.values, 1), heavy.weights[cells] / moments.sums.weight
        way = heavy_way(moments, count, classical.df, shares, lefts, weights, scores_of, adjusting)
        owned = stacked_owned([owned_rows(shares.values, shares.directions, OWNED)])
        return replace(own, ways=(way,), owned=owned)


def group_errors(
    source: Source,
    seen: RowOrder,
    sums: GroupSums,
    fit: SmallFit,
    plain: Estimates,
    kind: GroupKind,
    threads: int,
) -> tuple[GroupErrors, Floats, Floats]:
    """Also the standard errors and their degrees of freedom, in the shape of ``plain.bse``."""
    models, q = scoring_models(sums, fit, threads), len(fit.roundoff) + 1
    bse, n_obs, df = (a.swapaxes(0, 1).copy() for a in (plain.bse, plain.nobs, plain.degrees))
    (n_groups, k, m), n_sets = bse.shape, models.shape[3]
    # Each parameter in the orthonormal coordinates: (n_groups, n_sets, m, q). The constant is last.
    loadings = models[:n_groups, :, 0, :, -q:][:, np.arange(q - m, q) - 1].swapaxes(1, 2)
    lengths = np.sqrt(np.einsum("gsmq,gsmq->gsm", loadings, loadings))
    lags: Array = np.zeros_like(n_obs)
    if isinstance(kind, NeweyWest):
        refuse_frequencies(sums.schema)
        lags = kind.lags_of_rows(n_obs, "rows of the largest group")
    sigma = np.where(lags < n_obs, np.fmax.reduce(ratio(bse, lengths), axis=2), np.nan)
    power = -1 if isinstance(kind, OneWay) else getattr(kind, "leverage_power", 0)
    scorer = functools.partial(GroupScorer, models, sigma, lags * (sigma >= 0), power)
    count, ssr = n_obs[sigma >= 0].sum(dtype=float), np.nansum(sigma**2 * df)
    check = functools.partial(check_same_rows, count, ssr, count * _largest_square(sums, plain))
    rows = GroupRows(source, sums, seen.codes, scorer, check)
    unit = np.where(sigma > 0, sigma, 1)[:, :, None]  # what the scores are divided by

    if isinstance(kind, OneWay):
        errors = _clustered(rows, kind, ratio(n_obs - 1, df), unit)
    else:
        unsorted = isinstance(kind, NeweyWestByTime) and seen.ends is None
        outer = _by_time(rows) if unsorted else rows.series()
        middle = outer / (unit**2 * (lags[:, :, None] + 1))[..., None]
        factor = kind.factor(n_obs, df) if isinstance(kind, Heteroskedastic) else 1
        errors = GroupErrors(getattr(kind, "name", "HAC"), middle, factor * np.ones(df.shape), lags)

    # This is Covariance.errors() for all groups at once. Only those with heavy clusters need more.
    directions = ratio(loadings, lengths[..., None])
    inflation = np.einsum("gkmq,gkmq->gkm", directions @ errors.middle, directions)
    floor = VANISHING * errors.middle.diagonal(axis1=2, axis2=3).max(axis=2, initial=1)
    inflation[(inflation <= floor[..., None]) & (sigma != 0)[..., None]] = np.nan
    found = bse * np.sqrt(abs(inflation) * errors.factor[..., None])
    degrees = np.dstack([errors.counts - 1.0 if isinstance(kind, OneWay) else df * 1.0] * m)
    for owner in np.unique(errors.heavy.owners).tolist() if errors.heavy else ():
        code, first = divmod(owner, k)
        t = slice(first, first + k // n_sets)
        classical = Covariance("nonrobust", cast(Any, None), sigma[code, t] ** 2, df[code, first])
        own, own_df = errors.covariance(sums, code, t, classical).errors(loadings[code, first])
        found[code, t] = np.where(np.isnan(bse[code, t]), np.nan, own.T)
        degrees[code, t] = np.transpose(own_df)
    return errors, found.swapaxes(0, 1), degrees.swapaxes(0, 1)


def _largest_square(sums: GroupSums, plain: Estimates) -> Any:
    """Of any row's y, or of a term of its fit, with the weight."""
    p, k, m = len(sums.roundoff), *plain.params.shape[::2]
    terms = np.nan_to_num(plain.params[..., m - p :] * sums.peak[:p])
    size = max(abs(terms).max(initial=0), sums.peak[p : p + k].max())
    return size**2 * sums.peak[p + k :].prod()


def _by_time(rows: GroupRows) -> Floats:
    labels, cells = rows.cells("time")
    for cell in np.nonzero(cells[..., 0] > 1)[0][:1]:
        codes, times = labels.columns
        group, time = shown_label(rows.sums.groups.columns, codes[cell]), shown_label([times], cell)
        raise DataError(f"the group {group} has several rows at the time {time}; HAC needs one")
    return rows.series_of(cells, groups_of(labels), labels.sorted_order())


def _clustered(rows: GroupRows, kind: OneWay, factor: Floats, unit: Floats) -> GroupErrors:
    (labels, cells), k, n_sets = rows.cells("cluster"), factor.shape[1], rows.n_sets
    labels.warn_of_lookalikes("cluster")
    groups, n = groups_of(labels), k // n_sets
    owners = groups[:, None].astype(np.int64) * k + np.arange(n_sets)
    counts = np.bincount(owners[cells[..., 0] > 0], minlength=factor.size).reshape(-1, k)
    counts = counts[:, :n_sets].repeat(n, axis=1)
    scale = ((counts > 1) * counts / (counts - 1).clip(1))[..., None] / unit**2
    middle, heavy = rows.series_of(cells, groups) * scale[..., None], None
    if kind.kind != "CRV1":
        # A cell's largest share is at most its leverage, and at most the norm of its products.
        chosen, sets = np.nonzero((cells[..., 2] > HEAVY) & (counts[groups, :n_sets] > 1))
        (clusters, places), q = LabelIndex.of(labels.keys(chosen)), middle.shape[2]
        products = rows.products(clusters)[places, sets, :q, :q] if len(chosen) else middle[:0, 0]
        order = np.argsort(owners[chosen, sets], kind="stable")
        order = order[np.einsum("gij,gij->g", products, products)[order] > HEAVY**2]
        chosen, sets, products = chosen[order], sets[order], products[order]
        scores = cells[chosen, sets, 4:].reshape(-1, n, rows.pitch)[..., :q]
        scores = scores / unit.reshape(-1, n_sets, n, 1)[groups[chosen], sets]
        heavy = HeavyCells(owners[chosen, sets], cells[chosen, sets, 1], products, scores)
    return GroupErrors(kind.kind, middle, factor, counts, kind.names, heavy)

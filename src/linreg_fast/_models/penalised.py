"""Ridge, lasso and elastic net."""

import dataclasses
import functools
import numbers
from typing import Any, TypedDict, Unpack

import numpy as np

from linreg_fast._core.cpus import thread_count
from linreg_fast._models.gaps import fit_each, sums_by_pattern
from linreg_fast._models.summing import first_pass
from linreg_fast._passes.folds import fold_codes, fold_moments
from linreg_fast._results.absorbed import PenalisedAbsorbedFit
from linreg_fast._results.penalised import PenalisedFit, WideFit
from linreg_fast._solvers import cv, many_features, penalised
from linreg_fast._solvers.effects.absorbed import absorb_for_penalty
from linreg_fast._solvers.many_features import OutOfReachError, Route
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Options, Request
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import parts_of
from linreg_fast._sums.summed import AnySums, added, statistics_in


class Shrinkage(TypedDict, total=False):
    """The keywords of any penalised fit; :func:`elastic_net` describes them."""

    fit_intercept: bool
    standardize: bool
    positive: bool


class CrossValidation(Options, Shrinkage, total=False):
    absorb: Any
    cv: int
    folds: Any
    alphas: Any
    seed: int


def elastic_net(
    X: Any,
    y: Any = None,
    *,
    alpha: Any = 1.0,
    l1_ratio: float = 0.5,
    **options: Unpack[CrossValidation],
) -> PenalisedFit:
    """Minimise ``ssr / (2 n) + alpha * (l1_ratio * |b|₁ + (1 - l1_ratio) * |b|² / 2)``.

    n is the total weight. The intercept is never penalised. The result is the optimum, with
    exact zeros, and takes one pass over the rows even with cross-validation. Rows in memory that
    have very many features are instead read a few times, and then have no limit on their width.

    Parameters
    ----------
    alpha : float, one float per target, or "cv"
        With "cv", the one of ``alphas`` whose squared error over all held-out rows is least.
    l1_ratio : float
    fit_intercept : bool, default True
    standardize : bool, default False
        Whether b is per standard deviation of each feature. ``coef`` is in the original units
        either way.
    positive : bool, default False
        Whether the slopes must not be negative.
    cv : int, default 5
        The number of folds. A row's fold is a hash of ``seed`` and its number.
    folds : labels of shape (n_rows,), or a column name, optional
        Each row's fold, in place of ``cv``.
    alphas : int or array, default 100
        The alphas to try, or how many.
    seed : int, default 0
    absorb : optional
        Fixed effects, as in :func:`ols`. They are not penalised, and need a given ``alpha``.

    The data arguments are those of :func:`ols`. ``X`` may also be a list of
    :class:`SufficientStats`, each of which is then a fold.

    Examples
    --------
    >>> fit = lf.elastic_net([-1, 1], [-2, 2], alpha=1, l1_ratio=0.5)
    >>> fit.coef.round(6).tolist()  # (2 - 0.5) / (1 + 0.5)
    [1.0]
    """
    return _penalised(X, y, alpha, checked_ratio(l1_ratio), dict(options))


def checked_ratio(l1_ratio: Any) -> float:
    """To ``Penalty``, None would mean ridge."""
    if not isinstance(l1_ratio, numbers.Real):
        raise ValueError(f"l1_ratio must be a number from 0 to 1, not {l1_ratio!r}")
    return float(l1_ratio)


def lasso(
    X: Any, y: Any = None, *, alpha: Any = 1.0, **options: Unpack[CrossValidation]
) -> PenalisedFit:
    """Minimise ``ssr / (2 n) + alpha * |b|₁``: :func:`elastic_net` with ``l1_ratio`` fixed at 1.

    Examples
    --------
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> lf.lasso(X, [-4, -2, 2, 4], alpha=2).coef.round(6).tolist()  # unpenalised: 3 and 1
    [1.0, 0.0]
    """
    return _penalised(X, y, alpha, 1.0, dict(options))


def ridge(
    X: Any, y: Any = None, *, alpha: Any = 1.0, **options: Unpack[CrossValidation]
) -> PenalisedFit:
    """Minimise ``ssr + alpha * |b|²``. It has :func:`elastic_net`'s arguments but ``l1_ratio``.

    Examples
    --------
    >>> lf.ridge([-1, 1], [-2, 2], alpha=2).coef.round(6).tolist()  # Σxy / (Σx² + alpha)
    [1.0]
    """
    return _penalised(X, y, alpha, None, dict(options))


def _penalised(
    X: Any, y: Any, alpha: Any, l1_ratio: float | None, options: dict[str, Any]
) -> PenalisedFit:
    def taken(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names if name in options}

    penalty = Penalty.of(l1_ratio, taken("fit_intercept", "standardize", "positive"))
    search = {k: v for k, v in taken("cv", "folds", "alphas", "seed").items() if v is not None}
    effects, searching = options.pop("absorb", None), isinstance(alpha, str) and alpha == "cv"
    if not searching:
        penalised.as_alphas(alpha, 'alpha, unless it is "cv",')
        for name in search:
            raise ValueError(f'{name}= applies only with alpha="cv"')
    alphas = search.pop("alphas", 100)
    penalised.as_alphas(alphas, "alphas")

    if parts := statistics_in(X, {"y": y, "absorb": effects, **search, **options}):
        sums = [part._stored for part in parts]
        if not searching:
            return fit_all(functools.reduce(added, sums), penalty, alpha)
        _refuse_effects(any(isinstance(parts_of(own)[0], EffectSums) for own in sums))
        return fit_each(
            lambda _, *folds: _cross_validated(list(folds), penalty, alphas), *sums, penalised=True
        )

    request = Request.of(X, y, options, keys={"folds": search.get("folds")}).with_effects(effects)
    _refuse_effects(searching and "absorb" in request.keys)
    if not isinstance(n_folds := search.get("cv", 5), numbers.Integral) or n_folds < 2:
        raise ValueError(
            f"cv must be a whole number from 2 up, not {n_folds!r}; folds= takes labels"
        )
    if not isinstance(seed := search.get("seed", 0), numbers.Integral):
        raise ValueError(f"seed must be a whole number, not {seed!r}")
    folding = int(n_folds), int(seed)
    request = dataclasses.replace(request, by_row_number=searching and "folds" not in request.keys)

    def wide(whole: Any) -> PenalisedFit:
        def fit(targets: Any, matrix: Any) -> PenalisedFit:
            told = penalty.fit_intercept or penalised.is_wide(matrix.margins)
            if not told and many_features.sums_fit(matrix.shape[1], len(whole.schema.targets)):
                raise OutOfReachError("R² depends on whether the columns span a constant")
            route = many_features.route_for(matrix, penalty)
            if searching:
                return _searched_wide(route, alphas, *folding)
            return _fit_wide(route, penalised.per_target(alpha, whole)[targets])

        return fit_each(fit, whole, penalised=True)

    if "absorb" not in request.keys and (
        fit := many_features.without_sums(request, penalty, wide, wants_sums=searching)
    ):
        return fit
    if not searching:
        source, allowance = penalised.allowed(open_source(request), penalty, alpha)
        total = first_pass(source, request)
        return fit_all(total, penalty, alpha, request.n_threads, allowance.least_alpha)
    summing = functools.partial(fold_moments, *folding)
    folds = sums_by_pattern(open_source(request), request, summing)
    return fit_each(
        lambda _, own: _cross_validated(own.in_order(), penalty, alphas), folds, penalised=True
    )


def fit_all(
    sums: Any, penalty: Penalty, alpha: Any, n_threads: int | None = None, least_alpha: float = 0.0
) -> PenalisedFit:
    alphas = penalised.per_target(alpha, sums)

    def fit(targets: Any, own: AnySums) -> PenalisedFit:
        found = fit_penalised(own, penalty, alphas[targets], n_threads)
        return dataclasses.replace(found, _least_alpha=least_alpha) if least_alpha else found

    return fit_each(fit, sums, penalised=True)


def _refuse_effects(any_given: bool) -> None:
    if any_given:
        raise ValueError(
            'alpha="cv" cannot be used with absorbed effects, as a held-out row\'s level may '
            "have no other rows; give alpha a number"
        )


def fit_penalised(
    sums: AnySums, penalty: Penalty, alpha: Any, n_threads: int | None = None
) -> PenalisedFit:
    absorbed = None
    if isinstance(sums, EffectSums):
        moments, absorbed = absorb_for_penalty(sums, thread_count(n_threads))
        deviations = absorbed.overall.deviations
        penalty = dataclasses.replace(penalty, fit_intercept=False, deviations=deviations)
    else:
        moments, penalty = _settled(sums, penalty)
    alphas = penalised.per_target(alpha, moments)
    found = moments, penalised.solve(moments, penalty, alphas)[0], penalty, alphas
    return PenalisedAbsorbedFit(*found, _absorbed=absorbed) if absorbed else PenalisedFit(*found)


def _cross_validated(folds: list[Moments], penalty: Penalty, alphas: Any) -> PenalisedFit:
    """Give each target the alpha with the least error over all held-out rows."""
    moments, penalty = _settled(cv.total(folds), penalty)
    searches = cv.cross_validate(folds, moments, penalty, alphas)
    fit = fit_penalised(moments, penalty, [search.best for search in searches])
    return _with_paths(fit, searches, isinstance(alphas, numbers.Integral))


def _fit_wide(route: Route, alpha: Any) -> PenalisedFit:
    margins, penalty = route.matrix.margins, route.penalty
    alphas = penalised.per_target(alpha, margins)
    margins.schema.has_intercept(penalty.fit_intercept)
    solution, kept, _ = route.fit(alphas, keep_paths=True)
    sets, nodes = ((), kept) if penalty.is_smooth else (kept, ())
    return WideFit(margins, solution, penalty, alphas, _sets=sets, _nodes=nodes)


def _searched_wide(route: Route, alphas: Any, n_folds: int, seed: int) -> PenalisedFit:
    if route.matrix.batch.causes:
        raise OutOfReachError("rows without a fold need the sums; leave them out")
    labels, codes = fold_codes(route.matrix.batch, n_folds, seed)
    labels.warn_of_lookalikes("folds")
    folds = np.argsort(labels.sorted_order())[codes]
    searches, range_searched = many_features.cross_validate(route, folds, alphas)
    return _with_paths(_fit_wide(route, [s.best for s in searches]), searches, range_searched)


def _with_paths(fit: PenalisedFit, searches: list[cv.Search], range_searched: bool) -> PenalisedFit:
    grids, slopes, errors, shares, _ = (np.stack(part, -1) for part in zip(*searches, strict=True))
    return dataclasses.replace(
        fit,
        _paths=(grids, slopes, errors),
        _range_searched=range_searched,
        _fold_shares=shares[:, 0],
    )


def _settled(moments: Moments, penalty: Penalty) -> tuple[Moments, Penalty]:
    moments, fit_intercept = moments.for_fit(penalty.fit_intercept, every_level=True)
    return moments, dataclasses.replace(penalty, fit_intercept=fit_intercept)

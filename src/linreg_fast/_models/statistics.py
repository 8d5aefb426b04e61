"""Sufficient statistics that the user can update, merge, save and solve."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack, cast

import numpy as np

from linreg_fast._core.errors import DataError, check_choice, check_positive, listing
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._formula.layout import Layout
from linreg_fast._models.gaps import fit_each
from linreg_fast._models.penalised import Shrinkage, checked_ratio, fit_penalised
from linreg_fast._models.summing import as_ols_fit, first_pass, least_squares_of
from linreg_fast._results import loading  # noqa: F401  (it adds its checks to those of load)
from linreg_fast._results.fit_list import FitList
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.targets.stacking import stacked
from linreg_fast._results.wording import count_range
from linreg_fast._solvers.penalised import Penalty, per_target
from linreg_fast._solvers.subsets import selected
from linreg_fast._sources.recognise import open_source, with_data_in_place
from linreg_fast._sources.request import Options, Request
from linreg_fast._storage import payloads
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.saved import Saved, load
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.moments import Moments, symmetric
from linreg_fast._sums.patterns import ByPattern, each_part, parts_of
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.summed import AllSums, AnySums, Summed, added, check_both_or_neither, overall

Method = TypeVar("Method", bound=Callable[..., Any])


class _Subset(Shrinkage, total=False):
    features: Sequence[str | int] | None


def _by_target(method: Method) -> Method:
    """If the targets' gaps differ or y has several axes, the result gains the targets' axes."""

    @functools.wraps(method)
    def stacking(stats: "SufficientStats") -> Any:
        name, schema = method.__name__, stats._schema
        if not (schema and (schema.shape or isinstance(stats._outline, ByPattern))):
            return method(stats)
        pieces = []
        for part in map(stats._of, parts_of(stats._stored)):
            positions = schema.target_positions(part.targets)
            pieces.append((positions, method(part), {"p": part.features}))
        return schema.with_axes(stacked(name, pieces, {"p": stats.features}, len(schema.targets)))

    return cast(Method, stacking)


class SufficientStats(Summed, Saved, format="statistics"):
    """All that a linear model needs from its rows, in a size that does not depend on their number.

    ``SufficientStats()`` is empty; :func:`accumulate` starts from rows. ``a + b`` and
    ``sum([...])`` give the statistics of all rows together. Sums are weighted if the rows were.
    With absorbed effects, the size grows with their levels and occupied cells.

    Examples
    --------
    >>> stats = lf.accumulate([0, 1], [1, 3]) + lf.accumulate([2], [5])
    >>> stats.nobs, stats.mean_x.round(6).tolist()
    (3, [1.0])
    """

    # Version 2 adds effects, and 3 targets with gaps. Statistics take the lowest that will do.
    _latest_version = 3

    @classmethod
    def _of(cls, sums: AllSums | None) -> "SufficientStats":
        stats = cls()
        stats._held = sums
        return stats

    def _contents(self) -> Payload:
        if isinstance(sums := self._sums, ByPattern):
            parts = [{"version": 1, **self._of(part)._contents()} for part in sums.parts]
            return {"version": 3, "targets": list(sums.targets), "parts": parts}
        if isinstance(sums, EffectSums):
            return {"version": 2, **payloads.write(sums.compact())}
        return payloads.write(sums) or {"schema": None}

    @classmethod
    def _from_contents(cls, payload: Payload) -> "SufficientStats":
        if payload["version"] == 1 and payload["schema"] is None:
            return cls()
        if payload["version"] == 3:
            targets = payloads.read(payload["targets"], tuple[str, ...], {})
            sums = ByPattern(targets, parts := tuple(map(_read_sums, payload["parts"])))
            named = sorted(name for part in parts for name in part.schema.targets)
            each = named == sorted(targets) == sorted(set(targets))
            payloads.check(each and len(set(map(type, parts))) == 1, "its targets are impossible")
        else:
            sums = _read_sums(payload)
        shape = sums.schema.shape
        payloads.check(
            not shape or np.prod(shape) == len(sums.schema.targets), "its y is impossible"
        )
        return cls._of(sums)

    def update(
        self, X: Any = None, y: Any = None, *, absorb: Any = None, **options: Unpack[Options]
    ) -> "SufficientStats":
        """Add rows in place, and return self. If this fails, the statistics stay as they were.

        The arguments are those of :func:`ols`. Column names, the formula, the effects,
        ``weights_type`` and ``missing`` default to those of the rows so far.

        >>> lf.accumulate([0, 1], [1, 3]).update([2], [5]).nobs
        3
        """
        sums = self._outline
        first = parts_of(sums)[0]
        effects = (first.names, first.named) if isinstance(first, EffectSums) else ()
        request = Request.of(X, y, options, known=sums.schema if sums else None)
        request = with_data_in_place(request.with_effects(absorb, *effects))
        if sums:
            check_both_or_neither(isinstance(first, EffectSums), "absorb" in request.keys)
        more = first_pass(open_source(request), request, sums)
        self._add(each_part(more, EffectSums.compact) if "absorb" in request.keys else more)
        return self

    def __add__(self, other: "SufficientStats") -> "SufficientStats":
        if not isinstance(other, SufficientStats):
            return NotImplemented
        return self._of(added(self._sums, other._sums))

    def __radd__(self, other: int) -> "SufficientStats":
        if not isinstance(other, int) or other != 0:
            return NotImplemented
        return self._of(self._sums)  # sum() starts from 0

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SufficientStats":
        """Read a saved file. A damaged or newer one raises :class:`DataError`.

        >>> lf.accumulate([0, 1, 2], [1, 3, 5]).save("stats.npz")
        >>> lf.SufficientStats.load("stats.npz").nobs
        3
        """
        stats = load(path)
        if not isinstance(stats, SufficientStats):
            raise DataError(
                f"{os.fspath(path)!r} holds a saved {type(stats).__name__}, not statistics; "
                "open it with lf.load"
            )
        return cls._of(stats._sums)

    def ols(
        self, features: Sequence[str | int] | None = None, *, fit_intercept: bool = True
    ) -> OLSFit:
        """Fit least squares on all features, or on those named or numbered in ``features``.

        The name of a formula's term, such as ``"C(school)"``, stands for all its columns.

        >>> stats = lf.accumulate([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8])
        >>> stats.ols(["x1"]).coef.round(6).tolist()
        [5.0]
        """

        def fit(_: Any, sums: AnySums) -> OLSFit:
            chosen = _subset(sums, features, fit_intercept)
            return as_ols_fit(least_squares_of(chosen, fit_intercept))

        return fit_each(fit, self._stored)

    def subsets(
        self, k: int | None, method: str = "forward", *, fit_intercept: bool = True
    ) -> FitList:
        """Fit least squares on 1 feature, on 2, and so on, choosing those that explain the most.

        >>> stats = lf.accumulate([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8])
        >>> [fit.names for fit in stats.subsets(2)]
        [['Intercept', 'x1'], ['Intercept', 'x0', 'x1']]

        Parameters
        ----------
        k : int, or None for no limit
            The most features in a fit. Each dummy of a category counts as one.
        method : {"forward", "best"}
            Add the most useful feature at each step, or find the best subset of each size.
            "best" takes up to 1e9 subsets of one size: any k of 32 features, or 5 of 165.
        fit_intercept : bool
            As in :meth:`ols`. The intercept and absorbed effects are in every fit.

        Returns
        -------
        FitList
            It is shorter than ``k`` if any further feature would be aliased. Several targets
            share their features, which give them the highest mean R².
        """
        check_positive("k", k)
        check_choice("method", method, ("forward", "best"))
        if isinstance(sums := self._with_common_rows, EffectSums):
            sums, intercept = sums.for_fit(), True
        else:
            sums, intercept = sums.for_fit(fit_intercept)
        found = selected(sums, intercept, k or len(self.features), method == "best")
        return FitList(self._of(sums).ols(own, fit_intercept=intercept) for own in found)

    def ridge(self, alpha: Any = 1.0, **options: Unpack[_Subset]) -> PenalisedFit:
        """Fit :func:`ridge` on all features, or on those in ``features=``.

        >>> lf.accumulate([-1, 1], [-2, 2]).ridge(alpha=2).coef.round(6).tolist()
        [1.0]
        """
        return self._penalised(alpha, None, **options)

    def lasso(self, alpha: Any = 1.0, **options: Unpack[_Subset]) -> PenalisedFit:
        """Fit :func:`lasso` on all features, or on those in ``features=``.

        >>> lf.accumulate([-1, 1], [-2, 2]).lasso(alpha=0.5).coef.round(6).tolist()
        [1.5]
        """
        return self._penalised(alpha, 1.0, **options)

    def elastic_net(
        self, alpha: Any = 1.0, l1_ratio: float = 0.5, **options: Unpack[_Subset]
    ) -> PenalisedFit:
        """Fit :func:`elastic_net` on all features, or on those in ``features=``.

        >>> lf.accumulate([-1, 1], [-2, 2]).elastic_net(alpha=1).coef.round(6).tolist()
        [1.0]
        """
        return self._penalised(alpha, checked_ratio(l1_ratio), **options)

    def _penalised(
        self,
        alpha: Any,
        l1_ratio: float | None,
        features: Sequence[str | int] | None = None,
        **flags: bool,
    ) -> PenalisedFit:
        if isinstance(alpha, str) or flags.keys() & {"cv", "folds", "alphas", "seed"}:
            raise ValueError(
                "cross-validation needs the rows, or a list of statistics that are its folds; "
                "pass either to lf.ridge, lf.lasso or lf.elastic_net"
            )
        stored: Any = self._stored
        penalty, alphas = Penalty.of(l1_ratio, flags), per_target(alpha, stored)

        def fit(targets: Any, sums: AnySums) -> PenalisedFit:
            chosen = _subset(sums, features, penalty.fit_intercept, True)
            return fit_penalised(chosen, penalty, alphas[targets])

        return fit_each(fit, stored, penalised=True)

    @property
    def _moments(self) -> Any:
        """Moments that are cheap to get, but good only for the counts. The gaps must not differ."""
        return sums.within if isinstance(sums := self._outline, EffectSums) else sums

    @property
    def _schema(self) -> Schema | None:
        return sums.schema if (sums := self._outline) else None

    @property
    def _filled(self) -> Moments:
        """The model's own columns, without a formula's spare ones for levels yet to come."""
        return overall(self._with_common_rows).settled()

    @property
    def _with_common_rows(self) -> AnySums:
        if isinstance(sums := self._stored, ByPattern):
            raise DataError(
                f"the targets {listing(sums.targets)} have different gaps, so they and the "
                "features have no common rows to relate them by; accumulate one of them alone"
            )
        return sums

    @property
    def _layout(self) -> Layout | None:
        return self._schema.layout if self._schema else None

    @property
    def formula(self) -> str | None:
        """The formula that made the features, if one did. Its effects are in ``absorbed``."""
        return self._layout.formula.text if self._layout else None

    @property
    def absorbed(self) -> list[str]:
        """The names of the absorbed effects."""
        sums = parts_of(self._outline)[0]
        return list(sums.names) if isinstance(sums, EffectSums) else []

    @property
    def features(self) -> list[str]:
        """The names of the features."""
        if self._layout:
            return list(self._layout.settled().names)
        return list(self._schema.features) if self._schema else []

    @property
    def targets(self) -> list[str]:
        """The names of the targets."""
        return list(self._schema.targets) if self._schema else []

    @property
    @_by_target
    def nobs(self) -> int:
        """The number of rows with positive weight; with frequency weights, their sum."""
        return self._moments.n_obs if self._moments else 0

    @property
    @_by_target
    def n_dropped(self) -> int:
        """The number of rows left out for a missing value."""
        return self._moments.sums.n_dropped if self._moments else 0

    @property
    @_by_target
    def mean_x(self) -> Floats:
        """The mean of each feature."""
        moments = self._filled
        return _means(moments)[: moments.n_features]

    @property
    @_by_target
    def mean_y(self) -> PerTarget:
        """The mean of each target."""
        moments = self._filled
        return moments.schema.per_target(_means(moments)[moments.n_features :])

    @property
    @_by_target
    def sum_x(self) -> Floats:
        """Σx for each feature."""
        moments = self._filled
        return moments.sums.totals[: moments.n_features]

    @property
    @_by_target
    def sum_y(self) -> PerTarget:
        """Σy."""
        moments = self._filled
        return moments.schema.per_target(moments.sums.totals[moments.n_features :])

    @property
    @_by_target
    def sum_x2(self) -> Floats:
        """Σx² for each feature."""
        moments = self._filled
        return moments.sums.gram(centred=False).diagonal()[: moments.n_features].copy()

    @property
    @_by_target
    def sum_xy(self) -> Floats:
        """Σxy for each feature."""
        moments = self._filled
        p = moments.n_features
        return moments.schema.per_target(moments.sums.gram(centred=False)[:p, p:])

    @property
    @_by_target
    def xtx(self) -> Floats:
        """XᵀX, about zero and without a column for the intercept."""
        moments = self._filled
        return symmetric(
            moments.sums.gram(centred=False)[: moments.n_features, : moments.n_features]
        )

    def cov(self, ddof: int = 1) -> Floats:
        """The covariance matrix of the features and then y.

        Analytic weights are first scaled to a mean of 1. Two different targets give NaN,
        because their products are not kept.

        >>> lf.accumulate([0, 1, 2], [1, 3, 5]).cov().round(6).tolist()
        [[1.0, 2.0], [2.0, 4.0]]
        """
        moments = self._filled
        moments.check_solvable()
        n = moments.n_obs
        return moments.matrix() / moments.sums.weight * (n / (n - ddof) if n > ddof else np.nan)

    def corr(self) -> Floats:
        """The correlation matrix, laid out like :meth:`cov`. A constant column gives NaN.

        >>> lf.accumulate([0, 1, 2], [5, 3, 1]).corr().round(6).tolist()
        [[1.0, -1.0], [-1.0, 1.0]]
        """
        moments = self._filled
        moments.check_solvable()
        norms = np.sqrt(np.where(moments.squares > 0, moments.squares, np.nan))
        matrix = np.clip(moments.matrix() / np.outer(norms, norms), -1, 1)
        np.fill_diagonal(matrix, norms / norms)
        return matrix

    def __repr__(self) -> str:
        if self._schema is None:
            return "SufficientStats (empty)"
        return (
            f"SufficientStats of {count_range(self.nobs)} rows: "
            f"{listing(self.targets)} on {listing(self.features) or 'no features'}"
        ) + f", absorbing {listing(self.absorbed)}" * bool(self.absorbed)


def _read_sums(payload: Payload) -> Any:
    sums = payloads.read(payload, {1: Moments, 2: EffectSums}[payload["version"]], {})
    layout = sums.schema.layout
    payloads.check(not (layout and (layout.final or layout.every_level)), "it holds a fit")
    return sums


def _subset(
    sums: AnySums, features: Sequence[str | int] | None, intercept: bool, every_level: bool = False
) -> AnySums:
    if not isinstance(sums, EffectSums):
        return _with_features(sums, features, intercept, every_level)
    return sums.compact().with_columns(_with_features(sums.within, features, True, every_level))


def _with_features(
    stored: Moments, features: Sequence[str | int] | None, fit_intercept: bool, every_level: bool
) -> Moments:
    if features is None:
        return stored
    moments = stored.settled()
    if layout := stored.schema.layout:
        # A model without an intercept, or with a penalty, has columns for reference levels too.
        # Choose among that model's columns if it has all of `features`.
        whole = layout.settled(fit_intercept, every_level)
        chosen = [features] if isinstance(features, str) else features
        if all(f in whole.names or whole.names_of(str(f)) for f in chosen):
            moments = stored.settled(fit_intercept, every_level)
    return moments.select(moments.schema.positions(features))


def _means(moments: Moments) -> Floats:
    return moments.mean if moments.n_obs else np.full_like(moments.mean, np.nan)


def accumulate(
    X: Any, y: Any = None, *, absorb: Any = None, **options: Unpack[Options]
) -> SufficientStats:
    """Reduce rows to statistics that can be updated, merged, saved and solved later.

    The data arguments, and ``absorb``, are those of :func:`ols`.

    Examples
    --------
    >>> stats = lf.accumulate([0, 1, 2], [1, 3, 5])
    >>> stats.ols().params.round(6).tolist()
    [1.0, 2.0]
    """
    return SufficientStats().update(X, y, absorb=absorb, **options)

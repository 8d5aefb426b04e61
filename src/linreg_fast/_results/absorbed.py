"""Fits with a fixed effect for each level of one or more labels."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from linreg_fast._core.forms import AnyForm
from linreg_fast._core.labels import label_list
from linreg_fast._core.types import Array, PerTarget
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predicting.predictor import Predictor
from linreg_fast._passes.predicting.scope import Scope
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.reports.absorbed import AbsorbedReport, PenalisedAbsorbedReport
from linreg_fast._solvers.effects.connected import numbered_sets
from linreg_fast._sources.request import split_slopes
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments


class Effects(AnyForm):
    """A dict that cannot be changed, since the fit gives the same one each time."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a fit cannot be changed; take a copy, as with dict(fit.effects)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WithEffects(Fit):
    """What absorbing effects adds to any fit. ``params`` then holds the slopes alone.

    Singletons, rows that are alone in a level, count in neither ``nobs`` nor ``n_levels``.
    """

    _absorbed: Absorbed

    @property
    def n_levels(self) -> int:
        """The number of absorbed levels, of all effects together."""
        return int(self._absorbed.n_sets.trace())

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in a level."""
        return self._absorbed.n_singletons

    @functools.cached_property
    def effects(self) -> dict[Any, Any]:
        """Each level's intercept, by label and in sorted order. Singletons have one too.

        With several effects, a dict of those by name. As with dummies, the first level of each
        later effect is 0, in each connected set. Only levels of one set can be compared.

        ``firm[year]`` gives two entries: "firm", with the intercepts at a year of 0, and
        "firm[[year]]", with the slopes. A slope that a level's rows do not determine is NaN.
        """
        absorbed, all_values = self._absorbed, self._predictor.model.effects
        assert all_values is not None
        values = np.split(all_values.sum(axis=2), absorbed.starts[1:])[:-1]
        orders, several = self._orders, self._schema.several_targets
        for k in reversed(range(1, len(orders))):
            earlier, theirs, own = _sets_with_earlier(absorbed, k)
            firsts = orders[k][np.unique(own[orders[k]], return_index=True)[1]]
            values[earlier] += values[k][firsts][theirs]
            values[k] -= values[k][firsts][own]
        told = [told for effect in absorbed.effects for told in effect.sloped]
        for slopes, own in zip(values[len(orders) :], told, strict=True):
            slopes[~own] = np.nan
        return self._by_label(own if several else own[:, 0] for own in values)

    @functools.cached_property
    def connected_sets(self) -> dict[Any, Any]:
        """The number of each level's set, laid out like ``effects``. The heaviest set is 0.

        The difference between two levels of an effect is identified only if they are in one set.
        """
        return self._by_label(numbered_sets(self._absorbed, self._orders))

    @functools.cached_property
    def _orders(self) -> list[Array]:
        """For each effect, the levels that have rows, in sorted order."""
        pairs = ((e.levels.sorted_order(), e.observed) for e in self._absorbed.effects)
        return [order[observed[order]] for order, observed in pairs]

    def _by_label(self, values: Iterable[Array]) -> Effects:
        """Turn an array for each effect, and perhaps each slope, into dicts like ``effects``."""
        absorbed, found = self._absorbed, {}
        parts = [split_slopes(e.name) if e.sloped else (e.name, []) for e in absorbed.effects]
        names = [name for name, _ in parts] + [f"{name}[[{x}]]" for name, xs in parts for x in xs]
        for name, k, own in zip(names, absorbed.terms, values, strict=False):
            effect, order = absorbed.effects[k], self._orders[k]
            labels, rows = label_list([c[order] for c in effect.levels.columns]), own[order]
            rows.flags.writeable = False
            pairs = zip(labels, rows if rows.ndim > 1 else rows.tolist(), strict=True)
            found[name] = Effects(pairs)
        return Effects(found) if len(names) > 1 else next(iter(found.values()))

    @property
    def rsquared(self) -> PerTarget:
        """The overall R², to which the effects contribute."""
        return self._schema.per_target(1 - ratio(self._solution.ssr, self._overall_tss))

    @property
    def rsquared_within(self) -> PerTarget:
        """The R² of the slopes, once the effects are taken out of y and the features."""
        return super().rsquared

    @property
    def _raw_moments(self) -> Moments:
        return self._absorbed.overall

    @functools.cached_property
    def _predictor(self) -> Predictor:
        absorbed, scope = self._absorbed, Scope(self._absorbed.overall, self._aliasing)
        return Predictor(self._schema, absorbed.model(self._solution.model.coef), scope, absorbed)

    @property
    def _title(self) -> str:
        return f"{super()._title} with {self.n_levels:,} absorbed levels"


def _sets_with_earlier(absorbed: Absorbed, k: int) -> tuple[int, Array, Array]:
    """The earlier effect that has the most connected sets with the k-th, and the sets of both."""
    links = [link for link in absorbed.links if max(link.effects) == k]
    if not links:
        first, own = (np.zeros(len(absorbed.effects[j].levels), int) for j in (0, k))
        return 0, first, own
    link = max(links, key=lambda link: link.sets[0].max())
    sets = dict(zip(link.effects, link.sets, strict=True))
    return min(link.effects), sets[min(link.effects)], sets[k]


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedFit(WithEffects, OLSFit, format="absorbed fit"):
    """The result of :func:`ols` with absorbed effects.

    Examples
    --------
    >>> fit = lf.ols([0, 1, 0, 1], [1, 3, 11, 13], absorb=["a", "a", "b", "b"])
    >>> fit.params.round(6).tolist(), round(fit.effects["b"], 6)
    ([2.0], 11.0)
    """

    _report = AbsorbedReport

    @property
    def df_resid(self) -> int:
        """``nobs``, less ``rank`` and the degrees of freedom that the effects use."""
        return max(self.nobs - self.rank - self._absorbed.rank(), 0)

    @property
    def rsquared_adj(self) -> PerTarget:
        """The overall R², adjusted for the slopes and the effects."""
        return self._schema.per_target(1 - ratio(self._scale * (self.nobs - 1), self._overall_tss))

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        return Aliasing.of(self._absorbed.overall, self._whitening, self._absorbed.values)

    def _has_effects_of(self, other: Any) -> bool:
        """Judged by the number of levels, and by y's sum of squares within them."""
        alike = self.n_levels == other.n_levels and len(self._tss) == len(other._tss)
        return alike and np.allclose(self._tss, other._tss, rtol=1e-9, atol=0)

    def _half_width(self, kind: str, alpha: float) -> NoReturn:
        raise TypeError(
            "absorbed effects have no standard errors, so there are no intervals; "
            "with few levels, put C(...) in a formula instead"
        )


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedAbsorbedFit(WithEffects, PenalisedFit, format="penalised absorbed fit"):
    """The result of a penalised fit with absorbed effects, which are not penalised.

    Examples
    --------
    >>> fit = lf.ridge([0, 1, 0, 1], [1, 3, 11, 13], alpha=1, absorb=["a", "a", "b", "b"])
    >>> fit.params.round(6).tolist(), round(fit.effects["b"], 6)
    ([1.0], 11.5)
    """

    _report = PenalisedAbsorbedReport

"""Fits with a fixed effect for each level of one or more labels."""

import functools
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from linreg_fast._core.labels import Groups, label_list
from linreg_fast._core.types import Array, Floats, PerTarget
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predictor import Predictor
from linreg_fast._passes.scope import Scope
from linreg_fast._results.absorbed_reports import AbsorbedReport, PenalisedAbsorbedReport
from linreg_fast._results.fit import Fit
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._storage.payloads import CHECKS, Sizes, check, shaped
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments


class Effects(dict[Any, Any]):
    """A dict that cannot be changed, since the fit gives the same one each time."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a fit cannot be changed; take a copy with dict(fit.effects)")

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
        later effect is 0, in each connected set.
        """
        absorbed, all_values = self._absorbed, self._predictor.model.effects
        assert all_values is not None
        values = np.split(all_values.sum(axis=2), absorbed.starts[1:])[:-1]
        orders = [effect.levels.sorted_order() for effect in absorbed.effects]
        orders = [o[effect.observed[o]] for o, effect in zip(orders, absorbed.effects, strict=True)]
        for k in reversed(range(1, len(values))):
            earlier, theirs, own = _sets_with_earlier(absorbed, k)
            firsts = orders[k][np.unique(own[orders[k]], return_index=True)[1]]
            values[earlier] += values[k][firsts][theirs]
            values[k] -= values[k][firsts][own]
        by_name = Effects(
            (effect.name, self._by_label(effect.levels, order, own[order]))
            for effect, order, own in zip(absorbed.effects, orders, values, strict=True)
        )
        return by_name if len(values) > 1 else next(iter(by_name.values()))

    def _by_label(self, levels: Groups, order: Array, values: Floats) -> Effects:
        values.flags.writeable = False
        labels = label_list([column[order] for column in levels.columns])
        several = self._schema.several_targets
        return Effects(zip(labels, values if several else values[:, 0].tolist(), strict=True))

    @property
    def _overall_tss(self) -> Floats:
        return self._absorbed.overall.squares[self._moments.n_features :]

    @property
    def rsquared(self) -> PerTarget:
        """The overall R², to which the effects contribute."""
        return self._schema.per_target(1 - ratio(self._solution.ssr, self._overall_tss))

    @property
    def rsquared_within(self) -> PerTarget:
        """The share of what the effects leave of y that the slopes explain."""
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
    """The result of :func:`ols` with absorbed effects."""

    _report = AbsorbedReport

    @property
    def df_resid(self) -> int:
        """``nobs``, less ``rank`` and the parameters that the effects are worth."""
        return max(self.nobs - self.rank - self._absorbed.rank(), 0)

    @property
    def centered_tss(self) -> PerTarget:
        """The weighted sum of squares of y about its overall mean."""
        return self._schema.per_target(self._overall_tss)

    @property
    def rsquared_adj(self) -> PerTarget:
        """The overall R², adjusted for the slopes and the effects."""
        return self._schema.per_target(1 - ratio(self._scale * (self.nobs - 1), self._overall_tss))

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        return Aliasing.of(self._absorbed.overall, self._whitening, self._absorbed.values)

    def _has_effects_of(self, other: Any) -> bool:
        """They are known by what they leave of y."""
        alike = self.n_levels == other.n_levels and len(self._tss) == len(other._tss)
        return alike and np.allclose(self._tss, other._tss, rtol=1e-9, atol=0)

    def predict_interval(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: the effects have no standard errors."""
        raise TypeError(
            "absorbed effects have no standard errors, so there are no intervals; "
            "with few levels, put C(...) in a formula instead"
        )


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedAbsorbedFit(WithEffects, PenalisedFit, format="penalised absorbed fit"):
    """The result of a penalised fit with absorbed effects, which are not penalised."""

    _report = PenalisedAbsorbedReport


def _check_loaded(absorbed: Absorbed, _: Sizes) -> None:
    lengths = [len(effect.levels) for effect in absorbed.effects]
    check(absorbed.means.shape[1] == sum(lengths), "its effects do not match its levels")
    check(len(absorbed.n_sets) == len(lengths), "its sets do not match its effects")
    for effect, length in zip(absorbed.effects, lengths, strict=True):
        shaped(effect.weights, {}, str(length))
        shaped(effect.kept, {}, str(length), np.bool_)
    for link in absorbed.links:
        for k, sets in zip(link.effects, link.sets, strict=True):
            check(
                shaped(sets, {}, str(lengths[k]), np.int32).max()
                < min(lengths[j] for j in link.effects),
                "a set is impossible",
            )


CHECKS[Absorbed] = _check_loaded

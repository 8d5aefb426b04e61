"""A least-squares fit with a fixed effect for each level of a label."""

import functools
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from linreg_fast._core.labels import label_list
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes.effects import Absorbed
from linreg_fast._passes.predictor import Predictor
from linreg_fast._passes.scope import Scope
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.ols_reports import AbsorbedReport
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import ratio
from linreg_fast._sums.moments import Moments


class Effects(dict[Any, PerTarget]):
    """A dict that cannot be changed, since the fit gives the same one each time."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a fit cannot be changed; take a copy with dict(fit.effects)")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedFit(OLSFit, format="absorbed fit"):
    """The result of :func:`ols` with ``absorb=``. ``params`` holds the slopes alone.

    Singletons, levels with one observation, count in neither ``nobs`` nor ``n_levels``.
    """

    _absorbed: Absorbed
    _absorb: tuple[str, ...] | None  # the columns that hold the labels
    _report = AbsorbedReport

    @property
    def n_levels(self) -> int:
        """The number of absorbed levels."""
        return len(self._absorbed.count) - self.n_singletons

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in their level."""
        return int(np.count_nonzero(self._absorbed.count == 1))

    @functools.cached_property
    def effects(self) -> dict[Any, PerTarget]:
        """Each level's intercept, by label and in sorted order. Singletons have one too."""
        levels, effects = self._absorbed.levels, self._absorbed.model.effects
        assert effects is not None
        order = levels.sorted_order()
        values = effects[order, :, 0]
        values.flags.writeable = False
        labels = label_list([column[order] for column in levels.columns])
        several = self._schema.several_targets
        return Effects(zip(labels, values if several else values[:, 0].tolist(), strict=True))

    @property
    def df_resid(self) -> int:
        """``nobs - rank - n_levels``."""
        return self.nobs - self.rank - self.n_levels

    @property
    def _overall_tss(self) -> Floats:
        return self._absorbed.overall.squares[self._moments.n_features :]

    @property
    def centered_tss(self) -> PerTarget:
        """The weighted sum of squares of y about its overall mean."""
        return self._schema.per_target(self._overall_tss)

    @property
    def rsquared(self) -> PerTarget:
        """The overall R², to which the effects contribute."""
        return self._schema.per_target(1 - ratio(self._solution.ssr, self._overall_tss))

    @property
    def rsquared_adj(self) -> PerTarget:
        """The overall R², adjusted for the slopes and the effects."""
        return self._schema.per_target(1 - ratio(self._scale * (self.nobs - 1), self._overall_tss))

    @property
    def rsquared_within(self) -> PerTarget:
        """The share of y's variation within levels that the slopes explain."""
        return super().rsquared

    @property
    def _raw_moments(self) -> Moments:
        return self._absorbed.overall

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        return Aliasing.of(self._absorbed.overall, self._whitening, self._absorbed.means)

    @functools.cached_property
    def _predictor(self) -> Predictor:
        absorbed, scope = self._absorbed, Scope(self._absorbed.overall, self._aliasing)
        return Predictor(self._schema, absorbed.model, scope, absorbed, self._absorb)

    @property
    def _title(self) -> str:
        return f"Least-squares fit with {self.n_levels:,} absorbed levels"

    def predict_interval(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: the effects have no standard errors."""
        raise TypeError(
            "absorbed effects have no standard errors, so there are no intervals; "
            "with few levels, put C(...) in a formula instead"
        )

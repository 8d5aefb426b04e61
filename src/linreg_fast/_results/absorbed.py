"""A least-squares fit with a fixed effect for each level of a label."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Unpack

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import AliasedWarning, listing, warn
from linreg_fast._core.labels import label_list
from linreg_fast._core.model import ratio
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes import rows
from linreg_fast._passes.within import LevelledSource, WithinSums, as_offsets
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.absorb import Absorbed, solve
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._sources import Options, Reading, Request, Source, open_source


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedFit(OLSFit):
    """The result of :func:`ols` with ``absorb=``. ``params`` holds the slopes alone.

    Singletons, levels with one observation, count in neither ``nobs`` nor ``n_levels``.
    """

    _absorbed: Absorbed
    _absorb: tuple[str, ...] | None  # the columns that hold the labels

    @property
    def n_levels(self) -> int:
        """The number of absorbed levels."""
        return len(self._absorbed.count) - self.n_singletons

    @property
    def n_singletons(self) -> int:
        """The number of rows left out for being alone in their level."""
        return int(np.count_nonzero(self._absorbed.count == 1))

    @property
    def effects(self) -> dict[Any, PerTarget]:
        """Each level's intercept, by label and in sorted order. Singletons have one too."""
        levels, effects = self._absorbed.levels, self._absorbed.model.effects
        assert effects is not None
        order = levels.sorted_order()
        values = effects[order, :, 0]
        labels = label_list([column[order] for column in levels.columns])
        several = self._schema.several_targets
        return dict(zip(labels, values if several else values[:, 0].tolist(), strict=True))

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

    @property
    def _title(self) -> str:
        return f"Least-squares fit with {self.n_levels:,} absorbed levels"

    def predict(self, X: Any = None, *, absorb: Any = None, **reading: Unpack[Reading]) -> Any:
        """Predict y, with the effect of each row's level. A level that is new is an error.

        ``absorb`` gives the labels; with a table, it defaults to the columns of the fit.
        """
        request = Request.of(X, None, reading, weighted=False, known=self._schema, needs_y=False)
        source, absorbed = self._levelled(request, absorb), self._absorbed
        return rows.evaluate(source, absorbed.model, self._schema, "prediction", absorbed.overall)

    def residuals(
        self, X: Any = None, y: Any = None, *, absorb: Any = None, **reading: Unpack[Reading]
    ) -> Any:
        """``y - predict(X)`` for each row."""
        schema = dataclasses.replace(self._schema, weights=None)
        source = self._levelled(Request.of(X, y, reading, weighted=False, known=schema), absorb)
        return rows.evaluate(source, self._absorbed.model, schema, "residual")

    def score(
        self, X: Any = None, y: Any = None, *, absorb: Any = None, **options: Unpack[Options]
    ) -> PerTarget:
        """The overall R² on the given rows."""
        request = Request.of(
            X, y, options, known=self._schema, weights_type="analytic", extra_columns=True
        )
        source = self._levelled(request, absorb)
        return self._schema.per_target(rows.score(source, self._absorbed.model))

    def predict_interval(self, *arguments: Any, **options: Any) -> NoReturn:
        """Not available: the effects have no standard errors."""
        raise TypeError(
            "absorbed effects have no standard errors, so there are no intervals; "
            "with few levels, put C(...) in a formula instead"
        )

    def _levelled(self, request: Request, absorb: Any) -> Source:
        absorb = self._absorb if absorb is None else absorb
        if absorb is None:
            raise TypeError("this fit needs each row's level: pass absorb=")
        request = dataclasses.replace(request, keys={"absorb": absorb})
        return LevelledSource(open_source(request), self._absorbed.levels)

    def _demeaning(self, cluster_by_level: bool) -> Callable[[Batch], Batch]:
        """Takes rows about their levels' means, without the singletons, for the second pass."""
        levels, offsets = self._absorbed.levels, as_offsets(self._absorbed.means)
        single = self._absorbed.count == 1

        def demeaned(batch: Batch) -> Batch:
            codes = levels.encode(batch.keys["absorb"], add=False)
            if single.any():
                codes[single[codes]] = -1
            table = batch.table.grouped(codes, len(single), offsets)
            # A short batch does better with sums for its own few clusters.
            numbered = cluster_by_level and len(codes) >= len(single)
            clusters = (levels, codes) if numbered else None
            return dataclasses.replace(batch, table=table, clusters=clusters)

        return demeaned


def fit_absorbed(sums: WithinSums, columns: tuple[str, ...] | None) -> AbsorbedFit:
    within, solution, whitening, absorbed = solve(sums)
    df = within.n_obs - int(whitening.kept.sum() + np.count_nonzero(absorbed.count > 1))
    covariance = Covariance("nonrobust", whitening, ratio(solution.ssr, df), df)
    fit = AbsorbedFit(within, solution, covariance, _absorbed=absorbed, _absorb=columns)
    if fit.aliased:
        warn(
            "aliased, as constant within the absorbed levels or a combination of earlier columns: "
            f"{listing(fit.aliased)}; each has coefficient 0 and no standard error",
            AliasedWarning,
        )
    return fit

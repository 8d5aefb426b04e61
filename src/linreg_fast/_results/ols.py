"""A least-squares fit, with its inference."""

from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import AliasedWarning, listing, warn
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._results.fit import Fit
from linreg_fast._solvers.ols import Whitening, solve


@dataclass(frozen=True, eq=False, repr=False)
class OLSFit(Fit):
    """The result of :func:`ols`. Names and definitions follow statsmodels."""

    _whitening: Whitening

    @property
    def rank(self) -> int:
        """The number of parameters that are not aliased, the intercept included."""
        return int(self._whitening.kept.sum()) + self._solution.fit_intercept

    @property
    def aliased(self) -> list[str]:
        """The features that depend on earlier ones: coefficient 0, standard error NaN."""
        return [self._schema.features[j] for j in np.flatnonzero(~self._whitening.kept)]

    @property
    def df_resid(self) -> int:
        return self.nobs - self.rank

    @property
    def _scale(self) -> Floats:
        return self._solution.ssr / (self.df_resid if self.df_resid > 0 else np.nan)

    @property
    def scale(self) -> PerTarget:
        """The estimated variance of the errors, ``ssr / df_resid``."""
        return self._schema.per_target(self._scale)

    @property
    def bse(self) -> Floats:
        """The standard errors of ``params``."""
        whitening = self._whitening
        norms = np.where(whitening.kept, np.linalg.norm(whitening.matrix, axis=0), np.nan)
        if self._solution.fit_intercept:
            variance = 1 / self._moments.sums.weight + whitening.of_mean @ whitening.of_mean
            norms = np.concatenate([[np.sqrt(variance)], norms])
        return self._schema.per_target(np.outer(norms, np.sqrt(self._scale)))


def fit_ols(moments: Moments, fit_intercept: bool) -> OLSFit:
    fit = OLSFit(moments, *solve(moments, bool(fit_intercept)))
    if not fit._whitening.kept.all():
        warn(
            f"aliased, as constant or a combination of earlier columns: {listing(fit.aliased)}; "
            "each has coefficient 0 and no standard error",
            AliasedWarning,
        )
    return fit

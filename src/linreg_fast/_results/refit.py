"""Give a least-squares fit the robust errors and diagnostics that take a second pass."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import DataError, check_choice
from linreg_fast._passes.robust import LEVERAGE_POWER, Scores
from linreg_fast._passes.second import read_again
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.covariance import robust
from linreg_fast._solvers.diagnostics import diagnose
from linreg_fast._sources import Request, Source

F = TypeVar("F", bound=OLSFit)


@dataclass(frozen=True)
class SecondPass:
    """What the caller wants from the rows beyond their moments."""

    cov_type: str
    diagnostics: bool

    @classmethod
    def of(cls, request: Request, cov_type: str | None, diagnostics: bool) -> "SecondPass":
        n_columns = len(request.key_columns().get("cluster", ()))
        kind = cov_type or ("cluster" if n_columns else "nonrobust")
        check_choice("cov_type", kind, ("nonrobust", *LEVERAGE_POWER, "cluster"))
        if kind == "cluster" and not n_columns:
            raise ValueError('cov_type="cluster" needs the labels: pass cluster=')
        if kind != "cluster" and n_columns:
            raise ValueError(f"cluster= gives clustered errors, so leave out cov_type={kind!r}")
        if n_columns > 2:
            raise ValueError(f"cluster takes one or two columns of labels, not {n_columns}")
        return cls(kind, bool(diagnostics))

    def __bool__(self) -> bool:
        return self.cov_type != "nonrobust" or self.diagnostics

    def apply(self, fit: F, source: Source, prepare: Callable[[Batch], Batch] | None = None) -> F:
        unit = np.where(fit._scale > 0, fit._scale, 1)
        # The residuals of an exact fit are y's rounding errors, of which there is nothing to say.
        defined = (fit._scale > 0) & (fit._solution.ssr > 1e-26 * fit._tss)
        model, whitening = fit._solution.model, fit._whitening
        sums = read_again(source, model, whitening, prepare, unit, self.cov_type, self.diagnostics)
        _check_same_rows(fit, sums.scores)
        covariance, n_params = fit._covariance, fit.nobs - fit.df_resid
        if self.cov_type != "nonrobust":
            covariance = robust(covariance, self.cov_type, sums.scores, unit, fit.nobs, n_params)
        found = (
            diagnose(sums.residuals, fit._schema, n_params, defined) if self.diagnostics else None
        )
        return dataclasses.replace(fit, _covariance=covariance, diagnostics=found)


def _check_same_rows(fit: OLSFit, sums: Scores) -> None:
    """A query with a random sample, or a file being rewritten, gives other rows each time."""
    moments, ssr = fit._moments, fit._solution.ssr
    terms = fit._solution.model.coef[0] * np.sqrt(moments.squares[: moments.n_features])
    noise = 1e-6 * ssr + 1e-22 * (fit._tss + np.sum(terms**2, axis=1))
    if sums.n_obs != fit.nobs or (abs(sums.ssr - ssr) > noise)[fit._tss > 0].any():
        raise DataError(
            f"the data changed while it was being fitted: the second pass read {sums.n_obs:,.0f} "
            f"rows that are not the first one's {fit.nobs:,}; store the rows before fitting them"
        )

"""A least-squares fit, with its inference."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np
import scipy  # loads scipy.special on first use
from scipy import linalg

from linreg_fast import _linalg
from linreg_fast._core.aliasing import Aliasing
from linreg_fast._core.errors import AliasedWarning, check_choice, listing, warn
from linreg_fast._core.model import Whitening, ratio
from linreg_fast._core.moments import Moments, symmetric
from linreg_fast._core.types import Array, Floats, PerTarget
from linreg_fast._passes import rows
from linreg_fast._results.fit import Fit
from linreg_fast._results.wording import enumerated
from linreg_fast._solvers import restrictions
from linreg_fast._solvers.covariance import Covariance, FTest, f_pvalue
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._solvers.ols import solve
from linreg_fast._sources import Reading, Request, open_source


@dataclass(frozen=True, eq=False, repr=False)
class OLSFit(Fit):
    """The result of :func:`ols`. Names and definitions follow statsmodels."""

    _covariance: Covariance
    #: Tests on the residuals; None unless the fit was made with ``diagnostics=True``.
    diagnostics: Diagnostics | None = None
    _unknown: tuple[int, ...] = ()  # params that are NaN, for want of a reference level

    @property
    def _params(self) -> Floats:
        params = super()._params
        return np.where(self._is_unknown[:, None], np.nan, params) if self._unknown else params

    @property
    def _is_unknown(self) -> Array:
        return np.isin(np.arange(len(self.names)), self._unknown)

    @property
    def _centres(self) -> Floats | None:
        """The means that the columns were taken about; see :class:`Aliasing`."""
        return self._whitening.mean[:, None] if self._solution.fit_intercept else None

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        columns, null = np.flatnonzero(~self._whitening.kept), self._whitening.null
        if not len(columns):
            return None
        if null is None:  # version 0.1.0 did not keep it
            limits, _ = _linalg.alias_limits(self._raw_moments.sums, self._moments.roundoff)
            null = _linalg.factor(self._moments.sums, self._solution.fit_intercept, limits)[-1]
        return Aliasing(self._raw_moments, columns, null, self._centres)

    def _causes(self, names: Sequence[str]) -> list[str]:
        """What each of the first few aliased features is a combination of, if of any."""
        assert self._aliasing is not None
        found = {j: self._aliasing.causes(k) for k, j in enumerate(self._aliasing.columns[:5])}
        return [
            f"{names[j]} depends on {enumerated([names[i] for i in causes], 8)}"
            for j, causes in found.items()
            if causes
        ]

    def _warn_if_aliased(self, within: str = "") -> None:
        if self._aliasing:
            message = (
                f"aliased, as constant {within}or a combination of earlier columns: "
                f"{listing(self.aliased)}; each has coefficient 0 and no standard error"
            )
            causes = self._causes(list(map(repr, self._schema.features)))
            warn("; ".join([message, *causes]), AliasedWarning)

    @property
    def _whitening(self) -> Whitening:
        return self._covariance.whitening

    @property
    def _kept(self) -> Array:
        """Which of ``params`` are not aliased."""
        return np.concatenate(
            [np.ones(int(self._solution.fit_intercept), bool), self._whitening.kept]
        )

    @property
    def rank(self) -> int:
        """The number of parameters that are not aliased, the intercept included."""
        return int(self._kept.sum())

    @property
    def aliased(self) -> list[str]:
        """The features that depend on earlier ones: coefficient 0, standard error NaN."""
        return [self._schema.features[j] for j in np.flatnonzero(~self._whitening.kept)]

    @property
    def df_resid(self) -> int:
        """``nobs - rank``."""
        return self.nobs - self.rank

    @property
    def df_model(self) -> int:
        """``rank``, less one if the model spans a constant."""
        return self.rank - self._solution.centred

    @property
    def cov_type(self) -> str:
        """The kind of standard errors: "nonrobust", "HC0" to "HC3", or "cluster"."""
        return self._covariance.kind

    @property
    def n_clusters(self) -> tuple[int, ...]:
        """The number of clusters in each dimension; empty without ``cluster=``."""
        return self._covariance.n_clusters

    @property
    def _scale(self) -> Floats:
        return ratio(self._solution.ssr, self.df_resid)

    @property
    def scale(self) -> PerTarget:
        """The estimated variance of the errors, ``ssr / df_resid``."""
        return self._schema.per_target(self._scale)

    @property
    def centered_tss(self) -> PerTarget:
        """The weighted sum of squares of y about its mean."""
        return self._schema.per_target(self._moments.squares[self._moments.n_features :])

    @property
    def rsquared_adj(self) -> PerTarget:
        """R² adjusted for the degrees of freedom."""
        total_variance = ratio(self._tss, self.nobs - self._solution.centred)
        return self._schema.per_target(1 - ratio(self._scale, total_variance))

    @property
    def llf(self) -> PerTarget:
        """The log-likelihood under normal errors."""
        with np.errstate(divide="ignore"):
            log_variance = np.log(2 * np.pi * self._solution.ssr / self.nobs)
        log_weight = self._moments.sums.log_weight
        return self._schema.per_target((log_weight - self.nobs * (log_variance + 1)) / 2)

    @property
    def aic(self) -> PerTarget:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * (self.nobs - self.df_resid)

    @property
    def bic(self) -> PerTarget:
        """The Bayesian information criterion."""
        return -2 * self.llf + float(np.log(float(self.nobs))) * (self.nobs - self.df_resid)

    @property
    def _bse(self) -> Floats:
        errors = self._covariance.deviations(self._whitening.to_params)
        return np.where((self._kept & ~self._is_unknown)[:, None], errors, np.nan)

    @property
    def bse(self) -> Floats:
        """The standard errors of ``params``."""
        return self._schema.per_target(self._bse)

    @property
    def tvalues(self) -> Floats:
        """``params / bse``."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.params / self.bse

    @property
    def pvalues(self) -> Floats:
        """Two-sided, from the t distribution."""
        return np.asarray(
            2 * scipy.special.stdtr(self._covariance.df or np.nan, -abs(self.tvalues))
        )

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limits of each parameter, as two columns."""
        width = self._covariance.critical_value(alpha) * self.bse
        return np.stack([self.params - width, self.params + width], axis=1)

    def cov_params(self) -> Floats:
        """The covariance matrix of ``params``; NaN for those that have no standard error."""
        known = ~np.isnan(self._bse)
        both = known[:, None] & known
        return self._schema.per_target(np.where(both, self._covariance.matrix(), np.nan))

    @property
    def _fvalue(self) -> Floats:
        covariance, whitening = self._covariance, self._whitening
        if not self.df_model:
            return np.full_like(self._scale, np.nan)
        if covariance.middle is None:
            with np.errstate(divide="ignore", invalid="ignore"):
                return self._solution.explained / self.df_model / self._scale
        # The hypothesis is that the coefficients of z are zero, but for those of a constant.
        kept = whitening.kept
        loadings = np.eye(len(kept) + 1)[1:][kept]
        slopes = self._solution.model.coef[0].T[kept]
        gaps = linalg.solve_triangular(whitening.matrix[kept][:, kept], slopes, "T", lower=True)
        if self._solution.centred and not self._solution.fit_intercept:
            others = linalg.null_space(whitening.of_mean[kept][None]).T
            loadings, gaps = others @ loadings, others @ gaps
        return covariance.wald(loadings, gaps)

    @property
    def fvalue(self) -> PerTarget:
        """The F statistic against a constant alone; a Wald test under robust errors."""
        return self._schema.per_target(self._fvalue)

    @property
    def f_pvalue(self) -> PerTarget:
        """The p-value of ``fvalue``."""
        return self._schema.per_target(f_pvalue(self._fvalue, self.df_model, self._covariance.df))

    @property
    def vif(self) -> Floats:
        """The variance inflation factor of each feature; NaN for an aliased or constant one."""
        moments, p = self._moments, self._moments.n_features
        squares = moments.squares if self._solution.centred else moments.raw_products.diagonal()
        factors = np.sum((self._whitening.matrix * np.sqrt(squares[:p])) ** 2, axis=0)
        return np.where(factors > 0, factors, np.nan)

    @property
    def condition_number(self) -> float:
        """Of the weighted design matrix as it is, intercept included and aliased columns left out.

        It depends on the columns' units and offsets; ``vif`` does not.
        """
        moments, p, kept = self._moments, self._moments.n_features, self._kept
        if not kept.any():
            return np.nan
        gram = np.zeros((p + 1, p + 1))
        gram[0] = moments.sums.weight, *moments.totals[:p]
        gram[1:, 1:] = moments.raw_products[:p, :p]
        first = p + 1 - len(kept)
        scaled = symmetric(gram)[first:, first:][kept][:, kept]
        if not np.isfinite(scaled).all():  # only a forged file has such sums
            return float("nan")
        largest = np.linalg.eigvalsh(scaled)[-1]
        return float(np.sqrt(largest) * np.linalg.norm(self._whitening.to_params, 2))

    def wald_test(self, hypothesis: Any) -> FTest:
        """Test linear restrictions on ``params``, with the fit's own kind of errors.

        ``hypothesis`` is text such as ``"a = 2*b, c = 1"``, a list of such texts, a matrix R
        for ``R @ params = 0``, or a pair ``(R, q)``.
        """
        matrix, values = restrictions.parse(hypothesis, self.names)
        untestable = matrix.any(axis=0) & (~self._kept | self._is_unknown)
        aliased = [self.names[j] for j in np.flatnonzero(untestable)]
        if aliased:
            raise ValueError(f"cannot test the aliased {listing(aliased)}")
        gaps = matrix @ super()._params - values[:, None]
        statistic = self._covariance.wald(matrix @ self._whitening.to_params, gaps)
        return self._f_test(statistic, len(matrix))

    def compare(self, smaller: "OLSFit") -> FTest:
        """Test this model against one with some of its columns, fitted on the same rows.

        Under robust errors, this is the Wald test that the other coefficients are zero.
        """
        shared = self._positions_of(smaller)
        df_num = smaller.df_resid - self.df_resid
        if df_num < 1:
            raise ValueError("compare() takes the smaller model; call it on the larger one")
        if self._covariance.middle is not None:
            extra = self._kept
            extra[shared] = False
            if extra.sum() != df_num:
                raise ValueError("under robust errors, state this comparison with wald_test()")
            return self.wald_test(np.eye(len(extra))[extra])
        gain = smaller._solution.ssr - self._solution.ssr
        if smaller._solution.centred == self._solution.centred:
            # Of the two ways to the same difference, take the one with the smaller terms.
            explained = self._solution.explained
            gain = np.where(
                explained < self._solution.ssr, explained - smaller._solution.explained, gain
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._f_test(np.maximum(gain, 0) / df_num / self._scale, df_num)

    def _positions_of(self, smaller: "OLSFit") -> list[int]:
        """Where the smaller model's parameters are in this one. Columns are known by their sums."""
        own, theirs = _fingerprints(self._moments), _fingerprints(smaller._moments)
        k = len(self._schema.targets)

        def same(a: Floats, b: Floats) -> Any:
            return (abs(a - b) <= 1e-9 * abs(b[..., 1:2]) + 1e-13 * abs(b)).all(axis=-1)

        if smaller.nobs != self.nobs or len(smaller._schema.targets) != k:
            raise ValueError("the two models were not fitted on the same rows")
        if type(smaller) is not type(self):
            raise ValueError("compare() needs the same absorbed effects in both models")
        weights = self._moments.sums.weight, smaller._moments.sums.weight
        if not (same(own[-k:], theirs[-k:]).all() and math.isclose(*weights, rel_tol=1e-12)):
            raise ValueError("the two models were not fitted on the same y and weights")
        first = int(self._solution.fit_intercept)
        positions = [0] * (first and smaller._solution.fit_intercept)
        absent = ["Intercept"] * (smaller._solution.fit_intercept and not self._solution.centred)
        for j in np.flatnonzero(smaller._whitening.kept):
            matches = np.flatnonzero(same(own[:-k], theirs[j]))
            positions += [int(m) + first for m in matches if m + first not in positions][:1]
            absent += [smaller._schema.features[j]] * (not len(matches))
        if absent:
            raise ValueError(
                f"the models are not nested: this one lacks the other's {listing(absent)}; "
                "call compare() on the larger, or use wald_test() for other restrictions"
            )
        return positions

    def _f_test(self, statistic: Floats, df_num: int) -> FTest:
        df, shaped = self._covariance.df, self._schema.per_target
        return FTest(shaped(statistic), shaped(f_pvalue(statistic, df_num, df)), df_num, df)

    def predict_interval(
        self,
        X: Any = None,
        kind: Literal["prediction", "confidence"] = "prediction",
        alpha: float = 0.05,
        *,
        weights: Any = None,
        **reading: Unpack[Reading],
    ) -> tuple[Any, Any]:
        """``(lower, upper)`` for a new y at each row, or with "confidence" for its mean.

        ``weights`` are the new rows' analytic weights. By default they are in the fit's column of
        weights, or without one the mean weight of the fitted rows. The other arguments are those
        of :meth:`predict`.
        """
        check_choice("kind", kind, ("prediction", "confidence"))
        covariance, constant = self._covariance, self._whitening.constant
        critical, noise = covariance.critical_value(alpha), np.sqrt(self._scale)[:, None]

        usual = self._moments.sums.weight / self._moments.sums.n_obs

        def half_width(z: Floats, leverage: Floats, weight: Floats) -> Floats:
            if covariance.middle is None:
                error = noise * np.sqrt(leverage)
            else:
                error = covariance.deviations(np.vstack([np.full(len(weight), constant), z]).T).T
            if kind == "prediction":
                weight = np.where(np.isnan(weight), usual, weight)
                error = np.hypot(error, noise * np.sqrt(ratio(1, weight)))
            return critical * error

        schema = self._schema
        request = Request.of(X, None, reading, weighted=False, known=schema, needs_y=False)
        request = dataclasses.replace(request, weights=weights, weights_type="analytic")
        own = weights is None and kind == "prediction" and schema.weights_type == "analytic"
        source = open_source(request, schema.weights if own else None)
        fitted = self._model, self._whitening, schema, self._scope
        lower, upper = rows.intervals(source, *fitted, half_width)
        return lower, upper


def _fingerprints(moments: Moments) -> Floats:
    """Each column's mean, standard deviation, and covariance with y over y's deviation."""
    p, weight = moments.n_features, moments.sums.weight
    with_y = np.zeros(len(moments.squares))
    with_y[:p] = moments.sums.products[0, :p, p] / (np.sqrt(moments.squares[p] * weight) or 1)
    return np.column_stack([moments.mean, np.sqrt(moments.squares / weight), with_y])


def fit_ols(moments: Moments, fit_intercept: bool) -> OLSFit:
    """The fit with classical errors."""
    moments, fit_intercept = moments.for_fit(fit_intercept)
    solution, whitening = solve(moments, fit_intercept)
    df = moments.n_obs - int(whitening.kept.sum()) - solution.fit_intercept
    fit = OLSFit(moments, solution, Covariance.classical(whitening, solution.ssr, df))
    fit._warn_if_aliased()
    return fit

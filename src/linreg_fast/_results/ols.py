"""A least-squares fit, with its inference."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Literal, Unpack

import numpy as np
from scipy import linalg

from linreg_fast._core.errors import check_choice, listing
from linreg_fast._core.types import Array, Floats, PerTarget, Unseen
from linreg_fast._native import arithmetic
from linreg_fast._passes.predicting.predictor import HalfWidth
from linreg_fast._passes.projection import project
from linreg_fast._results.fit import Fit
from linreg_fast._results.hints import ByPosition
from linreg_fast._results.reports.ols import LeastSquaresReport
from linreg_fast._solvers import restrictions
from linreg_fast._solvers.comparison import Model, nested_in
from linreg_fast._solvers.covariance import (
    Covariance,
    Degrees,
    FTest,
    TTest,
    critical_values,
    f_pvalue,
    t_pvalue,
)
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Reading, Request
from linreg_fast._storage.archive import Payload
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Whitening, ratio
from linreg_fast._sums.moments import symmetric


@dataclass(frozen=True, eq=False, repr=False)
class OLSFit(Fit, format="least squares"):
    """The result of :func:`ols`. Names and definitions follow statsmodels.

    Examples
    --------
    >>> fit = lf.ols([0, 0, 1, 1], [0, 2, 2, 4])
    >>> fit.params.round(6).tolist(), fit.bse.round(2).tolist(), fit.df_resid
    ([1.0, 2.0], [1.0, 1.41], 2)
    """

    _covariance: Covariance
    #: Tests on the residuals; None unless the fit was made with ``diagnostics=True``.
    diagnostics: Diagnostics | None = None
    _unknown: tuple[int, ...] = ()  # params that are NaN, for want of a reference level
    _report = LeastSquaresReport
    _latest_version = 2

    def _contents(self) -> Payload:
        """Corrected errors need version 2: an older reader would silently drop the correction."""
        corrects = self._covariance.ways or self._covariance.owned is not None
        return {**super()._contents(), "version": 2 if corrects else 1}

    @property
    def _params(self) -> Floats:
        params = super()._params
        return np.where(self._is_unknown[:, None], np.nan, params) if self._unknown else params

    @property
    def _is_unknown(self) -> Array:
        return np.isin(np.arange(len(self.names)), self._unknown)

    @functools.cached_property
    def _aliasing(self) -> Aliasing | None:
        return Aliasing.of(self._moments, self._whitening)

    @property
    def _whitening(self) -> Whitening:
        return self._covariance.whitening

    @property
    def _column_whitening(self) -> Whitening:
        """The whitening of the model's own columns, which differs only with instruments."""
        return self._whitening

    @property
    def _kept(self) -> Array:
        """Which of ``params`` are not aliased."""
        return np.concatenate(
            [np.ones(int(self._solution.fit_intercept), bool), self._whitening.kept]
        )

    @property
    def rank(self) -> int:
        """The number of parameters that are not aliased, the intercept included."""
        return int(self._whitening.kept.sum()) + self._solution.fit_intercept

    @property
    def aliased(self) -> list[str]:
        """The features that depend on earlier ones: coefficient 0, standard error NaN."""
        return [name for name, kept in zip(self.names, self._kept, strict=True) if not kept]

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
        """The kind of standard errors: ``cov_type=`` or, without it, "nonrobust" or "cluster"."""
        return self._covariance.kind

    @property
    def maxlags(self) -> int | None:
        """The lags of "HAC" or "DK" errors; None for the other kinds."""
        return self._covariance.lags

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
        """The weighted sum of squares of y about its overall mean."""
        return self._schema.per_target(self._overall_tss)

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
    def _loadings(self) -> Floats:
        return self._whitening.to_params

    @functools.cached_property
    def _errors(self) -> tuple[Floats, Degrees]:
        return self._covariance.errors(self._loadings)

    @property
    def _bse(self) -> Floats:
        return np.where((self._kept & ~self._is_unknown)[:, None], self._errors[0], np.nan)

    def _df_per_target(self, df: Degrees) -> Degrees:
        return df if isinstance(df, int) else self._schema.per_target(np.array(df))

    @property
    def df_resid_inference(self) -> Degrees:
        """The degrees of freedom of t; an array like ``bse`` if any rests on few clusters."""
        return self._df_per_target(self._errors[1])

    @property
    def bse(self) -> Floats:
        """The standard errors of ``params``."""
        return self._schema.per_target(self._bse).view(ByPosition)

    @property
    def tvalues(self) -> Floats:
        """``params / bse``."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._schema.per_target(self._params / self._bse).view(ByPosition)

    @property
    def pvalues(self) -> Floats:
        """Two-sided, from the t distribution."""
        return t_pvalue(self.tvalues, self.df_resid_inference).view(ByPosition)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limits of each parameter, as two columns.

        >>> lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).conf_int().round(1).tolist()
        [[-3.3, 5.3], [-4.1, 8.1]]
        """
        width = critical_values(alpha, self.df_resid_inference) * self.bse
        return np.stack([self.params - width, self.params + width], axis=1)

    def cov_params(self) -> Floats:
        """The covariance matrix of ``params``; NaN for those that have no standard error.

        >>> lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).cov_params().round(6).tolist()
        [[1.0, -1.0], [-1.0, 2.0]]
        """
        known = ~np.isnan(self._bse)
        both = known[:, None] & known
        matrix = self._covariance.matrix(self._loadings)
        return self._schema.per_target(np.where(both, matrix, np.nan))

    @property
    def _needs_wald(self) -> bool:
        """Whether an F test must be Wald's, because one from sums of squares would be invalid."""
        return self._covariance.middle is not None

    @functools.cached_property
    def _overall_test(self) -> tuple[Floats, Degrees]:
        covariance, whitening = self._covariance, self._whitening
        if not self.df_model:
            return np.full_like(self._scale, np.nan), covariance.df
        if not self._needs_wald:
            with np.errstate(divide="ignore", invalid="ignore"):
                return self._solution.explained / self.df_model / self._scale, covariance.df
        # Test that the whitened columns' coefficients are all zero, except along the constant.
        kept = whitening.kept
        loadings = np.eye(len(kept) + 1)[1:][kept]
        gaps = whitening.of_slopes(self._solution.model.coef[0].T)
        if self._solution.centred and not self._solution.fit_intercept:
            others = linalg.null_space(whitening.of_mean[kept][None]).T
            loadings, gaps = others @ loadings, others @ gaps
        return covariance.wald(loadings, gaps)

    @property
    def fvalue(self) -> PerTarget:
        """The F statistic against a constant alone; a Wald test under robust errors."""
        return self._schema.per_target(self._overall_test[0].copy())

    @property
    def f_pvalue(self) -> PerTarget:
        """The p-value of ``fvalue``."""
        return self._f_test(*self._overall_test, self.df_model).pvalue

    @property
    def vif(self) -> Floats:
        """The variance inflation factor of each feature; NaN for an aliased or constant one."""
        sums, p = self._moments.sums, self._moments.n_features
        squares = sums.squares if self._solution.centred else sums.raw_squares
        factors = np.sum((self._column_whitening.matrix * np.sqrt(squares[:p])) ** 2, axis=0)
        return self._per_slope(np.where(factors > 0, factors, np.nan))

    @property
    def condition_number(self) -> float:
        """Of the weighted design matrix as it is, intercept included and aliased columns left out.

        It depends on the columns' units and offsets; ``vif`` does not.
        """
        moments, p = self._moments, self._moments.n_features
        kept = np.append(np.ones(int(self._solution.fit_intercept), bool), self._whitening.kept)
        if not kept.any():
            return np.nan
        gram = np.zeros((p + 1, p + 1))
        gram[0] = moments.sums.weight, *moments.sums.totals[:p]
        gram[1:, 1:] = moments.sums.gram(centred=False)[:p, :p]
        first = p + 1 - len(kept)
        scaled = symmetric(gram)[first:, first:][kept][:, kept]
        if not np.isfinite(scaled).all():  # only a forged file has such sums
            return float("nan")
        largest = np.linalg.eigvalsh(scaled)[-1]
        return float(np.sqrt(largest) * np.linalg.norm(self._column_whitening.to_params, 2))

    def t_test(self, hypothesis: Any) -> TTest:
        """Estimate and test combinations of ``params``, such as ``"a + 2*b = 1"``, one by one.

        ``hypothesis`` is as in :meth:`wald_test`.

        >>> test = lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).t_test("Intercept + x0 = 1")
        >>> test.effect.round(6).tolist(), test.tvalue.round(6).tolist()
        ([3.0], [2.0])
        """
        matrix, values = self._restrictions(hypothesis)
        effect, shaped = self._combined(matrix), self._schema.per_target
        errors, df = self._covariance.errors(self._whitening.loadings(matrix))
        with np.errstate(divide="ignore", invalid="ignore"):
            tvalue = (effect - values[:, None]) / errors
        return TTest(shaped(effect), shaped(errors), shaped(tvalue), self._df_per_target(df))

    def wald_test(self, hypothesis: Any) -> FTest:
        """Test linear restrictions on ``params``, with the fit's own kind of errors.

        ``hypothesis`` is text such as ``"a = 2*b, c = 1"``, a term such as ``"C(g)"`` for all its
        coefficients being zero, a list of such texts, a matrix R for ``R @ params = 0``, or a
        pair ``(R, q)``.

        >>> round(lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).wald_test("x0 = 0").pvalue, 2)
        0.29
        """
        matrix, values = self._restrictions(hypothesis)
        restrictions.check_independent(matrix)
        gaps = self._combined(matrix) - values[:, None]
        statistic, df = self._covariance.wald(self._whitening.loadings(matrix), gaps)
        return self._f_test(statistic, df, len(matrix))

    def _combined(self, matrix: Floats) -> Floats:
        """``matrix @ params``, with no digits lost to cancellation."""
        model, first = self._solution.model, int(not self._solution.fit_intercept)
        params = np.hstack([model.intercept[:, None], model.coef.transpose(0, 2, 1)])[:, first:]
        return np.array(
            [arithmetic.combined(params[:, row != 0], row[row != 0])[0] for row in matrix]
        )

    def _names_of(self, term: str) -> list[str]:
        return self._schema.layout.names_of(term) if self._schema.layout else []

    def _restrictions(self, hypothesis: Any) -> tuple[Floats, Floats]:
        layout, estimated = self._schema.layout, set(np.array(self.names, object)[self._kept])
        terms = layout.formula.written_terms if layout else ()

        def columns_of(term: str) -> list[str]:
            return [name for name in self._names_of(term) if name in estimated]

        matrix, values = restrictions.parse(hypothesis, self.names, terms, columns_of)
        untestable = matrix.any(axis=0) & (~self._kept | self._is_unknown)
        if aliased := [self.names[j] for j in np.flatnonzero(untestable)]:
            raise ValueError(f"cannot test the aliased {listing(aliased)}")
        return matrix, values

    def compare(self, smaller: "OLSFit") -> FTest:
        """Test this model against a smaller one nested in it, fitted on the same rows.

        Under robust errors, this is the Wald test of the restrictions that give the smaller one.

        >>> stats = lf.accumulate([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 9])
        >>> round(stats.ols().compare(stats.ols(["x0"])).statistic, 6)
        121.0
        """
        if type(smaller) is not type(self) or not self._has_effects_of(smaller):
            raise ValueError("compare() needs two models of one kind, with the same effects")
        combinations = nested_in(
            Model(self._raw_moments, self._solution, self._whitening.kept),
            Model(smaller._raw_moments, smaller._solution, smaller._whitening.kept),
        )
        df_num = smaller.df_resid - self.df_resid
        if df_num < 1:
            raise ValueError("compare() takes the smaller model; call it on the larger one")
        if self._needs_wald:
            others = restrictions.leaving_only(combinations, self._kept)
            if len(others) != df_num or combinations[:, ~self._kept].any():
                raise ValueError("under these errors, state this comparison with wald_test()")
            return self.wald_test(others)
        gain = smaller._solution.ssr - self._solution.ssr
        if smaller._solution.centred == self._solution.centred:
            # The explained squares differ by the same amount. Subtract the smaller pair, since
            # that loses fewer digits.
            explained = self._solution.explained
            gain = np.where(
                explained < self._solution.ssr, explained - smaller._solution.explained, gain
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._f_test(np.maximum(gain, 0) / df_num / self._scale, self.df_resid, df_num)

    def _has_effects_of(self, other: Any) -> bool:
        return True

    def _f_test(self, statistic: Floats, df: Degrees, df_num: int) -> FTest:
        pvalue, shaped = f_pvalue(statistic, df_num, df), self._schema.per_target
        return FTest(shaped(statistic), shaped(pvalue), df_num, self._df_per_target(df))

    def predict_interval(
        self,
        X: Any = None,
        kind: Literal["prediction", "confidence"] = "prediction",
        alpha: float = 0.05,
        *,
        weights: Any = None,
        keep: Any = None,
        unseen: Unseen = "raise",
        **reading: Unpack[Reading],
    ) -> Any:
        """``(lower, upper)`` for a new y at each row, or with "confidence" for its mean.

        ``weights`` are the new rows' analytic weights. By default they are in the fit's column of
        weights, or without one the mean weight of the fitted rows. The other arguments are those
        of :meth:`predict`; a row that takes the mean for an unseen level has no interval.
        With ``keep`` the result is one stream, with the columns "lower" and "upper".

        >>> lower, upper = lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).predict_interval([1])
        >>> lower.round(1).tolist(), upper.round(1).tolist()
        ([-4.5], [10.5])
        """
        check_choice("kind", kind, ("prediction", "confidence"))
        half_width, schema = self._half_width(kind, alpha), self._schema
        request = Request.of(X, None, reading, weighted=False, known=schema, needs_y=False)
        request = dataclasses.replace(
            request, weights=weights, weights_type="analytic", takes_unseen=unseen != "raise"
        )
        own = weights is None and kind == "prediction" and schema.weights_type == "analytic"
        source = open_source(request, schema.weights if own else None, keep)
        limits = self._predictor.taking(unseen).intervals(source, half_width)
        return limits if keep is None else limits[0]

    def _half_width(self, kind: str, alpha: float) -> HalfWidth:
        covariance, model = self._covariance, self._solution.model
        critical, noise = critical_values(alpha, covariance.df), np.sqrt(self._scale)[:, None]
        usual_weight = self._moments.sums.weight / self._moments.sums.n_obs

        def half_width(batch: Batch, start: int, stop: int) -> Floats:
            rows = project(batch, start, stop, model, covariance.whitening)
            error, df = covariance.of_predictions(rows.z, rows.leverage)
            width = (error * (critical if isinstance(df, int) else critical_values(alpha, df))).T
            if kind == "prediction":
                weight = rows.weight if batch.table.weighted else usual_weight
                unit = np.where(noise > 0, noise, 1)  # so that no square overflows
                of_noise = (critical * noise / unit) ** 2 * ratio(1, weight)
                width = unit * np.sqrt((width / unit) ** 2 + of_noise)
            return np.where(rows.weight == 0, np.nan, width)

        return half_width

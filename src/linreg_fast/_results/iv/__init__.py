"""A fit with instruments, and its summary."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from linreg_fast._core.errors import enumerated
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes.predicting.predictor import HalfWidth
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.iv import reduced_forms
from linreg_fast._results.iv.reduced_forms import ChiSquareTest, ReducedForms
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.reports import MAX_TERMS
from linreg_fast._results.reports.absorbed import AbsorbedReport
from linreg_fast._results.reports.ols import LeastSquaresReport
from linreg_fast._results.wording import labels, number
from linreg_fast._solvers.covariance import Covariance, critical_values
from linreg_fast._solvers.instruments import TwoStages
from linreg_fast._sums.model import Whitening

# The usual rule of thumb, after Staiger and Stock.
WEAK_F = 10


class IVReport(LeastSquaresReport):
    has_likelihood = has_diagnostics = False

    def about(self) -> dict[str, str]:
        roles = {"Endogenous": self.fit.endog, "Instruments": self.fit.instruments}
        return {**super().about(), **{k: enumerated(labels(v), 4) for k, v in roles.items()}}

    def quality(self, t: int) -> list[dict[str, str]]:
        (facts,), fit = super().quality(t), self.fit
        for name, value in zip(labels(fit.endog[:MAX_TERMS]), fit._first_stage_f, strict=False):
            facts["First-stage F" + f" of {name}" * (len(fit.endog) > 1)] = number(value)
        return [facts]

    def model_notes(self) -> Iterator[str]:
        fit = self.fit
        pairs = zip(labels(fit.endog), fit._first_stage_f, strict=True)
        if weak := [name for name, value in pairs if value < WEAK_F]:
            yield (
                f"The instruments are weak for {enumerated(weak)}: the first-stage F is under "
                f"{WEAK_F}. The slopes lean towards those of least squares, and tests "
                "reject too often; anderson_rubin() does not."
            )
        if np.isnan(fit._first_stage_f).any():
            yield (
                "These errors cannot support a joint test of the instruments, as when there are "
                "fewer clusters, so there is no first-stage F and they may be weak."
            )
        yield from super().model_notes()


class AbsorbedIVReport(IVReport, AbsorbedReport):
    pass


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class IVFit(OLSFit, format="instrumented fit"):
    """The result of :func:`iv`. Residuals are those of the real columns, so R² can be negative.

    Examples
    --------
    >>> fit = lf.iv(None, [0, 8, 6, 14], endog=[0, 2, 2, 4], instruments=[0, 0, 1, 1])
    >>> fit.names, fit.params.round(6).tolist(), round(fit.first_stage_f, 6)
    (['Intercept', 'd0'], [1.0, 3.0], 2.0)
    """

    _instruments: tuple[str, ...]
    _first_stage_f: Annotated[Floats, "endogenous"]
    _of_columns: Whitening  # of the real columns; the covariance's is of the first stage's fits
    _reduced: ReducedForms | None = None  # version 0.2.0 saved none
    _report = IVReport
    _title: ClassVar[Any] = "Two-stage least-squares fit"
    _needs_wald = True

    @property
    def _column_whitening(self) -> Whitening:
        return self._of_columns

    @property
    def endog(self) -> list[str]:
        """The endogenous columns, which are the last of ``names``."""
        return self.names[len(self.names) - len(self._first_stage_f) :]

    @property
    def instruments(self) -> list[str]:
        """The instruments that are not features."""
        return list(self._instruments)

    @property
    def first_stage_f(self) -> float | Floats:
        """The F statistic of the instruments in the first stage, with the fit's kind of errors.

        With several endogenous columns, an array of Sanderson and Windmeijer's conditional F:
        whether the instruments move each column apart from the others.
        """
        values = self._first_stage_f
        return float(values[0]) if len(values) == 1 else values.copy()

    @functools.cached_property
    def _stages(self) -> tuple[TwoStages, Covariance]:
        if self._reduced is None:
            raise ValueError(
                "this fit was saved by version 0.2.0, which kept no sums of the instruments; "
                "fit it again for first_stage, overid_test() and anderson_rubin()"
            )
        start = len(self._schema.features) - len(self.endog)
        instruments = range(start, start + len(self._instruments))
        return TwoStages.of(self._reduced.whole, instruments), self._reduced.covariance

    @property
    def first_stage(self) -> dict[str, OLSFit]:
        """For each endogenous column, its fit on the features and the instruments.

        Each has this fit's rows, weights, effects and kind of errors.
        """
        return {d: reduced_forms.first_stage(*self._stages, j) for j, d in enumerate(self.endog)}

    def overid_test(self) -> ChiSquareTest:
        """Test that all the instruments agree on the slopes, if there are more than are needed.

        This is Sargan's test under classical errors, and Hansen's J under any others.

        >>> data = {"a": [0, 1, 0, 1], "b": [0, 0, 1, 1], "d": [0, 1, 1, 2], "y": [0, 1, 5, 6]}
        >>> fit = lf.iv("y ~ 1 | d ~ a + b", data=data)  # a alone gives a slope of 1, and b of 5
        >>> round(fit.overid_test().pvalue, 3)
        0.046
        """
        return reduced_forms.overid_test(*self._stages)

    def anderson_rubin(self, value: Any = None, *, alpha: float = 0.05) -> Any:
        """Test the endogenous slope in a way that holds however weak the instruments are.

        >>> fit = lf.iv(None, [1, 2, 29, 34], endog=[0, 1, 10, 11], instruments=[0, 0, 1, 1])
        >>> np.round(fit.anderson_rubin(), 1).tolist()  # about a slope of 3
        [[2.4, 3.6]]

        Parameters
        ----------
        value : float, optional
            The slope to test. With several endogenous columns, one for each; that needs
            classical errors.
        alpha : float
            Without ``value``, the confidence set has level ``1 - alpha``.

        Returns
        -------
        FTest, or list of (lower, upper)
            The test of the instruments in the fit of y less ``value`` times the endogenous column.
            Without ``value``, the intervals of the slopes that it does not reject, and with several
            targets such a list for each. An end may be infinite, and the list may be empty.
        """
        stages, reduced = self._stages
        m, targets = len(self.endog), range(len(self.targets))
        if m > 1 and (value is None or reduced.middle is not None):
            raise ValueError(
                "with several endogenous columns, anderson_rubin() needs values and classical "
                "errors; else test the instruments in lf.ols('I(y - 2*d1 - 3*d2) ~ x + z1 + z2')"
            )
        if reduced.clipped:
            raise ValueError(
                f"the two-way {self.cov_type} covariance had negative eigenvalues, so it cannot "
                "be carried over to another slope; leave out cov_type"
            )
        if value is None:
            critical_values(alpha, 1)  # which checks alpha
            sets = [reduced_forms.confidence_set(stages, reduced, t, alpha) for t in targets]
            return sets if self._schema.several_targets else sets[0]
        slopes = np.array(value, float, ndmin=1)
        if slopes.shape != (m,) or not np.isfinite(slopes).all():
            raise ValueError(f"value must be {m} finite number(s), one per endogenous column")
        tests = [reduced_forms.anderson_rubin(stages, reduced, t, slopes) for t in targets]
        statistics, df = (np.hstack(own) for own in zip(*tests, strict=True))
        return self._f_test(statistics, df if df.dtype == float else reduced.df, len(stages.used))

    @property
    def llf(self) -> PerTarget:
        """NaN, as are ``aic`` and ``bic``: two stages maximise no likelihood."""
        return self._schema.per_target(np.full(len(self.targets), np.nan))

    def _half_width(self, kind: str, alpha: float) -> HalfWidth:
        if kind == "prediction":
            raise ValueError(
                "a new y's error is correlated with the endogenous columns, so the fit gives no "
                'interval for it; kind="confidence" gives that of the fitted line'
            )
        return super()._half_width(kind, alpha)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AbsorbedIVFit(AbsorbedFit, IVFit, format="absorbed instrumented fit"):
    """The result of :func:`iv` with absorbed effects.

    Examples
    --------
    >>> data = {"g": [1, 1, 2, 2], "z": [0, 1, 0, 1], "d": [0, 1, 0, 3], "y": [1, 4, 11, 20]}
    >>> lf.iv("y ~ 1 | g | d ~ z", data=data).params.round(6).tolist()
    [3.0]
    """

    _report = AbsorbedIVReport

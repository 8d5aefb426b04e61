"""A fit with instruments, and its summary."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from linreg_fast._core.errors import enumerated
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes.predicting.predictor import HalfWidth
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.absorbed_reports import AbsorbedReport
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.ols_reports import LeastSquaresReport
from linreg_fast._results.reports import MAX_TERMS
from linreg_fast._results.wording import labels, number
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
                "reject too often."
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
    """The result of :func:`iv`. Residuals are those of the real columns, so R² can be negative."""

    _instruments: tuple[str, ...]
    _first_stage_f: Annotated[Floats, "endogenous"]
    _of_columns: Whitening  # of the real columns; the covariance's is of the first stage's fits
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
    """The result of :func:`iv` with absorbed effects."""

    _report = AbsorbedIVReport

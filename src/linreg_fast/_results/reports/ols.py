"""What the summary of a least-squares fit says: its inference, and when not to trust it."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from linreg_fast._core.errors import enumerated
from linreg_fast._core.types import Array, Floats
from linreg_fast._results.reports import Report
from linreg_fast._results.sections import Figures
from linreg_fast._results.wording import AUTHORS, counted, labels, number, pvalue, resolving
from linreg_fast._solvers.covariance import t_pvalue
from linreg_fast._sums.moments import ROUNDED_SQUARES

MAX_CONDITIONED = 200  # parameters; the condition number of more takes longer than all the rest

# The usual rules of thumb. Cook's distance is not held against 4 / n, which a twentieth of
# perfectly ordinary rows exceed.
HIGH_VIF, HIGH_COOKS_DISTANCE, LOW_PVALUE = 10, 0.5, 0.01


class LeastSquaresReport(Report):
    constant = "constant"  # how the note on aliased columns words that cause
    has_likelihood = has_diagnostics = True

    def about(self) -> dict[str, str]:
        fit, facts = self.fit, super().about()
        facts["Residual df"] = f"{fit.df_resid:,}"
        facts["Standard errors"] = _kind_of_errors(fit)
        if fit.n_clusters or fit._covariance.df != fit.df_resid:
            facts["Df of tests"] = f"{fit._covariance.df:,}"
        if 0 < len(fit._whitening.kept) + fit._solution.fit_intercept <= MAX_CONDITIONED:
            facts["Condition number"] = number(fit.condition_number, 3)
        return facts

    @functools.cached_property
    def inference(self) -> dict[str, Floats]:
        """The columns of the table of coefficients, for all targets."""
        fit, limits = self.fit, self.fit.conf_int(self.alpha)
        columns = {"coef": fit.params, "std err": fit.bse, "t": fit.tvalues, "p": fit.pvalues}
        lower, upper = f"[{50 * self.alpha:.10g}%", f"{100 - 50 * self.alpha:.10g}%]"
        return {**columns, lower: limits[:, 0], upper: limits[:, 1]}

    def coefficients(self, t: int) -> Figures:
        columns = (self.fit._of_target(column, t).tolist() for column in self.inference.values())
        rows, shown = [], self.fit._kept | self.fit._is_unknown
        for kept, value, error, tvalue, p, *limits in zip(shown, *columns, strict=True):
            digits = resolving(value, error)
            tests = [number(error, 4), number(tvalue, 4), pvalue(p)]
            cells = [number(value, digits), *tests, *(number(limit, digits) for limit in limits)]
            rows.append(cells if kept else ["0", "aliased", *[""] * 4])
        figures = dict(zip(self.inference, map(list, zip(*rows, strict=True)), strict=True))
        if (corrected := _corrected(self.fit, t)).any():
            pairs = zip(self.fit._errors[1][:, t], corrected, strict=True)
            figures["own df"] = [number(df, 3) if own else "" for df, own in pairs]
        return Figures(labels(self.fit.names), figures)

    def shares(self, t: int) -> dict[str, str]:
        return {**super().shares(t), "Adjusted R²": self.share("rsquared_adj", t)}

    def quality(self, t: int) -> list[dict[str, str]]:
        fit, (facts,) = self.fit, super().quality(t)
        facts["Residual std err"] = number(self.value("scale", t) ** 0.5)
        if fit.df_model:
            name = "Wald F" if fit._needs_wald else "F"
            facts[name] = _with_pvalue(self.value("fvalue", t), self.value("f_pvalue", t))
        # Only differences between likelihoods mean anything, so their decimals are kept.
        likelihoods = ("Log-likelihood", "llf"), ("AIC", "aic"), ("BIC", "bic")
        for label, name in likelihoods if self.has_likelihood else ():
            facts[label] = f"{self.value(name, t):,.2f}"
        return [facts, _diagnostics(fit, t)] if fit.diagnostics else [facts]

    def target_notes(self, t: int) -> Iterator[str]:
        fit, moments = self.fit, self.fit._moments
        rounding = ROUNDED_SQUARES * moments.sums.raw_squares[moments.n_features + t]
        if np.isnan(self.value("rsquared", t)) or fit.df_resid < 1:
            yield from super().target_notes(t)
        elif self.value("ssr", t) <= rounding:
            yield "The fit is exact to within rounding, so its errors and tests mean nothing."
        else:
            yield from _error_notes(fit, t) if fit.cov_type != "nonrobust" else ()
            yield from _residual_notes(fit, t) if fit.diagnostics else ()

    def model_notes(self) -> Iterator[str]:
        yield from super().model_notes()
        fit, names, vif = self.fit, labels(self.fit.names), self.fit.vif
        if fit.aliased:
            causes = "".join(
                f" {cause}." for cause in fit._aliasing.explained(labels(fit._schema.features))
            )
            yield (
                f"Aliased, as {self.constant} or a combination of earlier columns, and left out: "
                f"{enumerated(labels(fit.aliased))}.{causes}"
            )
        if fit._is_unknown.any():
            unknown = enumerated(labels(list(np.array(fit.names, object)[fit._is_unknown])))
            yield f"No rows compare these with the reference level, so they are NaN: {unknown}."
        if high := sorted(np.flatnonzero(vif > HIGH_VIF), key=lambda j: -vif[j]):
            listed = enumerated([f"{names[j - len(vif)]} ({number(vif[j], 3)})" for j in high])
            yield (
                f"Nearly collinear, with variance inflation factors: {listed}. "
                "The data say less about each one's coefficient than about their joint effect."
            )
        if fit._covariance.clipped:
            yield (
                "The two-way covariance matrix had negative eigenvalues, which were set to zero. "
                "That is a sign of few clusters."
            )
        if fit.df_resid < 1:
            yield "There are no more rows than parameters, so the errors cannot be estimated."
        elif self.has_diagnostics and not fit.diagnostics:
            yield "For tests on the residuals and the influential rows, fit with diagnostics=True."


def _kind_of_errors(fit: Any) -> str:
    if fit.n_clusters:
        kind = "" if fit.cov_type == "cluster" else f"{fit.cov_type}, "
        return f"clustered ({kind}{' and '.join(f'{n:,}' for n in fit.n_clusters)} clusters)"
    if fit.maxlags is not None:
        return f"{AUTHORS[fit.cov_type]} ({counted(fit.maxlags, 'lag')})"
    return "classical" if fit.cov_type == "nonrobust" else f"robust ({fit.cov_type})"


def _with_pvalue(statistic: float, p: float) -> str:
    if np.isnan(p):
        return number(statistic)
    return f"{number(statistic)} (p {pvalue(p)})"


def _diagnostics(fit: Any, t: int) -> dict[str, str]:
    def found(name: str) -> float:
        return fit._of_target(getattr(fit.diagnostics, name), t)

    return {
        "Durbin-Watson": number(found("durbin_watson"), 4),
        "Skew": number(found("skew"), 4),
        "Kurtosis": number(found("kurtosis"), 4),
        "Jarque-Bera": _with_pvalue(found("jarque_bera"), found("jarque_bera_pvalue")),
        "Breusch-Pagan": _with_pvalue(found("breusch_pagan"), found("breusch_pagan_pvalue")),
    }


def _corrected(fit: Any, t: int) -> Array:
    """Which standard errors were corrected for few clusters. Those have fewer df."""
    corrected = np.broadcast_to(fit._errors[1], fit._bse.shape)[:, t] < fit._covariance.df
    return corrected & ~np.isnan(fit._bse[:, t])


def _error_notes(fit: Any, t: int) -> Iterator[str]:
    """Why robust errors, or their joint test, are missing or are nothing but rounding."""
    names, vanishing = np.array(labels(fit.names), object), np.isnan(fit._bse[:, t]) & fit._kept
    vanishing &= ~fit._is_unknown
    covariance, one = fit._covariance, "period" if fit.cov_type == "DK" else "cluster"
    owned = vanishing & covariance.is_owned(fit._loadings[:, None])
    if (corrected := _corrected(fit, t)).any():
        yield (
            f"Few {one}s carry {enumerated(list(names[corrected]))}, where the textbook's "
            "intervals would be too narrow. Those errors are the jackknife's, corrected, and have "
            "their own df."
        )
    if owned.any():
        yield (
            f"One {one} alone carries these, so the others cannot tell their errors: "
            f"{enumerated(list(names[owned]))}."
        )
    if owned.any() and len(fit.n_clusters) == 2:
        yield "Either way can cause that, as the periods do in an event study; try each alone."
    if (vanishing := vanishing & ~owned).any():
        yield (
            "These standard errors are NaN. They were zero to within rounding, so their tests mean "
            f"nothing: {enumerated(list(names[vanishing]))}. That happens when a cluster has a "
            "parameter to itself, or all rows of a level have one y."
        )
    if fit.n_clusters and fit.df_model and np.isnan(fit._overall_test[0][t]):
        yield "These clusters cannot support a joint test of all the slopes, so there is no Wald F."


def _residual_notes(fit: Any, t: int) -> Iterator[str]:
    found = fit.diagnostics
    rows, distances = found.influential_rows, found.cooks_distance
    if fit._schema.several_targets:
        rows, distances = rows[t], distances[t]
    pairs = zip(rows, distances, strict=True)
    strong = [f"{row} ({number(d, 3)})" for row, d in pairs if d > HIGH_COOKS_DISTANCE]
    if strong:
        yield (
            f"Influential rows, counted from 0, with Cook's distance: {enumerated(strong)}. "
            "Leaving one out would move the coefficients noticeably."
        )
    # Without autocorrelation, the statistic is about normal around 2, with variance 4 / n.
    gap = (fit._of_target(found.durbin_watson, t) - 2) * fit.nobs**0.5 / 2
    if fit.maxlags is None and not fit.n_clusters and t_pvalue(gap, np.inf) < LOW_PVALUE:
        yield (
            "The residuals of neighbouring rows are correlated (Durbin-Watson). If the rows are a "
            'time series, cov_type="HAC" allows for it; in a panel, cluster= or cov_type="DK".'
        )
    if fit.cov_type == "nonrobust" and fit._of_target(found.breusch_pagan_pvalue, t) < LOW_PVALUE:
        yield (
            "The residuals' variance changes with the features (Breusch-Pagan); "
            'cov_type="HC1" gives standard errors that allow for it.'
        )

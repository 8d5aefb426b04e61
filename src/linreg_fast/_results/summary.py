"""What a fit's summary says. ``layout`` decides how it looks."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from linreg_fast._core.types import Floats
from linreg_fast._results import wording
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.fit import Fit
from linreg_fast._results.layout import Block, Equation, Facts, Heading, Notes, Summary, Table
from linreg_fast._results.ols import OLSFit
from linreg_fast._results.penalised import PenalisedFit
from linreg_fast._results.wording import counted, enumerated, labels, number, pvalue, resolving

MAX_TARGETS = 10  # shown unless one is asked for
MAX_TERMS = 12  # in the equation
MAX_ZEROS = 20  # of a sparse fit's coefficients, beyond which the table leaves them out
MAX_CONDITIONED = 200  # parameters; the condition number of more takes longer than all the rest

# The usual rules of thumb. Cook's distance is not held against 4 / n, which a twentieth of
# perfectly ordinary rows exceed.
HIGH_VIF, HIGH_COOKS_DISTANCE, LOW_PVALUE = 10, 0.5, 0.01

# Residuals whose squares are this share of y's own are its rounding errors.
ROUNDING = 1e-30


def summarise(fit: Fit, alpha: float, target: str | int | None) -> Summary:
    names, n_targets = labels(fit.targets), len(fit.targets)
    shown = range(min(n_targets, MAX_TARGETS)) if target is None else [fit._target_index(target)]
    inference = _inference(fit, alpha) if isinstance(fit, OLSFit) else None
    blocks: list[Block] = [Heading(fit._title), Facts(_about_the_model(fit))]
    notes: list[str] = []
    for t in shown:
        name = names[t]
        if n_targets > 1:
            blocks.append(Heading(f"Target {name}"))
        blocks.append(Equation(f"{name} = {_equation(fit, t)}"))
        if fit.names:
            blocks.append(_inference_table(fit, inference, t) if inference else _table(fit, t))
        blocks.append(Facts(_goodness(fit, t)))
        if isinstance(fit, OLSFit) and fit.diagnostics:
            blocks.append(Facts(_diagnostics(fit, t)))
        notes += [f"{name}: " * (n_targets > 1) + note for note in _target_notes(fit, t)]
    notes += _model_notes(fit)
    if target is None and n_targets > MAX_TARGETS:
        notes.append(
            f"These are the first {MAX_TARGETS} of {n_targets:,} targets; "
            "summary(target=...) shows any one, and to_frame() has them all."
        )
    return Summary((*blocks, Notes(notes)) if notes else tuple(blocks))


def _about_the_model(fit: Fit) -> dict[str, str]:
    facts = {"Observations": f"{fit.nobs:,}"}
    if fit._schema.weights_type:
        facts["Weights"] = fit._schema.weights_type
    if isinstance(fit, OLSFit):
        facts["Residual df"] = f"{fit.df_resid:,}"
        robust = "classical" if fit.cov_type == "nonrobust" else f"robust ({fit.cov_type})"
        clusters = " and ".join(f"{count:,}" for count in fit.n_clusters)
        facts["Standard errors"] = f"clustered ({clusters} clusters)" if clusters else robust
        if clusters:
            facts["Df of tests"] = f"{fit._covariance.df:,}"
        if 0 < len(fit.names) <= MAX_CONDITIONED:
            facts["Condition number"] = number(fit.condition_number, 3)
    if isinstance(fit, PenalisedFit):
        facts["Penalty on"] = "standardised slopes" if fit._penalty.standardize else "raw slopes"
        if fit.l1_ratio not in (None, 1):
            facts["L1 ratio"] = f"{fit.l1_ratio:g}"
        if fit.mse_path is not None:
            n_alphas, n_folds = fit.mse_path.shape[:2]
            facts["Cross-validation"] = f"{n_folds:,} folds, {counted(n_alphas, 'alpha')}"
    return facts


def _equation(fit: Fit, t: int) -> str:
    params, first = fit._params[:, t], fit._solution.fit_intercept
    used = [j for j, value in enumerate(params) if value or j < first]
    names = fit.names
    terms = wording.equation([names[j] for j in used], params[used], first, MAX_TERMS)
    return terms + " + absorbed effect" * isinstance(fit, AbsorbedFit)


def _inference(fit: OLSFit, alpha: float) -> dict[str, Floats]:
    """The table's columns, for all targets."""
    limits = fit.conf_int(alpha)
    return {
        "coef": fit.params,
        "std err": fit.bse,
        "t": fit.tvalues,
        "p": fit.pvalues,
        f"[{50 * alpha:.10g}%": limits[:, 0],
        f"{100 - 50 * alpha:.10g}%]": limits[:, 1],
    }


def _inference_table(fit: Any, inference: dict[str, Floats], t: int) -> Table:
    rows = zip(fit._kept, *(fit._of_target(c, t).tolist() for c in inference.values()), strict=True)
    cells = []
    for kept, value, error, tvalue, p, lower, upper in rows:
        digits = resolving(value, error)
        tests = [number(error, 4), number(tvalue, 4), pvalue(p)]
        limits = [number(lower, digits), number(upper, digits)]
        cells.append(
            [number(value, digits), *tests, *limits] if kept else ["0", "aliased", *[""] * 4]
        )
    columns = map(list, zip(*cells, strict=True))
    return Table(labels(fit.names), dict(zip(inference, columns, strict=True)))


def _table(fit: Fit, t: int) -> Table:
    first, params, names = fit._solution.fit_intercept, fit._params[:, t], labels(fit.names)
    per_deviation = [""] * first + [number(v) for v in fit._of_target(fit.coef_standardized, t)]
    hide = _n_zeros(fit, t) > MAX_ZEROS
    rows = [j for j, value in enumerate(params) if value or j < first or not hide]
    columns = {
        "coef": [number(params[j]) for j in rows],
        "per std dev": [per_deviation[j] for j in rows],
    }
    return Table([names[j] for j in rows], columns)


def _n_zeros(fit: Fit, t: int) -> int:
    return int(np.sum(fit._of_target(fit.coef, t) == 0))


def _goodness(fit: Fit, t: int) -> dict[str, str]:
    def share(values: Any) -> str:
        value = fit._of_target(values, t)
        return number(value, resolving(value, 1 - value))

    facts = {"R² (uncentred)" if _is_uncentred(fit) else "R²": share(fit.rsquared)}
    if isinstance(fit, OLSFit):
        facts["Adjusted R²"] = share(fit.rsquared_adj)
    if isinstance(fit, AbsorbedFit):
        facts["Within R²"] = share(fit.rsquared_within)
    facts["RMSE"] = number(fit._of_target(fit.rmse, t))
    if isinstance(fit, OLSFit):
        facts["Residual std err"] = number(fit._of_target(fit.scale, t) ** 0.5)
        if fit.df_model:
            name = "F" if fit.cov_type == "nonrobust" else "Wald F"
            facts[name] = _test(fit._of_target(fit.fvalue, t), fit._of_target(fit.f_pvalue, t))
        # Only differences between likelihoods mean anything, so their decimals are kept.
        for label, values in ("Log-likelihood", fit.llf), ("AIC", fit.aic), ("BIC", fit.bic):
            facts[label] = f"{fit._of_target(values, t):,.2f}"
    if isinstance(fit, PenalisedFit):
        n_features = len(fit.coef)
        facts["Alpha"] = number(fit._of_target(fit.alpha, t))
        facts["Non-zero slopes"] = f"{n_features - _n_zeros(fit, t):,} of {n_features:,}"
        if fit.mse_path is not None:
            facts["Held-out RMSE"] = number(
                fit._of_target(fit.mse_path, t).mean(axis=1).min() ** 0.5
            )
    return facts


def _is_uncentred(fit: Fit) -> bool:
    return not (fit._solution.centred or isinstance(fit, AbsorbedFit))


def _test(statistic: float, p: float) -> str:
    if np.isnan(p):
        return number(statistic)
    return f"{number(statistic)} (p {pvalue(p)})"


def _diagnostics(fit: OLSFit, t: int) -> dict[str, str]:
    def found(name: str) -> float:
        return fit._of_target(getattr(fit.diagnostics, name), t)

    return {
        "Durbin-Watson": number(found("durbin_watson"), 4),
        "Skew": number(found("skew"), 4),
        "Kurtosis": number(found("kurtosis"), 4),
        "Jarque-Bera": _test(found("jarque_bera"), found("jarque_bera_pvalue")),
        "Breusch-Pagan": _test(found("breusch_pagan"), found("breusch_pagan_pvalue")),
    }


def _target_notes(fit: Fit, t: int) -> Iterator[str]:
    moments, column = fit._moments, fit._moments.n_features + t
    size = moments.squares[column] + moments.sums.weight * moments.mean[column] ** 2
    if np.isnan(fit._of_target(fit.rsquared, t)):
        yield "The target is constant, so R² is undefined."
    elif isinstance(fit, OLSFit) and fit.df_resid > 0:
        if fit._of_target(fit.ssr, t) <= ROUNDING * size:
            yield "The fit is exact to within rounding, so its errors and tests mean nothing."
        else:
            yield from _error_notes(fit, t)
            if fit.diagnostics:
                yield from _residual_notes(fit, t)
    if isinstance(fit, PenalisedFit):
        if _n_zeros(fit, t) > MAX_ZEROS:
            yield f"The table leaves out the {_n_zeros(fit, t):,} slopes that are zero."
        tried = [] if fit.alphas is None or fit._range_searched else fit._of_target(fit.alphas, t)
        if len(tried) > 1 and 0 < fit._of_target(fit.alpha, t) == tried[-1]:
            yield "The best alpha is the smallest that was tried; a smaller one may do better."


def _error_notes(fit: OLSFit, t: int) -> Iterator[str]:
    """Why robust errors, or their joint test, are missing or are nothing but rounding."""
    if fit.cov_type == "nonrobust":
        return
    names, covariance = np.array(labels(fit.names), object), fit._covariance
    inflation = covariance.inflation(fit._whitening.to_params)[:, t]
    negative = inflation < -abs(covariance.floor[t])
    vanishing = np.isnan(fit._bse[:, t]) & fit._kept & ~negative
    if vanishing.any():
        yield (
            "These standard errors are NaN. They were zero to within rounding, so their tests mean "
            f"nothing: {enumerated(list(names[vanishing]))}. That happens when a cluster has a "
            "parameter to itself, or all rows of a level have one y."
        )
    if negative.any():
        yield (
            "The estimated variance is negative, so there is no standard error, for: "
            f"{enumerated(list(names[negative]))}."
        )
    if fit.n_clusters and fit.df_model and np.isnan(fit._fvalue[t]):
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
    if fit.cov_type == "nonrobust" and fit._of_target(found.breusch_pagan_pvalue, t) < LOW_PVALUE:
        yield (
            "The residuals' variance changes with the features (Breusch-Pagan); "
            'cov_type="HC1" gives standard errors that allow for it.'
        )


def _model_notes(fit: Fit) -> Iterator[str]:
    if fit.n_dropped:
        missing = sorted(fit._moments.missing, key=lambda pair: -pair[1])
        columns = enumerated([f"{labels([name])[0]} ({count:,})" for name, count in missing])
        by_column = f" By column: {columns}." * bool(missing)
        yield f"Dropped for a missing value: {counted(fit.n_dropped, 'row')}.{by_column}"
    if isinstance(fit, AbsorbedFit) and fit.n_singletons:
        yield f"Dropped as the only row of an absorbed level: {counted(fit.n_singletons, 'row')}."
    if _is_uncentred(fit):
        yield (
            "The model has no constant, so R² is uncentred: it is measured about zero, and "
            "cannot be compared with that of a model with an intercept."
        )
    if not isinstance(fit, OLSFit):
        yield "A penalty biases the coefficients, so they have no standard errors or p-values."
        return
    if fit.aliased:
        basis = "within absorbed levels " * isinstance(fit, AbsorbedFit)
        causes = "".join(f" {cause}." for cause in fit._causes(labels(fit._schema.features)))
        yield (
            f"Aliased, as constant {basis}or a combination of earlier columns, and left out: "
            f"{enumerated(labels(fit.aliased))}.{causes}"
        )
    vif = fit.vif
    high = sorted(np.flatnonzero(vif > HIGH_VIF), key=lambda j: -vif[j])
    if high:
        names = labels(fit._schema.features)
        listed = enumerated([f"{names[j]} ({number(vif[j], 3)})" for j in high])
        yield (
            f"Nearly collinear, with variance inflation factors: {listed}. "
            "The data say less about each one's coefficient than about their joint effect."
        )
    if fit.df_resid < 1:
        yield "There are no more rows than parameters, so the errors cannot be estimated."
    elif not fit.diagnostics:
        yield "For tests on the residuals and the influential rows, fit with diagnostics=True."

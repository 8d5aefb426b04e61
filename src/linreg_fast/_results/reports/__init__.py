"""What the summary of any fit says, and of a penalised one. ``sections.py`` decides how it looks.

The fits import their reports, so here a fit is typed as ``Any`` to avoid a circular import.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import enumerated
from linreg_fast._results.sections import (
    Equation,
    Facts,
    Figures,
    Heading,
    Notes,
    Section,
    Summary,
    laid_out,
)
from linreg_fast._results.wording import counted, equation, labels, number, resolving

MAX_TARGETS = 10  # shown unless one is asked for
MAX_TERMS = 12  # in the equation
MAX_ZEROS = 20  # of a sparse fit's coefficients, beyond which the table leaves them out


def only_the_first(n_targets: int) -> str:
    return (
        f"These are the first {MAX_TARGETS} of {n_targets:,} targets; "
        "summary(target=...) shows any one, and to_frame() has them all."
    )


@dataclass(frozen=True)
class Report(ABC):
    """What is said of every fit. Methods that take ``t`` speak of that one target."""

    fit: Any
    alpha: float

    def summary(self, target: str | int | None) -> Summary:
        names, n_targets = labels(self.fit.targets), len(self.fit.targets)
        first_few = range(min(n_targets, MAX_TARGETS))
        sections: list[Section] = [Heading(self.fit._title), Facts(self.about())]
        notes: list[str] = []
        for t in first_few if target is None else [self.fit._schema.target_index(target)]:
            sections += [Heading(f"Target {names[t]}")] * (n_targets > 1)
            sections.append(Equation(f"{names[t]} = {self.equation(t)}"))
            sections += [self.coefficients(t)] if self.fit.names else []
            sections += map(Facts, self.quality(t))
            notes += [f"{names[t]}: " * (n_targets > 1) + note for note in self.target_notes(t)]
        notes += [*self.row_notes(), *self.model_notes()]
        if target is None and n_targets > MAX_TARGETS:
            notes.append(only_the_first(n_targets))
        return laid_out([*sections, Notes(notes)] if notes else sections)

    def value(self, name: str, t: int) -> Any:
        return self.fit._of_target(getattr(self.fit, name), t)

    def share(self, name: str, t: int) -> str:
        value = self.value(name, t)
        return number(value, resolving(value, 1 - value))

    @property
    def is_uncentred(self) -> bool:
        return not self.fit._solution.centred

    def about(self) -> dict[str, str]:
        weights = self.fit._schema.weights_type
        return {"Observations": f"{self.fit.nobs:,}", **({"Weights": weights} if weights else {})}

    def equation(self, t: int) -> str:
        params, first = self.fit._params[:, t], self.fit._solution.fit_intercept
        used, names = [j for j, value in enumerate(params) if value or j < first], self.fit.names
        return equation([names[j] for j in used], params[used], first, MAX_TERMS)

    @abstractmethod
    def coefficients(self, t: int) -> Figures: ...

    def shares(self, t: int) -> dict[str, str]:
        return {"R² (uncentred)" if self.is_uncentred else "R²": self.share("rsquared", t)}

    def quality(self, t: int) -> list[dict[str, str]]:
        return [{**self.shares(t), "RMSE": number(self.value("rmse", t))}]

    def target_notes(self, t: int) -> Iterator[str]:
        if np.isnan(self.value("rsquared", t)):
            yield "The target is constant, so R² is undefined."

    def row_notes(self) -> Iterator[str]:
        if n_dropped := self.fit.n_dropped:
            missing = sorted(self.fit._moments.missing, key=lambda pair: -pair[1])
            columns = enumerated([f"{labels([name])[0]} ({count:,})" for name, count in missing])
            by_column = f" By column: {columns}." * bool(missing)
            yield f"Dropped for a missing value: {counted(n_dropped, 'row')}.{by_column}"

    def model_notes(self) -> Iterator[str]:
        if self.is_uncentred:
            yield (
                "The model has no constant, so R² is uncentred: it is measured about zero, and "
                "cannot be compared with that of a model with an intercept."
            )


class PenalisedReport(Report):
    def about(self) -> dict[str, str]:
        fit, facts = self.fit, super().about()
        facts["Penalty on"] = "standardised slopes" if fit._penalty.standardize else "raw slopes"
        if fit.l1_ratio not in (None, 1):
            facts["L1 ratio"] = f"{fit.l1_ratio:g}"
        if fit.mse_path is not None:
            n_alphas, n_folds = fit.mse_path.shape[:2]
            facts["Cross-validation"] = f"{n_folds:,} folds, {counted(n_alphas, 'alpha')}"
        return facts

    def n_zeros(self, t: int) -> int:
        return int(np.sum(self.value("coef", t) == 0))

    def coefficients(self, t: int) -> Figures:
        first, params = self.fit._solution.fit_intercept, self.fit._params[:, t]
        per_deviation = [""] * first + list(map(number, self.value("coef_standardized", t)))
        hide, names = self.n_zeros(t) > MAX_ZEROS, labels(self.fit.names)
        rows = [j for j, value in enumerate(params) if value or j < first or not hide]
        columns = {
            "coef": [number(params[j]) for j in rows],
            "per std dev": [per_deviation[j] for j in rows],
        }
        return Figures([names[j] for j in rows], columns)

    def quality(self, t: int) -> list[dict[str, str]]:
        (facts,), n_features = super().quality(t), len(self.fit.coef)
        facts["Alpha"] = number(self.value("alpha", t))
        facts["Non-zero slopes"] = f"{n_features - self.n_zeros(t):,} of {n_features:,}"
        if self.fit.mse_path is not None:
            facts["Held-out RMSE"] = number(self.fit._held_out(t).min() ** 0.5)
        return [facts]

    def target_notes(self, t: int) -> Iterator[str]:
        yield from super().target_notes(t)
        if self.n_zeros(t) > MAX_ZEROS:
            yield f"The table leaves out the {self.n_zeros(t):,} slopes that are zero."
        given_grid = self.fit.alphas is not None and not self.fit._range_searched
        tried = self.value("alphas", t) if given_grid else []
        if len(tried) > 1 and 0 < self.value("alpha", t) == tried[-1]:
            yield "The best alpha is the smallest that was tried; a smaller one may do better."

    def model_notes(self) -> Iterator[str]:
        yield from super().model_notes()
        yield "A penalty biases the coefficients, so they have no standard errors or p-values."

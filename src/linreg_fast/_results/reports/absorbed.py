"""What absorbed effects add to a summary."""

import functools
from collections.abc import Iterator

from linreg_fast._core.errors import enumerated
from linreg_fast._results.reports import PenalisedReport, Report
from linreg_fast._results.reports.ols import LeastSquaresReport
from linreg_fast._results.wording import counted, labels
from linreg_fast._solvers.effects.connected import sets_of


class EffectsReport(Report):
    is_uncentred = False

    @functools.cached_property
    def n_sets(self) -> list[int]:
        """The number of connected sets of each effect."""
        absorbed = self.fit._absorbed
        return [int(sets_of(absorbed, k).max()) + 1 for k in range(len(absorbed.effects))]

    def about(self) -> dict[str, str]:
        facts, effects = super().about(), self.fit._absorbed.effects
        if len(effects) > 1:
            for name, effect in zip(labels([e.name for e in effects]), effects, strict=True):
                facts[f"Levels of {name}"] = f"{effect.kept.sum():,}"
            facts["Connected sets"] = f"{max(self.n_sets):,}"
        if any(effect.sloped for effect in effects):
            facts["Absorbed slopes"] = f"{self.fit._absorbed.n_slopes:,}"
        return facts

    def equation(self, t: int) -> str:
        return f"{super().equation(t)} + absorbed effect"

    def shares(self, t: int) -> dict[str, str]:
        return {**super().shares(t), "Within R²": self.share("rsquared_within", t)}

    def row_notes(self) -> Iterator[str]:
        yield from super().row_notes()
        if count := self.fit.n_singletons:
            yield f"Dropped as the only row of an absorbed level: {counted(count, 'row')}."

    def model_notes(self) -> Iterator[str]:
        pairs = zip(labels([e.name for e in self.fit._absorbed.effects]), self.n_sets, strict=True)
        if split := [f"{name} ({count:,} sets)" for name, count in pairs if count > 1]:
            yield (
                f"Effects can be compared only within a connected set: {enumerated(split)}. "
                "connected_sets gives each level's. This does not affect the coefficients."
            )
        yield from super().model_notes()


class AbsorbedReport(EffectsReport, LeastSquaresReport):
    constant = "constant within absorbed levels"


class PenalisedAbsorbedReport(EffectsReport, PenalisedReport):
    pass

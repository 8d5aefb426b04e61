"""What absorbed effects add to a summary."""

from collections.abc import Iterator

from linreg_fast._results.ols_reports import LeastSquaresReport
from linreg_fast._results.reports import PenalisedReport, Report
from linreg_fast._results.wording import counted, labels


class EffectsReport(Report):
    is_uncentred = False

    def about(self) -> dict[str, str]:
        facts, effects = super().about(), self.fit._absorbed.effects
        for name, effect in zip(labels([e.name for e in effects]), effects, strict=True):
            if len(effects) > 1:
                facts[f"Levels of {name}"] = f"{effect.kept.sum():,}"
        return facts

    def equation(self, t: int) -> str:
        return f"{super().equation(t)} + absorbed effect"

    def shares(self, t: int) -> dict[str, str]:
        return {**super().shares(t), "Within R²": self.share("rsquared_within", t)}

    def row_notes(self) -> Iterator[str]:
        yield from super().row_notes()
        if count := self.fit.n_singletons:
            yield f"Dropped as the only row of an absorbed level: {counted(count, 'row')}."


class AbsorbedReport(EffectsReport, LeastSquaresReport):
    constant = "constant within absorbed levels"


class PenalisedAbsorbedReport(EffectsReport, PenalisedReport):
    pass

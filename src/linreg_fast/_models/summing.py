"""The steps that differ by whether a model has absorbed effects: sum, solve and wrap."""

from typing import Any

from linreg_fast._core.cpus import thread_count
from linreg_fast._passes import gram
from linreg_fast._passes.within import effect_sums
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._solvers.effects.absorbed import least_squares_within
from linreg_fast._solvers.effects.references import without_reference
from linreg_fast._solvers.ols import Fitted, least_squares
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Source
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.schema import numbered
from linreg_fast._sums.summed import AnySums


def first_pass(source: Source, request: Request, earlier: AnySums | None = None) -> AnySums:
    """``earlier`` are the sums that these will be added to."""
    effects = request.terms("absorb")
    if not effects:
        return gram.accumulate(source)
    known = earlier.effects if isinstance(earlier, EffectSums) else ()
    as_written = [k for k, effect in enumerate(known) if effect.labels.as_written]
    if request.data is not None:
        return effect_sums(source, effects, True, as_written)
    names: list[Any] = [getattr(effect, "name", None) for effect in effects]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        names = list(numbered("effect", len(names)))
    return effect_sums(source, names, False, as_written)


def least_squares_of(sums: AnySums, fit_intercept: bool, n_threads: int | None = None) -> Fitted:
    if isinstance(sums, EffectSums):
        return least_squares_within(sums, thread_count(n_threads))
    return least_squares(sums, fit_intercept)


def as_ols_fit(
    fitted: Fitted, covariance: Covariance | None = None, diagnostics: Diagnostics | None = None
) -> OLSFit:
    results = fitted.moments, fitted.solution, covariance or fitted.classical, diagnostics
    if not fitted.absorbed:
        return OLSFit(*results)
    return AbsorbedFit(*results, _unknown=without_reference(fitted), _absorbed=fitted.absorbed)

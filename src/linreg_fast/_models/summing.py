"""The steps that differ by whether a model has absorbed effects: sum, solve and wrap."""

from typing import Any

from linreg_fast._core.cpus import thread_count
from linreg_fast._passes import gram
from linreg_fast._passes.within import effect_sums
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.absorbed import least_squares_within
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._solvers.ols import Fitted, least_squares
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Source
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.schema import numbered
from linreg_fast._sums.summed import AnySums


def first_pass(source: Source, request: Request) -> AnySums:
    effects = request.terms("absorb")
    if not effects:
        return gram.accumulate(source)
    if request.data is not None:
        return effect_sums(source, effects, named=True)
    names: list[Any] = [getattr(effect, "name", None) for effect in effects]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        names = list(numbered("effect", len(names)))
    return effect_sums(source, names, named=False)


def least_squares_of(sums: AnySums, fit_intercept: bool, n_threads: int | None = None) -> Fitted:
    if isinstance(sums, EffectSums):
        return least_squares_within(sums, thread_count(n_threads))
    return least_squares(sums, fit_intercept)


def wrapped(
    fitted: Fitted, covariance: Covariance | None = None, diagnostics: Diagnostics | None = None
) -> OLSFit:
    results = fitted.moments, fitted.solution, covariance or fitted.classical, diagnostics
    return AbsorbedFit(*results, _absorbed=fitted.absorbed) if fitted.absorbed else OLSFit(*results)

"""The steps that differ by whether a model has absorbed effects: sum, solve and wrap."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, cast

from linreg_fast._core.cpus import thread_count
from linreg_fast._models.gaps import sums_by_pattern
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.within import effect_sums
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.cohorts import AbsorbedCohortFit, CohortFit, cells_in
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.diagnostics import Diagnostics
from linreg_fast._solvers.effects.absorbed import least_squares_within
from linreg_fast._solvers.effects.references import without_reference
from linreg_fast._solvers.ols import Fitted, least_squares
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.cells import Cells
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.patterns import each_part, parts_of
from linreg_fast._sums.schema import numbered
from linreg_fast._sums.summed import AllSums, AnySums


def first_pass(source: Source, request: Request, earlier: AllSums | None = None) -> AllSums:
    """``earlier`` are the sums that these will be added to."""
    sums = sums_by_pattern(source, request, summing_for(request, earlier))
    return cast(AllSums, each_part(sums, _with_cells_joined) if "absorb" in request.keys else sums)


def summing_for(request: Request, earlier: AllSums | None = None) -> Callable[[Batch], Any]:
    if not (effects := request.terms("absorb")):
        return batch_moments
    earlier = parts_of(earlier)[0]
    known = earlier.effects if isinstance(earlier, EffectSums) else ()
    as_written = [k for k, effect in enumerate(known) if effect.labels.as_written]
    names: list[Any] = effects
    if request.data is None:
        names = [getattr(effect, "name", None) for effect in effects]
        if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
            names = list(numbered("effect", len(names)))
    return functools.partial(effect_sums, names, request.data is not None, as_written)


def _with_cells_joined(sums: EffectSums) -> EffectSums:
    return dataclasses.replace(sums, cells=sums.cells and (Cells.concatenated(sums.cells),))


def least_squares_of(sums: AnySums, fit_intercept: bool, n_threads: int | None = None) -> Fitted:
    if isinstance(sums, EffectSums):
        return least_squares_within(sums, thread_count(n_threads))
    return least_squares(sums, fit_intercept, n_threads)


def as_ols_fit(
    fitted: Fitted, covariance: Covariance | None = None, diagnostics: Diagnostics | None = None
) -> OLSFit:
    results = fitted.moments, fitted.solution, covariance or fitted.classical, diagnostics
    staggered = cells_in(fitted.moments.schema)
    if not fitted.absorbed:
        return (CohortFit if staggered else OLSFit)(*results)
    kind = AbsorbedCohortFit if staggered else AbsorbedFit
    return kind(*results, _unknown=without_reference(fitted), _absorbed=fitted.absorbed)

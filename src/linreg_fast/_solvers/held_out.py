"""How well a model fits rows of which only the moments are left."""

import dataclasses

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Floats
from linreg_fast._formula.layout import Layout
from linreg_fast._native import algebra
from linreg_fast._native.sums import Sums
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema


def rsquared(moments: Moments, schema: Schema, model: Linear, aliasing: Aliasing | None) -> Floats:
    """About the mean of the moments' own targets. ``schema`` and ``aliasing`` are the model's."""
    moments.check_solvable()
    schema.shared_types(moments.schema)
    if schema.layout and moments.schema.layout:
        _check_same_levels(schema.layout, moments.schema.layout)
    moments = moments.in_columns_of(schema)
    p = moments.n_features
    if aliasing:
        probes = aliasing.probes
        gaps = _squared_errors(
            moments.sums.select([*range(p), *[-1] * probes.n_targets], p), probes
        )
        if (gaps[[_kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS]] > moments.sums.weight).any():
            raise DataError("these statistics have combinations of levels that the fit cannot tell")
    return 1 - ratio(_squared_errors(moments.sums, model), moments.squares[p:])


def _squared_errors(sums: Sums, model: Linear) -> Floats:
    best_intercept, squares = algebra.evaluate(sums, True, model.coef)
    return squares[0] + sums.weight * algebra.add(best_intercept, -model.intercept)[0] ** 2


def _check_same_levels(fitted: Layout, layout: Layout) -> None:
    intercept = fitted.formula.intercept  # fit_intercept=False may have removed it
    fitted.formula.check_mergeable(dataclasses.replace(layout.formula, intercept=intercept))
    for name, levels in layout.categories.items():
        known = set(fitted.categories[name].values) if name in fitted.categories else ()
        for level in (level for level in levels.values if level not in known):
            raise DataError(
                f"these statistics have the level {level!r} of {name}, which was not in the fit"
            )
    for name in fitted.categories.keys() - layout.categories.keys():
        raise DataError(f"{name} is a category in the fit, but a number in these statistics")

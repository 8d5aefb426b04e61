"""How well a model fits rows of which only the moments are left."""

import dataclasses

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Floats
from linreg_fast._formula.formula import FIXED_CONSTANTS
from linreg_fast._formula.layout import Layout
from linreg_fast._native import arithmetic
from linreg_fast._native.solving import algebra
from linreg_fast._native.sums import Sums
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.model import Linear, ratio
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema


def rsquared(moments: Moments, schema: Schema, model: Linear, aliasing: Aliasing | None) -> Floats:
    """About the mean of the moments' own targets. ``schema`` and ``aliasing`` are the model's."""
    moments.check_solvable()
    schema.shared_types(moments.schema)
    moments = moments.spelled_like(schema)
    if schema.layout and moments.schema.layout:
        _check_same_terms(schema, moments.schema.layout)
        moments = moments.laid_out(dataclasses.replace(moments.schema.layout, every_level=True))
    moments = moments.in_columns_of(schema)
    p = moments.n_features
    if aliasing:
        probes = aliasing.probes
        gaps = squared_errors(moments.sums.select([*range(p), *[-1] * probes.n_targets], p), probes)
        if (gaps[[_kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS]] > moments.sums.weight).any():
            raise DataError("these statistics have combinations of levels that the fit cannot tell")
    return 1 - ratio(squared_errors(moments.sums, model), moments.squares[p:])


def squared_errors(sums: Sums, model: Linear) -> Floats:
    """Each target's sum of squared residuals, under a model that was fitted on other rows."""
    best_intercept, squares = algebra.evaluate(sums, True, model.coef)
    return squares[0] + sums.weight * arithmetic.add(best_intercept, -model.intercept)[0] ** 2


def _check_same_terms(schema: Schema, layout: Layout) -> None:
    """The statistics must have what the fit's columns are made of, and no other levels of it."""
    assert schema.layout is not None
    fitted, formula = schema.layout, layout.formula
    needed, held = (
        {frozenset(name for name, _ in product) for product in products}
        for products in (schema.products, layout.columns)
    )
    theirs = {factor.name: factor for factor in formula.factors + formula.targets}
    for term in sorted(map(sorted, needed - held)):
        raise DataError(f"the statistics of {formula.text!r} lack the term {':'.join(term)}")
    for factor in fitted.formula.factors + fitted.formula.targets:
        name = factor.name
        if not any(name in term for term in (*needed, schema.targets)) or name not in theirs:
            continue
        if factor.tree != theirs[name].tree:
            raise DataError(
                f"{name} took its constants from different rows in the fit and in these "
                f"statistics; {FIXED_CONSTANTS}"
            )
        known, found = (each.categories.get(name) for each in (fitted, layout))
        if (known is None) != (found is None):
            raise DataError(f"{name} is a category in only one of the fit and these statistics")
        for level in sorted({*found.values} - {*known.values}) if known and found else ():
            raise DataError(
                f"these statistics have the level {level!r} of {name}, which was not in the fit"
            )

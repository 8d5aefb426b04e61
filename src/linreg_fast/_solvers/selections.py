"""Least squares for each of several formulas, from the sums of one that has all their terms."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence

from linreg_fast._core.threads import side_by_side
from linreg_fast._core.types import Floats
from linreg_fast._formula import families
from linreg_fast._formula.formula import Formula
from linreg_fast._formula.layout import Layout
from linreg_fast._formula.vectors import read_by
from linreg_fast._native.labels.totals import padded
from linreg_fast._solvers.effects.absorbed import absorb, fitted_within
from linreg_fast._solvers.ols import Fitted, least_squares
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.summed import AnySums


def selections(
    sums: AnySums, formulas: Sequence[Formula], fit_intercept: bool, n_threads: int
) -> Iterator[Fitted]:
    """The fits, one at a time, so that an error or a warning comes with its own."""
    if not isinstance(sums, EffectSums):
        every = _with_every_level(sums)
        yield from (least_squares(_own(every, f), fit_intercept, n_threads) for f in formulas)
        return

    def final(formula: Formula) -> Schema:
        def totals() -> Floats:
            return _own(_with_every_level(sums.overall()), formula).sums.totals

        return _own(every, formula).completed(True, False, totals).schema

    every = _with_every_level(sums.within)
    schemas = list(map(final, formulas))
    needed = {product for schema in schemas for product in schema.products}
    every = every.select([j for j, own in enumerate(every.schema.products) if own in needed])
    within, absorbed = absorb(sums.with_columns(every), n_threads)
    place = {key: j for j, key in enumerate([*every.schema.products, *every.schema.targets])}
    chosen = [[place[key] for key in [*own.products, *own.targets]] for own in schemas]
    copies = (functools.partial(padded, absorbed.means, len(own), own) for own in chosen)
    for schema, positions, means in zip(
        schemas, chosen, side_by_side(n_threads, *copies), strict=True
    ):
        overall = absorbed.overall.gathered(schema, positions)
        own = dataclasses.replace(absorbed, means=means, overall=overall)
        yield fitted_within(within.gathered(schema, positions), own).warn_of_aliasing()


def _with_every_level(moments: Moments) -> Moments:
    """A model may need a reference level that the union of the formulas does not."""
    layout = moments.schema.layout
    assert layout is not None
    return moments.laid_out(dataclasses.replace(layout, every_level=True))


def _own(every: Moments, formula: Formula) -> Moments:
    """The moments that summing this formula alone would have given."""
    schema = every.schema
    assert schema.layout is not None
    formula, levels = families.as_learned(formula, schema.layout.formula), schema.layout.categories
    moments = every.laid_out(Layout(formula, tuple(levels.get(f.name) for f in formula.factors)))
    targets = schema.target_positions([target.name for target in formula.targets])
    moments = moments.select(range(moments.n_features), targets)
    read = families.columns_of(formula.targets + formula.factors)
    own = dataclasses.replace(
        moments.schema,
        several_targets=len(targets) > 1,
        vectors=read_by(formula, dict(schema.vectors)),
        types=tuple(pair for pair in schema.types if pair[0] in read),
        zones=tuple(pair for pair in schema.zones if pair[0] in read),
    )
    return dataclasses.replace(moments, schema=own)

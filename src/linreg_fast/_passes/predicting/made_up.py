"""Rows that are made up, to learn how the columns of formulas relate to each other."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from linreg_fast._core.types import Array
from linreg_fast._formula.operations import BASES, uses
from linreg_fast._native.arithmetic import double_double
from linreg_fast._passes.gram import batch_moments
from linreg_fast._passes.predicting.predictor import Predictor
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.schema import Schema, numbered

ROWS_PER_COLUMN = 20


def regression_on(many: Moments, few: Moments, columns: list[int]) -> Moments:
    """The moments of one formula's features, with these features of another as their targets."""
    models = many, few
    rng, n = np.random.default_rng(0), ROWS_PER_COLUMN * max(m.n_features + 10 for m in models)
    ways = sorted((way for m in models for way in _ways_to_draw(m, rng)), key=lambda way: -way[0])
    data = {name: draw(size=n) for _, name, draw in ways}  # the lowest rank overwrites others

    def rows_of(moments: Moments) -> Source:
        schema = dataclasses.replace(moments.schema, types=())
        return open_source(Request(data=data, known=schema, needs_y=False, missing="drop"))

    picks = double_double(np.equal.outer(columns, np.arange(few.n_features)).astype(float))
    names = numbered("y", len(columns))
    picking = Predictor(Schema((), names, several_targets=True), Linear(picks, 0 * picks[..., 0]))
    targets = picking.predictions(rows_of(few))

    def of_batch(batch: Batch) -> Moments:
        table = batch.table.with_targets(targets[batch.place.row :][: batch.n_rows])
        schema = Schema(many.schema.features, names)
        return batch_moments(dataclasses.replace(batch, table=table, schema=schema))

    return rows_of(many).reduce(of_batch, Moments.merge)


def _ways_to_draw(moments: Moments, rng: Any) -> Iterator[tuple[int, str, Callable[..., Array]]]:
    """Ways to draw each of the table's columns, with a rank: the lowest is likeliest to suit."""
    schema, sums = moments.schema, moments.sums
    assert schema.layout is not None
    for factor, levels in zip(schema.layout.formula.factors, schema.layout.levels, strict=True):
        for name, _ in uses(factor.tree):
            yield 3, name, rng.lognormal
        operand = factor.tree[1] if factor.tree[0] in BASES else factor.tree
        if operand[0] != "column":
            continue
        if levels:
            yield 0, operand[1], partial(rng.choice, np.array(levels.values))
        elif factor.name in schema.features:
            j = schema.features.index(factor.name)
            yield 1, operand[1], partial(rng.uniform, sums.minimum[j], sums.maximum[j])
        elif factor.tree[0] == "splines":
            knots = factor.tree[2][1]
            yield 1, operand[1], partial(rng.uniform, knots[0], knots[-1])
        elif factor.tree[0] == "polynomials":
            (_, means), (_, squares) = factor.tree[2:]
            spread = np.sqrt(squares[1] / squares[0])
            yield 2, operand[1], partial(rng.uniform, means[0] - spread, means[0] + spread)

"""Rows that are made up, to learn how the columns of formulas relate to each other."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.operations import BASES, uses
from linreg_fast._sources.recognise import open_source
from linreg_fast._sources.request import Request
from linreg_fast._sums.moments import Moments

ROWS_PER_COLUMN = 20


def made_up_rows(models: Sequence[Moments]) -> list[Floats]:
    """Each formula's features in the same rows, with NaN or infinity where one is undefined."""
    rng, n = np.random.default_rng(0), ROWS_PER_COLUMN * max(m.n_features + 10 for m in models)
    ways = sorted((way for m in models for way in _ways_to_draw(m, rng)), key=lambda way: -way[0])
    data = {name: draw(size=n) for _, name, draw in ways}  # the lowest rank overwrites others
    rows = []
    for moments in models:
        schema = dataclasses.replace(moments.schema, types=())
        request = Request(data=data, known=schema, needs_y=False, missing="drop")
        try:
            rows.append(np.vstack([_kernels.read(batch.table) for batch in open_source(request)]))
        except DataError:  # as where an expression makes a level that the fit lacks
            rows.append(np.full((n, moments.n_features), np.nan))
    return rows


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

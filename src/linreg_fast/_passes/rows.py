"""Passes that apply a fitted model to rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.batch import Batch
from linreg_fast._core.errors import ExtrapolationWarning, warn
from linreg_fast._core.model import Linear, Whitening, ratio
from linreg_fast._core.moments import Moments
from linreg_fast._core.schema import Schema
from linreg_fast._core.types import Array, Floats
from linreg_fast._kernels import Sums
from linreg_fast._passes.projection import project
from linreg_fast._sources import Outputs, Source

# A prediction warns if over this share of its rows lie beyond the training range by more
# than this share of its width. One wild query does; an ordinary held-out split does not.
EXTRAPOLATED_ROWS, EXTRAPOLATION_MARGIN = 0.05, 0.5


def evaluate(
    source: Source, model: Linear, schema: Schema, name: str, trained_on: Moments | None = None
) -> Any:
    """Predictions, or residuals if the source has targets. Warns if far from ``trained_on``."""
    bounds = None if trained_on is None else _bounds(trained_on)
    counts: list[tuple[int, Array]] = []

    def of_batch(batch: Batch) -> tuple[Floats]:
        out = np.empty((batch.table.n_rows, model.n_targets))

        def fill(start: int, stop: int) -> Array:
            return _kernels.predict(batch.table, start, model, out[start:stop], bounds)

        counts.append((len(out), batch.reduce_pieces(fill, np.add, model.n_targets)))
        return (_shaped(out, schema),)

    (values,) = source.map(of_batch, _outputs(schema, name))
    if trained_on and counts:  # a lazy source has not run yet
        _warn_of_extrapolation(trained_on, *map(sum, zip(*counts, strict=True)))
    return values


def intervals(
    source: Source,
    model: Linear,
    whitening: Whitening,
    trained_on: Moments,
    half_width: Callable[[Floats, Floats, Floats], Floats],
) -> tuple[Any, ...]:
    """Predictions less and plus ``half_width(z, leverage, weight)``, (n_targets, n_rows)."""
    schema, bounds = trained_on.schema, _bounds(trained_on)
    counts: list[tuple[int, Array]] = []

    def of_batch(batch: Batch) -> tuple[Floats, Floats]:
        lower, upper = (np.empty((batch.table.n_rows, model.n_targets)) for _ in range(2))

        def fill(start: int, stop: int) -> Array:
            beyond = _kernels.predict(batch.table, start, model, lower[start:stop], bounds)
            rows = project(batch, start, stop, model, whitening)
            width = half_width(rows.z, rows.leverage, rows.weight).T
            upper[start:stop] = lower[start:stop] + width
            lower[start:stop] -= width
            return beyond

        counts.append((len(lower), batch.reduce_pieces(fill, np.add, model.n_targets)))
        return _shaped(lower, schema), _shaped(upper, schema)

    result = source.map(of_batch, _outputs(schema, "lower", "upper"))
    if counts:
        _warn_of_extrapolation(trained_on, *map(sum, zip(*counts, strict=True)))
    return result


def score(source: Source, model: Linear) -> Floats:
    """R² about the mean of the source's own targets."""
    k = model.n_targets

    def of_batch(batch: Batch) -> Moments:
        def of_rows(start: int, stop: int) -> Sums:
            residuals = np.empty((stop - start, k))
            _kernels.predict(batch.table, start, model, residuals)
            both = batch.table.rows(start, stop).outcomes_with(residuals)
            return _kernels.gram(both, 0, stop - start, True, [], lambda: None)

        schema = Schema((), 2 * batch.schema.targets, weights_type=batch.schema.weights_type)
        return Moments(schema, batch.reduce_pieces(of_rows, Sums.absorb), np.empty(0)).checked()

    moments = source.reduce(of_batch, Moments.merged)
    moments.check_solvable()
    squares = moments.squares
    ssr = squares[k:] + moments.sums.weight * moments.mean[k:] ** 2
    return 1 - ratio(ssr, squares[:k])


def _outputs(schema: Schema, *names: str) -> Outputs:
    return Outputs(names, schema.targets if schema.several_targets else None)


def _shaped(values: Floats, schema: Schema) -> Floats:
    return values if schema.several_targets else values[:, 0]


def _bounds(moments: Moments) -> Floats:
    least, most = moments.minimum[: moments.n_features], moments.maximum[: moments.n_features]
    margin = EXTRAPOLATION_MARGIN * (most - least)
    return np.array([least - margin, most + margin])


def _warn_of_extrapolation(moments: Moments, n_rows: Any, beyond: Any) -> None:
    if beyond[-1] <= EXTRAPOLATED_ROWS * n_rows:
        return
    columns = sorted(np.flatnonzero(beyond[:-1]), key=lambda j: -beyond[j])
    ranges = [
        f"{moments.schema.features[j]!r} (fitted on {moments.minimum[j]:.12g} to "
        f"{moments.maximum[j]:.12g})"
        for j in columns[:5]
    ]
    more = f" and {len(columns) - 5:,} more columns" if len(columns) > 5 else ""
    warn(
        f"{beyond[-1]:,} of {n_rows:,} row(s) lie far outside the training range of "
        f"{', '.join(ranges)}{more}",
        ExtrapolationWarning,
    )

"""Targets that have the same gaps have the same rows, so they share one ordinary set of sums."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.types import Array
from linreg_fast._formula.layout import Layout
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import PIECE_VALUES
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class ByPattern:
    """No target is in two of the parts, which have a ``schema`` and a method ``of_targets``."""

    targets: tuple[str, ...]
    parts: tuple[Any, ...]

    @functools.cached_property
    def positions(self) -> list[Array]:
        """Where each part's targets are among all."""
        place = {name: t for t, name in enumerate(self.targets)}
        return [np.array([place[name] for name in part.schema.targets]) for part in self.parts]

    @functools.cached_property
    def schema(self) -> Schema:
        # Without rows that count, even the columns' types say nothing.
        told = [own for own in self.parts if not hasattr(own, "counts") or own.counts.n_obs]
        return whole_schema(self.targets, [part.schema for part in told or self.parts])


def parts_of(sums: Any) -> tuple[Any, ...]:
    return sums.parts if isinstance(sums, ByPattern) else (sums,)


def each_part(sums: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(sums, ByPattern):
        return ByPattern(sums.targets, tuple(map(change, sums.parts)))
    return change(sums)


def whole_schema(targets: tuple[str, ...], schemas: Sequence[Schema]) -> Schema:
    """The schema of all the targets. A formula's has the levels that any of them has."""
    types = tuple(dict(pair for schema in schemas for pair in schema.types).items())
    schema = dataclasses.replace(schemas[0], targets=targets, among=(), types=types)
    layouts = [own.layout for own in schemas if own.layout]
    if not layouts:
        return schema
    levels = functools.reduce(Layout.union, dict.fromkeys(layouts)).levels
    layout = dataclasses.replace(layouts[0], levels=levels)
    used = {name for own in schemas for name in own.features}
    same = all(own.features == schema.features for own in schemas)
    features = schema.features if same else tuple(name for name in layout.names if name in used)
    return dataclasses.replace(schema, features=features, layout=layout)


def patterns_of(table: Table) -> tuple[list[Array], Array]:
    """The positions of the targets that have each pattern, and its gaps, with a bit per row."""
    targets, n_rows, k = table.targets_alone(), table.n_rows, table.n_targets
    step = 8 * (PIECE_VALUES // (8 * k) + 1)
    gaps = np.zeros((k, n_rows // 8 + 1), np.uint8)
    for start in range(0, n_rows, step):
        values = _kernels.read(targets.rows(start, min(start + step, n_rows)))
        bits = np.packbits(np.isnan(values.T), axis=1)
        gaps[:, start // 8 :][:, : bits.shape[1]] = bits
    groups = _equal_rows(gaps)
    return groups, gaps[[group[0] for group in groups]]


def _equal_rows(rows: Array) -> list[Array]:
    found: dict[bytes, list[int]] = {}
    for t, row in enumerate(rows):
        found.setdefault(row.tobytes(), []).append(t)
    return list(map(np.array, found.values()))


def aligned(*everything: Any) -> Iterator[tuple[Array, list[Any]]]:
    """Split several things by target until their patterns agree. Each may be a ``ByPattern``.

    Yields the positions of a pattern's targets in the first, and the part that each has of them.
    """
    first = everything[0].schema
    # For each target of each: the number of its part, and its position there.
    places = np.full((len(everything), 2, len(first.targets)), -1)
    for own, place in zip(everything, places, strict=True):
        order = _matching(first, own.schema)
        whole = [np.arange(len(order))]
        for number, positions in enumerate(getattr(own, "positions", whole)):
            place[0, positions], place[1, positions] = number, np.arange(len(positions))
        place[:] = place[:, order]
    for group in _equal_rows(places[:, 0].T):
        pairs = zip(everything, places, strict=True)
        if places[:, 0, group[0]].min() >= 0:
            yield group, [_some(parts_of(own)[at[0, group[0]]], at[1, group]) for own, at in pairs]


def _some(part: Any, positions: Array) -> Any:
    is_all = positions.tolist() == list(range(len(part.schema.targets)))
    return part if is_all else part.of_targets(positions)


def _matching(first: Schema, other: Schema) -> list[int]:
    """The position in ``other`` of each target of ``first``."""
    first.check_targets(other)
    if not (first.named and other.named):
        return list(range(len(first.targets)))
    return other.target_positions(first.targets)


def combined(first: Any, second: Any, add: Callable[[Any, Any], Any]) -> Any:
    """The sums of two sets of rows together. ``add`` does that for ordinary sums."""
    if not (isinstance(first, ByPattern) or isinstance(second, ByPattern)):
        return add(first, second)
    named = second if second.schema.named and not first.schema.named else first
    parts = tuple(add(*pair) for _, pair in aligned(first, second))
    return ByPattern(named.schema.targets, parts)


def merge(first: Any, second: Any) -> Any:
    """The same in the memory of the first sums, which are not to be used again."""
    return combined(first, second, lambda own, more: own.merge(more))

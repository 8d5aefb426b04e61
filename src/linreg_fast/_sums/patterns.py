"""Targets that have the same gaps have the same rows, so they share one ordinary set of sums."""

import dataclasses
import functools
from collections import defaultdict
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
    def schema(self) -> Schema:
        # A part without rows may have guessed its columns' types.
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
    groups = defaultdict(list)
    for t, own in enumerate(gaps):
        groups[own.tobytes()].append(t)
    return list(map(np.array, groups.values())), gaps[[group[0] for group in groups.values()]]


def aligned(*everything: Any) -> Iterator[tuple[Array, list[Any]]]:
    """Split several things by target until their patterns agree. Each may be a ``ByPattern``.

    Yields the positions of a pattern's targets in the first, and the part that each has of them.
    """
    first, places, groups = everything[0].schema, [], defaultdict(list)
    for own in everything:
        first.check_targets(own.schema)
        place = {n: (part, t) for part in parts_of(own) for t, n in enumerate(part.schema.targets)}
        names = (first if first.named and own.schema.named else own.schema).targets
        places.append(list(map(place.get, names)))
    for t, found in enumerate(zip(*places, strict=True)):
        if all(found):  # a target with too few rows has no model
            groups[tuple(id(part) for part, _ in found)].append(t)
    for group in groups.values():
        yield np.array(group), [_some([own[t] for t in group]) for own in places]


def _some(places: list[Any]) -> Any:
    """The targets at these places, each a pair of the same part and a position in it."""
    part, positions = places[0][0], [t for _, t in places]
    is_all = positions == list(range(len(part.schema.targets)))
    return part if is_all else part.of_targets(np.array(positions))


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

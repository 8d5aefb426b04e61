"""X, y, weights and labels that were passed as values: their shapes, names and order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Place
from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.libraries import is_spark
from linreg_fast._core.spelling import positions
from linreg_fast._core.values import check_lengths
from linreg_fast._sources.designs import PlainDesign
from linreg_fast._sources.frames.indexes import check_indexes, index_names
from linreg_fast._sources.frames.series import (
    frame_matrix,
    frame_names,
    frame_series,
    is_frame,
    is_mapping,
    is_series,
    plain_columns,
    sliceable,
)
from linreg_fast._sources.frames.sparse import is_sparse, is_sparse_frame, sliceable_features
from linreg_fast._sources.request import Request
from linreg_fast._sources.sliceable import Sliceable
from linreg_fast._sums.schema import Schema, check_unique, check_width, numbered

# Columns without names are numbered after their argument's letter: x0, x1 and so on.
PREFIXES = {"X": "x", "instruments": "z", "endog": "d", "covariates": "covariate"}


@dataclass(frozen=True)
class _Side:
    """X or y."""

    blocks: list[Sliceable]
    names: tuple[str, ...] | None
    flat: bool
    named: bool = True  # False if some of the names are made up
    shape: tuple[int, ...] = ()  # of a row, if that has several axes

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)


def arguments_as_table(request: Request, place: Place) -> tuple[PlainDesign, dict[str, Sliceable]]:
    """The arguments as a table, checked against each other and against the known columns."""
    if request.where is not None:
        raise TypeError("where= filters a table; pass that as data=, and name its columns")
    known = request.known
    by_name = known if known and known.named else None
    extras = request.extra_columns
    parts = {"X": _side(request.X, "X", by_name.features if by_name else None, extras, place)}
    for role, value in request.beside.items():
        parts[role] = _side(value, role, None, False, place)
    X = _all_features(parts) if request.beside else parts["X"]
    n_rows = len(X.blocks[0])
    sides = {role: side.blocks for role, side in parts.items()}
    named, several = X.names is not None and X.named, False
    y = None
    if request.needs_y:
        y = _side(request.y, "y", by_name.targets if by_name else None, extras, place)
        if y.shape and request.fixed_columns:
            raise DataError("y must be a 1-D or 2-D array for groups and windows; reshape it")
    hint = "; X must have one row per observation" if n_rows < X.width else ""
    if not (request.any_width or (known and len(known.features) == X.width)):
        check_width(X.width, y.width if y else 1, hint)
    features = X.names or _unnamed("x", X.width, by_name.features if by_name else ())
    targets: tuple[str, ...] = ()
    if y:
        sides["y"], several = y.blocks, not y.flat
        if not y.width:
            raise DataError("y has no columns")
        targets = _target_names(y, features, by_name)
        named = named or (y.names is not None and y.width > 1)
    if request.weights is not None:
        sides["weights"] = [sliceable(request.weights, "number", "weights", 1, place)]
    labels = request.key_columns()
    keys = {
        role: [sliceable(key, "label", role) for key in given] for role, given in labels.items()
    }
    for name, blocks in (*sides.items(), *keys.items()):
        for block in blocks:
            check_lengths({"X": X.blocks[0], "one of its columns" if name == "X" else name: block})
    given = list(request.numbers.items())
    given += [(role, key) for role, columns in labels.items() for key in columns]
    check_indexes((name, v) for name, value in given for v in _mapping_values(value))
    if known and X.flat and len(known.features) == n_rows > 1:
        # Do not advise [X] for a series, since it would lose its names in a list.
        row = "a frame of one row" if by_name and is_series(request.X) else "[X]"
        raise DataError(
            f"expected {n_rows} feature columns, but a 1-D X is one feature; "
            f"for a single row, pass {row}"
        )
    schema = request.schema(
        features, targets, named=named, several_targets=several, shape=y.shape if y else ()
    )
    columns = {f"{role} {j}": b for role in sides for j, b in enumerate(sides[role])}
    names = {role: [f"{role} {j}" for j in range(len(keys[role]))] for role in keys}
    design = PlainDesign(schema, list(columns), names)
    columns.update(pair for role in keys for pair in zip(names[role], keys[role], strict=True))
    return design, columns


def _all_features(parts: dict[str, _Side]) -> _Side:
    """X and the arguments beside it, such as the instruments, as one set of columns."""
    names = [
        n
        for role, side in parts.items()
        for n in side.names or numbered(PREFIXES[role], side.width)
    ]
    if any(side.names for side in parts.values()):
        check_unique(names)
    blocks = [block for side in parts.values() for block in side.blocks]
    return _Side(blocks, tuple(names), False, all(s.names or not s.width for s in parts.values()))


def width_of(value: Any) -> int:
    """The columns in an argument such as X."""
    if is_spark(value):  # opening the source will refuse it
        return 1
    shape = (
        (0, len(value)) if is_mapping(value) else getattr(value, "shape", None) or np.shape(value)
    )
    return int(shape[1]) if len(shape) > 1 else 1


def _mapping_values(value: Any) -> Sequence[Any]:
    return list(value.values()) if is_mapping(value) else [value]


def _side(
    value: Any, argument: str, expected: tuple[str, ...] | None, extras: bool, place: Place
) -> _Side:
    """A frame's columns are taken in the order of ``expected``."""
    if argument == "X" and is_sparse(value):
        return _Side([sliceable_features(value, argument)], None, value.ndim == 1)
    if not (is_frame(value) or is_mapping(value)):
        block = sliceable(value, "number", argument, 64 if argument == "y" else 2, place)
        if len(block.shape) > 2:
            return _Side(block.as_matrices(), None, False, shape=block.shape[1:])
        name = getattr(value, "name", None) if is_series(value) else None
        return _Side(
            [block], (name,) if name and isinstance(name, str) else None, len(block.shape) == 1
        )
    names = frame_names(value)
    chosen = positions(
        names if expected is None else expected, names + index_names(value), argument
    )
    if not extras and (others := [name for name in names if name not in chosen]):
        raise DataError(
            f"{argument} has columns that the earlier rows lacked: {listing(others)}; "
            f"pass only {listing(list(chosen))}"
        )
    if list(chosen) == names and (matrix := frame_matrix(value)) is not None:
        return _Side([Sliceable.of(matrix)], tuple(names), False)
    if list(chosen) == names and argument == "X" and is_sparse_frame(value):
        return _Side([sliceable_features(value.sparse.to_coo(), argument)], tuple(names), False)
    blocks = [
        sliceable(frame_series(value, j), "number", f"column {name!r}", 1, place)
        if plain is None
        else Sliceable.of(plain)
        for (name, j), plain in zip(
            chosen.items(), plain_columns(value, chosen.values()), strict=True
        )
    ]
    return _Side(blocks or [Sliceable.of(np.empty((len(value), 0)))], tuple(chosen), False)


def _unnamed(prefix: str, count: int, known: tuple[str, ...]) -> tuple[str, ...]:
    return known if len(known) == count else numbered(prefix, count)


def _target_names(y: _Side, features: tuple[str, ...], known: Schema | None) -> tuple[str, ...]:
    expected = known.targets if known else ()
    if not y.flat:
        return y.names or _unnamed("y", y.width, expected)
    # A series' name is ignored if it is a feature's, as when y was computed from that feature,
    # or if the earlier rows' target had no name and so was called "y".
    if y.names and y.names[0] not in features and expected != ("y",):
        return y.names
    return expected if len(expected) == 1 else ("y",)

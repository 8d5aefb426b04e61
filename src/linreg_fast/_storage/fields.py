"""The words in which a format is declared. Each field writes a value, and reads it with distrust.

Reading raises ValueError, or whatever a wrong type leads to, unless the payload is sound.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from linreg_fast._core.types import Array

# The lengths that a payload has shown so far, by the names that the shapes of arrays use.
Sizes = dict[str, int]


class Field(NamedTuple):
    write: Callable[[Any], Any]
    read: Callable[[Any, Sizes], Any]
    may_be_absent: bool = False


def check(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def bind(sizes: Sizes, **lengths: int) -> None:
    """The first length under a name fixes it for the whole payload."""
    for name, length in lengths.items():
        fixed = int(name) if name.isdecimal() else sizes.setdefault(name, length)
        check(length == fixed, "the shapes of its arrays do not agree")


def of_type(value: Any, *kinds: type) -> Any:
    check(type(value) in kinds, f"it has a {type(value).__name__} out of place")
    return value


def plain(kind: type) -> Field:
    return Field(kind, lambda value, _: of_type(value, kind))


FLAG, INTEGER, FLOAT, TEXT = map(plain, (bool, int, float, str))


def one_of(*choices: str | None) -> Field:
    return Field(lambda value: value, lambda value, _: choices[choices.index(value)])


def optional(field: Field) -> Field:
    return Field(
        lambda value: None if value is None else field.write(value),
        lambda value, sizes: None if value is None else field.read(value, sizes),
    )


def added(field: Field) -> Field:
    """A field that older files of the same version lack, and that then takes its default."""
    return field._replace(may_be_absent=True)


def many(field: Field, kind: type = tuple) -> Field:
    return Field(
        lambda values: list(map(field.write, values)),
        lambda values, sizes: kind(field.read(value, sizes) for value in of_type(values, list)),
    )


def row(*fields: Field) -> Field:
    return Field(
        lambda values: [f.write(value) for f, value in zip(fields, values, strict=True)],
        lambda values, sizes: tuple(f.read(v, sizes) for f, v in zip(fields, values, strict=True)),
    )


def array(shape: str, dtype: DTypeLike = np.float64) -> Field:
    """``shape`` has a number or a name for each axis, as in "2 k p"."""

    def read(values: Any, sizes: Sizes) -> Array:
        check(values.dtype == dtype, "an array has a wrong dtype")
        for name, length in zip(shape.split(), values.shape, strict=True):
            bind(sizes, **{name: length})
        return values

    return Field(functools.partial(np.ascontiguousarray, dtype=dtype), read)


def record(
    make: Callable[..., Any],
    then: Callable[[Any, Sizes], object] = lambda *_: None,
    view: Callable[[Any], Any] = lambda value: value,
    /,
    **fields: Field,
) -> Field:
    """An object that ``make`` builds from its fields, and whose attributes they are.

    If they are not, ``view`` gives an object that has them. ``then`` checks what was read as a
    whole. A field's key is its name, less any leading underscore.
    """

    def write(value: Any) -> dict[str, Any]:
        parts = view(value)
        return {name.lstrip("_"): f.write(getattr(parts, name)) for name, f in fields.items()}

    def read(tree: Any, sizes: Sizes) -> Any:
        keys = {n: n.lstrip("_") for n, f in fields.items() if not f.may_be_absent or n in tree}
        value = make(**{name: fields[name].read(tree[key], sizes) for name, key in keys.items()})
        then(value, sizes)
        return value

    return Field(write, read)

"""From a value to a payload, and back, checking all that is read.

A dataclass is saved under the keys that ``fields.py`` lists, and read by the types of its fields.
One that has a default may be absent. An array's type gives its shape, as in
``Annotated[Floats, "2 k p"]``: within a payload, axes of one name must have one length.

Reading raises ValueError, or whatever a wrong type leads to, unless the payload is sound.
"""

import dataclasses
import typing
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, Union

import numpy as np

from linreg_fast._core.types import Array, PerTarget
from linreg_fast._storage.fields import stored

# The length of each named axis that a payload has shown so far.
Sizes = dict[str, int]

# The other modules here add the types that have a form of their own, or rules beyond their fields'.
WRITERS: dict[type, Callable[[Any], Any]] = {}
READERS: dict[Any, Callable[[Any, Sizes], Any]] = {}
CHECKS: dict[type, Callable[[Any, Sizes], None]] = {}


def write(value: Any) -> Any:
    cls: type = type(value)
    if writer := next((WRITERS[kind] for kind in cls.__mro__ if kind in WRITERS), None):
        return writer(value)
    if dataclasses.is_dataclass(value):
        return {key: write(getattr(value, name)) for key, name in stored(cls).items()}
    if isinstance(value, tuple | list):
        return [own if type(own) is str else write(own) for own in value]
    return value.item() if isinstance(value, np.generic) else value


def read(tree: Any, hint: Any, sizes: Sizes) -> Any:
    """The value of the type ``hint``, if it passes the checks of that class and of its bases."""
    value = _read(tree, hint, sizes)
    for kind in hint.__mro__[::-1] if isinstance(hint, type) else ():
        if kind in CHECKS:
            CHECKS[kind](value, sizes)
    return value


def _read(tree: Any, hint: Any, sizes: Sizes) -> Any:
    if hint in READERS:
        return READERS[hint](tree, sizes)
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if type(tree) is int and str not in args:  # only a category's level may exceed 64 bits
        check(abs(tree) < 2**63, "a number is out of range")
    if origin is Annotated:
        return shaped(tree, sizes, *args[1:])
    if origin is Literal:
        return args[args.index(tree)]
    if origin in (Union, UnionType):
        return tree if type(tree) in args else read(tree, args[0], sizes)
    if args == (str, ...):  # thousands of names
        return tuple(of_type(name, str) for name in of_type(tree, list))
    if origin is tuple:
        hints = args[:1] * len(of_type(tree, list)) if args[-1] is ... else args
        return tuple(read(*pair, sizes) for pair in zip(tree, hints, strict=True))
    if not hasattr(hint, "__dataclass_fields__"):
        return of_type(tree, hint, *[int] * (hint is float))
    given = ((hint.__dataclass_fields__[name], key) for key, name in stored(hint).items())
    return hint(**{f.name: read(tree[key], f.type, sizes) for f, key in given if key in tree})


def shaped(values: Any, sizes: Sizes, shape: str, dtype: type = np.float64) -> Array:
    check(values.dtype == dtype, "an array has a wrong dtype")
    for axis, length in zip(shape.split(), values.shape, strict=True):
        fixed = int(axis) if axis.isdecimal() else sizes.setdefault(axis, length)
        check(length == fixed, "the shapes of its arrays do not agree")
    return values


def of_type(value: Any, *kinds: Any) -> Any:
    check(type(value) in kinds, f"it has a {type(value).__name__} out of place")
    return value


def check(condition: object, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _read_per_target(tree: Any, sizes: Sizes) -> PerTarget:
    return tree if type(tree) is float else shaped(tree.ravel(), sizes, "k").reshape(tree.shape)


READERS[PerTarget] = _read_per_target
READERS[list[Any]] = lambda tree, _: of_type(tree, list)

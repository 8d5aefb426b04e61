"""Dataclasses that are cheap to make, for the values that every call makes."""

from dataclasses import dataclass, field
from typing import dataclass_transform

from linreg_fast._core.types import T


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def frozen(cls: type[T]) -> type[T]:
    """A dataclass that the type checker keeps frozen. Doing so at run time makes each field five
    times as slow to set, which would add a third to a small fit.
    """
    return dataclass(eq=False)(cls)

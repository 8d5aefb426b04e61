"""What the passes for groups and for windows share."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.schema import Schema
from linreg_fast._core.types import Array, Floats

# What the sums of all groups, or of one window's rows, may take.
MAX_BYTES = 8 << 30


@dataclass(frozen=True, eq=False)
class SmallFit:
    """The regression that each group or window gets."""

    roundoff: Floats
    fit_intercept: bool
    min_nobs: int

    @classmethod
    def of(
        cls, schema: Schema, roundoff: Floats, fit_intercept: bool, min_nobs: int | None
    ) -> "SmallFit":
        intercept = bool(fit_intercept) and schema.intercept
        return cls(roundoff, intercept, min_nobs or max(len(roundoff) + intercept, 1))

    @property
    def n_params(self) -> int:
        return len(self.roundoff) + self.fit_intercept


@dataclass(frozen=True, eq=False)
class Estimates:
    """Results with a first axis for the targets, then one for the groups or rows."""

    params: Floats
    bse: Floats
    rsquared: Floats
    nobs: Array
    forecast: Floats | None = None
    df_resid: Floats | None = None  # only where it is not nobs less the rank

    @classmethod
    def empty(cls, n_targets: int, n_rows: int, n_params: int, *extras: str) -> "Estimates":
        shape = n_targets, n_rows
        params, bse = np.empty((*shape, n_params)), np.empty((*shape, n_params))
        more = {name: np.empty(shape) for name in extras}
        return cls(params, bse, np.empty(shape), np.empty(shape, np.int64), **more)

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part.arrays for part in parts), strict=True)
        arrays: list[Any] = [None if c[0] is None else np.concatenate(c, axis=1) for c in columns]
        return cls(*arrays)

    @property
    def arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def rows(self, start: int, stop: int) -> "Estimates":
        views: list[Any] = [None if a is None else a[:, start:stop] for a in self.arrays]
        return Estimates(*views)


def check_min_nobs(min_nobs: Any) -> None:
    if min_nobs is not None and not (isinstance(min_nobs, numbers.Integral) and int(min_nobs) > 0):
        raise ValueError(f"min_nobs must be a positive integer or None, not {min_nobs!r}")


def check_memory(count: int, doubles_each: int, what: str) -> None:
    if 8 * count * doubles_each > MAX_BYTES:
        raise DataError(
            f"the sums of {count:,} {what} would need {8 * count * doubles_each / 2**30:,.1f} GiB, "
            f"and the limit is {MAX_BYTES >> 30} GiB; fit fewer, or fewer columns, at a time"
        )


def check_sizes(peak: Floats, schema: Schema) -> None:
    """Raise if squares would leave float64. ``peak`` has the columns' sizes, weights last."""
    names = schema.features + schema.targets
    weight = peak[-1] if len(peak) > len(names) else 1.0
    if weight == 0:
        raise DataError("no rows to fit: the weights are all zero")
    sizes = peak[: len(names)]
    exponents = 2 * np.log10(np.where(sizes > 0, sizes, 1)) + np.log10(weight)
    for j in np.flatnonzero(abs(exponents) > 245)[:1]:
        raise DataError(
            f"column {names[j]!r} (up to {sizes[j]:.3g}) is too "
            f"{'large' if exponents[j] > 0 else 'small'} for its squares to be summed in float64; "
            "rescale it, or the weights, so that its values lie between about 1e-120 and 1e120"
        )

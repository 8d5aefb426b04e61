"""What the passes for groups and for windows share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._sums.guards import out_of_range
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class SmallFit:
    """The regression that each group or window gets."""

    roundoff: Annotated[Floats, "p"]
    fit_intercept: bool
    min_nobs: int
    kinds: Annotated[Array, "p", np.uint8] | None = None  # `Schema.column_kinds`
    fading: bool = False
    alpha: float = 0.0  # of ridge

    @classmethod
    def of(
        cls,
        schema: Schema,
        roundoff: Floats,
        fit_intercept: bool,
        min_nobs: int | None,
        alpha: float = 0.0,
    ) -> "SmallFit":
        intercept = schema.has_intercept(fit_intercept)
        least = min_nobs or (1 if alpha else max(len(roundoff) + intercept, 1))
        return cls(roundoff, intercept, least, schema.column_kinds, alpha=alpha)

    @property
    def n_params(self) -> int:
        return len(self.roundoff) + self.fit_intercept


@dataclass(frozen=True, eq=False)
class Estimates:
    """Results with a first axis for the targets, then one for the groups or rows."""

    params: Annotated[Floats, "k n m"]
    bse: Annotated[Floats, "k n m"]
    rsquared: Annotated[Floats, "k n"]
    nobs: Annotated[Array, "k n", np.int64]
    forecast: Annotated[Floats, "k n"] | None = None
    df_resid: Annotated[Floats, "k n"] | None = None  # unless it is nobs less the estimates

    @classmethod
    def empty(cls, fit: SmallFit, n_targets: int, n_rows: int, *extras: str) -> "Estimates":
        shape = n_targets, n_rows
        params, bse = np.empty((*shape, fit.n_params)), np.empty((*shape, fit.n_params))
        extras += ("df_resid",) * bool(fit.fading or np.any(fit.kinds))
        more = {name: np.empty(shape) for name in extras}
        return cls(params, bse, np.empty(shape), np.empty(shape, np.int64), **more)

    @classmethod
    def concatenated(cls, parts: Sequence["Estimates"]) -> "Estimates":
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(part.arrays for part in parts), strict=True)
        arrays: list[Any] = [None if c[0] is None else np.concatenate(c, axis=1) for c in columns]
        return cls(*arrays)

    @property
    def arrays(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    @property
    def degrees(self) -> Array:
        """Those of the residuals."""
        if self.df_resid is not None:
            return self.df_resid
        return np.asarray(self.nobs - np.count_nonzero(~np.isnan(self.params), axis=2))

    def __getitem__(self, index: Any) -> "Estimates":
        views: list[Any] = [None if a is None else a[index] for a in self.arrays]
        return Estimates(*views)


def bundle_size(n_features: int, n_targets: int) -> int:
    """How many of so many targets share a record, if they have the same rows.

    More spread the work on X thinner. But a row also updates the unused products of two targets,
    so there are about as many as features, and as many more as fill the last vector.
    """
    most = min(n_features + 5, 64)
    most += -(1 + n_features + most) % 8
    return math.ceil(n_targets / math.ceil(n_targets / most))


def check_solved(schema: Schema, first_target: int, too_small: int, fit: str) -> None:
    """``too_small`` is the column that the kernel reports, with its targets after the features."""
    if too_small >= 0:
        column = too_small + first_target * (too_small >= len(schema.features))
        raise out_of_range(schema, column, "small", f"in some {fit}")

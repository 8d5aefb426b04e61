"""What aliased columns are combinations of, and so which new rows a fit can predict.

In the fitted rows, each aliased column is a combination of kept ones. The fit is the same whichever
of those is left out, and so is its prediction for any row that keeps the combination. For a row
that breaks it, the prediction would depend on that choice alone.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import AliasedWarning, enumerated, listing, warn
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments

# New rows may have been rounded since the fit, so a combination of numbers holds if it is missed
# by less than this share of their spread, or by this many units of their roundoff.
NUMBER_TOLERANCE, ROUNDINGS = 1e-4, 64

PROBED = _kernels.NUMBERS, _kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS


@dataclass(frozen=True, eq=False)
class Probing:
    """The tolerances for checking that a new row keeps the combination of each aliased column.

    A column's tolerance is ``share`` times the spread of the combination's terms, plus each term's
    ``roundoff`` times its size, plus ``least``. A *probe* is a weighted sum of the amounts by which
    a row misses the combinations; each weight is ``mixture`` divided by the tolerance.
    """

    share: Floats
    roundoff: Floats
    mixture: Floats
    least: float = 1e-140

    @classmethod
    def of(cls, kinds: Array, roundoff: Floats) -> "Probing":
        """Given the kinds of the columns that may be aliased, and the roundoff of all."""
        return cls(
            np.where(kinds == _kernels.NUMBERS, NUMBER_TOLERANCE, _kernels.LEVEL_TOLERANCE),
            ROUNDINGS * roundoff + 1e-24,  # double-double rounds too
            np.random.default_rng(0).uniform(1, 2, len(kinds)),
        )


@dataclass(frozen=True, eq=False)
class Aliasing:
    moments: Moments  # of the columns as they were given
    columns: Array  # the aliased features
    null: Floats  # (2, n_aliased, n_features): each, less its regression on the kept ones
    means: Floats | None  # (2, n_levels, n_columns) that they were taken about, if any

    @classmethod
    def of(
        cls, moments: Moments, whitening: Whitening, level_means: Floats | None = None
    ) -> "Aliasing | None":
        """None if no column is aliased. ``level_means`` are those of absorbed levels."""
        if whitening.null is None or not whitening.null.size:
            return None
        means = whitening.mean[:, None] if whitening.constant else level_means
        return cls(moments, np.flatnonzero(~whitening.kept), whitening.null, means)

    def warn(self, within: str = "") -> None:
        names = self.moments.schema.features
        message = (
            f"aliased, as constant {within}or a combination of earlier columns: "
            f"{listing([names[j] for j in self.columns])}; each has coefficient 0 and no "
            "standard error"
        )
        warn("; ".join([message, *self.explained(list(map(repr, names)))]), AliasedWarning)

    def explained(self, names: Sequence[str]) -> list[str]:
        """What each of the first few aliased features is a combination of, if of any."""
        found = {j: [names[i] for i in self.causes(k)] for k, j in enumerate(self.columns[:5])}
        return [f"{names[j]} depends on {enumerated(on, 8)}" for j, on in found.items() if on]

    def unanchored(self) -> tuple[int, ...]:
        """The parameters that are measured against a level which the rows lack."""
        first, found = int(self.means is not None), set[int]()
        for k, kind in enumerate(self.moments.schema.column_kinds[self.columns]):
            if kind != _kernels.NUMBERS:
                found.update([0] * self._holds_constant(k), (j + first for j in self.causes(k)))
        return tuple(sorted(found))

    def causes(self, k: int) -> list[int]:
        """The features that the k-th aliased one is a combination of."""
        spread, size = self._spread_and_size()
        factors = abs(self.null[0, k])
        shares = factors * (size if self.means is None else spread)
        rounding = np.hypot.reduce(factors * self.moments.roundoff * size)
        least = max(_kernels.INVOLVED * shares[self.columns[k]], 8 * rounding)
        return [int(j) for j in np.flatnonzero(shares > least) if j != self.columns[k]]

    def _holds_constant(self, k: int) -> bool:
        """Whether that combination has the intercept in it too."""
        size, mean = self._spread_and_size()[1], self.moments.mean[: self.moments.n_features]
        least = _kernels.INVOLVED * size[self.columns[k]]
        return self.means is not None and bool(abs(self.null[0, k] @ mean) > least)

    @functools.cached_property
    def probes(self) -> Linear:
        """A model with a target for each of ``PROBED``, which is beyond ±1 in a row that breaks the
        combination of an aliased column of that kind.

        Each target mixes all of those combinations with unrelated factors, so checking a row costs
        the same however many there are.
        """
        spread, size = self._spread_and_size()
        kinds, factors = self.moments.schema.column_kinds[self.columns], self.null[0]
        rule = Probing.of(kinds, self.moments.roundoff)
        tolerance = rule.share * (abs(factors) @ spread) + abs(factors) @ (rule.roundoff * size)
        mixture = rule.mixture / (tolerance + rule.least)
        coef = np.stack([arithmetic.combined(self.null, mixture * (kinds == k)) for k in PROBED], 1)
        none = np.zeros((2, len(PROBED)))
        if self.means is None:
            return Linear(coef, none)
        features = self.means[:, :, : self.moments.n_features]
        constants = arithmetic.intercepts(
            np.pad(features, [(0, 0), (0, 0), (0, len(PROBED))]), coef
        )
        if len(constants) == 1:
            return Linear(coef, np.ascontiguousarray(constants[0].T))
        return Linear(coef, none, constants)

    def _spread_and_size(self) -> tuple[Floats, Floats]:
        """Each feature's root mean square, about its mean and about zero."""
        spread = self.moments.deviations
        return spread, np.hypot(spread, self.moments.mean[: len(spread)])

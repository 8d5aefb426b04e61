"""Residual diagnostics, from the sums of the second pass."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from linreg_fast._core.types import Array, PerTarget
from linreg_fast._passes.diagnostics import N_INFLUENTIAL, ResidualSums
from linreg_fast._solvers import ols
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.model import ratio
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class Diagnostics(Saved, format="diagnostics"):
    """Tests on the residuals, which are scaled by the roots of analytic weights.

    Fields are plain numbers, read as ``diagnostics.skew`` or ``diagnostics["skew"]``. With
    several targets each is an array, or a list of lists, with an entry per target.
    """

    durbin_watson: PerTarget
    jarque_bera: PerTarget
    jarque_bera_pvalue: PerTarget
    skew: PerTarget
    kurtosis: PerTarget  # 3 for a normal distribution
    breusch_pagan: PerTarget  # Koenker's form, n R², which does not assume normal errors
    breusch_pagan_pvalue: PerTarget
    influential_rows: list[Any]  # 0-based positions in the input, most influential first
    cooks_distance: list[Any]  # of those rows

    def __getitem__(self, name: str) -> Any:
        return asdict(self)[name]

    def keys(self) -> list[str]:
        return list(asdict(self))


def diagnose(
    sums: list[ResidualSums], schema: Schema, rank: int | None, defined: Array
) -> Diagnostics:
    """``defined`` is False for a target with no residuals to speak of.

    Without a ``rank``, no row is named as influential.
    """
    numbers = np.full((7, len(sums)), np.nan)
    for t in np.flatnonzero(defined):
        numbers[:, t] = _numbers(sums[t])
    count = [N_INFLUENTIAL * (ok and rank is not None) for ok in defined]
    rows = [s.rows[:n].tolist() for s, n in zip(sums, count, strict=True)]
    cooks = [
        (s.influence[:n] / max(rank or 1, 1)).tolist() for s, n in zip(sums, count, strict=True)
    ]
    several = schema.several_targets
    return Diagnostics(
        *map(schema.per_target, numbers),
        *((rows, cooks) if several else (rows[0], cooks[0])),
    )


def _numbers(sums: ResidualSums) -> list[Any]:
    n = sums.count
    m2, m3, m4 = sums.central / n
    skew, kurtosis = ratio(m3, m2**1.5), ratio(m4, m2**2)
    jarque_bera = n / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    durbin_watson = ratio(sums.steps, n * (m2 + sums.mean**2))
    pagan, df = _breusch_pagan(sums)
    normal, constant = (
        scipy.special.chdtrc(2, jarque_bera),
        scipy.special.chdtrc(df or np.nan, pagan),
    )
    return [durbin_watson, jarque_bera, normal, skew, kurtosis, pagan, constant]


def _breusch_pagan(sums: ResidualSums) -> tuple[Any, int]:
    """n R² of the squared residuals on the features and a constant, and its degrees of freedom."""
    assert sums.variance_fit is not None
    solution, whitening = ols.solve(sums.variance_fit, True)
    share = ratio(solution.explained[0], sums.variance_fit.squares[-1])
    return sums.count * share, int(whitening.kept.sum())

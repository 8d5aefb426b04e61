"""Residual diagnostics, from the sums of the second pass."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import scipy  # loads scipy.special on first use

from linreg_fast._core.types import Array, PerTarget
from linreg_fast._passes.diagnostics import ResidualSums
from linreg_fast._solvers import ols
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.model import ratio
from linreg_fast._sums.schema import Schema


@dataclass(frozen=True, eq=False)
class Diagnostics(Saved, format="diagnostics"):
    """Tests on the residuals, which are scaled by the roots of analytic weights.

    Fields are plain numbers, read as ``diagnostics.skew`` or ``diagnostics["skew"]``. With
    several targets each is an array, or a list of lists, with an entry per target.

    Examples
    --------
    >>> fit = lf.ols([0, 1, 2, 3, 4], [0, 1, 2, 3, 40], diagnostics=True)
    >>> fit.diagnostics.influential_rows[0]
    4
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
        """The names of the fields, so that ``dict(diagnostics)`` works.

        >>> lf.ols([0, 0, 1, 1], [0, 2, 2, 4], diagnostics=True).diagnostics.keys()[:2]
        ['durbin_watson', 'jarque_bera']
        """
        return list(asdict(self))


def diagnose(sums: ResidualSums, schema: Schema, rank: int | None, defined: Array) -> Diagnostics:
    """``defined`` is False for a target with no residuals to speak of.

    Without a ``rank``, no row is named as influential.
    """
    numbers = np.full((7, len(defined)), np.nan)
    if defined.any():
        numbers[:, defined] = _test_statistics(sums, np.flatnonzero(defined))
    counts = np.count_nonzero(sums.influence, axis=0) * defined * (rank is not None)
    rows, cooks = (
        [own[:count] for own, count in zip(values.T.tolist(), counts, strict=True)]
        for values in (sums.rows, sums.influence / max(rank or 0, 1))
    )
    influential = (rows, cooks) if schema.several_targets else (rows[0], cooks[0])
    return Diagnostics(*map(schema.per_target, numbers), *influential)


def _test_statistics(sums: ResidualSums, targets: Array) -> list[Any]:
    n = sums.count
    m2, m3, m4 = sums.central[:, targets] / n
    skew, kurtosis = ratio(m3, m2**1.5), ratio(m4, m2**2)
    jarque_bera = n / 6 * (skew**2 + (kurtosis - 3) ** 2 / 4)
    durbin_watson = ratio(sums.steps[targets], n * (m2 + sums.mean[targets] ** 2))
    pagan, df = _breusch_pagan(sums, targets)
    normal = scipy.special.chdtrc(2, jarque_bera)
    constant = scipy.special.chdtrc(df, pagan) if df else pagan * np.nan
    return [durbin_watson, jarque_bera, normal, skew, kurtosis, pagan, constant]


def _breusch_pagan(sums: ResidualSums, targets: Array) -> tuple[Any, int]:
    """n R² of the squared residuals on the features and a constant, and its degrees of freedom."""
    assert sums.variance_fit is not None
    moments = sums.variance_fit.select(range(p := sums.variance_fit.n_features), targets.tolist())
    solution, whitening = ols.solve(moments, True)
    share = ratio(solution.explained, moments.squares[p:])
    return sums.count * share, int(whitening.kept.sum())

"""The covariance of the parameters, and the tests that rest on it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import scipy  # loads scipy.special on first use
from scipy import linalg

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats, PerTarget
from linreg_fast._native import arithmetic
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.model import Whitening, ratio

# A robust variance that is this share of the classical one, or of the largest robust one, is the
# rounding of a zero: the residuals are blind to that direction, as when a cluster has a parameter
# to itself. Then there is no standard error.
VANISHING = 1e-14


@dataclass(frozen=True)
class FTest(Saved, format="F test"):
    """The result of a test whose statistic has an F distribution."""

    statistic: PerTarget
    pvalue: PerTarget
    df_num: int
    df_denom: int


@dataclass(frozen=True, eq=False)
class TTest(Saved, format="t test"):
    """Combinations of the parameters, one per entry, each tested against a value of its own."""

    effect: Array
    sd: Array
    tvalue: Array
    df_denom: int

    @property
    def pvalue(self) -> Floats:
        """Two-sided."""
        return t_pvalue(self.tvalue, self.df_denom)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limits of each ``effect``, as two columns."""
        width = critical_values(alpha, self.df_denom) * self.sd
        return np.stack([self.effect - width, self.effect + width], axis=1)

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)}" for name in ("effect", "sd", "tvalue", "pvalue"))
        return f"TTest({', '.join(shown)}, df_denom={self.df_denom})"


@frozen
class Covariance:
    """For each target, scale × F middle F', where F is ``whitening.to_params``.

    Keeping the factors apart keeps the digits that forming the matrix would square away.
    """

    kind: str
    whitening: Whitening
    scale: Annotated[Floats, "k"]
    df: int  # of t and F tests
    middle: Annotated[Floats, "k p+1 p+1"] | None = None  # None for the identity
    n_clusters: tuple[int, ...] = ()
    clustered_by: tuple[str, ...] = ()
    clipped: bool = False  # two-way clustering gave negative eigenvalues, which were set to zero
    lags: int | None = None

    @classmethod
    def classical(cls, whitening: Whitening, ssr: Floats, df: int) -> "Covariance":
        return cls("nonrobust", whitening, ratio(ssr, df), df)

    @property
    def floor(self) -> Floats:
        """For each target, the least that ``middle`` must give a direction of length 1."""
        assert self.middle is not None
        largest = abs(self.middle.diagonal(axis1=1, axis2=2)).max(axis=1)
        return np.where(self.scale > 0, VANISHING * np.maximum(largest, 1), -np.inf)

    def inflation(self, loadings: Floats) -> Floats:
        """The robust variance of each row of ``loadings`` over ``scale`` × its squared length."""
        assert self.middle is not None
        length = arithmetic.row_lengths(loadings)[:, None]
        unit = loadings / np.where(length > 0, length, 1)
        return np.where(length > 0, np.einsum("tij,ij->it", unit @ self.middle, unit), 1)

    def deviations(self, loadings: Floats) -> Floats:
        """The standard errors, (n, n_targets), of n rows of ``loadings`` on (constant, z)."""
        classical = arithmetic.row_lengths(loadings)[:, None] * np.sqrt(self.scale)
        if self.middle is None:
            return classical
        inflation = self.inflation(loadings)
        return classical * np.sqrt(np.where(inflation > self.floor, abs(inflation), np.nan))

    def matrix(self) -> Floats:
        """(n_params, n_params, n_targets)"""
        factors = self.whitening.to_params * np.sqrt(self.scale)[:, None, None]
        left = factors if self.middle is None else factors @ self.middle
        return np.moveaxis(left @ factors.transpose(0, 2, 1), 0, -1)

    def wald(self, loadings: Floats, gaps: Floats) -> Floats:
        """Each target's F statistic, for restrictions that miss by ``gaps``, (n, n_targets)."""
        size = abs(loadings).max(axis=1, keepdims=True)
        basis, triangle = np.linalg.qr((loadings / size).T)
        whitened = linalg.solve_triangular(triangle, gaps / size, trans="T", check_finite=False)
        if self.middle is None:
            squares = np.sum(whitened**2, axis=0)
        else:
            values, vectors = np.linalg.eigh(basis.T @ self.middle @ basis)
            # With fewer clusters than restrictions the covariance is singular: there is no test.
            values[values <= np.maximum(1e-12 * values[:, -1], self.floor)[:, None]] = np.nan
            squares = np.sum(np.einsum("tij,it->tj", vectors, whitened) ** 2 / values, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return squares / self.scale / len(loadings)

    def of_predictions(self, z: Floats, leverage: Floats) -> Floats:
        """The standard errors, (n_targets, n_rows), of the predictions at whitened rows."""
        if self.middle is None:
            return np.sqrt(self.scale)[:, None] * np.sqrt(leverage)
        return self.deviations(np.vstack([np.full(len(leverage), self.whitening.constant), z]).T).T

    def critical_value(self, alpha: float) -> float:
        return float(critical_values(alpha, self.df))


def critical_values(alpha: float, df: Any) -> Any:
    """The quantiles of t for intervals of level ``1 - alpha``; NaN without degrees of freedom."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}")
    return -scipy.special.stdtrit(np.where(df > 0, df, np.nan), alpha / 2)


def t_pvalue(statistic: Floats, df: Any) -> Floats:
    return np.asarray(2 * scipy.special.stdtr(np.where(df > 0, df, np.nan), -abs(statistic)))


def f_pvalue(statistic: Floats, df_num: int, df_denom: int) -> Floats:
    if min(df_num, df_denom) < 1:
        return np.full_like(statistic, np.nan)
    return scipy.special.fdtrc(df_num, df_denom, np.maximum(statistic, 0))

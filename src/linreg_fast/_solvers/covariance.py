"""The covariance of the parameters, and the tests that rest on it."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads scipy.special on first use
from scipy import linalg

from linreg_fast._core.errors import DataError
from linreg_fast._core.model import Whitening, ratio
from linreg_fast._core.moments import symmetric
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes.robust import Scores


@dataclass(frozen=True)
class FTest:
    """The result of a test whose statistic has an F distribution."""

    statistic: PerTarget
    pvalue: PerTarget
    df_num: int
    df_denom: int


@dataclass(frozen=True, eq=False)
class Covariance:
    """For each target, scale × F middle F', where F is ``whitening.to_params``.

    Keeping the factors apart keeps the digits that forming the matrix would square away.
    """

    kind: str
    whitening: Whitening
    scale: Floats
    df: int  # of t and F tests
    middle: Floats | None = None  # (n_targets, n_features + 1, n_features + 1); else the identity
    n_clusters: tuple[int, ...] = ()

    def deviations(self, loadings: Floats) -> Floats:
        """The standard errors, (n, n_targets), of n rows of ``loadings`` on (constant, z)."""
        size = abs(loadings).max(axis=1, keepdims=True, initial=0)
        unit = loadings / np.where(size > 0, size, 1)
        if self.middle is None:
            squares = np.einsum("ij,ij->i", unit, unit)[:, None]
        else:
            squares = np.einsum("tij,ij->it", unit @ self.middle, unit)
        # Two-way clustering can give a negative variance.
        return size * np.sqrt(np.where(squares >= 0, squares, np.nan)) * np.sqrt(self.scale)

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
            values[values <= 1e-12 * values[:, -1:]] = np.nan
            squares = np.sum(np.einsum("tij,it->tj", vectors, whitened) ** 2 / values, axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            return squares / self.scale / len(loadings)

    def critical_value(self, alpha: float) -> float:
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}")
        return -float(scipy.special.stdtrit(self.df, alpha / 2)) if self.df > 0 else np.nan


def f_pvalue(statistic: Floats, df_num: int, df_denom: int) -> Floats:
    if min(df_num, df_denom) < 1:
        return np.full_like(statistic, np.nan)
    return scipy.special.fdtrc(df_num, df_denom, np.maximum(statistic, 0))


def robust(
    plain: Covariance, kind: str, sums: Scores, unit: Floats, n_obs: int, n_params: int
) -> Covariance:
    """The sandwich covariance, from second-pass sums that were divided by ``unit``."""
    whitening = plain.whitening
    scale = np.where(np.isnan(plain.scale), np.nan, unit)
    if sums.outer is not None:
        middle = np.array([symmetric(upper) for upper in sums.outer])
        inflation = ratio(n_obs, n_obs - n_params) if kind == "HC1" else 1
        return Covariance(kind, whitening, scale * inflation, plain.df, middle)
    counts = [scores.n_clusters for scores in sums.clusters]
    if min(counts) < 2:
        raise DataError("clustered errors need at least two clusters")
    sizes = counts
    if sums.clusters[0].homes is not None:  # absorbed effects follow pyfixest
        sizes = [min(counts)] * len(counts)
        if any(scores.nests_levels for scores in sums.clusters[:2]):
            n_params = int(whitening.kept.sum()) + 1
    # Two-way: the first clustering, plus the second, less their intersection.
    middle = np.sum(
        [
            sign * count / (count - 1) * scores.outer_sums(whitening, unit)
            for sign, count, scores in zip((1, 1, -1), sizes, sums.clusters, strict=False)
        ],
        axis=0,
    )
    scale = scale * ratio(n_obs - 1, n_obs - n_params)
    return Covariance(kind, whitening, scale, min(counts) - 1, middle, tuple(counts[:2]))

"""The covariance of the parameters, and the tests that rest on it."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import scipy  # loads scipy.special on first use
from scipy import linalg
from scipy.linalg import lapack

from linreg_fast._core.frozen import frozen
from linreg_fast._core.types import Array, Floats, PerTarget
from linreg_fast._native import arithmetic
from linreg_fast._solvers import few_clusters
from linreg_fast._solvers.few_clusters import Way
from linreg_fast._storage.archive import Payload
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.model import Whitening, ratio

# A robust variance that is this share of the classical one, or of the largest robust one, is the
# rounding of a zero: the residuals are blind to that direction, as when a cluster has a parameter
# to itself. Then there is no standard error.
VANISHING = 1e-14

# Of a test: one whole number or, where few clusters carry something, one for each statistic.
Degrees = Array | int | float


class _Test(Saved):
    """Only a test whose degrees of freedom are corrected needs the second format."""

    _latest_version = 2
    df_denom: Degrees

    def _contents(self) -> Payload:
        return {**super()._contents(), "version": 1 if isinstance(self.df_denom, int) else 2}


@dataclass(frozen=True)
class FTest(_Test, format="F test"):
    """The result of a test whose statistic has an F distribution.

    Examples
    --------
    >>> test = lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).wald_test("x0 = 0")
    >>> round(test.statistic, 6), test.df_num, test.df_denom
    (2.0, 1, 2)
    """

    statistic: PerTarget
    pvalue: PerTarget
    df_num: Degrees
    df_denom: Degrees


@dataclass(frozen=True, eq=False)
class TTest(_Test, format="t test"):
    """Combinations of the parameters, one per entry, each tested against a value of its own.

    Examples
    --------
    >>> test = lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).t_test("Intercept = 0, x0 = 0")
    >>> test.effect.round(6).tolist(), test.sd.round(2).tolist()
    ([1.0, 2.0], [1.0, 1.41])
    """

    effect: Array
    sd: Array
    tvalue: Array
    df_denom: Degrees

    @property
    def pvalue(self) -> Floats:
        """Two-sided."""
        return t_pvalue(self.tvalue, self.df_denom)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """The lower and upper confidence limits of each ``effect``, as two columns.

        >>> lf.ols([0, 0, 1, 1], [0, 2, 2, 4]).t_test("Intercept + x0").conf_int().round(1).tolist()
        [[-1.3, 7.3]]
        """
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
    ways: tuple[Way, ...] = ()  # of clustering, if errors that few clusters carry are corrected
    # Directions in (constant, z) that a single cluster determines. They are scaled so that a
    # combination v has no standard error if |owned @ v| > |v|.
    owned: Annotated[Floats, "owned p+1"] | None = None

    @classmethod
    def classical(cls, whitening: Whitening, ssr: Floats, df: int) -> "Covariance":
        return cls("nonrobust", whitening, ratio(ssr, df), df)

    @property
    def floor(self) -> Floats:
        """For each target, the least that ``middle`` must give a direction of length 1."""
        assert self.middle is not None
        largest = abs(self.middle.diagonal(axis1=1, axis2=2)).max(axis=1)
        return np.where(self.scale > 0, VANISHING * np.maximum(largest, 1), -np.inf)

    def is_owned(self, loadings: Floats) -> Array:
        """Whether one cluster alone carries a part of each set of q ``loadings``, (n, q, p + 1)."""
        if self.owned is None:
            return np.zeros(len(loadings), bool)
        along = (loadings.reshape(-1, loadings.shape[2]) @ self.owned.T) ** 2
        along = along.reshape(len(loadings), -1).sum(axis=1)
        return along > np.einsum("iqm,iqm->i", loadings, loadings) / loadings.shape[1]

    def _variances(self, loadings: Floats) -> tuple[Floats, Floats | None]:
        """Over ``scale``, for n sets of q orthonormal ``loadings``: (n, n_targets, q, q).

        If any is corrected, also their degrees of freedom, which are infinite for the others.
        """
        assert self.middle is not None
        found, degrees = few_clusters.variances(self.middle, loadings), None
        owned, n_heavy = self.is_owned(loadings), sum(len(way.shares) for way in self.ways)
        # With clusters that are all alike, only joint tests and two ways can need a correction.
        uneven = n_heavy or any(way.spared is not None for way in self.ways)
        if uneven or len(self.ways) > (loadings.shape[1] == 1):
            degrees = np.full(found.shape[:2], np.inf)
            judged = np.flatnonzero(~owned & loadings.any(axis=(1, 2)))
            step = few_clusters.SCRATCH_VALUES // (8 * len(self.scale) * (n_heavy + 1)) + 1
            for some in (judged[i : i + step] for i in range(0, len(judged), step)):
                found[some], degrees[some] = few_clusters.sound_variances(
                    self.ways, loadings[some], found[some], self.df
                )
        found[owned] = 0
        return found, None if degrees is None or np.isinf(degrees).all() else degrees

    def errors(self, loadings: Floats) -> tuple[Floats, Degrees]:
        """The standard errors, (n, n_targets), of n rows of ``loadings`` on (constant, z), and
        their degrees of freedom.
        """
        length = arithmetic.row_lengths(loadings)[:, None]
        classical = length * np.sqrt(self.scale)
        if self.middle is None:
            return classical, self.df
        found, degrees = self._variances((loadings / np.where(length > 0, length, 1))[:, None])
        inflation = np.where(length > 0, found[:, :, 0, 0], 1)
        errors = classical * np.sqrt(np.where(inflation > self.floor, abs(inflation), np.nan))
        if degrees is None:
            return errors, self.df
        # Callers recognise a corrected error by degrees of freedom under the textbook's.
        return errors, np.where(np.isinf(degrees), self.df, np.minimum(degrees, self.df - 1e-9))

    def half_widths(self, loadings: Floats, alpha: float) -> Floats:
        errors, df = self.errors(loadings)
        return errors * critical_values(alpha, df)

    def matrix(self, loadings: Floats | None = None) -> Floats:
        """(n_params, n_params, n_targets). Corrected errors keep the textbook's correlations."""
        middle, to_params = self.middle, self.whitening.to_params if loadings is None else loadings
        if middle is not None and len(self.ways) == 2:
            middle = middle - few_clusters.negative_part(middle, VANISHING)
        factors = to_params * np.sqrt(self.scale)[:, None, None]
        left = factors if middle is None else factors @ middle
        matrix = np.moveaxis(left @ factors.transpose(0, 2, 1), 0, -1)
        if self.ways:
            change = ratio(self.errors(to_params)[0], np.sqrt(abs(matrix.diagonal().T)))
            matrix *= np.nan_to_num(change[:, None] * change)
        return matrix

    def wald(self, loadings: Floats, gaps: Floats) -> tuple[Floats, Degrees]:
        """Each target's F statistic, for restrictions that miss by ``gaps``, (n, n_targets), and
        the degrees of freedom of its denominator.
        """
        q, size = len(loadings), abs(loadings).max(axis=1, keepdims=True)
        if len(self.n_clusters) == 1 and q > self.n_clusters[0]:  # their variance is singular
            return np.full(len(self.scale), np.nan), self.df
        triangle = _triangle((loadings / size).T)
        whitened = linalg.solve_triangular(triangle, gaps / size, trans="T", check_finite=False)
        df: Degrees = self.df
        if self.middle is None:
            squares = np.sum(whitened**2, axis=0)
        else:
            basis = linalg.solve_triangular(triangle, loadings / size, "T", check_finite=False)
            (found,), degrees = self._variances(basis[None])
            squares = np.array([*map(_whitened_squares, found, whitened.T, self.floor)])
            if degrees is not None:  # Hotelling's T² as an F
                own = np.minimum(degrees[0], self.df)
                df = np.where(np.isinf(degrees[0]), own, own - q + 1)
                squares *= np.where(df > 0.5, df / own, np.nan)
        with np.errstate(divide="ignore", invalid="ignore"):
            return squares / self.scale / q, df

    def of_predictions(self, z: Floats, leverage: Floats) -> tuple[Floats, Degrees]:
        """:meth:`errors` for the predictions at whitened rows."""
        if self.middle is None:
            return np.sqrt(leverage)[:, None] * np.sqrt(self.scale), self.df
        return self.errors(np.vstack([np.full(len(leverage), self.whitening.constant), z]).T)


def _triangle(matrix: Floats) -> Floats:
    """R of the QR decomposition. This variant of LAPACK's is several times as quick."""
    return np.triu(lapack.dgeqrt(min(*matrix.shape, 96), matrix)[0][: matrix.shape[1]])


def _whitened_squares(variance: Floats, gaps: Floats, floor: float) -> float:
    """NaN if the variance is singular, as with fewer clusters than restrictions."""
    least = max(1e-12 * variance.diagonal().max(), floor)
    if lapack.dpotrf(variance - least * np.eye(len(gaps)))[1]:
        return np.nan
    return float(gaps @ lapack.dposv(variance, gaps)[1])


def critical_values(alpha: float, df: Any) -> Any:
    """The quantiles of t for intervals of level ``1 - alpha``; NaN without degrees of freedom."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, not {alpha!r}")
    return -scipy.special.stdtrit(np.where(df > 0, df, np.nan), alpha / 2)


def t_pvalue(statistic: Floats, df: Any) -> Floats:
    return np.asarray(2 * scipy.special.stdtr(np.where(df > 0, df, np.nan), -abs(statistic)))


def f_pvalue(statistic: Floats, df_num: int, df_denom: Degrees) -> Floats:
    df_denom = np.where(np.minimum(df_num, df_denom) > 0, df_denom, np.nan)
    return np.asarray(scipy.special.fdtrc(df_num, df_denom, np.maximum(statistic, 0)), float)

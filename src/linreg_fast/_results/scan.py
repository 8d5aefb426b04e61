"""The result of a scan."""

import functools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.errors import listing
from linreg_fast._core.libraries import require
from linreg_fast._core.types import Array, Floats
from linreg_fast._results.export import polars_frame
from linreg_fast._solvers.covariance import t_pvalue
from linreg_fast._storage.payloads import CHECKS, Sizes, check
from linreg_fast._storage.saved import Saved
from linreg_fast._sums.schema import Schema, numbered

COLUMNS = "coef", "bse", "tvalues", "pvalues", "nobs"


@dataclass(frozen=True, eq=False, repr=False)
class ScanFits(Saved, format="scan fits"):
    """The result of :func:`scan`: read-only arrays with a row for each candidate.

    With several targets they gain the axes of a row of y, last.

    Examples
    --------
    >>> fits = lf.scan([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8])
    >>> fits.names[fits.pvalues.argmin()]
    'x1'
    """

    _schema: Schema  # its features are the covariates
    _names: tuple[str, ...]  # none for an array's columns, which may be millions
    _coef: Annotated[Floats, "n k"]
    _bse: Annotated[Floats, "n k"]
    _nobs: Annotated[Floats, "n k"]
    _df_resid: Annotated[Floats, "n k"]

    def _shaped(self, values: Array) -> Array:
        view = values.view() if self._schema.several_targets else values[:, 0]
        view.flags.writeable = False
        return np.asarray(self._schema.with_axes(view))

    def __len__(self) -> int:
        return len(self._coef)

    @property
    def names(self) -> list[str]:
        """The names of the candidates."""
        return list(self._names or numbered("x", len(self)))

    @property
    def coef(self) -> Floats:
        """Each candidate's slope. It is NaN if the candidate is constant or aliased."""
        return self._shaped(self._coef)

    @property
    def bse(self) -> Floats:
        """Their classical standard errors."""
        return self._shaped(self._bse)

    @functools.cached_property
    def nobs(self) -> Array:
        """The number of rows in each regression; with frequency weights, their sum."""
        return self._shaped(self._nobs.astype(np.int64))

    @functools.cached_property
    def tvalues(self) -> Floats:
        """``coef / bse``."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._shaped(self._coef / self._bse)

    @functools.cached_property
    def pvalues(self) -> Floats:
        """Two-sided, from the t distribution, and not corrected for the number of tests."""
        return self._shaped(t_pvalue(self.tvalues.reshape(self._coef.shape), self._df_resid))

    def _table(self) -> dict[str, Array]:
        names, targets = np.array(self.names, object), np.array(self._schema.targets, object)
        labels = {"candidate": np.repeat(names, len(targets))}
        if self._schema.several_targets:
            labels["target"] = np.tile(targets, len(names))
        return labels | {name: getattr(self, name).ravel() for name in COLUMNS}

    def to_frame(self) -> Any:
        """A pandas frame of those arrays, indexed by candidate, and by target if y was 2-D.

        >>> fits = lf.scan([[0, 0], [1, 0], [0, 1], [1, 1]], [1, 3, 6, 8])
        >>> fits.to_frame()["coef"].round(6).to_dict()
        {'x0': 2.0, 'x1': 5.0}
        """
        frame = require("pandas", "formula").DataFrame(self._table())
        return frame.set_index(list(frame.columns[: -len(COLUMNS)]))

    def to_polars(self) -> Any:
        """The same in Polars, with columns in place of the index.

        >>> lf.scan([0, 0, 1, 1], [0, 2, 2, 4]).to_polars().columns
        ['candidate', 'coef', 'bse', 'tvalues', 'pvalues', 'nobs']
        """
        return polars_frame(list(self._table().items()))

    def __repr__(self) -> str:
        targets, covariates = self._schema.targets, self._schema.features
        beside = f", beside {listing(covariates, 3)}" * bool(covariates)
        return f"Scan of {len(self):,} candidate(s) for {listing(targets, 3)}{beside}"


def _check(fits: ScanFits, sizes: Sizes) -> None:
    check(len(fits._names) in (0, len(fits)), "its names are of other candidates")
    check(np.prod(fits._schema.shape or sizes["k"]) == sizes["k"], "its y is impossible")
    check(((fits._nobs >= 0) & (fits._nobs < 2**63)).all(), "its counts are impossible")


CHECKS[ScanFits] = _check

"""A ridge, lasso or elastic-net fit."""

import numbers
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._results.fit import Fit
from linreg_fast._results.reports import PenalisedReport
from linreg_fast._solvers import cv, penalised
from linreg_fast._solvers.penalised import Penalty

# The alphas that cross-validation tried, their slopes, and their held-out errors.
Paths = tuple[Annotated[Floats, "a k"], Annotated[Floats, "a p k"], Annotated[Floats, "a folds k"]]


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(Fit, format="penalised fit"):
    """The result of :func:`ridge`, :func:`lasso` or :func:`elastic_net`."""

    _penalty: Penalty
    _alpha: Annotated[Floats, "k"]
    _paths: Paths | None = None
    _range_searched: bool = False  # the search chose its own range, so no smaller alpha is better
    _fold_shares: Annotated[Floats, "folds"] | None = None  # None up to version 0.2: all equal
    _report = PenalisedReport

    @property
    def alpha(self) -> PerTarget:
        """The strength of the penalty; after cross-validation, the one chosen."""
        return self._schema.per_target(self._alpha)

    @property
    def l1_ratio(self) -> float | None:
        """The L1 part's share of the penalty; None for ridge."""
        return self._penalty.l1_ratio

    @property
    def alphas(self) -> Floats | None:
        """The falling alphas that cross-validation tried; None without it."""
        return self._schema.per_target(self._paths[0]) if self._paths else None

    @property
    def coef_path(self) -> Floats | None:
        """The slopes at ``alphas``, (n_alphas, n_features), fitted on all rows."""
        return self._schema.per_target(self._paths[1]) if self._paths else None

    @property
    def mse_path(self) -> Floats | None:
        """The held-out mean squared errors at ``alphas``, (n_alphas, n_folds)."""
        return self._schema.per_target(self._paths[2]) if self._paths else None

    @property
    def fold_weights(self) -> Floats | None:
        """What each fold counts for in the choice of ``alpha``: its share of the rows' weight."""
        if not self._paths:
            return None
        n_folds, shares = self._paths[2].shape[1], self._fold_shares
        return np.full(n_folds, 1 / n_folds) if shares is None else shares.copy()

    def _held_out(self, target: int) -> Floats:
        """The mean squared error over all held-out rows, at each of ``alphas``."""
        assert self._paths
        return cv.pooled(self._paths[2][..., target], np.asarray(self.fold_weights))

    def path(self, alphas: Any = 100) -> tuple[Floats, Floats]:
        """``(alphas, coef_path)`` for a count or an array of alphas. No row is read again.

        After cross-validation over a count of alphas, a count covers the same range.
        """
        grids, slopes = [], []
        for t in range(len(self._alpha)):
            grids.append(self._grid(t, alphas))
            slopes.append(penalised.path(self._moments.of_target(t), self._penalty, grids[t]))
        per_target = self._schema.per_target
        return per_target(np.stack(grids, axis=-1)), per_target(np.stack(slopes, axis=-1))

    def _grid(self, target: int, alphas: Any) -> Floats:
        grid = penalised.grids(self._moments.of_target(target), self._penalty, alphas)[0]
        if self._paths and self._range_searched and isinstance(alphas, numbers.Integral):
            return np.geomspace(grid[0], self._paths[0][-1, target], len(grid))
        return grid

    @property
    def _title(self) -> str:
        alphas = ", ".join(f"{alpha:.6g}" for alpha in self._alpha[:5])
        alphas += ", …" * (len(self._alpha) > 5)
        return f"{self._penalty.name.capitalize()} fit (alpha {alphas})"

"""A ridge, lasso or elastic-net fit."""

import dataclasses
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.moments import Moments
from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._passes.folds import Folds
from linreg_fast._results.fit import Fit
from linreg_fast._solvers import cv, penalised
from linreg_fast._solvers.penalised import Penalty


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(Fit):
    """The result of :func:`ridge`, :func:`lasso` or :func:`elastic_net`."""

    _penalty: Penalty
    _alpha: Floats
    _paths: tuple[Floats, Floats, Floats] | None = None  # each with a last axis for the targets
    _range_searched: bool = False  # no alpha under those tried would do better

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
        grid = penalised.grid(self._moments.of_target(target), self._penalty, alphas)
        if self._paths and self._range_searched and isinstance(alphas, numbers.Integral):
            return np.geomspace(grid[0], self._paths[0][-1, target], len(grid))
        return grid

    @property
    def _title(self) -> str:
        alphas = ", ".join(f"{alpha:.6g}" for alpha in self._alpha[:5])
        alphas += ", …" * (len(self._alpha) > 5)
        return f"{self._penalty.name.capitalize()} fit (alpha {alphas})"


def fit_penalised(moments: Moments, penalty: Penalty, alpha: Any) -> PenalisedFit:
    moments, penalty = _settled(moments, penalty)
    alphas, n_targets = penalised.as_alphas(alpha, "alpha"), len(moments.schema.targets)
    if len(alphas) not in (1, n_targets):
        raise ValueError(f"alpha must be one number, or one for each of the {n_targets} target(s)")
    alphas = np.resize(alphas, n_targets)
    return PenalisedFit(moments, penalised.solve(moments, penalty, alphas)[0], penalty, alphas)


def fit_cross_validated(by_label: Folds, penalty: Penalty, alphas: Any) -> PenalisedFit:
    """Give each target the alpha with the least mean of the folds' errors."""
    moments, penalty = _settled(cv.total(by_label.values()), penalty)
    moments.check_solvable()
    folds = [fold for fold in by_label.values() if fold.n_obs]
    if len(folds) < 2:
        raise DataError("cross-validation needs rows in at least two folds")
    if layout := moments.schema.layout:
        folds = [fold.laid_out(layout) for fold in folds]
    searches = [
        cv.search([fold.of_target(t) for fold in folds], moments.of_target(t), penalty, alphas)
        for t in range(len(moments.schema.targets))
    ]
    grids, slopes, errors = (np.stack(part, axis=-1) for part in zip(*searches, strict=True))
    fit = fit_penalised(moments, penalty, [search.best for search in searches])
    searched = isinstance(alphas, numbers.Integral)
    return dataclasses.replace(fit, _paths=(grids, slopes, errors), _range_searched=searched)


def _settled(moments: Moments, penalty: Penalty) -> tuple[Moments, Penalty]:
    moments, fit_intercept = moments.for_fit(penalty.fit_intercept, every_level=True)
    return moments, dataclasses.replace(penalty, fit_intercept=fit_intercept)

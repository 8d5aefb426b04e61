"""A ridge, lasso or elastic-net fit."""

import dataclasses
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
        """``(alphas, coef_path)`` for a count or an array of alphas. No row is read again."""
        grids, slopes = _paths(self._moments, self._penalty, alphas)
        return self._schema.per_target(grids), self._schema.per_target(slopes)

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
    labels = [label for label, fold in by_label.items() if fold.n_obs]
    if len(labels) < 2:
        raise DataError("cross-validation needs rows in at least two folds")
    labels.sort(key=lambda label: [(isinstance(part, str), part) for part in label])
    layout, folds = moments.schema.layout, [by_label[label] for label in labels]
    if layout:
        folds = [fold.laid_out(layout) for fold in folds]
    grids, slopes = _paths(moments, penalty, alphas)
    errors = [
        cv.held_out_errors(cv.leave_each_out([fold.of_target(t) for fold in folds]), penalty, grid)
        for t, grid in enumerate(grids.T)
    ]
    best = [grid[np.argmin(mse.mean(axis=1))] for grid, mse in zip(grids.T, errors, strict=True)]
    fit = fit_penalised(moments, penalty, best)
    return dataclasses.replace(fit, _paths=(grids, slopes, np.stack(errors, axis=-1)))


def _settled(moments: Moments, penalty: Penalty) -> tuple[Moments, Penalty]:
    moments, fit_intercept = moments.for_fit(penalty.fit_intercept, every_level=True)
    return moments, dataclasses.replace(penalty, fit_intercept=fit_intercept)


def _paths(moments: Moments, penalty: Penalty, alphas: Any) -> tuple[Floats, Floats]:
    targets = [moments.of_target(t) for t in range(len(moments.schema.targets))]
    grids = [penalised.grid(target, penalty, alphas) for target in targets]
    slopes = [
        penalised.path(*pair) for pair in zip(targets, [penalty] * len(grids), grids, strict=True)
    ]
    return np.stack(grids, axis=-1), np.stack(slopes, axis=-1)

"""A ridge, lasso or elastic-net fit."""

import numbers
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from linreg_fast._core.types import Floats, PerTarget
from linreg_fast._results.fit import Fit
from linreg_fast._results.reports import PenalisedReport
from linreg_fast._solvers import cv, penalised
from linreg_fast._solvers.many_features.dual import Nodes
from linreg_fast._solvers.many_features.working_set import WorkingSet
from linreg_fast._solvers.penalised import Penalty
from linreg_fast._storage import payloads
from linreg_fast._sums.margins import Margins
from linreg_fast._sums.moments import Moments

# The alphas that cross-validation tried, their slopes, and their held-out errors.
Paths = tuple[Annotated[Floats, "a k"], Annotated[Floats, "a p k"], Annotated[Floats, "a folds k"]]


@dataclass(frozen=True, eq=False, repr=False)
class PenalisedFit(Fit, format="penalised fit"):
    """The result of :func:`ridge`, :func:`lasso` or :func:`elastic_net`.

    Examples
    --------
    >>> fit = lf.ridge(np.arange(20), 2 * np.arange(20), alpha="cv", alphas=[100, 1])
    >>> fit.alpha, fit.mse_path.shape  # without noise, the weaker penalty wins
    (1.0, (2, 5))
    """

    _penalty: Penalty
    _alpha: Annotated[Floats, "k"]
    _paths: Paths | None = None
    _range_searched: bool = False  # the search chose its own range, so no smaller alpha is better
    _fold_shares: Annotated[Floats, "folds"] | None = None  # None up to version 0.2: all equal
    _least_alpha: float = 0.0  # below it, the sums are not accurate enough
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

        After cross-validation over a count of alphas, a count covers the same range. A fit of over
        256 features may have its path only down to its own alpha.

        >>> alphas, coef_path = lf.lasso([-1, 1], [-2, 2]).path([3, 1.5, 0.5])
        >>> coef_path.round(6).tolist()
        [[0.0], [0.5], [1.5]]
        """
        grids, slopes = self._paths_of(list(range(len(self._alpha))), alphas)
        per_target = self._schema.per_target
        return per_target(grids.T), per_target(np.moveaxis(slopes, 0, -1))

    def _paths_of(self, targets: list[int], alphas: Any) -> tuple[Floats, Floats]:
        """With the targets first."""
        grids = np.array([self._grid(target, alphas) for target in targets])
        for grid, least in zip(grids, map(self._path_end, targets), strict=True):
            if grid.min() < least:
                raise _no_path(f"only down to its own alpha, {least:.6g}")
        return grids, self._along(targets, grids)

    def _along(self, targets: list[int], grids: Floats) -> Floats:
        moments = self._moments.select(range(self._moments.n_features), targets)
        return penalised.paths(moments, self._penalty, grids, refined=True)

    def _path_end(self, target: int) -> float:
        return self._least_alpha

    def _grid(self, target: int, alphas: Any) -> Floats:
        grid = penalised.grids_for(self._pulls(target), self._moments, self._penalty, alphas)[0]
        if not isinstance(alphas, numbers.Integral):
            return grid
        end = self._path_end(target)
        if self._paths and self._range_searched:
            end = end or self._paths[0][-1, target]
        return np.maximum(np.geomspace(grid[0], end, len(grid)), end) if end else grid

    def _pulls(self, target: int) -> Floats:
        """X'y, as a row."""
        return self._moments.of_target(target).sums.gram(self._penalty.fit_intercept)[None, :-1, -1]

    @property
    def _title(self) -> str:
        alphas = ", ".join(f"{alpha:.6g}" for alpha in self._alpha[:5])
        alphas += ", …" * (len(self._alpha) > 5)
        return f"{self._penalty.name.capitalize()} fit (alpha {alphas})"


@dataclass(frozen=True, eq=False, repr=False)
class WideFit(PenalisedFit, format="wide penalised fit"):
    """One that never formed all p² sums. For each target it keeps what gives the path above."""

    _moments: Margins
    _sets: tuple[WorkingSet, ...] = ()
    _nodes: tuple[Nodes, ...] = ()

    def _along(self, targets: list[int], grids: Floats) -> Floats:
        if not (kept := self._sets or self._nodes):
            raise _no_path("at no other alpha")
        p, each = self._moments.n_features, zip(targets, grids, strict=True)
        return np.array([kept[target].path(self._penalty, grid, p) for target, grid in each])

    def _path_end(self, target: int) -> float:
        return float(self._alpha[target])

    def _pulls(self, target: int) -> Floats:
        pulls = np.zeros((1, self._moments.n_features))
        if self._sets:
            kept = self._sets[target]
            pulls[0, kept.columns] = kept.moments.sums.gram(self._penalty.fit_intercept)[:-1, -1]
        return pulls


def _no_path(reach: str) -> ValueError:
    return ValueError(
        f"this fit of many features has its path {reach}; fit again with the least alpha that you "
        'need, or with alpha="cv" and alphas= for coef_path, or take the path of a fit from '
        "lf.accumulate(X, y)"
    )


def _read_working_set(tree: Any, sizes: payloads.Sizes) -> WorkingSet:
    """Its sums have their own number of features, and one target."""
    own = {"k": 1}
    moments = payloads.read(tree["moments"], Moments, own)
    columns = payloads.shaped(tree["columns"], own, "p", np.int64)
    payloads.check(0 <= columns.min() <= columns.max() < sizes["p"], "a column is impossible")
    moments.check_solvable()
    return WorkingSet(columns, moments)


def _check_wide(fit: WideFit, _: payloads.Sizes) -> None:
    kept, other = (fit._nodes, fit._sets) if fit._penalty.is_smooth else (fit._sets, fit._nodes)
    payloads.check(len(kept) in (0, len(fit._alpha)) and not other, "its paths are impossible")
    for nodes in fit._nodes:
        sound = np.isfinite(nodes.alphas).all() and np.isfinite(nodes.slopes).all()
        payloads.check(sound and nodes.alphas.min() > 0, "its paths are impossible")


payloads.READERS[WorkingSet], payloads.CHECKS[WideFit] = _read_working_set, _check_wide

"""The fit of a formula with ``sunab()``, whose parameters are averages of its model's."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from linreg_fast._core.types import Array, Floats
from linreg_fast._formula.cohorts import since_start
from linreg_fast._results.absorbed import AbsorbedFit
from linreg_fast._results.ols import OLSFit
from linreg_fast._solvers.covariance import FTest, TTest
from linreg_fast._sums.model import ratio
from linreg_fast._sums.schema import Schema, check_unique


def cells_in(schema: Schema) -> dict[str, tuple[str, int]]:
    """For each column of ``sunab()``, the name of its period and that period, in their order."""
    layout, found = schema.layout, {}
    if not (layout and (factor := next((f for f in layout.formula.factors if f.start), None))):
        return {}
    cells = since_start(factor, layout.categories[factor.name])
    for cell in sorted(cells, key=cells.__getitem__):
        found[f"{factor.label}::{cell}"] = f"{factor.label}::{cells[cell]}", cells[cell]
    check_unique([*schema.features, *dict(found.values())])  # i(period) has such names too
    present = set(schema.features)  # statistics may be fitted on only some
    return {name: period for name, period in found.items() if name in present}


@dataclass(frozen=True, eq=False, repr=False)
class CohortFit(OLSFit, format="cohort fit"):
    """The result of :func:`ols` with ``sunab()``, which is Sun and Abraham's estimator.

    The model has a coefficient for each cohort in each period, and predicts with those. ``params``
    has their mean for each period since the start, weighted by each cohort's rows in it.

    Examples
    --------
    >>> data = {"start": [2, 2, 2, 9, 9, 9], "t": [1, 2, 3] * 2, "y": [1, 3, 5, 1, 1, 1]}
    >>> fit = lf.ols("y ~ sunab(start, t)", data=data)
    >>> fit.names, fit.params.round(6).tolist()
    (['Intercept', 't::0', 't::1'], [1.0, 2.0, 4.0])
    """

    _of_cells: ClassVar[type[OLSFit]] = OLSFit

    @functools.cached_property
    def _cells(self) -> OLSFit:
        return self._of_cells(**{f.name: getattr(self, f.name) for f in dataclasses.fields(self)})

    @functools.cached_property
    def _periods(self) -> dict[str, int]:
        return dict(cells_in(self._schema).values())

    @functools.cached_property
    def _parts(self) -> tuple[list[str], Floats]:
        """``names``, and for each the weight that every parameter of the model has in it."""
        cells, own = cells_in(self._schema), self._cells.names
        into = [cells[name][0] if name in cells else name for name in own]
        groups = (self._periods if name in cells else [name] for name in own)
        names = list(dict.fromkeys(name for group in groups for name in group))
        totals = dict(zip(self._schema.features, self._raw_moments.sums.totals, strict=False))
        weights = [totals[name] if name in cells else 1 for name in own]
        return names, np.equal.outer(np.array(names, object), np.array(into, object)) * weights

    @functools.cached_property
    def _averaging(self) -> Floats:
        weights = self._parts[1]
        return np.nan_to_num(ratio(weights, weights.sum(axis=1, keepdims=True)))

    @property
    def names(self) -> list[str]:
        """The name of each of ``params``. Those of periods are like ``year::-2``."""
        return list(self._parts[0])

    @functools.cached_property
    def _is_unknown(self) -> Array:
        """A cell that is aliased has become the reference of those that it depends on."""
        cells, lost = cells_in(self._schema), self._cells._is_unknown.copy()
        if aliasing := self._aliasing:
            for k, j in enumerate(aliasing.columns):
                if self._schema.features[j] in cells:
                    lost[np.add([j, *aliasing.causes(k)], self._solution.fit_intercept)] = True
        return (self._averaging @ lost > 0) | ~self._averaging.any(axis=1)

    @property
    def _kept(self) -> Array:
        return self._averaging @ ~self._cells._kept == 0

    @property
    def _params(self) -> Floats:
        return np.where(self._is_unknown[:, None], np.nan, self._combined(self._averaging))

    @property
    def _loadings(self) -> Floats:
        return self._averaging @ self._whitening.to_params

    def _per_slope(self, values: Floats) -> Floats:
        first = int(self._solution.fit_intercept)
        by_name = dict(zip(self._schema.features, values, strict=True))
        return np.array([by_name.get(name, np.nan) for name in self.names[first:]])

    def _names_of(self, term: str) -> list[str]:
        names = super()._names_of(term)
        return names if cells_in(self._schema).keys().isdisjoint(names) else list(self._periods)

    def _restrictions(self, hypothesis: Any) -> tuple[Floats, Floats]:
        matrix, values = super()._restrictions(hypothesis)
        return matrix @ self._averaging, values

    def compare(self, smaller: OLSFit) -> FTest:
        """Test the model, with all its cohorts' coefficients, against one nested in it.

        >>> data = {"start": [2, 2, 2, 9, 9, 9], "t": [1, 2, 3] * 2, "y": [1, 3, 5, 0, 1, 2]}
        >>> lf.ols("y ~ t + sunab(start, t)", data=data).compare(lf.ols("y ~ t", data=data)).df_num
        2
        """
        return self._cells.compare(getattr(smaller, "_cells", smaller))

    def att(self) -> TTest:
        """The average effect on the treated: the mean of the periods from 0 on, by their weight.

        >>> data = {"start": [2, 2, 2, 9, 9, 9], "t": [1, 2, 3] * 2, "y": [1, 3, 5, 1, 1, 1]}
        >>> lf.ols("y ~ sunab(start, t)", data=data).att().effect.round(6).tolist()
        [3.0]
        """
        after = self._parts[1].sum(axis=1) * [self._periods.get(n, -1) >= 0 for n in self.names]
        return self.t_test(after / (after.sum() or 1))


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedCohortFit(CohortFit, AbsorbedFit, format="absorbed cohort fit"):
    """The result of :func:`ols` with ``sunab()`` and absorbed effects.

    Examples
    --------
    >>> data = {"start": [2, 2, 2, 9, 9, 9], "t": [1, 2, 3] * 2, "y": [1, 4, 7, 1, 2, 3]}
    >>> lf.ols("y ~ sunab(start, t) | start + t", data=data).params.round(6).tolist()
    [2.0, 4.0]
    """

    _of_cells = AbsorbedFit

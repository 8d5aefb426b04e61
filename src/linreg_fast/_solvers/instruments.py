"""Two-stage least squares, from the sums of the features, instruments and endogenous columns.

The first stage regresses each endogenous column on the others. Its fitted values take that
column's place in the sums, and least squares on those gives the slopes. The residuals, and so the
errors, are those of the real columns.
"""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import AliasedWarning, DataError, listing, warn
from linreg_fast._core.types import Array, Floats
from linreg_fast._passes.effects import Absorbed
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.effects.absorbed import fitted_within
from linreg_fast._solvers.effects.references import factor_within
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.model import Linear, Whitening
from linreg_fast._sums.moments import Moments

# An endogenous column is not identified if the instruments move less than this share of it.
LEAST_MOVED = 1e-9


@dataclass(frozen=True, eq=False)
class Columns:
    """Sums in the model's own columns, with any effects taken out."""

    moments: Moments
    fit_intercept: bool
    absorbed: Absorbed | None = None

    def select(self, features: Sequence[int], as_targets: Sequence[int] | None = None) -> "Columns":
        """Some of the features, with the same targets or with other features in their place."""

        def chosen(moments: Moments) -> Moments:
            return (
                moments.select(features)
                if as_targets is None
                else moments.regressing(as_targets, features)
            )

        if not (absorbed := self.absorbed):
            return Columns(chosen(self.moments), self.fit_intercept)
        own = range(self.moments.n_features, absorbed.means.shape[2])
        means = absorbed.means[:, :, [*features, *(own if as_targets is None else as_targets)]]
        absorbed = dataclasses.replace(
            absorbed, means=np.ascontiguousarray(means), overall=chosen(absorbed.overall)
        )
        return Columns(chosen(self.moments), False, absorbed)

    def fitted(self) -> Fitted:
        if self.absorbed:
            return fitted_within(self.moments, self.absorbed)
        return ols.fitted(self.moments, self.fit_intercept)


@dataclass(frozen=True, eq=False)
class TwoStages:
    """``whole`` has the features, then the instruments, then the endogenous columns."""

    whole: Columns
    instruments: range
    own: list[int]  # the positions of the model's features, which are all but the instruments
    plain: Fitted  # least squares without instruments
    first: Fitted
    second: Fitted

    @classmethod
    def of(cls, whole: Columns, instruments: range) -> "TwoStages":
        moments, p = whole.moments, whole.moments.n_features
        endogenous = range(instruments.stop, p)
        own = [*range(instruments.start), *endogenous]
        model, stage = whole.select(own), whole.select(range(instruments.stop), endogenous)
        plain, first = model.fitted(), stage.fitted()
        _check_enough(plain, first, instruments)

        sums, found = moments.sums.copy(), first.solution.model
        for k, column in enumerate(endogenous):
            sums.combine_into(column, found.coef[:, k], found.intercept[:, k])
        projected = dataclasses.replace(moments, sums=sums).select(own)
        if model.absorbed:
            coef, whitening = factor_within(projected, model.absorbed.overall)
        else:
            coef, whitening, _ = ols.factor(projected, whole.fit_intercept)
        _check_identified(plain, whitening)

        columns = plain.classical.whitening
        whitening = dataclasses.replace(
            whitening, null=columns.null, level_weights=columns.level_weights
        )
        solution = ols.assess(model.moments, coef, whole.fit_intercept, plain.solution.centred)
        classical = Covariance.classical(whitening, solution.ssr, plain.classical.df)
        second = dataclasses.replace(plain, solution=solution, classical=classical)
        return cls(whole, instruments, own, plain, first, second)

    def warn_of_aliasing(self) -> None:
        self.plain.warn_of_aliasing()
        if idle := _idle(self.first, self.instruments):
            warn(f"instruments are {_as_aliased(idle)}", AliasedWarning)

    @functools.cached_property
    def _contrasts(self) -> Floats:
        """A row for each endogenous column: it, less what two stages explain by the others.

        The instruments identify its slope only if they move that (Sanderson and Windmeijer, 2016).
        """
        whitening, kept = self.first.classical.whitening, self._endogenous_kept
        moved = whitening.of_slopes(self.first.solution.model.coef[0].T)[-len(self._used) :]
        lengths, contrasts = np.linalg.norm(moved, axis=0), np.eye(len(kept))
        for j, own in enumerate(contrasts):
            if (others := kept & (own == 0)).any():
                found = np.linalg.lstsq(moved[:, others] / lengths[others], moved[:, j], None)[0]
                own[others] = -found / lengths[others]
        return contrasts

    @functools.cached_property
    def conditional(self) -> Fitted:
        """The first stage of those contrasts."""
        first, stop, contrasts = self.first, self.instruments.stop, self._contrasts
        if len(contrasts) == 1:
            return first
        coef = np.zeros((2, len(contrasts), stop + len(contrasts)))
        coef[:, :, :stop] = contrasts @ first.solution.model.coef
        coef[0, :, stop:] = np.eye(len(contrasts)) - contrasts
        found = ols.assess(
            self._stage.moments, coef, self.whole.fit_intercept, first.solution.centred
        )
        found = dataclasses.replace(
            found, model=Linear(coef[:, :, :stop].copy(), found.model.intercept)
        )
        classical = Covariance.classical(first.classical.whitening, found.ssr, first.classical.df)
        return dataclasses.replace(first, solution=found, classical=classical)

    @property
    def _stage(self) -> Columns:
        """All the columns as features, and the endogenous ones as targets too."""
        p = self.whole.moments.n_features
        return self.whole.select(range(p), range(self.instruments.stop, p))

    @property
    def _endogenous_kept(self) -> Array:
        return self.plain.classical.whitening.kept[self.instruments.start :]

    @property
    def _used(self) -> list[int]:
        return [j for j in self.instruments if self.first.classical.whitening.kept[j]]

    def on_rows(self) -> tuple[Fitted, Fitted]:
        """The first and the second stage as models of all the columns, for the second pass.

        In the rows, the endogenous columns are features. So the first stage is written as a model
        of targets that are all zero, less its own contrast: that has its residuals.
        """
        start, stop = self.instruments.start, self.instruments.stop
        identity = np.eye(self.whole.moments.n_features)
        first = _in_all_columns(self.conditional, self._stage, list(range(stop)), identity[:stop])
        first.solution.model.coef[0] -= self._contrasts @ identity[stop:]
        if first.absorbed:
            first.absorbed.means[:, :, len(identity) :] = 0
        fitted_values = self.first.solution.model.coef[0] @ identity[:stop]
        regressors = np.vstack([identity[:start], fitted_values])
        return first, _in_all_columns(self.second, self.whole, self.own, regressors)

    def covariances(self, first: Covariance, second: Covariance) -> tuple[Covariance, Covariance]:
        """Of each stage's own parameters, given those of ``on_rows()``."""
        of_first = _in_own_columns(self.first, first, list(range(self.instruments.stop)))
        return of_first, _in_own_columns(self.second, second, self.own)

    def steps_of_first(self, others: Columns) -> Floats:
        """From the first stage of ``on_rows()`` to that of other rows, as ``Fitted.steps_to``."""
        stop, p = self.instruments.stop, self.whole.moments.n_features
        steps = self.first.steps_to(others.select(range(stop), range(stop, p)).fitted())
        return self._contrasts @ steps @ np.eye(stop + 1, p + 1)

    def steps_of_second(self, others: Columns) -> Floats:
        steps = self.second.steps_to(TwoStages.of(others, self.instruments).second)
        return steps @ np.eye(self.whole.moments.n_features + 1)[[0, *np.add(self.own, 1)]]

    def first_stage_f(self, covariance: Covariance) -> Floats:
        """For each endogenous column, the test that no instrument has a slope for its contrast."""
        used, kept = self._used, self._endogenous_kept
        loadings = covariance.whitening.to_params[np.add(used, self.whole.fit_intercept)]
        found, _ = covariance.wald(loadings, self.conditional.solution.model.coef[0].T[used])
        # Each other endogenous column has used up one instrument.
        return np.where(kept, found * len(used) / (len(used) - max(kept.sum() - 1, 0)), np.nan)


def _idle(first: Fitted, instruments: range) -> list[str]:
    kept, names = first.classical.whitening.kept, first.moments.schema.features
    return [names[j] for j in instruments if not kept[j]]


def _as_aliased(names: list[str]) -> str:
    return f"aliased, as constant or a combination of earlier columns: {listing(names)}"


def _check_enough(plain: Fitted, first: Fitted, instruments: range) -> None:
    idle = _idle(first, instruments)
    needed = plain.classical.whitening.kept[instruments.start :].sum()
    if len(instruments) - len(idle) < max(needed, 1):
        others = f"; the others are {_as_aliased(idle)}" if idle else ""
        raise DataError(
            f"too few instruments: {needed:,} endogenous column(s) need as many that are not among "
            f"the features, and there are {len(instruments) - len(idle):,}{others}"
        )


def _check_identified(plain: Fitted, whitening: Whitening) -> None:
    columns, inverse_norms = plain.classical.whitening, whitening.matrix.diagonal()
    lost = (whitening.kept != columns.kept) | (
        LEAST_MOVED * inverse_norms > columns.matrix.diagonal()
    )
    if lost.any():
        names = np.array(plain.moments.schema.features, object)[lost].tolist()
        raise DataError(
            f"the instruments do not move {listing(names)} apart from the other columns, "
            "so the slopes cannot be told"
        )


def _in_all_columns(
    fitted: Fitted, columns: Columns, positions: list[int], made_of: Floats
) -> Fitted:
    """``made_of`` has the columns that were fitted, as combinations of ``columns``."""
    model, own, p = fitted.solution.model, fitted.classical.whitening, columns.moments.n_features
    coef, matrix, of_mean = np.zeros((2, model.n_targets, p)), np.zeros((p, p)), np.zeros(p)
    coef[:, :, positions] = model.coef
    matrix[positions] = own.matrix @ made_of
    of_mean[positions] = own.of_mean
    whitening = Whitening(
        matrix, columns.moments.sums.means, of_mean, own.constant, own.level_weights
    )
    return Fitted(
        columns.moments,
        dataclasses.replace(fitted.solution, model=Linear(coef, model.intercept)),
        dataclasses.replace(fitted.classical, whitening=whitening),
        columns.absorbed,
    )


def _in_own_columns(fitted: Fitted, covariance: Covariance, positions: list[int]) -> Covariance:
    """The covariance of a widened fit, for the columns that were fitted."""
    own = [0, *np.add(positions, 1)]

    def narrow(values: Any, n_axes: int) -> Any:
        for axis in range(-n_axes, 0) if values is not None else ():
            values = values.take(own, axis)
        return values

    ways = tuple(
        dataclasses.replace(
            way,
            directions=narrow(way.directions, 1),
            jackknife=narrow(way.jackknife, 2),
            spared=narrow(way.spared, 2),
            textbook=narrow(way.textbook, 2),
        )
        for way in covariance.ways
    )
    return dataclasses.replace(
        covariance,
        whitening=fitted.classical.whitening,
        middle=narrow(covariance.middle, 2),
        ways=ways,
        owned=narrow(covariance.owned, 1),
    )

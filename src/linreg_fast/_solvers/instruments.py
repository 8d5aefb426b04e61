"""Two-stage least squares, from the sums of the features, instruments and endogenous columns.

The first stage regresses each endogenous column on the others. Its fitted values take that
column's place in the sums, and least squares on those gives the slopes. The residuals, and so the
errors, are those of the real columns.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linreg_fast._core.errors import AliasedWarning, DataError, listing, warn
from linreg_fast._core.types import Floats
from linreg_fast._passes.effects import Absorbed
from linreg_fast._solvers import ols
from linreg_fast._solvers.absorbed import fitted_within
from linreg_fast._solvers.covariance import Covariance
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
        plain.warn_of_aliasing()
        _check_enough(plain, first, instruments)

        sums, found = moments.sums.copy(), first.solution.model
        for k, column in enumerate(endogenous):
            sums.combine_into(column, found.coef[:, k], found.intercept[:, k])
        projected = dataclasses.replace(moments, sums=sums).select(own)
        raw = model.absorbed.overall if model.absorbed else None
        coef, whitening, _ = ols.factor(projected, whole.fit_intercept, raw)
        _check_identified(plain, whitening)

        columns = plain.classical.whitening
        whitening = dataclasses.replace(
            whitening, null=columns.null, level_weights=columns.level_weights
        )
        solution = ols.assess(model.moments, coef, whole.fit_intercept, plain.solution.centred)
        classical = Covariance.classical(whitening, solution.ssr, plain.classical.df)
        return cls(
            whole,
            instruments,
            plain,
            first,
            dataclasses.replace(plain, solution=solution, classical=classical),
        )

    @property
    def _own(self) -> list[int]:
        p = self.whole.moments.n_features
        return [*range(self.instruments.start), *range(self.instruments.stop, p)]

    def on_rows(self) -> tuple[Fitted, Fitted]:
        """The first and the second stage as models of all the columns, for the second pass.

        The first is of targets that are zero, since the endogenous columns are features there.
        """
        whole, own, start, stop = (
            self.whole,
            self._own,
            self.instruments.start,
            self.instruments.stop,
        )
        identity = np.eye(whole.moments.n_features)
        stage = whole.select(range(len(identity)), range(stop, len(identity)))
        first = _widened(self.first, stage, list(range(stop)), identity[:stop])
        first.solution.model.coef[0] -= identity[stop:]
        if first.absorbed:
            first.absorbed.means[:, :, len(identity) :] = 0
        fitted_values = self.first.solution.model.coef[0] @ identity[:stop]
        return first, _widened(
            self.second, whole, own, np.vstack([identity[:start], fitted_values])
        )

    def with_errors(self, first: Covariance, second: Covariance) -> "TwoStages":
        """Given the covariances of ``on_rows()``."""
        return dataclasses.replace(
            self,
            first=_narrowed(self.first, first, list(range(self.instruments.stop))),
            second=_narrowed(self.second, second, self._own),
        )

    @property
    def first_stage_f(self) -> Floats:
        """For each endogenous column, the test that no instrument has a slope."""
        covariance = self.first.classical
        used = [j for j in self.instruments if covariance.whitening.kept[j]]
        loadings = covariance.whitening.to_params[np.add(used, self.whole.fit_intercept)]
        return covariance.wald(loadings, self.first.solution.model.coef[0].T[used])


def _check_enough(plain: Fitted, first: Fitted, instruments: range) -> None:
    kept, names = first.classical.whitening.kept, first.moments.schema.features
    idle = [names[j] for j in instruments if not kept[j]]
    because = f"aliased, as constant or a combination of earlier columns: {listing(idle)}"
    needed = plain.classical.whitening.kept[instruments.start :].sum()
    if len(instruments) - len(idle) < max(needed, 1):
        raise DataError(
            f"too few instruments: {needed:,} endogenous column(s) need as many that are not among "
            f"the features, and there are {len(instruments) - len(idle):,}"
            + f"; the others are {because}"
            * bool(idle)
        )
    if idle:
        warn(f"instruments are {because}", AliasedWarning)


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


def _widened(fitted: Fitted, columns: Columns, positions: list[int], made_of: Floats) -> Fitted:
    """``made_of`` has the columns that were fitted, as combinations of ``columns``."""
    model, own, p = fitted.solution.model, fitted.classical.whitening, columns.moments.n_features
    coef, matrix, of_mean = np.zeros((2, model.n_targets, p)), np.zeros((p, p)), np.zeros(p)
    coef[:, :, positions], matrix[positions], of_mean[positions] = (
        model.coef,
        own.matrix @ made_of,
        own.of_mean,
    )
    whitening = Whitening(
        matrix, columns.moments.sums.means, of_mean, own.constant, own.level_weights
    )
    return Fitted(
        columns.moments,
        dataclasses.replace(fitted.solution, model=Linear(coef, model.intercept)),
        dataclasses.replace(fitted.classical, whitening=whitening),
        columns.absorbed,
    )


def _narrowed(fitted: Fitted, covariance: Covariance, positions: list[int]) -> Fitted:
    assert covariance.middle is not None
    own = [0, *np.add(positions, 1)]
    middle = np.ascontiguousarray(covariance.middle[:, own][:, :, own])
    covariance = dataclasses.replace(
        covariance, whitening=fitted.classical.whitening, middle=middle
    )
    return dataclasses.replace(fitted, classical=covariance)

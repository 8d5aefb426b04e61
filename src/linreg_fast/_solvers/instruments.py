"""Two-stage least squares, from the sums of the features, instruments and endogenous columns.

The first stage regresses each endogenous column on the others. Its fitted values take that
column's place in the sums, and least squares on those gives the slopes. The residuals, and so the
errors, are those of the real columns.

The tests of the instruments regress combinations of the endogenous columns and the targets on the
features and the instruments. Those are the *reduced forms*, and the first stage is one of them.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from linreg_fast._core.errors import AliasedWarning, DataError, listing, warn
from linreg_fast._core.types import Array, Floats
from linreg_fast._native import arithmetic
from linreg_fast._passes.effects import Absorbed
from linreg_fast._solvers import ols
from linreg_fast._solvers.covariance import Covariance
from linreg_fast._solvers.effects.absorbed import fitted_within
from linreg_fast._solvers.effects.references import factor_within
from linreg_fast._solvers.ols import Fitted
from linreg_fast._sums.model import Linear, Whitening, ratio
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
        """Some of the features, with the same targets or with those of ``Moments.regressing``."""

        def chosen(moments: Moments) -> Moments:
            return (
                moments.select(features)
                if as_targets is None
                else moments.regressing(as_targets, features)
            )

        if not (absorbed := self.absorbed):
            return Columns(chosen(self.moments), self.fit_intercept)
        own = range(self.moments.n_features, absorbed.means.shape[2])
        columns = np.array([*features, *(own if as_targets is None else as_targets)])
        means = absorbed.means.take(columns, 2)
        means[:, :, columns < 0] = 0
        absorbed = dataclasses.replace(absorbed, means=means, overall=chosen(absorbed.overall))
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
    first: Fitted  # the reduced forms of the endogenous columns, and then of the targets
    second: Fitted
    robust: bool  # the errors come from a second pass

    @classmethod
    def of(cls, whole: Columns, instruments: range, robust: bool = False) -> "TwoStages":
        moments, p = whole.moments, whole.moments.n_features
        endogenous = range(instruments.stop, p)
        own = [*range(instruments.start), *endogenous]
        model = whole.select(own)
        plain, first = model.fitted(), _first_stage(whole, instruments)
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
        return cls(whole, instruments, own, plain, first, second, robust)

    def warn_of_aliasing(self) -> None:
        self.plain.warn_of_aliasing()
        if idle := _idle(self.first, self.instruments):
            warn(f"instruments are {_as_aliased(idle)}", AliasedWarning)

    @property
    def endogenous_kept(self) -> Array:
        return self.plain.classical.whitening.kept[self.instruments.start :]

    @functools.cached_property
    def used(self) -> list[int]:
        """The instruments that are not aliased."""
        return [j for j in self.instruments if self.first.classical.whitening.kept[j]]

    def moved(self, slopes: Floats) -> Floats:
        """A column for each row of slopes, with the coefficients of the whitened instruments."""
        whitening = self.first.classical.whitening
        return whitening.of_slopes(slopes[0, :, : self.instruments.stop].T)[-len(self.used) :]

    @property
    def loadings(self) -> Floats:
        """A row for each of those coefficients."""
        return 1.0 * np.equal.outer(self.used, np.arange(-1, self.instruments.stop))

    def reduced_slopes(self, targets: Array, slopes: Floats) -> Floats:
        """The reduced form of each of ``targets`` less the endogenous columns times its ``slopes``.

        The target -1 is zero. In the rows those columns are features, so their slopes come last.
        """
        coef, m = self.first.solution.model.coef, slopes.shape[1]
        own = coef[:, m + targets] * (targets >= 0)[:, None]
        slopes = arithmetic.double_double(slopes)
        found = arithmetic.intercepts(np.hstack([coef[:, :m], own]).transpose(0, 2, 1), slopes)
        return np.ascontiguousarray(np.dstack([found.T, slopes]))

    def _contrasts(self) -> Floats:
        """A row for each endogenous column: it, less what two stages explain by the others.

        The instruments identify its slope only if they move that (Sanderson and Windmeijer, 2016).
        """
        kept = self.endogenous_kept
        moved = self.moved(self.first.solution.model.coef[:, : len(kept)])
        lengths, contrasts = np.linalg.norm(moved, axis=0), np.eye(len(kept))
        for j, own in enumerate(contrasts):
            if (others := kept & (own == 0)).any():
                found = np.linalg.lstsq(moved[:, others] / lengths[others], moved[:, j], None)[0]
                own[others] = -found / lengths[others]
        return contrasts

    @functools.cached_property
    def trial_slopes(self) -> Floats:
        """For one endogenous column d, two values b for each target, (2, k).

        The covariance of the reduced form of y - b d is quadratic in b, so those at two values and
        that of d give it everywhere. These two keep the terms about equally large.
        """
        centre = self.plain.solution.model.coef[0, :, -1]
        step = np.sqrt(ratio(self.plain.solution.ssr, self.first.solution.ssr[0]))
        return np.array([centre, centre + np.where(step > 0, step, 1) + abs(centre) / 1e6])

    @functools.cached_property
    def combinations(self) -> tuple[Array, Floats]:
        """The targets and slopes of ``reduced``: each endogenous column, and then any contrasts.

        Robust errors add each target at its trial slopes, if it has any, and at the fitted ones.
        """
        fitted = self.second.solution.model.coef[0, :, self.instruments.start :]
        (k, m), more = fitted.shape, list[Floats]()
        alone = np.vstack([np.eye(m), self._contrasts()]) if m > 1 else np.eye(1)
        if self.robust:
            more = [*self.trial_slopes[:, :, None], fitted] if m == 1 else [fitted]
        return np.array([-1] * len(alone) + [*range(k)] * len(more)), np.vstack([-alone, *more])

    @functools.cached_property
    def reduced(self) -> Fitted:
        """The reduced forms, as models of all the columns, with the whitening of ``first``."""
        whole, first, p = self.whole, self.first, self.whole.moments.n_features
        coef, targets = self.reduced_slopes(*self.combinations), self.combinations[0]
        if self.robust:  # the last are the second stage itself, whose residuals Hansen's test needs
            last = coef[:, -len(self.second.unit) :]
            last[:, :, self.instruments], last[:, :, self.own] = 0, self.second.solution.model.coef
        columns = whole.select(range(p), np.where(targets < 0, -1, p + targets).tolist())
        found = ols.assess(columns.moments, coef, whole.fit_intercept, first.solution.centred)
        classical = Covariance.classical(first.classical.whitening, found.ssr, first.classical.df)
        return Fitted(columns.moments, found, classical, columns.absorbed)

    def on_rows(self, refits: bool) -> list[Fitted]:
        """The reduced forms and the second stage, with whitenings of all the columns.

        One instrument is a multiple of its endogenous column's fitted values. So the second stage
        needs no sums of its own then, unless the errors come from ``refits``.
        """
        start, stop = self.instruments.start, self.instruments.stop
        identity, whole, second = np.eye(self.whole.moments.n_features), self.whole, self.second
        reduced = _widened(self.reduced, list(range(stop)), identity[:stop])
        kept = self.first.classical.whitening.kept[[*range(start), *self.used]].tolist()
        if len(self.used) == 1 and not refits and kept == second.classical.whitening.kept.tolist():
            return [reduced]
        fitted_values = self.first.solution.model.coef[0, : len(identity) - stop] @ identity[:stop]
        coef = reduced.solution.model.coef[:, -len(second.unit) :].copy()
        solution = dataclasses.replace(
            second.solution, model=Linear(coef, second.solution.model.intercept)
        )
        own = Fitted(whole.moments, solution, second.classical, whole.absorbed)
        return [reduced, _widened(own, self.own, np.vstack([identity[:start], fitted_values]))]

    def covariances(self, reduced: Covariance, second: Covariance) -> tuple[Covariance, Covariance]:
        """Of their own parameters, given those of the first and the last of ``on_rows``."""
        positions, signs = self.own, np.ones(len(self.own) + 1)
        if second is reduced:
            second = of_targets(reduced, slice(-len(self.second.unit), None))
            positions = [*range(self.instruments.start), *self.used]
            signs[-1] = np.sign(self.first.solution.model.coef[0, 0, self.used[0]])
        of_reduced = _narrowed(self.first, reduced, range(self.instruments.stop), np.ones(1))
        return of_reduced, _narrowed(self.second, second, positions, signs)

    def steps_of_reduced(self, others: Columns) -> Floats:
        """From the reduced forms of ``on_rows`` to those of other rows, as ``Fitted.steps_to``."""
        stop, p = self.instruments.stop, self.whole.moments.n_features
        steps = self.first.steps_to(_first_stage(others, self.instruments))
        (targets, slopes), m = self.combinations, p - stop
        steps = steps[m + targets] * (targets >= 0)[:, None] - slopes @ steps[:m]
        return steps @ np.eye(stop + 1, p + 1)

    def steps_of_second(self, others: Columns) -> Floats:
        steps = self.second.steps_to(TwoStages.of(others, self.instruments).second)
        return steps @ np.eye(self.whole.moments.n_features + 1)[[0, *np.add(self.own, 1)]]

    def first_stage_f(self, reduced: Covariance) -> Floats:
        """For each endogenous column, the test that no instrument has a slope for its contrast."""
        q, kept = len(self.used), self.endogenous_kept
        rows = slice(len(kept), 2 * len(kept)) if len(kept) > 1 else slice(1)
        gaps = self.moved(self.reduced.solution.model.coef[:, rows])
        found, _ = of_targets(reduced, rows).wald(self.loadings, gaps)
        # Each other endogenous column has used up one instrument.
        return np.where(kept, found * q / (q - max(kept.sum() - 1, 0)), np.nan)


def _first_stage(whole: Columns, instruments: range) -> Fitted:
    others = range(instruments.stop, len(whole.moments.schema.columns))
    return whole.select(range(instruments.stop), others).fitted()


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


def _widened(fitted: Fitted, positions: list[int], made_of: Floats) -> Fitted:
    """``made_of`` has the columns that its whitening is of, as combinations of all."""
    own, p = fitted.classical.whitening, fitted.moments.n_features
    matrix, of_mean = np.zeros((p, p)), np.zeros(p)
    matrix[positions], of_mean[positions] = own.matrix @ made_of, own.of_mean
    means = fitted.moments.sums.means
    whitening = Whitening(matrix, means, of_mean, own.constant, own.level_weights)
    classical = dataclasses.replace(fitted.classical, whitening=whitening)
    return dataclasses.replace(fitted, classical=classical)


def _narrowed(
    fitted: Fitted, covariance: Covariance, positions: Sequence[int], signs: Floats
) -> Covariance:
    """The covariance of a widened fit, for the whitened columns of ``fitted``."""
    own = [0, *np.add(positions, 1)]

    def rows(values: Any) -> Any:
        return values if values is None else values.take(own, -1) * signs

    def both(values: Any) -> Any:
        return values if values is None else rows(values).take(own, -2) * signs[:, None]

    ways = tuple(
        dataclasses.replace(way, directions=rows(way.directions), spared=both(way.spared))
        for way in covariance.ways
    )
    whitening, owned = fitted.classical.whitening, rows(covariance.owned)
    return with_middles(
        dataclasses.replace(covariance, ways=ways), both, whitening=whitening, owned=owned
    )


def of_targets(covariance: Covariance, chosen: Any) -> Covariance:
    return with_middles(covariance, lambda own: own[chosen].copy(), scale=covariance.scale[chosen])


def with_middles(
    covariance: Covariance, change: Callable[[Floats], Floats], **others: Any
) -> Covariance:
    """With a change to everything that has a matrix for each target, and ``others`` replaced."""

    def changed(middle: Floats | None) -> Floats | None:
        return middle if middle is None else change(middle)

    ways = tuple(
        dataclasses.replace(way, jackknife=changed(way.jackknife), textbook=changed(way.textbook))
        for way in covariance.ways
    )
    return dataclasses.replace(covariance, middle=changed(covariance.middle), ways=ways, **others)

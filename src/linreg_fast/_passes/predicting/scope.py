"""Which new rows a fit can predict, and what the others get: a warning, NaN or an error."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError, ExtrapolationWarning, enumerated, listing, warn
from linreg_fast._core.frozen import frozen
from linreg_fast._core.remembering import remembered
from linreg_fast._core.types import Array, Floats, Unseen
from linreg_fast._formula.formula import Factor
from linreg_fast._formula.operations import splines
from linreg_fast._formula.reading import Category
from linreg_fast._native.table import Table
from linreg_fast._native.team import task_size
from linreg_fast._passes.predicting.averaging import Averaging, Factors, stand_in_values
from linreg_fast._sums.aliasing import Aliasing
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.model import Linear
from linreg_fast._sums.moments import Moments

# A prediction warns if over this share of its rows lie beyond the training range by more
# than this share of its width. One wild query does; an ordinary held-out split does not.
EXTRAPOLATED_ROWS, EXTRAPOLATION_MARGIN = 0.05, 0.5


@frozen
class Scope:
    """A new row may lie far outside the training range, or break what made a column aliased:

    - If the column is a dummy, the fit had no rows with this combination of levels. The row is
      unseen, like one of a new level: an error by default.
    - If it is a dummy times a number, the prediction would depend on the levels' order. It is NaN.
    - If it is a number, the prediction leaves that column out, and has no interval.
    """

    trained_on: Moments | None  # None if it is not known
    aliasing: Aliasing | None = None
    unseen: Unseen = "raise"
    warns: bool = True
    only_summed: bool = False  # the values go into sums, and so need not have all their digits

    @functools.cached_property
    def bounds(self) -> Floats | None:
        """(2, n_features): beyond these a value counts as far outside the training range."""
        if (moments := self.trained_on) is None:
            return None
        least, most = moments.sums.minimum, moments.sums.maximum
        bounds = np.array(_with_margin(least, most))[:, : moments.n_features].copy()
        # A level without rows has a column of zeros. `apply` checks that by aliasing, not by range.
        empty = (moments.schema.column_kinds != _kernels.NUMBERS) & (bounds[0] == bounds[1])
        bounds[:, empty] = [[-np.inf], [np.inf]]
        # A spline's columns grow fast beyond its knots, so the margin is put on its input instead.
        for j, (factor, k) in self._splines.items():
            knots, *options = (constant for _, constant in factor.tree[2:])
            far = splines(np.array(_with_margin(knots[0], knots[-1])), knots, *options)[k]
            bounds[:, j] = min(bounds[0, j], *far), max(bounds[1, j], *far)
        return bounds

    @functools.cached_property
    def _splines(self) -> dict[int, tuple[Factor, int]]:
        """By feature, the spline and which of its columns it is, alone or times dummies."""
        schema = self.trained_on.schema if self.trained_on else None
        if not (schema and schema.layout):
            return {}
        factors = {f.name: f for f in schema.layout.formula.factors if f.tree[0] == "splines"}
        categories, found = schema.layout.categories, {}
        for j, product in enumerate(schema.products if factors else ()):
            numbers = [part for part in product if part[0] not in categories]
            if len(numbers) == 1 and numbers[0][0] in factors:
                found[j] = factors[numbers[0][0]], int(numbers[0][1])
        return found

    @remembered
    def silent(self) -> "Scope":
        return dataclasses.replace(self, warns=False)

    @remembered
    def for_sums(self) -> "Scope":
        return dataclasses.replace(self, warns=False, only_summed=True)

    def is_simple(self, batch: Batch) -> bool:
        """Whether the kernel can do all that :meth:`apply` would."""
        return not (self.aliasing or batch.factors) and batch.absorbed is None

    def apply_at_once(self, model: Linear, batch: Batch, out: Floats) -> Array:
        """:meth:`apply` for all the rows of a simple batch."""
        task_rows = task_size(
            len(out), batch.table.width * model.n_targets + 1, unit=_kernels.BLOCK_ROWS
        )
        with batch.naming_bad_values():
            team = task_rows, batch.n_threads
            beyond = _kernels.predict(batch.table, 0, model, out, self.bounds, *team)
        return np.concatenate([beyond, (0, len(out))])

    def apply(self, model: Linear, batch: Batch, start: int, out: Floats) -> tuple[Array, Array]:
        """Fill ``out`` with the model's values from row ``start`` on.

        Returns counts for :meth:`warn`, and which of the rows can have no interval.
        """
        beyond = _kernels.predict(
            batch.table, start, model, out, self.bounds, only_summed=self.only_summed
        )
        broken, unseen = None, np.zeros(len(out), bool)
        if self.aliasing:
            broken = (abs(self._gaps(batch, start, len(out))) > 1) & ~np.isnan(out[:, :1])
            unseen = broken[:, _kernels.LEVELS].copy()
            for row in np.flatnonzero(unseen)[: self.unseen == "raise"]:
                raise _unseen_error(self.aliasing, batch, start + int(row))
        if batch.factors:
            rows, factors = slice(start, start + len(out)), batch.factors.items()
            new = {name: own.codes[rows] < 0 for name, own in factors if isinstance(own, Category)}
            unseen |= np.any([*new.values(), unseen], axis=0) & ~np.isnan(out[:, 0])
            out[unseen] = np.nan
            if self.unseen == "mean" and unseen.any():
                self._average(model, batch, start, out, new, unseen)
        untold = np.zeros(len(out), bool) if broken is None else broken.any(axis=1) & ~unseen
        if broken is not None:
            out[broken[:, _kernels.LEVELS_AND_NUMBERS] & ~unseen] = np.nan
        return np.concatenate([beyond, [np.count_nonzero(untold), len(out)]]), untold | unseen

    def _gaps(self, batch: Batch, start: int, n_rows: int, over: Factors = frozenset()) -> Floats:
        """For each row and kind of aliased column: beyond ±1 if the row breaks its relation."""
        assert self.aliasing is not None
        table = batch.table.with_targets(None)
        return self._averaged(self.aliasing.probes, table, batch, start, n_rows, over)

    def _average(
        self,
        model: Linear,
        batch: Batch,
        start: int,
        out: Floats,
        new: dict[str, Array],
        rows: Array,
    ) -> None:
        """Predict rows of unseen levels, averaging over as few factors as the aliasing allows."""
        flags = np.array(list(new.values())).T
        for pattern in np.unique(flags[rows], axis=0):
            waiting = rows & (flags == pattern).all(axis=1)
            for over in self._averaging.candidates(frozenset(itertools.compress(new, pattern))):
                told = waiting.copy()
                if self.aliasing:
                    gaps = self._gaps(batch, start, len(out), over)
                    of_levels = gaps[:, [_kernels.LEVELS, _kernels.LEVELS_AND_NUMBERS]]
                    told &= (abs(of_levels) <= 1).all(axis=1)
                out[told] = self._averaged(model, batch.table, batch, start, len(out), over)[told]
                if not (waiting := waiting & ~told).any():
                    break

    @functools.cached_property
    def _averaging(self) -> Averaging:
        assert self.trained_on is not None
        return Averaging(self.trained_on, self.aliasing)

    def _averaged(
        self, model: Linear, table: Table, batch: Batch, start: int, n_rows: int, over: Factors
    ) -> Floats:
        out = np.empty((n_rows, model.n_targets))
        model, rests = self._averaging.split(model, over) if over else (model, {})
        _kernels.predict(table, start, model, out)
        if rests and batch.factors:
            values = stand_in_values(rests, batch.factors, slice(start, start + n_rows))
            out += -values if table.n_targets else values  # the kernel then gave residuals
        return out

    def warn(self, counts: list[Array]) -> None:
        if not (counts and self.warns and (moments := self.trained_on)):
            return
        *by_column, n_beyond, n_untold, n_rows = sum(counts[1:], counts[0]).tolist()
        names, findings = moments.schema.features, []
        if n_beyond > EXTRAPOLATED_ROWS * n_rows:
            columns = sorted(np.flatnonzero(by_column), key=lambda j: -by_column[j])
            ranges = list(dict.fromkeys(self._training_range(moments, int(j)) for j in columns))
            findings.append(
                f"{n_beyond:,} of {n_rows:,} row(s) lie far outside the training range of "
                f"{enumerated(ranges)}"
            )
        if self.aliasing and n_untold:
            findings.append(
                f"{n_untold:,} of {n_rows:,} row(s) break a relation that held in all fitted rows, "
                f"for which {listing([names[j] for j in self.aliasing.columns])} was aliased, so "
                "the fit cannot tell their y"
            )
        if findings:
            warn("; ".join(findings), ExtrapolationWarning)

    def _training_range(self, moments: Moments, j: int) -> str:
        name = moments.schema.features[j]
        least, most = moments.sums.minimum[j], moments.sums.maximum[j]
        if j in self._splines:
            factor = self._splines[j][0]
            name, (least, *_, most) = factor.name, factor.tree[2][1]
        return f"{name!r} (fitted on {least:.12g} to {most:.12g})"


UNLIMITED = Scope(None)


def _with_margin(least: Any, most: Any) -> tuple[Any, Any]:
    margin = EXTRAPOLATION_MARGIN * (most - least)
    return least - margin, most + margin


def _unseen_error(aliasing: Aliasing, batch: Batch, row: int) -> DataError:
    """Name the row's level of each category that has a part in an aliased column."""
    schema, (values,) = aliasing.moments.schema, _kernels.read(batch.table.rows(row, row + 1))
    assert schema.layout is not None
    products, categories = schema.products, schema.layout.categories
    involved = {*aliasing.columns, *np.flatnonzero((abs(aliasing.null[0]) > 1e-6).any(axis=0))}
    present = {name: level for j, key in enumerate(products) if values[j] for name, level in key}
    levels = [
        f"{f.name} is {present.get(f.name, categories[f.name].reference(f.reference))!r}"
        for f in schema.layout.formula.factors
        if f.name in categories and any(f.name in dict(products[j]) for j in involved)
    ]
    return DataError(
        f"in {batch.place.name(row)}, {' and '.join(levels)}, which the fit has not seen"
        + " together" * (len(levels) > 1)
    )

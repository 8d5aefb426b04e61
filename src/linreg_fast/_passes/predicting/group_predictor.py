"""Values for new rows, each by the fit of its own group."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linreg_fast._core.errors import DataError
from linreg_fast._core.labels import Codes, LabelIndex, shown_label, unknown_labels
from linreg_fast._core.parts import Outputs, PerRow
from linreg_fast._core.types import Floats
from linreg_fast._formula.levels import codes_as_spelled
from linreg_fast._formula.reading import Category
from linreg_fast._native.records import group_models
from linreg_fast._passes.groups import GroupSums, over_records
from linreg_fast._sums.aliasing import Probing
from linreg_fast._sums.batch import Batch, Source
from linreg_fast._sums.schema import Schema
from linreg_fast._sums.small_fits import SmallFit


def solved_models(sums: GroupSums, fit: SmallFit, probing: Probing | None, threads: int) -> Floats:
    """Solve again: under a large offset, ``params`` in float64 would cancel to few digits."""
    (n_groups, n_bundles, _), q = sums.records.shape, len(fit.roundoff) + 1
    n_functions = sums.n_shared + (1 if probing else q)
    models = np.zeros((n_groups + group_models.SPARE, q, 2, n_bundles, n_functions))
    fit = replace(fit, kinds=sums.schema.column_kinds)  # version 0.1 did not keep them

    def solve(start: int, stop: int) -> None:
        group_models.solve(fit, probing, sums.records, start, stop, models)

    over_records(sums.records, solve, threads)
    return models


@dataclass(frozen=True, eq=False)
class GroupPredictor:
    """Holds the groups' models and not their far larger sums, since it is sent to workers."""

    schema: Schema
    groups: LabelIndex
    models: Floats  # see group_models.pyx

    @classmethod
    def of(cls, sums: GroupSums, fit: SmallFit, n_threads: int) -> "GroupPredictor":
        probing = Probing.of(sums.schema.column_kinds, fit.roundoff)
        return cls(sums.schema, sums.groups, solved_models(sums, fit, probing, n_threads))

    def per_row(self, source: Source, name: str, *, allow_unseen: bool) -> Any:
        """Predictions, or residuals if the source has targets."""
        several = self.schema.several_targets

        def of_batch(batch: Batch) -> PerRow:
            values = self._values(batch, self._codes(batch, allow_unseen))
            return [values if several else values[:, 0]]

        return source.map(of_batch, Outputs((name,), self.schema.targets if several else None))[0]

    def _codes(self, batch: Batch, allow_unseen: bool) -> Codes:
        keys = batch.keys["by"]
        codes = codes_as_spelled(self.groups, keys, "by")
        if allow_unseen:
            for factor in (batch.factors or {}).values():
                if isinstance(factor, Category):  # a level that no group had is in no column
                    codes[factor.codes < 0] = -1
            return codes
        for row in np.flatnonzero(unknown_labels(keys, codes))[:1].tolist():
            raise DataError(
                f"the group {shown_label(keys, row)} in {batch.place.name(row)} was not fitted; "
                'pass unseen="nan" to get NaN for such rows'
            )
        return codes

    def _values(self, batch: Batch, codes: Codes) -> Floats:
        table, values = batch.table, np.empty((batch.n_rows, len(self.schema.targets)))
        if table.entries is not None and table.can_narrow:
            table = table.narrow(table.entries.valued)
        with batch.naming_bad_values():
            group_models.evaluate(self.models, table, codes, values, batch.n_threads)
        return values

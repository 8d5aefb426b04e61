"""Rows that are in memory, and how they are shared among threads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.errors import DataError
from linreg_fast._core.schema import Schema
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._table import Table

T = TypeVar("T")

# More tasks balance the threads better; each costs some Python, and a merge that is
# worth a few hundred rows. The thread count has no say, so it cannot change the sums.
TASK_VALUES = 1 << 19
TASK_ROWS = 8192
MAX_TASKS = 64

# What the threads' p x p states may take together.
THREAD_MEMORY = 4 << 30


@dataclass(frozen=True)
class Batch:
    """Consecutive rows that can be read again at little cost."""

    table: Table
    schema: Schema
    n_threads: int
    first_row: int = 0

    def reduce(self, work: Callable[[int, int, Checkpoint], T], merge: Callable[[T, T], T]) -> T:
        """Merge ``work(start, stop, checkpoint)`` over ranges of rows, in row order."""
        n_rows, n_features = self.table.n_rows, self.table.n_features
        n_columns = max(n_features + self.table.n_targets, 1)
        most = min(n_rows // TASK_ROWS, n_rows * n_columns // TASK_VALUES, MAX_TASKS)
        n_tasks = 1 << max(most.bit_length() - 1, 0)
        step = -(-n_rows // (256 * n_tasks)) * 256

        def task(index: int, checkpoint: Checkpoint) -> T:
            start = min(index * step, n_rows)
            return work(start, min(start + step, n_rows), checkpoint)

        affordable = max(THREAD_MEMORY // (48 * (n_features + 128) * n_columns), 1)
        try:
            return ordered_reduce(task, n_tasks, merge, min(self.n_threads, affordable))
        except _kernels.BadBlock as block:
            raise self._explain(block.args[0]) from None

    def _explain(self, start: int) -> DataError:
        """Name the first bad value in the block of rows that begins at ``start``."""
        table = self.table
        values = _kernels.read(table.rows(start, min(start + 256, table.n_rows)))
        bad = np.isinf(values) if table.drop else ~np.isfinite(values)
        if table.weighted:
            weights = values[:, -1]
            bad[:, -1] |= (weights < 0) | (table.frequency & (weights > np.floor(weights)))
        if not bad.any():
            return DataError("the model's values on these rows overflow float64")
        row, column = np.argwhere(bad)[0]
        value, where = values[row, column], f"row {self.first_row + start + row}"
        names = self.schema.features + self.schema.targets
        place = f"column {names[column]!r}" if column < len(names) else "the weights"
        if np.isnan(value):
            return DataError(
                f"missing value (NaN, null or masked) in {place}, {where}; "
                'pass missing="drop" to leave out such rows'
            )
        if np.isinf(value):
            return DataError(f"infinite value ({value}) in {place}, {where}")
        if value < 0:
            return DataError(f"negative weight ({value:g}) in {where}")
        return DataError(
            f"frequency weight {value} in {where} is not a whole number; "
            'weights that are not counts need weights_type="analytic"'
        )

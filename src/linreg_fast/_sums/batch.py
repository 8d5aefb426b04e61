"""Rows that are in memory, and how they are shared among threads."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping
from dataclasses import field
from typing import Any, cast

import numpy as np

from linreg_fast import _kernels
from linreg_fast._core.chunks import START, Place
from linreg_fast._core.coded import Key, missing_labels
from linreg_fast._core.errors import DataError, missing_value
from linreg_fast._core.frozen import frozen
from linreg_fast._core.labels import Codes
from linreg_fast._core.parts import Parts
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Array, Floats, T
from linreg_fast._formula.reading import Values, in_rows
from linreg_fast._kernels import BLOCK_ROWS
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._native.team import BadBlock, task_size
from linreg_fast._sums.schema import Schema

# Values in a batch that is read in place. It may be read twice, so those of a memmap should still
# be in the page cache.
BATCH_VALUES = 1 << 27

# Values in the scratch arrays of a pass over pieces. They should stay in cache.
PIECE_VALUES = 1 << 18

# Rows whose labels are numbered at a time, at four bytes each.
LABELLED_ROWS = 1 << 23

# What the threads' p x p states may take together.
THREAD_MEMORY = 4 << 30


@dataclasses.dataclass
class Allowance:
    """A ridge penalty makes a fit better conditioned, so the accuracy check of each batch may count
    on its rows' share. Once one has ``relied`` on that, the sums suit no weaker penalty.
    """

    alpha: float
    n_rows: int
    standardize: bool
    relied: bool = False

    def share(self, sums: Sums, n_rows: int) -> Floats:
        p = sums.n_features
        variances = sums.squares[:p] / sums.weight if self.standardize else np.ones(p)
        return variances * (self.alpha * n_rows / self.n_rows)

    @property
    def least_alpha(self) -> float:
        return self.alpha if self.relied else 0.0


@frozen
class Batch:
    """Consecutive rows that can be read again at little cost."""

    table: Table
    schema: Schema
    n_threads: int
    keys: Mapping[str, tuple[Key, ...]] = field(default_factory=dict)  # by argument name
    place: Place = START
    absorbed: Codes | None = None  # (n_effects, n_rows): each row's levels, numbered as one list
    causes: tuple[str, ...] = ()  # what rows that were dropped by :meth:`without` lack
    factors: Values | None = None  # a formula's, if some of its levels may be new to the fit
    # Makes these rows anew for some of the targets, where a formula's columns depend on the rows.
    remade: Callable[[Schema], Iterable["Batch"]] | None = None
    allowance: Allowance | None = None
    memo: dict[Any, Any] | None = None  # shared with other models' batches of the same chunk

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def rows(self, start: int, stop: int) -> "Batch":
        return dataclasses.replace(
            self,
            table=self.table.rows(start, stop),
            keys={role: tuple(key[start:stop] for key in keys) for role, keys in self.keys.items()},
            place=self.place.after(start),
            factors=self.factors and in_rows(self.factors, slice(start, stop)),
            remade=None,
            absorbed=None if self.absorbed is None else self.absorbed[:, start:stop],
        )

    def once(self, what: Hashable, work: Callable[[], T]) -> T:
        """The result of ``work`` on these rows, which another model may already have found."""
        if self.memo is None:
            return work()
        if (key := (what, self.place.row, self.n_rows)) in self.memo:
            return cast(T, self.memo[key])
        has_room = sum(n_rows for *_, n_rows in list(self.memo)) < 2 * LABELLED_ROWS
        return cast(T, self.memo.setdefault(key, work())) if has_room else work()

    def of_targets(self, positions: list[int] | Array) -> "Batch":
        """The same columns with only these targets, so that the others' gaps drop no row."""
        table, schema = self.table.some_targets(positions), self.schema.of_targets(positions)
        return dataclasses.replace(self, table=table, schema=schema, remade=None)

    def batches_for(self, schema: Schema) -> Iterable["Batch"]:
        """These rows as a model of only the schema's targets would have read them."""
        if self.remade:
            return self.remade(schema)
        if not self.schema.targets:
            return [self]
        return [self.of_targets(self.schema.target_positions(schema.targets))]

    def terms(self, argument: str) -> list[tuple[Key, ...]]:
        """The columns of each effect in "absorb", or of each way in "cluster"."""
        return [keys for role, keys in self.keys.items() if role.split()[0] == argument]

    @property
    def n_batches(self) -> int:
        return -(-self.table.n_rows * self._width // BATCH_VALUES)

    def split(self) -> Generator["Batch", None, None]:
        """Cut rows that may be larger than memory into batches that are not."""
        n_batches = self.n_batches
        yield from self.cut(-(-self.n_rows // n_batches)) if n_batches > 1 else [self]

    def labelled_pieces(self) -> Iterator["Batch"]:
        """The batch in pieces that are short enough to hold a number for each label."""
        return self.cut(LABELLED_ROWS)

    def cut(self, step: int) -> Iterator["Batch"]:
        for start in range(0, max(self.n_rows, 1), step):
            yield self.rows(start, min(start + step, self.n_rows))

    def with_keys_screened(self) -> "Batch":
        """The batch in which a row that lacks a label counts as missing."""
        lacking: dict[str, Array] = {}
        for role, keys in self.keys.items():
            for missing in map(missing_labels, keys):
                if missing is not None and not self.table.drop:
                    raise missing_value(role, self.place.name(int(np.argmax(missing))))
                if missing is not None:
                    lacking[role] = missing | lacking.get(role, False)
        return self.without(lacking) if lacking else self

    def without(self, lacking: Mapping[str, Array]) -> "Batch":
        """The batch that drops the rows which are flagged as lacking any of these columns."""
        causes, absent = tuple(lacking), np.zeros(self.table.n_rows, np.uint8)
        for number, name in reversed(list(enumerate(causes, 1))):
            np.putmask(absent, lacking[name], min(number, 255))
        causes = causes if len(causes) <= 255 else (*causes[:254], "other columns")
        return dataclasses.replace(self, table=self.table.without(absent), causes=causes)

    def missing_by_column(self, counts: Array | None) -> tuple[tuple[str, int], ...]:
        """The counts of ``Sums.missing``, by name."""
        if counts is None:
            return ()
        schema, named = self.schema, Counter[str]()
        names = *schema.columns, schema.weights or "weights", *self.causes
        for j in np.flatnonzero(counts):
            named[names[j]] += int(counts[j])
        return tuple(named.items())

    def team(self) -> tuple[int, int]:
        """For a kernel that sums products: the rows in a task, and how many threads may run."""
        return task_size(self.table.n_rows, self._width), self._affordable_threads

    def reduce_pieces(
        self,
        work: Callable[[int, int], T],
        merge: Callable[[T, T], T],
        width: int = 0,
        *,
        by_code: bool = False,
        least_rows: int = 0,
    ) -> T:
        """Merge ``work(start, stop)`` over short ranges of rows, in row order.

        The work takes memory for ``width`` values per row, and unless it goes ``by_code`` for one
        in each column. A large result may ask for ``least_rows`` in a task.
        """
        values = max((self.table.width if by_code else self._width) + 4, width)
        n_rows, step = self.table.n_rows, (PIECE_VALUES // values // BLOCK_ROWS + 1) * BLOCK_ROWS

        size = max(task_size(n_rows, values, max(step, least_rows)), 1)

        def task(index: int, checkpoint: Checkpoint) -> T:
            first, stop = index * size, min((index + 1) * size, n_rows)
            total = work(first, min(first + step, stop))
            for start in range(first + step, stop, step):
                checkpoint()
                total = merge(total, work(start, min(start + step, stop)))
            return total

        n_tasks = max(-(-n_rows // size), 1)
        with self.naming_bad_values():
            return ordered_reduce(task, n_tasks, merge, self._affordable_threads, native=True)

    @property
    def _width(self) -> int:
        return max(self.table.n_features + self.table.n_targets, 1)

    @property
    def _affordable_threads(self) -> int:
        values = (self.table.n_features + 128) * self._width
        return min(self.n_threads, max(THREAD_MEMORY // (48 * values), 1))

    def naming_bad_values(self) -> "_Naming":
        """A context that turns a kernel's report of a bad block into an error about the value."""
        return _Naming(self._explain)

    def _explain(self, start: int) -> DataError:
        """Name the first bad value in the block of rows that begins at ``start``."""
        table = self.table
        values = _kernels.read(table.rows(start, min(start + BLOCK_ROWS, table.n_rows)))
        bad = np.isinf(values) if table.drop else ~np.isfinite(values)
        if table.weighted:
            weights = values[:, -1]
            bad[:, -1] |= (weights < 0) | (table.frequency & (weights > np.floor(weights)))
        if not bad.any():
            return DataError("the model's values on these rows overflow float64")
        row, column = np.argwhere(bad)[0]
        value, where = values[row, column], self.place.name(start + row)
        names = self.schema.columns
        place = f"column {names[column]!r}" if column < len(names) else "the weights"
        if np.isnan(value):
            return missing_value(place, where)
        if np.isinf(value):
            return DataError(f"infinite value ({value}) in {place}, {where}")
        if value < 0:
            return DataError(f"negative weight ({value:g}) in {where}")
        return DataError(
            f"frequency weight {value} in {where} is not a whole number; "
            'weights that are not counts need weights_type="analytic"'
        )


@frozen
class _Naming:
    explain: Callable[[int], DataError]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, BadBlock):
            raise self.explain(error.args[0]) from None


# The rows of a model, a batch at a time. Every pass starts from one.
Source = Parts[Batch]

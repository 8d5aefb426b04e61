"""When a table's dummies or sparse features are summed by code, and which get columns even so."""

import dataclasses
from collections.abc import Callable

import numpy as np

from linreg_fast._core.types import Array
from linreg_fast._kernels import MAX_SQUARED_MEAN
from linreg_fast._native.by_code import ROWS_PER_CELL, sums_with_entries
from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import Batch

# A feature with a value in more than this share of the rows is quicker as a column.
CROWDED = 0.5

# What a row costs, in products of the fast kernel: for a product of the exact kernel, for packing
# a column, and for an entry times a column...
EXACT_COST, PACKING_COST, TOTAL_COST = 3, 10, 6
# ...and for two entries: if their cell is a count, and if it is a sum in double-double.
COUNT_COST, CELL_COST = 20, 100

# Beside absorbed effects, going by code takes further steps, which fewer features do not pay for.
MIN_BESIDE_EFFECTS = 16

Marks = Array  # a flag for each feature
Missing = tuple[tuple[str, int], ...]


def pays(table: Table, exact: bool) -> bool:
    """Whether going by code is quicker than a kernel that has a column for every feature."""
    if table.entries is None or not table.can_narrow:
        return False
    columns = table.entries.need_columns | crowded(table)
    p, d = table.n_features, np.count_nonzero(columns) + table.n_targets
    k = table.entries.share[~columns].sum() if table.entries.of_cell is None else 1
    cell = CELL_COST if table.weighted or table.entries.valued[~columns].any() else COUNT_COST
    by_code = EXACT_COST * d * d / 2 + TOTAL_COST * k * (d + 8) + cell * k * k / 2
    return bool(by_code < (EXACT_COST if exact else 1) * p * p / 2 + PACKING_COST * p)


def least_rows(table: Table) -> int:
    """The fewest rows that are worth a set of sums of their own."""
    return ROWS_PER_CELL * table.n_features**2 if pays(table, exact=False) else 0


def crowded(table: Table) -> Marks:
    assert table.entries is not None
    return table.entries.share > CROWDED


def far_from_zero(sums: Sums) -> Marks:
    """The features whose sums about zero would lose digits to centring."""
    with np.errstate(all="ignore"):
        far = sums.weight * sums.mean * sums.mean > MAX_SQUARED_MEAN * sums.squares
    return far[: sums.n_features]


def narrowed(batch: Batch, wanted: Marks) -> Batch:
    """The batch of :meth:`Table.narrow`, in which errors name the right columns."""
    table = batch.table.narrow(wanted)
    names = tuple(batch.schema.features[j] for j in table.features)
    schema = dataclasses.replace(batch.schema, features=names, layout=None)
    return dataclasses.replace(batch, table=table, schema=schema)


def sums_by_code(batch: Batch, exact_sums: Callable[[Batch], Sums]) -> tuple[Sums, Missing]:
    """The batch's sums, and its dropped rows by the first column that each lacks."""
    wanted = crowded(batch.table)
    while True:
        narrow = narrowed(batch, wanted)
        of_columns = exact_sums(narrow)
        sums = sums_with_entries(narrow.table, of_columns, batch.n_threads)
        # A rare feature may still have nearly all the weight, and then centring it loses digits.
        lossy = far_from_zero(sums)
        lossy[narrow.table.features] = False
        if not lossy.any():
            return sums, narrow.missing_by_column(of_columns.missing)
        wanted = wanted | lossy

from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table

ROWS_PER_CELL: int

def sums_with_entries(table: Table, of_columns: Sums, n_threads: int) -> Sums: ...

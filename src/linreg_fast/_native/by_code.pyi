from linreg_fast._native.sums import Sums
from linreg_fast._native.table import Table

def sums_with_entries(table: Table, of_columns: Sums, n_threads: int) -> Sums: ...

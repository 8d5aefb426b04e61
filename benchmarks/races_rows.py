"""What ``where=`` costs, beside naming the same rows by their path."""

import functools
import tempfile
from pathlib import Path

import linreg_fast as lf
from race import Race
from races_ols import gaussian
from races_sources import FEATURES, N_FEATURES, columns_of, scratch_folder


def months(n_rows):
    """A folder with twelve hive partitions, of that many rows each."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
    X, y = gaussian(n_rows, N_FEATURES)
    for month in range(1, 13):
        (own := folder / f"month={month}").mkdir()
        pq.write_table(pa.table(columns_of(X, y + month)), own / "part-0.parquet")
    return (folder,)


def by_condition(folder):
    return lambda: lf.ols(FEATURES, "y", data=folder, where="month == 7").params


def by_path(folder):
    return lambda: lf.ols(FEATURES, "y", data=folder / "month=7").params


RACES = [
    Race(
        "models",
        "One partition of twelve, 1e6 × 10 each",
        functools.partial(months, 10**6),
        {"linreg_fast": by_condition, "our fit of its path": by_path},
    )
]

"""What it costs to fit data where it lives: frames against an array, Parquet against a scan."""

import atexit
import functools
import importlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import linreg_fast as lf
from linreg_fast._core.cpus import thread_count
from race import Race
from races_ols import gaussian, shape_label

N_FEATURES, FILE_ROWS, GROUP_ROWS = 10, 10**7, 10**6
FEATURES = [f"x{j}" for j in range(N_FEATURES)]


def columns_of(X, y):
    return {**{name: np.ascontiguousarray(X[:, j]) for j, name in enumerate(FEATURES)}, "y": y}


def array(X, y):
    return lambda: lf.ols(X, y).params


def frame(module, constructor):
    def prepare(X, y):
        table = getattr(importlib.import_module(module), constructor)(columns_of(X, y))
        return lambda: lf.ols(FEATURES, "y", data=table).params

    return prepare


@functools.cache
def scratch_folder():
    folder = Path(tempfile.mkdtemp(prefix="linreg_fast-"))
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def parquet_file():
    """One file with pyarrow's default settings, written a row group at a time."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, path = np.random.default_rng(0), scratch_folder() / "rows.parquet"
    schema = pa.schema(dict.fromkeys([*FEATURES, "y"], pa.float64()))
    with pq.ParquetWriter(path, schema) as writer:
        for _ in range(FILE_ROWS // GROUP_ROWS):
            X = rng.standard_normal((GROUP_ROWS, N_FEATURES))
            y = 3 + X.sum(axis=1) + rng.standard_normal(GROUP_ROWS)
            writer.write_table(pa.table(columns_of(X, y)))
    return path


def parquet_folder(n_rows):
    """Copies of one file, at 0.9 GB each. Links to it would be refused as the same rows twice."""
    folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
    for k in range(n_rows // FILE_ROWS):
        shutil.copy(parquet_file(), folder / f"part-{k}.parquet")
    return (folder,)


def scan(folder):
    """Decode every column and keep nothing, with a row group to each thread."""
    import pyarrow.parquet as pq

    def count(path, group):
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            return sum(map(len, file.iter_batches(row_groups=[group], use_threads=False)))

    def call():
        groups = [(path, k) for path in folder.iterdir() for k in range(FILE_ROWS // GROUP_ROWS)]
        with ThreadPoolExecutor(thread_count(None)) as pool:
            assert set(pool.map(count, *zip(*groups, strict=True))) == {GROUP_ROWS}

    return call


def fit(folder):
    def call():
        params = lf.ols(FEATURES, "y", data=folder, progress=False).params
        np.testing.assert_allclose(params, [3] + [1] * N_FEATURES, atol=10 / FILE_ROWS**0.5)
        return params

    return call


RACES = [
    Race(
        "sources",
        f"{shape_label(FILE_ROWS, N_FEATURES)} in memory",
        functools.partial(gaussian, FILE_ROWS, N_FEATURES),
        {
            "array": array,
            "pandas": frame("pandas", "DataFrame"),
            "Polars": frame("polars", "DataFrame"),
            "Arrow": frame("pyarrow", "table"),
        },
        facts={"n_rows": FILE_ROWS, "n_features": N_FEATURES},
    ),
    *(
        Race(
            "sources",
            f"Parquet, {shape_label(n_rows, N_FEATURES)}",
            functools.partial(parquet_folder, n_rows),
            {"pyarrow scan": scan, "linreg_fast": fit},
            facts={"n_rows": n_rows, "n_features": N_FEATURES},
        )
        for n_rows in (10**7, 10**8)
    ),
]

"""Tell what kind of table the user passed."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import require
from linreg_fast._sources.columns import Columns
from linreg_fast._sources.files import find_files, is_paths, names_files
from linreg_fast._sources.frames import is_series
from linreg_fast._sources.request import Request
from linreg_fast._sources.streams import Stream, is_query
from linreg_fast._sources.tables import Data


def is_table(value: Any) -> bool:
    """Whether ``value`` has named columns. Nothing is read or consumed to find out."""
    first = value[0] if isinstance(value, list | tuple) and value else value
    return Columns.accepts(first) or is_stored_elsewhere(value)


def is_stored_elsewhere(value: Any) -> bool:
    return is_query(value) or names_files(value)


def open_data(request: Request) -> Data:
    data, n_threads = request.data, thread_count(request.n_threads)
    if is_paths(data):
        return _open_files(request, n_threads)
    request.refuse_csv_options()
    if Columns.accepts(data):
        return Columns(data, n_threads=n_threads, progress=request.progress)
    streams = is_query(data) or isinstance(data, Iterable) or hasattr(data, "__arrow_c_stream__")
    if streams and not (isinstance(data, np.ndarray | bytes) or is_series(data)):
        return Stream(data, n_threads=n_threads, progress=request.progress)
    raise TypeError(
        "data must be a table with named columns (a frame, a mapping of arrays, a query or the "
        f"path of files) or an iterable of tables, not a {type(data).__name__}"
    )


def _open_files(request: Request, n_threads: int) -> Data:
    format, paths = find_files(request.data)
    require("pyarrow", "files")
    # The readers are imported here, so that a program that fits arrays does not wait for them.
    if format == "Parquet":
        from linreg_fast._sources.parquet import ParquetFiles

        request.refuse_csv_options()
        return ParquetFiles(paths, n_threads=n_threads, progress=request.progress)
    from linreg_fast._sources.csv.files import CsvFiles
    from linreg_fast._sources.csv.values import CsvOptions

    return CsvFiles(paths, CsvOptions.of(request), n_threads=n_threads, progress=request.progress)

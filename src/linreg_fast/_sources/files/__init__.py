"""Tables in local files. A new format needs its suffix in ``paths.py``, and its reader here."""

from linreg_fast._core.libraries import require
from linreg_fast._sources.files.paths import find_files
from linreg_fast._sources.request import Request
from linreg_fast._sources.tables import Data


def open_files(request: Request) -> Data:
    """The readers are imported here, so that a program that fits arrays does not wait for them."""
    format, paths = find_files(request.data)
    require("pyarrow", "files")
    if format == "CSV":
        from linreg_fast._sources.files.csv.table import CsvFiles

        return CsvFiles(request, paths)
    from linreg_fast._sources.files.parquet import ParquetFiles

    return ParquetFiles(request, paths)

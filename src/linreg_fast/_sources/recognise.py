"""Tell what kind of table the user passed."""

from typing import Any

from linreg_fast._core.cpus import thread_count
from linreg_fast._sources.columns import Columns
from linreg_fast._sources.request import Request
from linreg_fast._sources.tables import Data


def is_table(value: Any) -> bool:
    """Whether ``value`` has named columns. Nothing is read or consumed to find out."""
    return Columns.accepts(value)


def open_data(request: Request) -> Data:
    if Columns.accepts(request.data):
        return Columns(request.data, thread_count(request.n_threads))
    raise TypeError(
        "data must be a mapping of names to arrays, or a structured array, "
        f"not a {type(request.data).__name__}"
    )

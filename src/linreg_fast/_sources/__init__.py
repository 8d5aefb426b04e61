"""Whatever the user has, as batches of rows."""

import dataclasses

from linreg_fast._sources.arrays import from_arrays
from linreg_fast._sources.base import Outputs, Source
from linreg_fast._sources.designs import choose_design
from linreg_fast._sources.recognise import is_table, open_data
from linreg_fast._sources.request import Options, Reading, Request
from linreg_fast._sources.tables import TableSource

__all__ = ["Options", "Outputs", "Reading", "Request", "Source", "open_source"]


def open_source(request: Request) -> Source:
    """Check the data's shape and names. The passes read the rows."""
    known = request.known
    if known and known.named and request.y is None and is_table(request.X):
        request = dataclasses.replace(request, X=None, data=request.X)
    if request.data is None:
        return from_arrays(request)
    data = open_data(request)
    return TableSource(data, choose_design(request, data))

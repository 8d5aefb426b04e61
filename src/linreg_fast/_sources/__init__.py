"""Whatever the user has, as batches of rows."""

import dataclasses

from linreg_fast._sources.arrays import from_arrays
from linreg_fast._sources.base import Outputs, Source
from linreg_fast._sources.columns import column_names, from_columns
from linreg_fast._sources.request import Options, Reading, Request

__all__ = ["Options", "Outputs", "Reading", "Request", "Source", "open_source"]


def open_source(request: Request) -> Source:
    """Check the data's shape, names and dtypes. No row is read yet."""
    known = request.known
    if known and known.named and request.y is None and column_names(request.X) is not None:
        request = dataclasses.replace(request, X=None, data=request.X)
    return from_arrays(request) if request.data is None else from_columns(request)

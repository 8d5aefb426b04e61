"""Arrays that stay on disk until they are sliced: h5py's, zarr's, and xarray's of a file."""

from collections.abc import Callable
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Column, Place
from linreg_fast._core.libraries import is_a
from linreg_fast._sources.sliceable import Sliceable


def is_stored(value: Any) -> bool:
    if is_a(value, "xarray", "DataArray"):
        # Each slice of one that Dask computes could run its whole graph again.
        return value.chunks is None and not getattr(value, "_in_memory", True)
    return is_a(value, "h5py", "Dataset") or is_a(value, "zarr", "Array")


def sliceable_stored(
    array: Any, convert: Callable[[Any, Place], Sliceable], place: Place
) -> Sliceable:
    """``convert`` checks rows that are in memory."""
    shape = array.shape
    if len(shape) != 1:  # an error should name the whole shape; this stand-in takes no memory
        convert(np.broadcast_to(0.0, shape), place)

    def read(start: int, stop: int) -> Column:
        return convert(np.asarray(array[start:stop]), place.after(start)).read(0, stop - start)

    tile = array.encoding.get("chunks") if is_a(array, "xarray", "DataArray") else array.chunks
    return Sliceable(shape, read, tile_rows=tile[0] if tile else 1)

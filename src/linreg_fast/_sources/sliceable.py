"""Columns in memory that are read a slice at a time, and where to cut them."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Place, Wanted
from linreg_fast._core.frozen import frozen
from linreg_fast._sources.plans import CHUNK_VALUES, Chunks, Plan, chunk_rows, narrow
from linreg_fast._sums.batch import BATCH_VALUES


@frozen
class Sliceable:
    """One column, or a block of them, wherever its library keeps it."""

    shape: tuple[int, ...]
    read: Callable[[int, int], Column]  # the rows start:stop
    in_place: bool = False  # reading within one piece copies nothing
    borders: Sequence[int] = ()  # the rows at which a new piece of memory starts
    whole: Column | None = None  # if it is an array already
    stored: int | None = None  # the values that a row takes in memory, if it is sparse
    tile_rows: int = 1  # the rows that are decompressed together, if it is on disk

    @classmethod
    def of(cls, column: Column) -> "Sliceable":
        shape = column.shape if isinstance(column, np.ndarray) else (len(column),)
        return cls(shape, lambda start, stop: column[start:stop], True, (), column)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def width(self) -> int:
        return self.shape[1] if len(self.shape) == 2 else 1

    def as_matrices(self) -> list["Sliceable"]:
        """Blocks of at most two axes, which have its values in C's order. None is a copy."""
        if len(self.shape) <= 2:
            return [self]
        whole: Any = self.whole
        width, read = math.prod(self.shape[1:]), self.read

        def flat(start: int, stop: int) -> Column:
            return np.reshape(read(start, stop), (stop - start, width))  # type: ignore[arg-type]

        if whole is None:
            return [replace(self, shape=(len(self), width), read=flat)]
        if not whole.size or whole[0].flags.c_contiguous:
            return [Sliceable.of(whole.reshape(len(self), width))]
        return [own for part in whole.swapaxes(0, 1) for own in Sliceable.of(part).as_matrices()]


def read_slices(
    columns: Mapping[str, Sliceable],
    n_rows: int,
    wanted: Wanted,
    place: Place,
    n_threads: int,
    progress: bool | None,
    kept: Mapping[str, Sliceable] | None = None,
) -> Plan[Chunk]:
    everything = [*columns.values(), *(kept or {}).values()]
    width = sum([column.stored or column.width for column in everything])
    whole = all(column.whole is not None for column in everything)
    if whole and not kept and not progress and n_rows * width <= CHUNK_VALUES:
        values: Any = {name: column.whole for name, column in columns.items()}
        return Plan(
            [functools.partial(_one_chunk, values, n_rows, place)], n_threads, False, n_rows
        )
    n_columns = sum(column.width for column in columns.values())
    spans = list(_spans(everything, n_rows, max(width, 1)))

    def run(start: int, stop: int, n_threads: int) -> Chunks:
        values = {name: column.read(start, stop) for name, column in columns.items()}
        own = {name: column.read(start, stop) for name, column in (kept or {}).items()}
        yield Chunk(values, stop - start, n_threads, place.after(start), own)

    short = max(stop - start for start, stop in spans) * width <= 2 * CHUNK_VALUES
    runs = [functools.partial(run, *span) for span in spans]
    return Plan(runs, n_threads, progress, n_rows, short and narrow(wanted, n_columns))


def _one_chunk(columns: dict[str, Column], n_rows: int, place: Place, n_threads: int) -> Chunks:
    yield Chunk(columns, n_rows, n_threads, place, {})


def _spans(columns: Sequence[Sliceable], n_rows: int, width: int) -> Iterator[tuple[int, int]]:
    """Ranges of rows that follow the columns' pieces, but join short ones and cut long ones."""
    borders = sorted({n_rows}.union(*(column.borders for column in columns)))
    # Cut between tiles: one that lies in two ranges would be decompressed twice.
    tile = max((column.tile_rows for column in columns), default=1)
    step = min(max(chunk_rows(width) // tile, 1) * tile, BATCH_VALUES // width)
    longest = BATCH_VALUES // width if all(column.in_place for column in columns) else step
    start = 0
    while start < n_rows:
        stop = borders[bisect.bisect_right(borders, start)]
        if stop - start < step // 8:
            stop = borders[bisect.bisect_right(borders, start + step) - 1]
        stop = min(stop, start + longest)
        yield start, stop
        start = stop
    if not n_rows:
        yield 0, 0

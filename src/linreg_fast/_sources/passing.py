"""``where=``: the rows of a table that pass a condition, copied a chunk at a time."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from linreg_fast._core.chunks import Chunk, Column, Role, Wanted
from linreg_fast._core.parts import Converted, Outputs, Parts, PerRow
from linreg_fast._core.threads import ordered_reduce
from linreg_fast._core.types import Array
from linreg_fast._core.values import check_finite_times
from linreg_fast._formula.condition import Condition
from linreg_fast._formula.reading import FEWEST_ROWS, MOST_ROWS, even_spans
from linreg_fast._formula.slices import Slice
from linreg_fast._sources.plans import Chunks, Plan, chunk_rows, row_width


def passing(where: Condition, wanted: Wanted, chunks: Parts[Chunk], numbered: bool) -> Parts[Chunk]:
    """Only if they are ``numbered`` do the chunks' places count just the rows that pass."""
    select = partial(_select, where, wanted)
    if not isinstance(chunks, Plan):
        return _Distributed(chunks, select)
    passed = replace(chunks, n_rows=None).through(select)
    if not numbered:
        return passed
    return Plan([lambda _: _numbered(passed)], chunks.n_threads, rereadable=chunks.rereadable)


class _Distributed(Converted[Chunk]):
    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        raise TypeError("Dask and Spark give a value for every row; filter the frame, not where=")


def _numbered(chunks: Parts[Chunk]) -> Chunks:
    n_rows = 0
    for chunk in chunks:
        yield replace(chunk, place=chunk.place._replace(row=n_rows))
        n_rows += chunk.n_rows


def _select(where: Condition, wanted: Wanted, chunk: Chunk) -> Iterator[Chunk]:
    found = 0
    for start, stop in even_spans(chunk.n_rows, MOST_ROWS):
        rows = start + np.flatnonzero(where.passing(Slice(chunk, start, stop).chunk))
        found += len(rows)
        if len(rows) and rows[-1] - rows[0] < len(rows):  # they are adjacent, and need no copy
            yield _taken(chunk, wanted, rows, slice(rows[0], rows[-1] + 1))
        elif len(rows) or (stop == chunk.n_rows and not found):  # a chunk must give at least one
            for first, last in even_spans(len(rows), chunk_rows(row_width(wanted))):
                yield _taken(chunk, wanted, rows[first:last], rows[first:last])


def _taken(chunk: Chunk, wanted: Wanted, rows: Array, index: Array | slice) -> Chunk:
    given, place = [chunk.columns[name] for name in wanted], chunk.place
    n_threads = chunk.n_threads if len(rows) > FEWEST_ROWS else 1
    taken = given and ordered_reduce(
        lambda k, _: [given[k][index]], len(given), operator.add, n_threads, native=True
    )
    numbers = rows + (place.row - place.origin_row)
    place = place.after(int(rows[0]) if len(rows) else 0)._replace(numbers=numbers)
    if kept := chunk.kept:
        from linreg_fast._sources.frames.kept import in_rows  # needs pyarrow

        kept = {name: in_rows(column, rows) for name, column in kept.items()}
    own = Chunk(dict(zip(wanted, taken, strict=True)), len(rows), chunk.n_threads, place, kept)
    if not place.unfiltered:
        return own
    whole = Slice(own, 0, len(rows))
    return replace(own, columns={name: _checked(whole, name, wanted[name]) for name in wanted})


def _checked(rows: Slice, name: str, role: Role) -> Column:
    """What reading does at once if there is no condition."""
    column = rows.chunk.columns[name]
    if role in ("number", "any"):
        column = rows.for_kernels(name) if role == "number" else rows.column(name)
    check_finite_times(column, f"column {name!r}", rows.where)
    return column

"""``X``, ``y``, weights and labels as a source, when any of them is a Dask collection.

The arguments are cut into blocks of the same rows. A worker then opens each set of blocks just
as it would open arguments in memory.
"""

import bisect
import dataclasses
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.task_spec import Task

from linreg_fast._core.chunks import Place
from linreg_fast._core.errors import DataError
from linreg_fast._core.parts import Outputs, PerRow, concatenating, reducing
from linreg_fast._core.types import T
from linreg_fast._core.values import as_key, as_numbers
from linreg_fast._sources.arguments import PREFIXES
from linreg_fast._sources.arrays import from_values
from linreg_fast._sources.distributed import (
    is_dask,
    is_dask_array,
    not_sequential,
    partition_start,
    task_threads,
)
from linreg_fast._sources.distributed.dask import (
    apply_blocks,
    map_frames,
    opaque,
    partitions,
    reduce_blocks,
)
from linreg_fast._sources.frames.sparse import is_sparse
from linreg_fast._sources.request import WITH_TERMS, Request
from linreg_fast._sums.batch import Batch, Source

NUMBERS = *PREFIXES, "y", "weights"

# Dask's names for the steps of a frame that put its rows in an order which it does not promise.
SHUFFLE = re.compile(r"(disk|p2p|simple|task)shuffle-|(hashjoinp2p|broadcastjoin|blockwisemerge)-")

AFTER_A_SHUFFLE = (
    "after a merge, a sort or any other shuffle, Dask may give the rows in another order each "
    "time; call persist() on the frame before taking its columns, or pass it as data= where that "
    "is an argument"
)
UNMATCHED = f"an array of results would not match the rows of X: {AFTER_A_SHUFFLE}"


@dataclass(frozen=True)
class BlockReader:
    """Makes batches of one block of each argument. It travels to workers, so it holds no rows."""

    request: Request
    roles: tuple[str, ...]  # the argument that each block belongs to
    starts: Sequence[int] | None = None  # each block's first row, if the sizes are known

    def open(self, blocks: Sequence[Any]) -> Source:
        given = list(zip(self.roles, blocks, strict=True))
        keys = {
            key: tuple(block for role, block in given if role == key)
            for key in self.roles
            if key not in NUMBERS
        }
        keys |= {role: (keys[role],) for role in WITH_TERMS if role in keys}  # each is one term
        numbers = {role: block for role, block in given if role in NUMBERS}
        beside = {role: numbers.pop(role) for role in self.request.beside}
        return from_values(dataclasses.replace(self.request, keys=keys, beside=beside, **numbers))

    def batches(self, number: int, *blocks: Any) -> Iterator[Batch]:
        place = partition_start(number) if self.starts is None else Place(self.starts[number])
        origin = f"partition {number}"
        for role, block in zip(self.roles, blocks, strict=True):
            if _length(block) != _length(blocks[0]):
                raise DataError(
                    f"{origin} has {_length(blocks[0]):,} rows of X, but {_length(block):,} of "
                    f"{role}; pass the frame that they come from as data=, or if they are arrays "
                    "that are only cut differently, call compute_chunk_sizes() on each"
                )
        try:
            for batch in self.open(blocks):
                yield dataclasses.replace(batch, place=place.after(batch.place.row))
        except DataError as error:
            start = "" if self.starts is None else f", which starts at row {self.starts[number]}"
            raise DataError(f"in {origin}{start}: {error}") from None


@dataclass
class DaskArrays(Source):
    reader: BlockReader
    values: Sequence[Any]  # one per role, X first

    def __iter__(self) -> Iterator[Batch]:
        raise not_sequential("Dask")

    def reduce(self, function: Callable[[Batch], T], merge: Callable[[T, T], T]) -> T:
        blocks, starts = _aligned_blocks(self.reader.roles, self.values)
        reader = dataclasses.replace(self.reader, starts=starts)
        return reduce_blocks(reducing(reader.batches, function, merge), blocks, merge)

    def map(self, function: Callable[[Batch], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        import dask.array

        roles, values = self.reader.roles, self.values
        shuffled = _shared_shuffles(roles, _planned(values))
        if all(map(_is_tabular, values)) and len({value.npartitions for value in values}) == 1:
            return map_frames(concatenating(self.reader.batches, function), values, outputs)
        if shuffled:
            raise DataError(UNMATCHED)
        blocks, starts = _aligned_blocks(roles, values)
        reader = dataclasses.replace(self.reader, starts=starts)
        results = apply_blocks(concatenating(reader.batches, function), blocks)
        lengths = np.diff(starts).tolist() if starts else [np.nan] * len(results)
        width = (len(outputs.targets),) if outputs.targets else ()
        return tuple(
            dask.array.concatenate(
                [
                    dask.array.from_delayed(result[k], (length, *width), np.float64)
                    for result, length in zip(results, lengths, strict=True)
                ]
            )
            for k in range(len(outputs.names))
        )


def from_dask(request: Request) -> DaskArrays:
    given = list(request.numbers.items())
    given += [(role, key) for role, keys in request.key_columns().items() for key in keys]
    values = [_cuttable(value, role) for role, value in given]
    options = dataclasses.replace(
        request,
        X=None,
        y=None,
        weights=None,
        keys={},
        beside=dict.fromkeys(request.beside),
        n_threads=task_threads(request),
        progress=False,
    )
    reader = BlockReader(options, tuple(role for role, _ in given))
    reader.open([_without_rows(value) for value in values])  # checks widths, names and dtypes
    return DaskArrays(reader, values)


def in_memory(given: Mapping[str, Any]) -> dict[str, Any]:
    """Values per row, by role and with X first, computed at once so that their rows stay paired.

    X without y is read to predict, so it must give the same order of rows when computed again.
    """
    roles = list(given)
    values = _planned([_cuttable(v, role) if is_dask(v) else v for role, v in given.items()])
    if _shared_shuffles(roles, values) and len(values) == 1:
        raise DataError(UNMATCHED)
    blocks = _delayed_blocks(values)
    for k, own in zip(blocks, dask.compute(*blocks.values()), strict=True):
        finish, arguments = values[k].__dask_postcompute__()
        nested = is_dask_array(values[k]) and values[k].ndim == 2  # as a list of rows of blocks
        values[k] = finish([[block] for block in own] if nested else own, *arguments)
    return dict(zip(roles, values, strict=True))


def _cuttable(value: Any, role: str) -> Any:
    """``value`` in a form that can be cut by rows alone."""
    if is_dask_array(value):
        if not value.ndim or (value.ndim > 2 and role != "y"):
            raise DataError(f"{role} must be a 1-D or 2-D array, but has shape {value.shape}")
        if any(map(math.isnan, value.shape[1:])):
            value = value.copy().compute_chunk_sizes()
        whole_rows = dict.fromkeys(range(1, value.ndim), -1)
        return value.rechunk(whole_rows, method="tasks") if whole_rows else value
    if is_dask(value):
        return value
    if is_sparse(value):
        return value.tocsr()
    if getattr(value, "shape", ()):
        return value
    return as_numbers(value, role) if role in NUMBERS else as_key(value, role)


def _without_rows(value: Any) -> Any:
    if is_dask_array(value):
        return np.empty((0, *value.shape[1:]), value.dtype)
    return value._meta if is_dask(value) else row_slice(value, 0, 0)


def row_slice(block: Any, start: int, stop: int) -> Any:
    return getattr(block, "iloc", block)[start:stop]


def _length(block: Any) -> int:
    return int(block.shape[0])


def _is_tabular(value: Any) -> bool:
    """Whether this is a Dask frame, series or index."""
    return is_dask(value) and not is_dask_array(value)


def _planned(values: Sequence[Any]) -> list[Any]:
    """The values, with the frames and series among them as parts of one query."""
    frames = list(filter(_is_tabular, values))
    if not frames:
        return list(values)
    from linreg_fast._sources.distributed.dask_expressions import (
        planned_together,  # arrays need no pandas
    )

    planned = iter(planned_together(frames))
    return [next(planned) if _is_tabular(value) else value for value in values]


def _shared_shuffles(roles: Sequence[str], values: Sequence[Any]) -> set[str]:
    """The shuffles that the values come from. Rows are paired by position, so all must agree."""
    shuffles = list(map(_shuffles, values))
    for role, value, own in zip(roles, values, shuffles, strict=True):
        # Arrays are optimised apart from frames, which may give each a copy of a shared step.
        if own != shuffles[0] or (own and _is_tabular(value) != _is_tabular(values[0])):
            raise DataError(f"the rows of X and {role} cannot be paired: {AFTER_A_SHUFFLE}")
    return shuffles[0]


def _shuffles(value: Any) -> set[str]:
    """The names of the shuffles that computing a value would run."""
    graph = value.__dask_graph__() if is_dask(value) else {}
    return set(filter(SHUFFLE.search, set(_steps(graph))))


def _steps(graph: Mapping[Any, Any]) -> Iterator[str]:
    """The names of a graph's steps, also those fused into others. Persisted data is no step."""
    for key, task in graph.items():
        if isinstance(task, Task | tuple):  # Dask has both ways to write a task
            yield str(key[0] if isinstance(key, tuple) else key)
        if isinstance(task, Task) and task.args and isinstance(task.args[0], dict):
            yield from _steps(task.args[0])  # a fused task's own graph


def _delayed_blocks(values: Sequence[Any]) -> dict[int, list[Any]]:
    """The delayed blocks of the Dask values, by position."""
    blocks = {k: partitions(value) for k, value in enumerate(values) if _is_tabular(value)}
    # Optimised together, arrays share the work that they come from.
    arrays = {k: value for k, value in enumerate(values) if is_dask_array(value)}
    for k, array in zip(arrays, dask.optimize(*arrays.values()), strict=True):
        blocks[k] = list(array.to_delayed(optimize_graph=False).ravel())
    return blocks


def _aligned_blocks(
    roles: Sequence[str], values: Sequence[Any]
) -> tuple[list[list[Any]], list[int] | None]:
    """Each value's blocks, and the rows at which they all start and finally end, if known."""
    values = _planned(values)
    _shared_shuffles(roles, values)
    blocks = _delayed_blocks(values)
    lengths = [_known_lengths(value) for value in values]
    unknown = [k for k, known in enumerate(lengths) if known is None]
    if unknown and len(blocks) == len(values) and len(set(map(len, blocks.values()))) == 1:
        return [blocks[k] for k in range(len(values))], None  # the workers compare the lengths
    counted = dask.compute(*(list(map(dask.delayed(_length), blocks[k])) for k in unknown))
    found = dict(zip(unknown, counted, strict=True))
    edges = [[0, *itertools.accumulate(known or found[k])] for k, known in enumerate(lengths)]
    for role, own in zip(roles, edges, strict=True):
        if own[-1] != edges[0][-1]:
            raise DataError(f"X has {edges[0][-1]:,} rows, but {role} has {own[-1]:,}")
    # With a cut wherever any value has one, blocks are only sliced and never joined.
    cuts = sorted(set().union(*edges)) if edges[0][-1] else [0, 0]
    spans = list(itertools.pairwise(cuts))
    return [
        [
            _cut(blocks[k], edges[k], *span) if k in blocks else opaque(row_slice(value, *span))
            for span in spans
        ]
        for k, value in enumerate(values)
    ], cuts


def _known_lengths(value: Any) -> Sequence[int] | None:
    if is_dask_array(value):
        return None if math.isnan(value.shape[0]) else value.chunks[0]
    return None if is_dask(value) else [_length(value)]


def _cut(blocks: Sequence[Any], edges: Sequence[int], start: int, stop: int) -> Any:
    """The delayed rows from ``start`` to ``stop``, which lie in one of the blocks."""
    k = bisect.bisect_right(edges, start, hi=len(blocks)) - 1
    if (start, stop) == (edges[k], edges[k + 1]):
        return blocks[k]
    return dask.delayed(row_slice)(blocks[k], start - edges[k], stop - edges[k])

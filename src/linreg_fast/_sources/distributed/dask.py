"""Dask frames as tables, and the graphs that all Dask sources build."""

import copy
import functools
import operator
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import dask
import numpy as np

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.libraries import check_version
from linreg_fast._core.parts import Outputs, Parts, PerRow, concatenating, reducing
from linreg_fast._core.spelling import positions
from linreg_fast._core.types import Floats, T
from linreg_fast._sources.distributed import not_sequential, partition_start, task_threads
from linreg_fast._sources.frames.indexes import index_names
from linreg_fast._sources.frames.table import read_table, table_names, widths_in
from linreg_fast._sources.tables import Data

check_version("dask")

# Results merged by one task. More make fewer tasks; each holds them all in memory.
FAN_IN = 8


class DaskFrame(Data):
    @property
    def names(self) -> list[str]:
        return table_names(self.given._meta)

    @property
    def saved_index(self) -> list[str]:
        return index_names(self.given._meta)

    def vector_widths(self, names: Collection[str]) -> dict[str, int]:
        """Only rows can tell what objects are."""
        meta = self.given._meta
        objects = [name for name, kind in meta.dtypes.items() if name in names and kind == "O"]
        widths = widths_in(meta, names)
        for k in range(self.given.npartitions):
            if objects:
                rows = self.given[objects].partitions[k].compute()
                widths |= widths_in(rows, objects)
                objects = [name for name in objects if rows[name].isna().all()]
        return widths

    def read_all(self, wanted: Wanted, keep: Sequence[str]) -> Parts[Chunk]:
        columns, chosen = self.given.columns, positions(wanted, self.names).values()
        used = self.given[[columns[j] for j in chosen if j < len(columns)]]  # and the index
        start, n_threads = self.start, task_threads(self.request)
        return _DaskChunks(
            used, lambda k, rows: read_table(rows, wanted, partition_start(k, start), n_threads)
        )


@dataclass
class _DaskChunks(Parts[Chunk]):
    frame: Any
    chunks: Callable[[int, Any], Iterable[Chunk]]  # of a partition, given its number and its rows

    def __iter__(self) -> Iterator[Chunk]:
        raise not_sequential("Dask")

    def reduce(self, function: Callable[[Chunk], T], merge: Callable[[T, T], T]) -> T:
        work = reducing(self.chunks, function, merge)
        return reduce_blocks(work, [partitions(self.frame.simplify())], merge)

    def map(self, function: Callable[[Chunk], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        return map_frames(concatenating(self.chunks, function), [self.frame], outputs)


def partitions(frame: Any) -> list[Any]:
    """The partitions of a frame as delayed values. Simplify it first, to skip unused columns.

    Full optimisation would also join Parquet partitions, by a factor that depends on the columns.
    """
    return frame.to_delayed(optimize_graph=False)


def opaque(value: Any) -> Any:
    """A delayed value that Dask neither hashes nor searches, and sends once to each worker."""
    return dask.delayed(value, name=f"linreg_fast-{uuid.uuid4().hex}", traverse=False)


def apply_blocks(work: Callable[..., Any], arguments: Sequence[Sequence[Any]]) -> list[Any]:
    """The delayed ``work(number, *blocks)``, where ``blocks`` has one from each argument."""
    call, shared = dask.delayed(operator.call, pure=False), opaque(work)
    return [call(shared, k, *blocks) for k, blocks in enumerate(zip(*arguments, strict=True))]


def reduce_blocks(
    work: Callable[..., T], arguments: Sequence[Sequence[Any]], merge: Callable[[T, T], T]
) -> T:
    """Merge the blocks' results in a fixed tree, so that timing cannot change the sums."""
    call, shared = dask.delayed(_merge_results, pure=False), opaque(merge)
    level = apply_blocks(work, arguments)
    while len(level) > 1:
        level = [call(shared, *level[k : k + FAN_IN]) for k in range(0, len(level), FAN_IN)]
    return level[0].compute()


def _merge_results(merge: Callable[[T, T], T], *results: T) -> T:
    """``merge`` may overwrite its arguments, and Dask keeps them in case the task runs again."""
    return functools.reduce(merge, map(copy.deepcopy, results))


def map_frames(
    work: Callable[..., PerRow], frames: Sequence[Any], outputs: Outputs
) -> tuple[Any, ...]:
    """Lazy series, or frames for several targets, with the first frame's index and divisions."""
    from linreg_fast._sources.distributed.dask_expressions import map_rows  # arrays need no pandas

    targets = outputs.targets
    width = len(targets) if targets else 1
    meta = _indexed(np.empty((0, width * len(outputs.names))), frames[0]._meta)
    values = map_rows(_PerRow(work), frames, meta)
    if targets is None:
        return tuple(values[str(k)].rename(name) for k, name in enumerate(outputs.names))
    spans = (meta.columns[k : k + width] for k in range(0, len(meta.columns), width))
    return tuple(
        values[list(span)].rename(columns=dict(zip(span, targets, strict=True))) for span in spans
    )


@dataclass(frozen=True)
class _PerRow:
    work: Callable[..., PerRow]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __dask_tokenize__(self) -> str:
        return self.token

    def __call__(self, *frames: Any, partition_info: Any) -> Any:
        return _indexed(np.column_stack(self.work(partition_info["number"], *frames)), frames[0])


def _indexed(values: Floats, like: Any) -> Any:
    import pandas

    return pandas.DataFrame(values, like.index, [str(k) for k in range(values.shape[1])])

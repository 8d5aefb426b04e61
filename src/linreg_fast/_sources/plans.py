"""How this process reads rows: in runs, on threads, and with a progress bar."""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from linreg_fast._core.chunks import Chunk, Wanted
from linreg_fast._core.errors import DataError
from linreg_fast._core.parts import Outputs, P, Parts, PerRow, concatenated
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import T
from linreg_fast._core.values import all_missing
from linreg_fast._kernels import BLOCK_ROWS
from linreg_fast._sources.progress import progress_bar

Chunks = Generator[Chunk, None, None]

# Values converted at a time. Fewer would save memory, but each chunk has a fixed cost: some
# Python, and a merge that takes as long as summing a few hundred rows.
CHUNK_VALUES, MIN_CHUNK_ROWS = 3 << 20, 4096

# Beyond this many columns, the arithmetic on one chunk keeps all threads busy.
MAX_SIDE_BY_SIDE_WIDTH = 256

# Runs read at once. Each holds buffers, so any further threads help with their chunks instead.
MAX_READERS = 8


def chunk_rows(width: int) -> int:
    return max(CHUNK_VALUES // max(width, 4) // BLOCK_ROWS * BLOCK_ROWS, MIN_CHUNK_ROWS)


def row_width(wanted: Wanted) -> int:
    return sum([role if isinstance(role, int) else 1 for role in wanted.values()])


def narrow(wanted: Wanted, width: int) -> bool:
    """Whether a chunk is sure to be little work. A formula may make many columns of one."""
    return width <= MAX_SIDE_BY_SIDE_WIDTH and "any" not in wanted.values()


@dataclass
class Plan(Parts[P]):
    """Consecutive runs of rows. Given a number of threads, each run gives one or more parts.

    The thread count has no say in the runs or the parts, so it cannot change the sums.
    """

    runs: Sequence[Callable[[int], Generator[P, None, None]]]
    n_threads: int
    progress: bool | None = False
    n_rows: int | None = None
    side_by_side: bool = False  # each thread takes a run, instead of all sharing each part
    rereadable: bool = True
    native: bool = False  # the runs call no frame or file library; see `ordered_reduce`
    order_error: str = ""  # why values per row could not be matched with their rows, if so

    def __iter__(self) -> Generator[P, None, None]:
        with progress_bar(self.progress, self.n_rows) as advance:
            for run in self.runs:
                yield from _with_progress(run(self.n_threads), advance, lambda: None)

    def reduce(self, function: Callable[[P], T], merge: Callable[[T, T], T]) -> T:
        n_readers = min(self.n_threads, len(self.runs), MAX_READERS) if self.side_by_side else 1

        def of_run(index: int, checkpoint: Checkpoint) -> T:
            parts = _with_progress(
                self.runs[index](self.n_threads // n_readers), advance, checkpoint
            )
            with closing(parts):
                return functools.reduce(merge, map(function, parts))

        with progress_bar(self.progress, self.n_rows) as advance:
            return ordered_reduce(of_run, len(self.runs), merge, n_readers, native=self.native)

    def map(self, function: Callable[[P], PerRow], outputs: Outputs) -> tuple[Any, ...]:
        if self.order_error:
            raise DataError(self.order_error)
        with closing(self.__iter__()) as parts:
            return concatenated(map(function, parts), self.n_rows)


def _with_progress(
    parts: Generator[Any, None, None], advance: Callable[[int], None], checkpoint: Checkpoint
) -> Generator[Any, None, None]:
    with closing(parts):
        for part in parts:
            yield part
            advance(part.n_rows)
            checkpoint()


def empty_chunk(wanted: Wanted, n_threads: int, kept: Any = None) -> Chunks:
    shapes = {name: (0, role) if isinstance(role, int) else 0 for name, role in wanted.items()}
    yield Chunk({n: all_missing(0).reshape(s) for n, s in shapes.items()}, 0, n_threads, kept=kept)


class Kinds:
    """Holds each column to one kind of value, so that 7 and "7" cannot pass for two labels."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[str, str]] = {}

    def check(self, name: str, kind: str | None, origin: str) -> None:
        """``kind`` is None where the column has no values."""
        if kind is not None:
            first, first_origin = self._first.setdefault(name, (kind, origin))
            if kind != first:
                raise DataError(
                    f"column {name!r} holds {first} in {first_origin}, but {kind} in {origin}; "
                    "give it one type throughout"
                )

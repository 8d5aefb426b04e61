"""What all tables that this process reads have in common: threads, progress and checks."""

import functools
from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from linreg_fast._core.errors import DataError, listing
from linreg_fast._core.spelling import tidy
from linreg_fast._core.threads import Checkpoint, ordered_reduce
from linreg_fast._core.types import Floats
from linreg_fast._kernels import BLOCK_ROWS
from linreg_fast._sources.base import Outputs, joined
from linreg_fast._sources.progress import progress_bar
from linreg_fast._sources.tables import Chunk, Data, Wanted
from linreg_fast._sources.values import all_missing

T = TypeVar("T")
Chunks = Generator[Chunk, None, None]

# Values converted at a time. Fewer would save memory, but each chunk costs some Python, and
# a merge that is worth a few hundred rows.
CHUNK_VALUES, MIN_CHUNK_ROWS = 3 << 20, 4096

# Beyond this many columns, the arithmetic on one chunk keeps all threads busy.
MAX_SIDE_BY_SIDE_WIDTH = 256

# Parts in hand at once, each with its buffers. Further threads share the work on their chunks.
MAX_READERS = 8


def chunk_rows(width: int) -> int:
    return max(CHUNK_VALUES // max(width, 4) // BLOCK_ROWS * BLOCK_ROWS, MIN_CHUNK_ROWS)


def narrow(wanted: Wanted, width: int) -> bool:
    """Whether a chunk is sure to be little work. A formula may make many columns of one."""
    return width <= MAX_SIDE_BY_SIDE_WIDTH and "any" not in wanted.values()


@dataclass(frozen=True)
class Plan:
    """A table as consecutive parts. Given a number of threads, each gives one or more chunks.

    The thread count has no say in the parts or the chunks, so it cannot change the sums.
    """

    parts: Sequence[Callable[[int], Chunks]]
    n_rows: int | None = None
    side_by_side: bool = False  # threads do better to take a part each than to share every chunk


@dataclass(frozen=True, kw_only=True)
class LocalData(Data):
    n_threads: int
    progress: bool | None = False

    @abstractmethod
    def plan(self, wanted: Wanted) -> Plan: ...

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        yield from self._in_order(self.plan(wanted))

    def _in_order(self, plan: Plan) -> Chunks:
        with progress_bar(self.progress, plan.n_rows) as advance:
            for part in plan.parts:
                with closing(part(self.n_threads)) as chunks:
                    for chunk in chunks:
                        yield chunk
                        advance(chunk.n_rows)

    def reduce(
        self, wanted: Wanted, function: Callable[[Chunk], T], merge: Callable[[T, T], T]
    ) -> T:
        plan = self.plan(wanted)
        n_readers = min(self.n_threads, len(plan.parts), MAX_READERS) if plan.side_by_side else 1

        def results(index: int, checkpoint: Checkpoint) -> Iterator[T]:
            with closing(plan.parts[index](self.n_threads // n_readers)) as chunks:
                for chunk in chunks:
                    yield function(chunk)
                    advance(chunk.n_rows)
                    checkpoint()

        def of_part(index: int, checkpoint: Checkpoint) -> T:
            return functools.reduce(merge, results(index, checkpoint))

        with progress_bar(self.progress, plan.n_rows) as advance:
            return ordered_reduce(of_part, len(plan.parts), merge, n_readers)

    def map(
        self, wanted: Wanted, function: Callable[[Chunk], Sequence[Floats]], outputs: Outputs
    ) -> tuple[Any, ...]:
        plan = self.plan(wanted)
        with closing(self._in_order(plan)) as chunks:
            return joined(map(function, chunks), plan.n_rows)


def no_rows(wanted: Wanted, n_threads: int) -> Chunks:
    yield Chunk({name: all_missing(0) for name in wanted}, 0, n_threads)


def positions(wanted: Iterable[str], names: Sequence[str], table: str = "data") -> dict[str, int]:
    """Where each wanted column is among ``names``. It must be there, and only once."""
    counts, index = Counter(names), {name: j for j, name in enumerate(names)}
    spelled = spellings(wanted, names, table)
    if absent := [name for name, own in spelled.items() if own not in index]:
        raise DataError(f"{table} has no column {listing(absent)}; it has {listing(names, 20)}")
    if repeated := [own for own in spelled.values() if counts[own] > 1]:
        raise DataError(f"columns of {table} are named more than once: {listing(repeated)}")
    return {name: index[own] for name, own in spelled.items()}


def spellings(wanted: Iterable[str], names: Sequence[str], table: str = "data") -> dict[str, str]:
    """Each wanted name as the table has it: exactly, or else with other padding or accents."""
    spelled = {name: name for name in wanted}
    lacking = spelled.keys() - set(names)
    similar = defaultdict(list)
    for name in names if lacking else ():
        if name not in spelled:
            similar[tidy(name)].append(name)
    for name in sorted(lacking):
        found = similar.pop(tidy(name), [name])  # so that no column serves two names
        if len(found) > 1:
            raise DataError(
                f"{table} has no column {name!r}, and it could be any of {listing(found)}; "
                "rename the one that is meant"
            )
        spelled[name] = found[0]
    return spelled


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

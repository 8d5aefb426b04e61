"""The columns of small files stay in memory until the call ends, for its later passes."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from linreg_fast._core.chunks import Chunk, Role, Wanted
from linreg_fast._sources.plans import Chunks, Plan, row_width

# The most that the files may take, and that their columns may as float64.
HELD_BYTES = 1 << 25


def holding(held: list[Any], wanted: Wanted, plan: Plan[Chunk]) -> Plan[Chunk]:
    """The same plan. Once all its runs have ended, ``held`` has their chunks, if those are few."""
    ended: dict[int, list[Chunk]] = {}
    most_rows = HELD_BYTES // (8 * max(row_width(wanted), 1))

    def run(index: int, read: Callable[[int], Chunks], n_threads: int) -> Chunks:
        own, n_rows = list[Chunk](), 0
        with closing(read(n_threads)) as chunks:
            for chunk in chunks:
                n_rows += chunk.n_rows
                own = [*own, chunk] if n_rows <= most_rows else []
                yield chunk
        if n_rows <= most_rows:
            ended[index] = own
        if len(ended) == len(plan.runs):
            held[:] = wanted, replace(plan, runs=[partial(_again, ended[k]) for k in sorted(ended)])

    if (plan.n_rows or 0) > most_rows:
        return plan
    return replace(plan, runs=[partial(run, *pair) for pair in enumerate(plan.runs)])


def recalled(held: list[Any], wanted: Wanted) -> Plan[Chunk] | None:
    """The chunks of an earlier pass, if it read these columns."""
    earlier, plan = held or [{}, None]
    return plan if all(_serves(earlier.get(name), role) for name, role in wanted.items()) else None


def _serves(earlier: Role | None, role: Role) -> bool:
    """A later pass asks for a formula's column as what the first found it to be."""
    found = ("any", "label") if type(role) is frozenset else ("any",) * (role == "number")
    return earlier in (role, *found)


def _again(chunks: Sequence[Chunk], n_threads: int) -> Chunks:
    yield from (replace(chunk, n_threads=n_threads) for chunk in chunks)

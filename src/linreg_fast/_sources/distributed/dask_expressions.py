"""What we need of the query planner behind Dask's frames, to keep rows together."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.dataframe.dask_expr import new_collection
from dask.dataframe.dask_expr._expr import Elemwise, MapPartitions


def planned_together(frames: Sequence[Any]) -> list[Any]:
    """The frames as parts of one query, so that they share the work that they come from.

    Planned alone, each would get a shuffle of its own, of just the columns that it needs.
    """
    first, *others = frames
    query = first.map_partitions(slice, *others, meta=first._meta)  # which is never run
    return list(map(new_collection, query.simplify().expr.dependencies()))


def map_rows(function: Callable[..., Any], frames: Sequence[Any], meta: Any) -> Any:
    """``map_partitions`` for a function that gives a row for each row."""
    first, *others = frames
    mapped = first.map_partitions(function, *others, meta=meta, enforce_metadata=False)
    return new_collection(_MapRows(*mapped.expr.operands))


class _MapRows(MapPartitions, Elemwise):  # type: ignore[misc]
    """``map_partitions``, marked as elementwise.

    Dask computes the ``head`` of a sorted frame by a shortcut that orders ties differently. It
    takes the same shortcut for elementwise steps only, so only their rows match in ``assign``.
    """

    @property
    def _name(self) -> str:
        """Under the name of the plain step, some versions of Dask would reuse that one."""
        return f"rows-{super()._name}"

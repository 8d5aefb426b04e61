"""Statistics that are passed where rows could be."""

import threading
from collections.abc import Mapping
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._sums.backlog import Backlog
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.moments import Moments
from linreg_fast._sums.patterns import ByPattern, combined

AnySums = Moments | EffectSums
AllSums = AnySums | ByPattern  # the latter if the targets' gaps differ


class Summed:
    """The sums that a ``SufficientStats`` holds, which is all that the layers below know of it."""

    def __init__(self) -> None:
        # An update swaps this reference as its last step, so one that fails changes nothing.
        self._held: AllSums | Backlog | None = None
        self._swapping = threading.Lock()

    def _add(self, more: AllSums) -> None:
        with self._swapping:
            held, backlog = self._held, None
            if isinstance(more, EffectSums) and isinstance(held, EffectSums | Backlog):
                backlog = (held if isinstance(held, Backlog) else Backlog.of(held)).queued(more)
            self._held = backlog or added(held.total() if isinstance(held, Backlog) else held, more)

    @property
    def _outline(self) -> AllSums | None:
        """The sums without merging any waiting updates, so only for names and counts."""
        return held.outline if isinstance(held := self._held, Backlog) else held

    @property
    def _sums(self) -> AllSums | None:
        with self._swapping:
            if isinstance(self._held, Backlog):
                self._held = self._held.total()
            return self._held

    @property
    def _stored(self) -> AllSums:
        if (sums := self._sums) is None:
            raise DataError("these statistics have no rows; add some with update()")
        return sums


def overall(sums: AnySums) -> Moments:
    """The moments of the rows as they were, whatever effects they have."""
    return sums.overall() if isinstance(sums, EffectSums) else sums


def statistics_in(X: Any, others: Mapping[str, Any]) -> list[Summed]:
    """The statistics that X is or lists, if any. The ``others`` must then all be None."""
    parts = X if isinstance(X, list | tuple) else [X]
    if not (parts and isinstance(parts[0], Summed)):
        return []
    if not all(isinstance(part, Summed) for part in parts):
        raise TypeError("a list of statistics can hold nothing else")
    for name in (name for name, value in others.items() if value is not None):
        raise TypeError(f"{name} applies to rows, and statistics hold none")
    return list(parts)


def added(first: Any, second: Any) -> Any:
    """The sums of two sets of rows together; either may be None."""
    return combined(first, second, _added) if first and second else first or second


def _added(first: Any, second: Any) -> Any:
    check_both_or_neither(isinstance(first, EffectSums), isinstance(second, EffectSums))
    return first.merged(second)


def check_both_or_neither(own_effects: bool, their_effects: bool) -> None:
    if own_effects != their_effects:
        raise DataError(
            "rows with absorbed effects and rows without cannot be added up; "
            "give all of them the same absorb="
        )

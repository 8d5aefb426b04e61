"""Statistics that are passed where rows could be."""

from collections.abc import Mapping
from typing import Any

from linreg_fast._core.errors import DataError
from linreg_fast._sums.effect_sums import EffectSums
from linreg_fast._sums.moments import Moments

AnySums = Moments | EffectSums


class Summed:
    """What the layers below know of ``SufficientStats``."""

    _sums: AnySums | None

    @property
    def _stored(self) -> AnySums:
        if self._sums is None:
            raise DataError("these statistics have no rows; add some with update()")
        return self._sums

    @property
    def _overall(self) -> Moments:
        """The moments of the rows as they were, whatever effects they have."""
        sums = self._stored
        return sums.overall() if isinstance(sums, EffectSums) else sums


def statistics_in(X: Any, others: Mapping[str, Any]) -> list[Summed]:
    """The statistics that X is or lists, if any. No other argument may then speak of rows."""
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
    if not (first and second):
        return first or second
    check_both_or_neither(isinstance(first, EffectSums), isinstance(second, EffectSums))
    return first.merged(second)


def check_both_or_neither(own_effects: bool, their_effects: bool) -> None:
    if own_effects != their_effects:
        raise DataError(
            "rows with absorbed effects and rows without cannot be added up; "
            "give all of them the same absorb="
        )

"""What a benchmark is: contenders that do the same work on the same data."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Race:
    """``contenders`` maps a name to a function of ``make_data()``'s values.

    That function puts the data in the contender's best form, outside the timing, and returns
    the call to time. The call returns numbers, which must match those of the first contender,
    or None if it has checked its own. "name / variant" counts under "name", with the best of
    its variants.
    """

    group: str
    label: str
    make_data: Callable[[], tuple]
    contenders: dict[str, Callable]
    tolerance: float = 1e-8
    # Contenders whose other answer is a finding for the report, and not a fault of the race.
    fallible: tuple[str, ...] = ()
    facts: dict = field(default_factory=dict)
    # Every call waits for the workers of the last to stop spinning. Where only we run, with no
    # threaded BLAS, the first call's pause is enough.
    pause_each_call: bool = True
    most_turns: int = 99

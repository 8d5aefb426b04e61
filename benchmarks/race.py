"""What a benchmark is: contenders that do the same work on the same data, and how to time them."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

# Seconds for which the process must be idle before a call. Longer ones only slow the suite.
IDLE = 0.03
# Seconds that one round of a warm loop lasts. A longer one is more likely to be interrupted.
LOOP = 0.01
# Seconds beyond which noise is a small share of a call, so that it gets fewer rounds.
SLOW = 0.25


@dataclass(frozen=True, eq=False)
class Race:
    """``contenders`` maps a name to a function of ``make_data()``'s values.

    That function puts the data in the contender's best form, outside the timing, and returns
    the call to time. The call returns numbers, which must match those of the first contender,
    or None if it has checked its own, or a function that does either outside the timing.
    "name / variant" counts under "name", with the best of its variants.
    """

    group: str
    label: str
    make_data: Callable[[], tuple]
    contenders: dict[str, Callable]
    tolerance: float = 1e-8
    # Contenders whose other answer is a finding for the report, and not a fault of the race.
    fallible: tuple[str, ...] = ()
    facts: dict = field(default_factory=dict)
    # "apart": every call waits for the workers of the last to stop spinning.
    # "in a row": only the first waits, which is enough where only we run, with no threaded BLAS.
    # "in a loop": for calls under a millisecond, where waking from a pause would take longer than
    # the work. All the contenders of such a race get the loop, however long they take.
    timing: Literal["apart", "in a row", "in a loop"] = "apart"
    most_turns: int = 99
    # Whether the report shows memory, which takes half a second a contender to measure.
    memory: bool = True
    # Whether the machine's limits are measured in each turn.
    with_limits: bool = False

    def time(self, benchmark, call, best):
        """Run one turn's rounds of a call whose best time so far is ``best``."""
        # The shorter a call, the more a late start of a thread distorts it.
        rounds = 1 if best > SLOW else 3
        if self.timing == "apart":
            short = best < 0.08 and self.group in ("peers", "models", "everyday")
            benchmark.pedantic(call, setup=wait_until_idle, rounds=8 if short else rounds)
            return
        wait_until_idle()
        if self.timing == "in a row":
            benchmark.pedantic(call, rounds=3 * rounds)
        else:
            benchmark.pedantic(call, rounds=5, iterations=calls_per_loop(call))


def calls_per_loop(call):
    """Counting them warms the call up, too."""
    count, end = 0, time.perf_counter() + LOOP
    while time.perf_counter() < end:
        call()
        count += 1
    return max(count, 1)


def wait_until_idle():
    """Wait until no thread of this process has run for a while, or for two seconds at most.

    BLAS and TBB workers keep spinning after a call. This way every call starts on cores that have
    rested equally long, whoever ran before it.
    """
    for _ in range(round(2 / IDLE)):
        before = time.process_time()
        time.sleep(IDLE)
        if time.process_time() - before < 0.05 * IDLE:
            return

"""Draw a case, check it and time it."""

import time
import warnings
from dataclasses import dataclass

import numpy as np

from race import LOOP, wait_until_idle
from survey import fits, methods, penalties
from survey.draws import Draw

JOBS = [*fits.JOBS, *penalties.JOBS, *methods.JOBS]

# Answers may differ by this share of their size, which allows for the other's lost digits.
TOLERANCE = 1e-4

# A contender gets up to so many turns, while it has taken under so many seconds.
TURNS, PATIENCE = 5, 0.5


@dataclass(frozen=True)
class Case:
    label: str
    ours: object
    theirs: object

    @classmethod
    def drawn(cls, seed, number, folder, jobs=JOBS, scale=1.0):
        draw = Draw(np.random.default_rng([seed, number]), folder, scale)
        job = jobs[number % len(jobs)]
        with warnings.catch_warnings(action="ignore"):
            calls = job(draw)
        return cls(f"{job.__name__.replace('_', ' ')}: {draw}", *calls)

    def disagreement(self):
        """The largest difference between the answers, as a share of their size."""
        with warnings.catch_warnings(action="ignore"):
            answers = [call() for call in (self.ours, self.theirs)]
        parts = zip(*(own if type(own) is tuple else [own] for own in answers), strict=True)
        pairs = [(np.ravel(ours), np.ravel(theirs)) for ours, theirs in parts]
        return np.max([abs(a - b).max() / (abs(b).max() or 1) for a, b in pairs])

    def times(self):
        """The best of each, taken in turns."""
        best, spent = [np.inf] * 2, [0.0] * 2
        for _ in range(TURNS):
            for k, call in enumerate((self.ours, self.theirs)):
                if spent[k] < PATIENCE:
                    wait_until_idle()
                    end = time.perf_counter() + LOOP  # a short call is repeated, to be warm
                    while (start := time.perf_counter()) < end:
                        with warnings.catch_warnings(action="ignore"):
                            call()
                        seconds = time.perf_counter() - start
                        best[k], spent[k] = min(best[k], seconds), spent[k] + seconds
        return best

"""The share of a fit that more threads cannot shorten."""

import math
import time
import timeit
from unittest import mock

import linreg_fast as lf
from linreg_fast import _kernels


def serial_share(X, y):
    """On one thread: all that is outside the team's tasks, and the longest chain of its merges."""
    return {"serial": min(_share(X, y) for _ in range(5))}


def _share(X, y):
    gram, in_teams, merging = _kernels.gram, [], []

    def timed(table, exact, task_rows, *more):
        start = time.perf_counter()
        sums = gram(table, exact, task_rows, *more)
        if task_rows:
            in_teams.append(time.perf_counter() - start)
            merging.append((sums, math.ceil(math.log2(table.n_rows / task_rows))))
        return sums

    with mock.patch.object(_kernels, "gram", timed):
        total = timeit.timeit(lambda: lf.ols(X, y, n_threads=1).coef, number=1)
    merges = sum(timeit.timeit(lambda s=s: s.copy().merge(s), number=n) for s, n in merging)
    return (total - sum(in_teams) + merges) / total


def projected(share, n_cores):
    """Amdahl's speed-up, which holds only while memory keeps up."""
    return 1 / (share + (1 - share) / n_cores)

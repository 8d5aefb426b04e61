"""The kernels' own threads: any number of tasks, on any number of threads."""

import os
import sys
import threading

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import gaussian
from linreg_fast import _kernels
from linreg_fast._native import team
from linreg_fast._native.table import Table
from linreg_fast._sums.batch import Batch
from linreg_fast._sums.schema import Schema

ROWS = _kernels.BLOCK_ROWS


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("n_tasks", [1, 2, 3, 7, 13, team.MAX_TASKS])
def test_each_task_counts_once_and_the_threads_change_no_bit(n_tasks, exact):
    X, y = gaussian(n_tasks * ROWS - 5, 3)
    X[::100, 1] = np.nan
    table = Table([X, y], 1, drop=True)
    whole = _kernels.gram(table, exact)
    results = [_kernels.gram(table, exact, ROWS, n_threads) for n_threads in (1, 2, 5, 64, 999)]
    assert len({(sums.products.tobytes(), sums.columns.tobytes()) for sums in results}) == 1
    for sums in results:
        assert (sums.counts, list(sums.missing)) == (whole.counts, list(whole.missing))
        np.testing.assert_allclose(sums.gram(), whole.gram(), rtol=1e-9)


@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_the_earliest_fault_is_raised(n_threads):
    X, y = gaussian(40 * ROWS, 2)
    X[[11 * ROWS + 3, 20 * ROWS, 39 * ROWS]] = np.inf
    with pytest.raises(team.BadBlock, match=f"^{11 * ROWS}$"):
        _kernels.gram(Table([X, y], 1), True, ROWS, n_threads)


def test_too_many_tasks_are_refused():
    table = Table(gaussian((team.MAX_TASKS + 1) * ROWS, 1), 1)
    with pytest.raises(ValueError, match="tasks"):
        _kernels.gram(table, True, ROWS, 2)


@pytest.mark.parametrize(("n_rows", "n_features"), [(10**7, 10), (10**6, 100)])
def test_the_main_shapes_have_tasks_for_64_threads(n_rows, n_features):
    table = Table([np.broadcast_to(0.0, (n_rows, n_features + 1))], 1)
    task_rows, n_threads = Batch(table, Schema((), ()), 64).team()
    assert n_threads == 64
    assert n_rows / task_rows > 120


def test_predictions_and_their_warning_are_the_same_on_any_threads():
    X, y = gaussian(300_000, 4)
    fit = lf.ols(X[:1000], y[:1000])
    X[::10, 2] = 50
    results = set()
    for n_threads in 1, 2, 7:
        with pytest.warns(lf.ExtrapolationWarning, match="30,000 of 300,000 row"):
            results.add(fit.predict(X, n_threads=n_threads).tobytes())
    assert len(results) == 1
    np.testing.assert_allclose(np.frombuffer(results.pop()), X @ fit.coef + fit.intercept)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("n_threads", [1, 4])
def test_so_many_threads_run_and_no_more(n_threads):
    table, before = Table([np.broadcast_to(1.0, (64 << 17, 41))], 1), os.listdir("/proc/self/task")
    seen = set()
    caller = threading.Thread(target=_kernels.gram, args=(table, True, 1 << 17, n_threads))
    caller.start()
    while caller.is_alive():
        seen.update(os.listdir("/proc/self/task"))
    assert len(seen.difference(before)) == n_threads

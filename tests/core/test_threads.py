import operator
import os
import threading
import time

import pytest

from linreg_fast._core.cpus import cpu_quota
from linreg_fast._core.threads import ordered_reduce


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_results_merge_in_order_however_they_finish(n_threads, native):
    def work(index, _):
        time.sleep(0.003 * (index % 3 == 0))
        return [index]

    assert ordered_reduce(work, 20, operator.add, n_threads, native=native) == list(range(20))


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="no CPU affinity here")
def test_a_helper_may_use_all_of_its_callers_cpus():
    allowed, both = os.sched_getaffinity(0), threading.Barrier(2)

    def work(*_):
        both.wait(10)
        return [os.sched_getaffinity(0)]

    assert ordered_reduce(work, 2, operator.add, 2, native=True) == [allowed] * 2


def test_threads_do_not_run_far_ahead_of_a_slow_task():
    started = []

    def work(index, _):
        started.append(index)
        time.sleep(0.1 * (index == 0))
        return len(started) if index == 0 else 0

    assert ordered_reduce(work, 50, operator.add, 2) <= 4


def test_the_earliest_error_wins_and_later_tasks_are_stopped():
    later_failed = threading.Event()

    def work(index, checkpoint):
        if index == 0:
            later_failed.wait(10)
        elif index == 1:
            later_failed.set()
        while index == 2:
            checkpoint()
        raise KeyError(index)

    with pytest.raises(KeyError, match="0"):
        ordered_reduce(work, 3, operator.add, 3)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        (
            "3:cpu,cpuacct:/x",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_quotas_of_both_kinds_of_control_group(tmp_path, membership, files, expected):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(str(tmp_path)) == expected

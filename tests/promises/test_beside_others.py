"""Other libraries change the process that we run in."""

import os
import subprocess
import sys
import textwrap

import pytest


def run(script, *arguments, **variables):
    own = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-c", textwrap.dedent(script), *arguments]
    result = subprocess.run(
        command, env=own | variables, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


BESIDE_A_CLUSTER = """
    import os, sys
    from distributed import Client, LocalCluster

    def threads():
        from linreg_fast._core import cpus
        cpus.allowed_cpus = cpus.cpu_quota = lambda: 8
        return cpus.thread_count()

    exec(sys.argv[1])
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=sys.argv[2],
    ) as cluster, Client(cluster) as client:
        assert os.environ["OMP_NUM_THREADS"] == "1"
        print(threads(), client.submit(threads).result())
    print(threads())
    os.environ["OMP_NUM_THREADS"] = "3"
    print(threads())
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's first environment")
@pytest.mark.parametrize(
    ("before", "variables", "expected"),
    [
        ("import linreg_fast", {}, "8"),
        ("pass", {}, "8"),
        ("pass", {"OMP_NUM_THREADS": "1"}, "1"),
        ("os.environ['OMP_NUM_THREADS'] = '1'; import linreg_fast", {}, "1"),
    ],
)
def test_a_dask_cluster_limits_only_its_workers(tmp_path, before, variables, expected):
    pytest.importorskip("distributed")
    during, worker, after, set_later = run(BESIDE_A_CLUSTER, before, tmp_path, **variables)
    assert (during, worker, after, set_later) == (expected, "1", expected, "3")


@pytest.mark.posix("interval timers")
@pytest.mark.parametrize(
    "call", ["lf.ols(X, y, n_threads=3).params", "fit.predict(X, n_threads=3)"]
)
def test_a_signal_handler_may_switch_greenlets(call):
    pytest.importorskip("greenlet")
    script = f"""
        import signal, time, greenlet, numpy as np, linreg_fast as lf
        values = np.random.default_rng(0).standard_normal(1_500_100)
        rows = np.lib.stride_tricks.sliding_window_view(values, 101)  # much work in little memory
        X, y = rows[:, 1:], rows[:, 0]
        fit = lf.ols(X, y)
        expected = {call}

        def deep(depth):
            # Calls through C overwrite the part of the stack that the fit was using.
            return list(map(deep, [depth - 1])) if depth else time.sleep(0.01)

        def meanwhile():
            while True:
                deep(200)
                main.switch()

        def switch(*_):
            global switches
            switches += 1
            other.switch()
            signal.setitimer(signal.ITIMER_REAL, 0.002)

        main, other, switches = greenlet.getcurrent(), greenlet.greenlet(meanwhile), 0
        signal.signal(signal.SIGALRM, switch)
        switch()
        while switches < 30:
            assert np.array_equal({call}, expected)
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        print("alive")
    """
    assert run(script) == ["alive"]

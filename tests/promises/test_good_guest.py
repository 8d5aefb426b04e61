"""The library shares its process and its machine."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import linreg_fast as lf
from catalogue import gaussian
from linreg_fast import _kernels
from linreg_fast._native.table import Table
from linreg_fast._passes import scores


def run(script, **environment):
    result = subprocess.run(
        [sys.executable, "-W", "error", "-c", textwrap.dedent(script)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_the_kernel_releases_the_gil():
    """With switching off, this thread can only run while the worker has let go."""
    table = Table(gaussian(300_000, 20), 1)
    events = []

    def work():
        events.append("entering")
        _kernels.gram(table, True)
        events.append("done")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        for _ in range(20):  # a busy machine may not schedule this thread in time
            worker = threading.Thread(target=work)
            worker.start()
            seen = events[-1]
            worker.join()
            if seen == "entering":
                break
    finally:
        sys.setswitchinterval(interval)
    assert seen == "entering"


@pytest.mark.posix("fork")
def test_a_fit_works_after_fork():
    script = """
        import os, numpy as np, linreg_fast as lf
        rows = np.random.default_rng(0).standard_normal((400_000, 10))
        fit = lambda: lf.ols(rows[:, 1:], rows[:, 0], n_threads=3).params
        before = fit()
        if not (child := os.fork()):
            os._exit(0 if np.array_equal(fit(), before) else 1)
        print(os.waitpid(child, 0)[1], np.array_equal(fit(), before))
    """
    assert run(script) == "0 True"


def test_many_threads_may_fit_at_once():
    problems = [gaussian(250_000, 9, seed, noise=10.0**-seed) for seed in range(4)] * 3
    alone = [lf.ols(*problem).params for problem in problems]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda problem: lf.ols(*problem).params, problems))
    assert np.array_equal(together, alone)


def test_updates_from_many_threads_all_count():
    X, y = gaussian(200, 150)
    stats = lf.SufficientStats()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: stats.update(X, y), range(100)))
    assert stats.nobs == 20_000


@pytest.mark.parametrize(("width", "n_threads"), [(3, 2), (1500, 1), (1500, 2)])
def test_ctrl_c_stops_a_fit_within_a_second_and_loses_nothing(width, n_threads):
    """The wait is counted in the process's own CPU time, which a busy machine does not stretch."""
    script = f"""
        import signal, sys, threading, time, numpy as np, linreg_fast as lf
        X = np.broadcast_to(np.arange({width}.0), (10**12, {width}))
        stats = lf.accumulate(X[:5], X[:5, 0])
        def interrupt():
            global sent
            sent = time.process_time()
            signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.7, interrupt)
        timer.start()
        try:
            stats.update(X, X[:, 0], n_threads={n_threads})
        except KeyboardInterrupt:
            timer.join()
            time.sleep(0.2)
            print(time.process_time() - sent < 1, stats.nobs, len(sys._current_frames()))
    """
    assert run(script) == "True 5 1"


def threads_used(monkeypatch, **options):
    """In the first pass and in the second."""
    teams, gram = [], _kernels.gram

    class Watched(scores.Scorer):
        def by_row(self, *arguments):
            teams.append(arguments[-1])
            return super().by_row(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(scores, "Scorer", Watched)
        patch.setattr(_kernels, "gram", lambda *a: teams.append(a[3]) or gram(*a))
        lf.ols(*gaussian(500_000, 9), cov_type="HC1", **options)
    assert max(teams[:-1]) == teams[-1]
    return max(teams)


def test_omp_num_threads_is_obeyed(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads_used(monkeypatch) == 1
    assert threads_used(monkeypatch, n_threads=3) == 3


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no affinity")
def test_cpu_affinity_is_obeyed():
    script = """
        import ctypes, os, linreg_fast as lf
        if os.name == "nt":
            assert ctypes.windll.kernel32.SetProcessAffinityMask(ctypes.c_void_p(-1), 1)
        else:
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        lf.show_config()
    """
    assert "threads: 1" in run(script, OMP_NUM_THREADS="").splitlines()


def test_a_container_quota_is_obeyed(monkeypatch):
    monkeypatch.setattr("linreg_fast._core.cpus.cpu_quota", lambda: 1)
    assert threads_used(monkeypatch) == 1


def test_nothing_global_changes():
    script = """
        import os, signal, sys, threading, warnings, numpy as np, scipy.linalg, scipy.special
        import multiprocessing.synchronize
        def state():
            return (
                dict(os.environ), list(warnings.filters), np.geterr(), np.get_printoptions(),
                signal.getsignal(signal.SIGINT), sys.getswitchinterval(), threading.active_count(),
                np.random.get_state()[1].tobytes(), np.float64(1e-310) / 2,
                multiprocessing.synchronize.SemLock._make_name,
            )
        rows = np.random.default_rng(0).standard_normal((400_000, 10))
        before = state()
        import linreg_fast as lf
        lf.ols(rows[:, 1:], rows[:, 0], n_threads=2).bse
        print(state() == before)
    """
    assert run(script) == "True"


def test_the_environment_chooses_the_kernel():
    script = "import linreg_fast as lf; lf.show_config()"
    shown = run(script, LINREG_FAST_KERNEL="generic", OMP_NUM_THREADS="1")
    assert "kernel:  generic" in shown
    assert "threads: 1" in shown
    with pytest.raises(AssertionError, match="LINREG_FAST_KERNEL is 'sse9', but this CPU runs"):
        run(script, LINREG_FAST_KERNEL="sse9")


def test_the_interpreter_can_exit_while_a_daemon_thread_fits():
    script = """
        import sys, threading, time, numpy as np, linreg_fast as lf
        X = np.broadcast_to(np.arange(1500.0), (10**9, 1500))
        threading.stack_size(64 << 20)  # so large that it is unmapped when its thread ends
        threading.Thread(target=lambda: lf.ols(X, X[:, 0], n_threads=4), daemon=True).start()
        class SlowToLeave:
            def __del__(self, sleep=time.sleep):
                sleep(0.7)
        sys.last = SlowToLeave()
        time.sleep(0.5)
    """
    assert run(script) == ""


THREADED = {
    "formula": lambda rows, _, n: lf.ols("y ~ np.exp(x) * z", data=rows, n_threads=n),
    "robust": lambda rows, _, n: lf.ols("y ~ x", data=rows, cov_type="HC1", n_threads=n),
    "effects": lambda rows, _, n: lf.ols("y ~ x | g + h", data=rows, cluster="g", n_threads=n),
    "groups": lambda rows, _, n: lf.ols_by("y ~ x", data=rows, by="g", n_threads=n),
    "windows": lambda rows, _, n: lf.rolling_ols("y ~ x", data=rows, window=9, n_threads=n),
    "folds": lambda rows, _, n: lf.ridge("y ~ x + z", data=rows, alpha="cv", n_threads=n),
    "file": lambda _, path, n: lf.ols("y ~ x", data=path, n_threads=n),
}


@pytest.mark.parametrize("kind", THREADED)
def test_a_call_carries_on_alone_if_the_system_refuses_a_thread(kind, monkeypatch, tmp_path):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    if kind == "file":
        pytest.importorskip("pyarrow")
    rng, path = np.random.default_rng(0), tmp_path / "rows.csv"
    rows = dict(zip("yxz", rng.normal(size=(3, 600_000)), strict=True))
    rows |= dict(zip("gh", rng.integers(30, size=(2, 600_000)), strict=True))
    path.write_text("y,x\n1,1\n2,3\n5,4\n")
    expected = THREADED[kind](rows, path, 1).params
    monkeypatch.setattr("_thread.start_new_thread", refuse)
    monkeypatch.setattr("threading.Thread.start", refuse)
    assert np.array_equal(THREADED[kind](rows, path, 4).params, expected, equal_nan=True)


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's rule for the size of a stack")
def test_the_team_carries_on_alone_if_the_system_refuses_its_threads():
    script = """
        import ctypes, threading, numpy as np, linreg_fast as lf
        rng = np.random.default_rng(0)
        rows = dict(zip("yx", rng.normal(size=(2, 600_000))), g=rng.integers(99, size=600_000))
        def fits():
            options = {"data": rows, "n_threads": 4}
            return np.r_[
                lf.ols("y ~ np.exp(x) | g", cluster="g", diagnostics=True, **options).bse,
                lf.ols_by("y ~ x", by="g", **options).params.ravel(),
                lf.rolling_ols("y ~ x", window=9, **options).params[-1],
                lf.ridge("y ~ x", alpha="cv", **options).params,
            ]
        before, libc, settings = fits(), ctypes.CDLL(None), ctypes.create_string_buffer(256)
        libc.pthread_attr_init(settings)
        libc.pthread_attr_setstacksize(settings, ctypes.c_size_t(1 << 60))
        libc.pthread_setattr_default_np(settings)
        try:
            threading.Thread(target=print).start()
        except RuntimeError:
            print(np.array_equal(fits(), before))
    """
    assert run(script) == "True"


def test_many_threads_leave_no_stand_ins_in_the_threading_module():
    rows, before = np.random.default_rng(0).normal(size=(4, 3_000_000)), threading.enumerate()
    lf.ols("y ~ np.exp(a) * b + c", data=dict(zip("yabc", rows, strict=True)), n_threads=16)
    assert set(threading.enumerate()) <= set(before)

"""Run every race with pytest-benchmark. report.py turns the JSON into tables.

Contenders take turns, so that a noisy spell cannot fall on one of them alone, with a pause
before each call because BLAS and TBB workers keep spinning after theirs. The best time counts.
"""

import ctypes
import functools
import gc
import importlib
import os
import re
import time
from pathlib import Path

import numpy as np
import pytest

import limits
from linreg_fast import _kernels

TURNS = int(os.environ.get("BENCH_TURNS", "3"))
PAUSE = 0.3
MODULES = sorted(path.stem for path in Path(__file__).parent.glob("races_*.py"))
RACES = [race for name in MODULES for race in importlib.import_module(name).RACES]

answers = {}


@functools.lru_cache(maxsize=1)
def data_of(race):
    return race.make_data()


@pytest.fixture(scope="session")
def machine():
    return limits.Limits()


def peak_memory(call):
    """The call's result, and the most resident memory it added, in bytes (Linux only)."""
    status = Path("/proc/self/status")
    if not status.exists():
        return call(), None

    def read(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", status.read_text())[1])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or else freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    return call(), read("VmHWM") - before


def timed(benchmark, call, rounds):
    return benchmark.pedantic(call, setup=lambda: time.sleep(PAUSE), rounds=rounds)


def entries():
    for race in RACES:
        probes = ["limit: flops", *(f"limit: read / {k}" for k in range(len(limits.READ_PATTERNS)))]
        for turn in range(TURNS):
            for name in [*race.contenders, *probes * (race.group == "peers")]:
                yield pytest.param(race, name, id=f"{race.group}-{race.label}-{name}-{turn}")


@pytest.mark.parametrize(("race", "name"), list(entries()))
def test_race(benchmark, machine, race, name):
    benchmark.extra_info.update(race.facts, group=race.group, label=race.label, contender=name)
    benchmark.extra_info.update(kernel=_kernels.current(), threads=machine.n_threads)
    if name == "limit: flops":
        assert timed(benchmark, machine.multiply_add, 2) == pytest.approx(2)
        return
    if name.startswith("limit: read"):
        read = functools.partial(machine.read, *limits.READ_PATTERNS[int(name[-1])])
        assert timed(benchmark, read, 1) == pytest.approx(1, abs=1e-4)
        return

    try:
        call = race.contenders[name](*data_of(race))
    except ImportError as error:
        pytest.skip(f"{error.name} is not installed")
    start = time.perf_counter()
    answer, benchmark.extra_info["memory"] = peak_memory(call)
    slow = time.perf_counter() - start > 1
    timed(benchmark, call, 1 if slow else 3)
    if answer is not None:
        expected = answers.setdefault(race, np.asarray(answer))
        scale = np.nanmax(abs(expected))
        np.testing.assert_allclose(answer, expected, rtol=0, atol=race.tolerance * scale)

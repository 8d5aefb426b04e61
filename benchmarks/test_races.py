"""Run every race with pytest-benchmark. report.py turns its JSON into the report.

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
import warnings
from pathlib import Path

import numpy as np
import pytest

import limits
import nist
from linreg_fast._bench import PAUSE, peers
from linreg_fast._native import dispatch
from linreg_fast._passes import gram

TURNS = int(os.environ.get("BENCH_TURNS", "3"))
MODULES = sorted(path.stem for path in Path(__file__).parent.glob("races_*.py"))
RACES = [race for name in MODULES for race in importlib.import_module(name).RACES]
PROBES = ["limit: flops", *(f"limit: read / {k}" for k in range(len(limits.READ_PATTERNS)))]
STATUS = Path("/proc/self/status")

answers, best_times = {}, {}


@functools.lru_cache(maxsize=1)
def data_of(race):
    return race.make_data()


@pytest.fixture(scope="session")
def machine():
    return limits.Limits()


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1])


def first_call(call, info, monkeypatch):
    """Return the call's answer, and note its time, its extra memory and the kernels it kept."""
    kept, original = [], gram._fast_sums
    with monkeypatch.context() as patch:
        patch.setattr(gram, "_fast_sums", lambda b: kept.append((s := original(b))[1]) or s)
        if STATUS.exists():
            gc.collect()
            ctypes.CDLL(None).malloc_trim(0)  # or else freed memory would be reused unseen
            STATUS.with_name("clear_refs").write_text("5")
            before = resident("VmRSS")
        time.sleep(PAUSE)
        start = time.perf_counter()
        answer = call()
        info["first"] = time.perf_counter() - start
    info["memory"] = resident("VmHWM") - before if STATUS.exists() else None
    info["exact"] = kept.count(False) / len(kept) if kept else None
    return answer


def timed(benchmark, call, rounds, pause=PAUSE):
    return benchmark.pedantic(call, setup=lambda: time.sleep(pause), rounds=rounds)


def entries():
    for race in RACES:
        for turn in range(min(TURNS, race.most_turns)):
            probes = [PROBES[0], *PROBES[1:][turn % 2 :: 2]] * (race.group == "peers")
            for name in [*race.contenders, *probes]:
                yield pytest.param(race, name, id=f"{race.group}-{race.label}-{name}-{turn}")


@pytest.mark.parametrize(("race", "name"), list(entries()))
def test_race(benchmark, machine, monkeypatch, race, name):
    info = benchmark.extra_info
    info.update(race.facts, group=race.group, label=race.label, contender=name)
    info.update(kernel=dispatch.current(), threads=machine.n_threads)
    if name == "limit: flops":
        assert timed(benchmark, machine.multiply_add, 1) == pytest.approx(2)
        return
    if name.startswith("limit: read"):
        read = functools.partial(machine.read, *limits.READ_PATTERNS[int(name[-1])])
        assert timed(benchmark, read, 1) == pytest.approx(1, abs=1e-4)
        return

    try:
        call = race.contenders[name](*data_of(race))
    except ImportError as error:
        pytest.skip(f"{error.name} is not installed")
    if (race, name) not in best_times:
        answer = first_call(call, info, monkeypatch)
        best_times[race, name] = info["first"]
        if answer is not None:
            expected = answers.setdefault(race, np.asarray(answer))
            tolerance = race.tolerance * np.nanmax(abs(expected))
            if name.startswith(race.fallible):
                info["wrong"] = not np.allclose(answer, expected, rtol=0, atol=tolerance)
            else:
                np.testing.assert_allclose(answer, expected, rtol=0, atol=tolerance)
    elif best_times[race, name] > 2:
        pytest.skip("noise is a small share of so long a call, and it has been timed twice")
    else:
        time.sleep(PAUSE)
    # The shorter a call, the more a late start of a thread distorts it.
    rounds = 1 if best_times[race, name] > 0.25 else 3
    if race.pause_each_call:
        short = best_times[race, name] < 0.08 and race.group in ("peers", "models")
        timed(benchmark, call, 8 if short else rounds)
    else:
        timed(benchmark, call, 3 * rounds, pause=0)


@pytest.mark.skipif(not nist.REFERENCE_DATA.is_dir(), reason="no reference data")
@pytest.mark.parametrize("name", peers.contenders(2))
@pytest.mark.parametrize("dataset", [name for name in nist.NAMES if "NoInt" not in name])
def test_digits(benchmark, dataset, name):
    """The time does not matter here; the benchmark only carries the figure to the report."""
    data = nist.read(dataset)
    try:
        call = peers.contenders(2)[name](data.X, data.y)
    except ImportError as error:
        pytest.skip(f"{error.name} is not installed")

    def digits():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return nist.digits(np.asarray(call(), float), data.params)
            except Exception:  # a peer that gives up has no correct digit
                return 0.0

    found = benchmark.pedantic(digits)
    benchmark.extra_info.update(group="digits", label=dataset, contender=name, digits=found)
    assert name != peers.OURS or found >= 7.5

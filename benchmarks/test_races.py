"""Run every race with pytest-benchmark. report.py turns its JSON into the report.

Contenders take turns, so that a noisy spell cannot fall on one of them alone.
"""

import functools
import importlib
import os
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import limits
import memory
import nist
from linreg_fast._bench import peers
from linreg_fast._native import dispatch
from linreg_fast._passes import gram
from race import SLOW, wait_until_idle

TURNS = int(os.environ.get("BENCH_TURNS", "3"))
MODULES = sorted(path.stem for path in Path(__file__).parent.glob("races_*.py"))
RACES = [race for name in MODULES for race in importlib.import_module(name).RACES]

# A slow contender sits out its later turns once its calls, at their best time, add up to this many
# seconds. With less, a cold first call and one noisy round can stand for a call of a second.
ENOUGH = 4.0

answers, times = {}, defaultdict(list)


@functools.lru_cache(maxsize=1)
def data_of(make_data):
    return make_data()


@pytest.fixture(scope="session")
def machine():
    return limits.Limits()


def first_call(race, call, info, monkeypatch):
    """Return the call's answer, and note its time, its extra memory and the kernels it kept."""
    kept, original = [], gram._fast_sums
    with monkeypatch.context() as patch:
        patch.setattr(gram, "_fast_sums", lambda b: kept.append((s := original(b))[1]) or s)
        wait_until_idle()
        rise = memory.watch() if race.memory else lambda: None
        start = time.perf_counter()
        answer = call()
        info["first"] = time.perf_counter() - start
    info["memory"] = rise()
    info["exact"] = kept.count(False) / len(kept) if kept else None
    return answer


def check(race, name, answer, info):
    answer = answer() if callable(answer) else answer
    if answer is not None:
        expected = answers.setdefault(race, np.asarray(answer))
        tolerance = race.tolerance * np.nanmax(abs(expected))
        if name.startswith(race.fallible):
            info["wrong"] = not np.allclose(answer, expected, rtol=0, atol=tolerance)
        else:
            np.testing.assert_allclose(answer, expected, rtol=0, atol=tolerance)


def probe(benchmark, machine, pattern):
    """Time the machine's reading in a pattern or, with none, its arithmetic."""
    benchmark.extra_info["limit"] = "read" if pattern else "flops"
    call, expected = (machine.read, 1) if pattern else (machine.multiply_add, 2)
    wait_until_idle()
    found = benchmark.pedantic(call, (machine.n_threads, *pattern), rounds=3)
    assert found == pytest.approx(expected, abs=1e-4)


def entries():
    for race in RACES:
        patterns = [(), *limits.READ_PATTERNS] if race.with_limits else []
        probes = {f"limit / {k}": (pattern,) for k, pattern in enumerate(patterns)}
        for turn in range(min(TURNS, race.most_turns)):
            for name in [*race.contenders, *probes]:
                title = f"{race.group}-{race.label}-{name}-{turn}"
                yield pytest.param(race, name, probes.get(name), id=title)


@pytest.mark.parametrize(("race", "name", "limit"), list(entries()))
def test_race(benchmark, machine, monkeypatch, race, name, limit):
    info, earlier = benchmark.extra_info, times[race, name]
    info.update(race.facts, group=race.group, label=race.label, contender=name)
    info.update(kernel=dispatch.current(), threads=machine.n_threads)
    if limit:
        probe(benchmark, machine, *limit)
        return
    if earlier and min(earlier) > SLOW and min(earlier) * len(earlier) > ENOUGH:
        pytest.skip("so long a call has been timed often enough")

    try:
        call = race.contenders[name](*data_of(race.make_data))
    except ImportError as error:
        pytest.skip(f"{error.name} is not installed")
    if not earlier:
        check(race, name, first_call(race, call, info, monkeypatch), info)
        earlier.append(info["first"])
    race.time(benchmark, call, min(earlier))
    earlier += benchmark.stats.stats.data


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

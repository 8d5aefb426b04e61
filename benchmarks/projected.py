"""Print what 16 cores would give to fits with labels, on a machine that has fewer.

Each call is planned for 16 threads but runs on one, in a copy of the package whose team times its
tasks. The projection is the longest chain of serial steps, thread starts, tasks and merges. It
assumes that memory keeps up, and that tasks which run Python do not wait for the GIL.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import linreg_fast as lf
from cores import labelled_works
from linreg_fast._bench import table
from linreg_fast._core import cpus
from linreg_fast._native import team

CORES, ROUNDS = 16, 7


def build_copy(folder):
    shutil.copytree(Path(lf.__file__).parent, folder / "linreg_fast")
    native = folder / "linreg_fast" / "_native"
    cython = sys.executable, "-m", "cython", "-3", "-I", folder
    directives = "boundscheck=False,wraparound=False,cdivision=True"
    subprocess.run([*cython, "-X", directives, native / "team.pyx"], check=True)
    folders = Path(__file__).parent / "projecting", native / "c", sysconfig.get_path("include")
    command = ["cc", "-O2", "-shared", "-fPIC", *(f"-I{own}" for own in folders)]
    command += [f'-DLF_REAL_TEAM="{native}/c/threads/team.h"', native / "team.c"]
    subprocess.run([*command, "-o", native / Path(team.__file__).name], check=True)


def best_time(call, n_threads):
    saved, times = ctypes.c_double.in_dll(ctypes.CDLL(team.__file__), "lf_seconds_saved"), []
    cpus.allowed_cpus, cpus.cpu_quota = lambda: n_threads, lambda: None
    for _ in range(ROUNDS):
        start, saved.value = time.perf_counter(), 0
        call()
        times.append(time.perf_counter() - start - saved.value)
    return min(times)


def row(label, call):
    alone, shared = best_time(call, 1), best_time(call, CORES)
    return [label, f"{1e3 * alone:.1f}", f"{1e3 * shared:.1f}", f"{alone / shared:.1f}"]


if __name__ == "__main__" and "--in-copy" in sys.argv:
    lf.show_config()
    headings = ["Work", "ms on 1", f"projected on {CORES}", "speed-up"]
    print(table(headings, [row(*work) for work in labelled_works()]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        build_copy(Path(temporary))
        environment = {**os.environ, "PYTHONPATH": temporary}
        subprocess.run([sys.executable, __file__, "--in-copy"], env=environment, check=True)

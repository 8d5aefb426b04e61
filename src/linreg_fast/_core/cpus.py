"""How many threads this process may use."""

import ctypes
import functools
import importlib
import math
import os
import sys
from pathlib import Path

from linreg_fast._core.errors import check_positive

OMP = "OMP_NUM_THREADS"


def thread_count(n_threads: int | None = None) -> int:
    """The caller's choice, or else the least of affinity, quota and ``OMP_NUM_THREADS``."""
    check_positive("n_threads", n_threads)
    if n_threads is not None:
        return int(n_threads)
    asked = omp_num_threads().partition(",")[0].strip()
    limits = (allowed_cpus(), cpu_quota(), int(asked) if asked.isdecimal() else 0)
    return min(limit for limit in limits if limit)


_own_setting: str | None = None


def omp_num_threads() -> str:
    """The variable's value, unless that is meant for the workers of a Dask cluster.

    A local cluster writes their settings into its parent's environment, and leaves them there.
    Then the value that we last saw counts, or else the one that the process started with.
    """
    global _own_setting
    if not _holds_settings_of_dask():
        _own_setting = os.environ.get(OMP, "")
    elif _own_setting is None:
        psutil = importlib.import_module("psutil")  # which Dask's clusters need too
        _own_setting = psutil.Process().environ().get(OMP, "")
    return _own_setting


def _holds_settings_of_dask() -> bool:
    if "distributed.nanny" not in sys.modules:
        return False
    settings = sys.modules["dask"].config.get("distributed.nanny.pre-spawn-environ", {})
    written = {name: str(value) for name, value in settings.items() if value is not None}
    # Dask writes only those that are unset, so the others may have any value.
    all_set = all(name in os.environ for name in written)
    return all_set and OMP in written and written[OMP] == os.environ[OMP]


omp_num_threads()  # see it now, in case a cluster starts before the first fit


def allowed_cpus() -> int:
    """How many CPUs this process's affinity leaves it."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    if sys.platform == "win32":
        this_process, own, system = ctypes.c_void_p(-1), ctypes.c_size_t(), ctypes.c_size_t()
        get_masks = ctypes.windll.kernel32.GetProcessAffinityMask
        get_masks(this_process, ctypes.byref(own), ctypes.byref(system))
        # A mask covers at most 64 CPUs, so a full one does not say how many there are.
        if own.value and own.value != system.value:
            return own.value.bit_count()
    return os.cpu_count() or 1


@functools.cache
def cpu_quota(root: str = "/") -> int | None:
    """The CPUs that this process's control group and its parents allow, if they limit them.

    loky and joblib know quotas too, but importing them patches ``multiprocessing``.
    """
    mount = Path(root, "sys/fs/cgroup")
    folders = {mount, mount / "cpu"}
    for line in _words(Path(root, "proc/self/cgroup")):
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            own = Path(group.lstrip("/"))
            folders.update(mount / controllers / part for part in (own, *own.parents))
    settings = (
        _words(folder / "cpu.max")
        or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        for folder in folders
    )
    quotas = [int(s[0]) / int(s[1]) for s in settings if len(s) == 2 and s[0].isdecimal()]
    return math.ceil(min(quotas)) if quotas else None


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []

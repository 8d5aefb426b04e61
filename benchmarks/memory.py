"""The memory that a call takes, as the rise in the process's peak resident size. Linux only.

What earlier calls freed must be back with the system first. Otherwise the call reuses it unseen,
or it leaves while the call runs and offsets the rise.
"""

import ctypes
import gc
import re
import sys
import time
from pathlib import Path

STATUS = Path("/proc/self/status")

# Polars' allocator cannot be asked to give memory back. A thread of its own does so for about a
# second, in steps that are less than this many seconds apart.
STEADY = 0.3


def resident(field="VmRSS"):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", STATUS.read_text())[1])


def give_back():
    gc.collect()
    if pyarrow := sys.modules.get("pyarrow"):
        pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    before = float("inf")
    while (now := resident()) < before - 100_000:
        before = now
        time.sleep(STEADY)


def watch():
    """Return a function that gives the bytes by which the peak has risen since now."""
    if not STATUS.exists():
        return lambda: None
    give_back()
    STATUS.with_name("clear_refs").write_text("5")  # resets the peak
    before = resident()
    return lambda: resident("VmHWM") - before

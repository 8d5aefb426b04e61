"""The choice of kernel, and a report of what is in use."""

import os
import platform

import numpy as np
import scipy

from linreg_fast._core.cpus import thread_count
from linreg_fast._core.errors import listing
from linreg_fast._native import dispatch

__version__ = "0.3.0"


def choose_kernel() -> None:
    """Obey ``LINREG_FAST_KERNEL``. Without it, the fastest kernel is already in use."""
    name = os.environ.get("LINREG_FAST_KERNEL", "").strip().lower()
    if name and name not in dispatch.available():
        raise ImportError(
            f"LINREG_FAST_KERNEL is {name!r}, but this CPU runs {listing(dispatch.available())}"
        )
    if name:
        dispatch.use(name)


def show_config() -> None:
    """Print the kernel and thread count in use, and the versions that matter.

    >>> lf.show_config()
    linreg_fast ...
    kernel: ...
    threads: ...
    """
    print(f"linreg_fast {__version__}")
    print(f"kernel:  {dispatch.current()} (available: {', '.join(dispatch.available())})")
    print(f"threads: {thread_count()}")
    print(f"Python {platform.python_version()}, numpy {np.__version__}, scipy {scipy.__version__}")

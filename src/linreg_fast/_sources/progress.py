"""Progress bars that cost a quick fit nothing, not even the import of tqdm."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# Seconds of work before a bar appears unasked.
DELAY = 2.0


@contextmanager
def progress_bar(show: bool | None, total: int | None) -> Iterator[Callable[[int], None]]:
    """Give a function that any thread may call with the number of rows that it has just done.

    With ``show=None`` the bar appears only on long work that someone is watching.
    """
    due, done, lock = time.monotonic() + DELAY, 0, threading.Lock()
    bar = _new_bar(total, 0, leave=True) if show else None

    def advance(amount: int) -> None:
        nonlocal bar, done
        with lock:
            done += amount
            if bar is not None:
                bar.update(amount)
            elif show is None and done != total and time.monotonic() >= due and _watched():
                bar = _new_bar(total, done, leave=False)

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()


def _watched() -> bool:
    """Whether this is a terminal or a notebook, and not a log."""
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


def _new_bar(total: int | None, done: int, *, leave: bool) -> Any:
    from tqdm import tqdm

    # tqdm's own class leaves a thread running, and its lock fixes multiprocessing's start method.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    scaled = total is None or total >= 10_000
    return bar(total=total, initial=done, unit=" rows", unit_scale=scaled, leave=leave)

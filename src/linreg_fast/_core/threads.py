"""Run numbered tasks on threads, and merge their results in order.

The order makes the result independent of the thread count. Our own work runs on the team of
``_native/team.pyx``. Python's threads are only for reading, where other libraries have a part.
Both last for one call: there is nothing to repair after ``fork``, and they inherit the caller's
affinity.
"""

import operator
import threading
import weakref
from collections.abc import Callable, Generator
from queue import SimpleQueue
from typing import Any, Generic

from linreg_fast._core.types import T
from linreg_fast._native.team import Calls

Checkpoint = Callable[[], None]

# On Windows, Ctrl-C cannot interrupt a wait for a lock, so none lasts longer than this.
WAKE_SECONDS = 0.1


class _AbandonedError(Exception):
    """Raised inside a task whose result is no longer wanted."""


def nothing(*_: None) -> None:
    """The merge of tasks that have no result."""


def side_by_side(n_threads: int, *calls: Callable[[], Any]) -> list[Any]:
    """The results of calls that do not depend on each other."""
    return ordered_reduce(
        lambda k, _: [calls[k]()], len(calls), operator.add, n_threads, native=True
    )


def ordered_reduce(
    work: Callable[[int, Checkpoint], T],
    n_tasks: int,
    merge: Callable[[T, T], T],
    n_threads: int,
    *,
    native: bool = False,
) -> T:
    """``merge`` the results of ``work(0, checkpoint)``, ``work(1, checkpoint)``, ... in order.

    A long task should call ``checkpoint()`` now and then, so that it can be stopped.
    If tasks fail, the error of the earliest is raised. ``native`` tasks run on the team.
    """
    if native and n_tasks > 1:
        return Calls().reduce(work, n_tasks, merge, n_threads)
    if min(n_threads, n_tasks) > 1:
        return _Run(work, n_tasks, merge, min(n_threads, n_tasks)).result()
    total = work(0, _carry_on)
    for index in range(1, n_tasks):
        total = merge(total, work(index, _carry_on))
    return total


def read_ahead(items: Generator[T, None, None], n_threads: int) -> Generator[T, None, None]:
    """The same items (never None), each made on a second thread while the last is in use."""
    # Not a ThreadPoolExecutor, which refuses work once the main thread has ended.
    wanted: SimpleQueue[bool] = SimpleQueue()
    made: SimpleQueue[T | BaseException | None] = SimpleQueue()

    def read() -> None:
        while wanted.get():
            try:
                made.put(next(items, None))
            except BaseException as error:
                made.put(error)

    def stop() -> None:
        wanted.put(False)
        reader.join()
        made.put(SystemExit())  # for a daemon thread that still waits for an item

    # A daemon, so that a caller who never closes this generator can still exit. It is stopped
    # before then, since ending a thread inside pyarrow aborts the process.
    reader = threading.Thread(target=read, name="linreg_fast", daemon=True)
    if n_threads == 1 or not _started(reader.start):
        yield from items
        return
    stop_once = weakref.finalize(reader, stop)
    try:
        wanted.put(True)
        while (item := made.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            wanted.put(True)
            yield item
    finally:
        stop_once()
        items.close()


def _started(start: Callable[[], object]) -> bool:
    """False if the system has no more threads to give. The others then do that one's work."""
    try:
        start()
    except RuntimeError:
        return False
    return True


def _wait_for(helpers: list[tuple[threading.Thread, threading.Event]]) -> None:
    for helper, done in helpers:
        while not done.wait(WAKE_SECONDS):
            pass
        helper.join()


def _carry_on() -> None:
    """Running any Python code lets the interpreter answer Ctrl-C."""


class _Run(Generic[T]):
    def __init__(
        self,
        work: Callable[[int, Checkpoint], T],
        n_tasks: int,
        merge: Callable[[T, T], T],
        n_threads: int,
    ) -> None:
        self.work, self.merge, self.n_threads = work, merge, n_threads
        self.turn = threading.Condition(threading.Lock())
        self.claimed = self.merged = 0
        self.end = n_tasks  # lowered to a task that fails
        self.waiting: dict[int, T] = {}
        self.error: BaseException | None = None
        self.total: T

    def result(self) -> T:
        helpers: list[tuple[threading.Thread, threading.Event]] = []
        try:
            for _ in range(1, self.n_threads):
                done = threading.Event()
                helper = threading.Thread(target=self.loop, args=(done,), name="linreg_fast")
                helpers += [(helper, done)] * _started(helper.start)
            self.loop(threading.Event())
            _wait_for(helpers)
        except BaseException as error:
            self.fail(-1, error)
            _wait_for(helpers)
        if self.error is not None:
            raise self.error
        return self.total

    def loop(self, done: threading.Event) -> None:
        index = 0

        def checkpoint() -> None:
            if index > self.end:
                raise _AbandonedError

        try:
            while (index := self.claim()) >= 0:
                self.deliver(index, self.work(index, checkpoint))
        except BaseException as error:
            self.fail(index if isinstance(error, Exception) else -1, error)
        done.set()

    def claim(self) -> int:
        with self.turn:
            # Results wait for their turn in memory, so no thread may run far ahead.
            while self.merged + 2 * self.n_threads <= self.claimed < self.end:
                self.turn.wait(WAKE_SECONDS)
            if self.claimed >= self.end:
                return -1
            self.claimed += 1
            return self.claimed - 1

    def deliver(self, index: int, result: T) -> None:
        """Whoever holds the next result merges it, while the others go on working."""
        with self.turn:
            if index > self.merged:
                self.waiting[index] = result
                return
        while True:
            self.total = self.merge(self.total, result) if self.merged else result
            with self.turn:
                self.merged += 1
                self.turn.notify_all()
                if self.merged not in self.waiting:
                    return
                result = self.waiting.pop(self.merged)

    def fail(self, index: int, error: BaseException) -> None:
        with self.turn:
            if index < self.end or self.error is None:
                self.end, self.error = index, error
            self.turn.notify_all()

"""Start Python threads on CPUs of their own. ``c/threads/system.h`` says why."""

import _thread
from types import BuiltinFunctionType


cdef extern from "threads/system.h":
    ctypedef struct lf_cpus:
        pass

    void lf_find_cpus(lf_cpus *)
    void lf_send_to_share(const lf_cpus *, int, int, unsigned long)
    void lf_use_all_cpus(const lf_cpus *)


def start_elsewhere(function, int number, int n_threads):
    """Run ``function`` as that thread of so many, of which the caller is number 0."""
    cdef lf_cpus cpus
    lf_find_cpus(&cpus)

    def run():
        lf_use_all_cpus(&cpus)
        function()

    # The new thread needs the GIL, so it cannot run before it is sent off below.
    start = _thread.start_new_thread
    ident = start(run, ())
    if isinstance(start, BuiltinFunctionType):  # gevent's replacement starts no system thread
        lf_send_to_share(&cpus, number, n_threads, ident)

"""Start a thread on another CPU than the caller's.

In a virtual machine an idle CPU can look busy, so Linux often queues a new thread on its parent's
CPU, and moves it only milliseconds later. That is as long as a million-row fit takes.
"""

import _thread
from types import BuiltinFunctionType


cdef extern from *:
    """
    #ifdef __linux__
    #include <pthread.h>
    #include <sched.h>
    typedef struct { cpu_set_t allowed; int narrowed; } lf_placement;

    static void lf_avoid_own_cpu(lf_placement *p, unsigned long thread)
    {
        int own = sched_getcpu();
        if (own < 0 || sched_getaffinity(0, sizeof p->allowed, &p->allowed))
            return;
        cpu_set_t others = p->allowed;
        CPU_CLR(own, &others);
        p->narrowed = !pthread_setaffinity_np((pthread_t)thread, sizeof others, &others);
    }

    static void lf_restore_cpus(const lf_placement *p)
    {
        if (p->narrowed)
            sched_setaffinity(0, sizeof p->allowed, &p->allowed);
    }
    #else
    typedef struct { int narrowed; } lf_placement;
    #define lf_avoid_own_cpu(p, thread) ((void)(thread))
    #define lf_restore_cpus(p) ((void)0)
    #endif
    """
    ctypedef struct lf_placement:
        int narrowed

    void lf_avoid_own_cpu(lf_placement *, unsigned long)
    void lf_restore_cpus(const lf_placement *)


def start_elsewhere(function):
    """Run ``function`` on a new thread, which from then on may use any of the caller's CPUs."""
    cdef lf_placement placement
    placement.narrowed = False

    def run():
        lf_restore_cpus(&placement)
        function()

    # The new thread needs the GIL, so it cannot run before its CPUs are narrowed below.
    start = _thread.start_new_thread
    ident = start(run, ())
    if isinstance(start, BuiltinFunctionType):  # gevent's replacement starts no system thread
        lf_avoid_own_cpu(&placement, ident)

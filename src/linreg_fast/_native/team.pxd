# Threads for the kernels. c/threads/team.h says how they share the tasks.
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t

from linreg_fast._native.api cimport lf_poll


cdef extern from "threads/team.h" nogil:
    enum:
        LF_MAX_TASKS

    ctypedef struct lf_member:
        int number

    ctypedef struct lf_team:
        int n_tasks, n_members, end
        void *job
        int (*run)(void *, lf_member *, int) noexcept nogil
        void (*merge)(void *, lf_member *, int, int) noexcept nogil
        lf_poll poll

    bint lf_carry_on(lf_member *, int task, int64_t products)
    void lf_run_team(lf_team *)


cdef inline int interrupted(void *errors) noexcept with gil:
    """Run Python's signal handlers. If one raises, append its error to the list and return 1."""
    try:
        PyErr_CheckSignals()
    except BaseException as error:
        (<list>errors).append(error)
        return 1
    return 0


cdef inline int run_team(lf_team *team) except -1:
    """Run the tasks with the GIL released, and raise if Ctrl-C stopped them."""
    cdef list errors = []
    team.poll = lf_poll(interrupted, <void *>errors)
    if team.n_members > 1:
        # Only the main thread gets signals. Any other must not ask for the GIL, since at exit
        # Python would end it while the members are at work.
        import threading
        if threading.get_ident() != threading.main_thread().ident:
            team.poll.should_stop = NULL
    with nogil:
        lf_run_team(team)
    if errors:
        raise errors.pop()
    return 0

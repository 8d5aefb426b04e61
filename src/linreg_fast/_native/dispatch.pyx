"""Which instruction set's kernel is in use."""

from linreg_fast._native.api cimport lf_available_kernel

cdef const lf_kernel *kernel = lf_available_kernel(0)


cdef const lf_kernel *active() noexcept nogil:
    return kernel


def available():
    """The names of the kernels that this CPU can run, fastest first."""
    names = []
    while lf_available_kernel(len(names)):
        names.append(lf_available_kernel(len(names)).name.decode())
    return names


def current():
    """The name of the kernel in use."""
    return kernel.name.decode()


def use(name):
    """Switch to the kernel of this name."""
    global kernel
    kernel = lf_available_kernel(available().index(name))

from linreg_fast._native.api cimport lf_estimates, lf_small_fit


cdef lf_small_fit small_fit(fit, int n_targets) except *
cdef lf_estimates estimates_of(
    estimates, targets, Py_ssize_t n_rows, int n_params, int *too_small
) except *

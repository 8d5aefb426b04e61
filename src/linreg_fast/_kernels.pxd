from libc.stdint cimport int64_t

from linreg_fast._native.api cimport lf_model
from linreg_fast._native.table cimport Table


cdef int all_features(Table table) noexcept
cdef lf_model model_for(Table table, int64_t start, int64_t stop, linear) except *

from libc.stdint cimport int64_t

cdef extern from "memory_use.h":
    int64_t peak_memory "ws_peak_memory"()

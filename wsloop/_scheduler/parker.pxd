cimport cython

from wsloop._native.system cimport *

cdef uint64_t EMPTY, PARKED, NOTIFIED

@cython.final
cdef class Parker:
    cdef atomic state
    cdef semaphore sleep

    cdef bint park(self, int64_t timeout_ns, int64_t spin_ns) noexcept nogil
    cdef void unpark(self) noexcept nogil

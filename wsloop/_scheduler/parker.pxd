cimport cython

from wsloop._native.io cimport ring_bell
from wsloop._native.system cimport *

cdef uint64_t EMPTY, PARKED, NOTIFIED, POLLING

@cython.final
cdef class Parker:
    cdef atomic state, bell, ringers
    cdef semaphore sleep

    cdef bint park(self, int64_t timeout_ns, int64_t spin_ns) noexcept nogil
    cdef void unpark(self) noexcept nogil
    cdef bint begin_polling(self, int bell_fd) noexcept
    cdef void end_polling(self) noexcept
    cdef void forget_bell(self) noexcept

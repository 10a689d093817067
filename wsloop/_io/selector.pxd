cimport cython

from wsloop._core.home cimport Home
from wsloop._io.pollers cimport Poller
from wsloop._native.io cimport *
from wsloop._scheduler.parker cimport Parker

cdef class Poll(Poller):
    cdef dict changes, unapplied
    cdef list ready
    cdef object selector, error, helper
    cdef Parker asked, answered
    cdef int listen_fd, helpers_bell, timeout_ms

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int prepare(self) except -1
    cdef bint needs_lock_to_sleep(self, Home home) except -1
    @cython.locals(bell=int)
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef void select(self, int timeout_ms) noexcept
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

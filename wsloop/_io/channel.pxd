cimport cython

from wsloop._home.home cimport Home
from wsloop._io.driver cimport Driver
from wsloop._native.io cimport READABLE, WRITABLE

cdef class Channel:
    cdef Home home
    cdef Driver driver
    cdef object transport, sock, protocol, server, context
    cdef Py_ssize_t unsent, high_water, low_water
    cdef int fd, lost
    cdef bint protocol_paused, reading_paused, closing

    cdef int soon(self, callback, tuple args) except -1
    cdef int watch(self, int event, method) except -1
    cdef int count_lost_write(self) except -1
    cdef bint has_unsent(self) noexcept
    cdef int discard_unsent(self) except -1
    cdef int pause_protocol_if_full(self) except -1
    cdef int resume_protocol_if_drained(self) except -1

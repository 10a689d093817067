cimport cython

from wsloop._core.handles cimport GUARDS_ITSELF, IN_STRAND
from wsloop._core.home cimport Home
from wsloop._io.driver cimport Driver
from wsloop._io.served cimport NO_LOCK, Served
from wsloop._io.worker_loop cimport Registration
from wsloop._native.io cimport READABLE, WRITABLE

cdef class Channel:
    cdef Home home
    cdef Driver driver
    cdef readonly Served served
    cdef Registration registration
    cdef object transport, sock, protocol, server, context
    cdef Py_ssize_t unsent, postponed, high_water, low_water
    cdef int fd, lost
    cdef bint protocol_paused, reading_paused, closing, in_strand

    cdef int soon(self, callback, tuple args) except -1
    @cython.locals(served=Served)
    cpdef call_protocol(self, str method, tuple args)
    cdef int unwatch(self, int event) except -1
    cdef int watch(self, int event, method) except -1
    cdef int count_lost_write(self) except -1
    cdef bint has_unsent(self) noexcept
    cdef int discard_unsent(self) except -1
    cdef bint must_pause(self) noexcept
    cdef bint must_resume(self) noexcept
    cdef int pause_protocol_if_full(self) except -1
    cdef int resume_protocol_if_drained(self) except -1

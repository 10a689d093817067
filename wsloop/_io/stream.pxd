cimport cython

from wsloop._home.home cimport Home
from wsloop._io.driver cimport Driver
from wsloop._io.pollers cimport os_error
from wsloop._native.io cimport *
from wsloop._native.objects cimport *

cpdef bytes frozen(data, Py_ssize_t start)

@cython.final
cdef class Stream:
    cdef Home home
    cdef Driver driver
    cdef object transport, sock, protocol, server, context, empty_waiter
    cdef list chunks
    cdef Py_ssize_t first, skip, unsent, high_water, low_water
    cdef int fd, lost
    cdef bint buffered_protocol, protocol_paused, reading_paused, closing, wrote_eof

    cdef int soon(self, callback, tuple args) except -1
    cdef int watch(self, int event, callback) except -1
    cdef int read_eof(self) except -1
    cdef bint accepts_writes(self, str method, bint has_data) except -1
    @cython.locals(sent=Py_ssize_t, size=Py_ssize_t)
    cpdef write(self, data)
    cdef int enqueue(self, bytes chunk, Py_ssize_t skip) except -1
    cdef void discard_unsent(self) noexcept
    cdef bint flush(self) except -1
    cdef int pause_protocol_if_full(self) except -1

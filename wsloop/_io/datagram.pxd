cimport cython

from wsloop._io.channel cimport Channel
from wsloop._io.pollers cimport os_error
from wsloop._io.sockets cimport *
from wsloop._native.io cimport WRITABLE

cdef Py_ssize_t HEADER_SIZE
cdef bint SENDS_EMPTY
cdef int SENT, BLOCKED, FAILED

cdef class Datagrams(Channel):
    cdef object remote, sender, backlog
    cdef ip_address raw_sender
    cdef bint connected, over_ip

    @cython.locals(change=int)
    cdef read(self)
    cpdef sendto(self, data, address)
    @cython.locals(result=Py_ssize_t, size=Py_ssize_t)
    cdef int send(self, data, address) except -1
    cdef bint has_unsent(self) noexcept
    cdef int discard_unsent(self) except -1

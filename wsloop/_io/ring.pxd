cimport cython

from wsloop._io.pollers cimport Epoll, os_error
from wsloop._io.uring cimport *

cdef int SLOTS, SLOT_SIZE, FILE_ROOM

@cython.final
cdef class Ring:
    cdef uring state
    cdef object storage
    cdef int results[64]
    cdef int used
    cdef Py_ssize_t searches
    cdef bint usable
    cdef readonly Py_ssize_t batches

    cdef void add(self, int fd) noexcept
    cdef void run(self) noexcept
    cdef outcome(self, int slot)

cdef class Uring(Epoll):
    cdef readonly Ring ring

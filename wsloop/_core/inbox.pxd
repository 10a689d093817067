cimport cython

from wsloop._native.io cimport *
from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *

@cython.final
cdef class Inbox:
    cdef mutex guard
    cdef list items
    cdef atomic pending, sleeping
    cdef readonly int bell_fd, listen_fd

    cdef int put(self, item) except -1
    cdef list swap(self, list empty)
    cpdef void wake(self) noexcept
    cdef void ring(self) noexcept

cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo

@cython.final
cdef class Injector:
    cdef mutex guard
    cdef Fifo jobs
    cdef bint closed
    cdef atomic length

    cpdef Py_ssize_t size(self) noexcept
    cpdef int push(self, job) except -1
    cpdef pop(self)
    cpdef void close(self) noexcept
    cdef void lock(self) noexcept
    cdef void unlock(self) noexcept

cimport cython

from wsloop._cpython.objects cimport *

@cython.final
cdef class Fifo:
    cdef list ring
    cdef Py_ssize_t mask, head
    cdef readonly Py_ssize_t size

    cpdef int push(self, item) except -1
    cpdef int push_front(self, item) except -1
    cpdef pop(self)
    cdef item(self, Py_ssize_t position)
    cdef int grow(self) except -1

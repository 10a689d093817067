cimport cython

from wsloop._cpython.heap cimport *

@cython.final
cdef class Snapshot:
    cdef readonly object target, held, how
    cdef object image

    cpdef restore(self, list dropped)

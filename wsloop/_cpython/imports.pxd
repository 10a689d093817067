cimport cython

from wsloop._cpython.guards cimport additions
from wsloop._cpython.objects cimport uncounted
from wsloop._native.system cimport *

cdef dict modules
cdef uint64_t MODULES_ADDRESS

@cython.final
cdef class Import:
    cdef str name
    cdef atomic absent_at

    @cython.locals(state=uint64_t)
    cpdef bint has_happened(self) except -1

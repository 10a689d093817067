cimport cython

from wsloop._native.system cimport *
from wsloop.sync._wait cimport READY, Resource, Wait

cdef int64_t OLDEST, NEWEST

cdef class Notify(Resource):
    cdef bint stored
    cdef int64_t rounds

    @cython.locals(wait=Wait)
    cdef void hand_on(self, int64_t order) noexcept

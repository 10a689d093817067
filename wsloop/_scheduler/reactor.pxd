from wsloop._scheduler.parker cimport Parker

cdef class Reactor:
    cdef bint wait(self, Parker parker) except -1
    cdef int dispatch(self) except -1

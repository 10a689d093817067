cimport cython

from wsloop._core.handles cimport Handle
from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo
from wsloop._scheduler.job cimport Job
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.thread cimport enqueue

cdef class Strand(Job):
    cdef Shared shared
    cdef mutex guard
    cdef Handle first
    cdef Fifo rest
    cdef atomic size
    cdef dict pins

    cdef int submit(self, Handle handle) except -1
    @cython.locals(spare=Fifo)
    cdef int push(self, Handle handle) except -1
    @cython.locals(handle=Handle)
    cdef Handle pop(self)
    cpdef discard(self)
    cpdef bint poll(self, thread) except -1
    cdef int run_next(self, thread) except -1

@cython.locals(handle=Handle, strand=Strand)
cpdef start_strand(Shared shared, callback)

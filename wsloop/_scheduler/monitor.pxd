cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.worker cimport FORESEEN, Worker

cdef int64_t TICK_NS, LASTING_NS, REPEAT_NS, NEVER

@cython.final
cdef class Watch:
    cdef Worker worker
    cdef Watch rest
    cdef int64_t began, due

    @cython.locals(began=int64_t)
    cdef int64_t earliest_due(self) noexcept nogil

@cython.final
cdef class Monitor:
    cdef Shared shared
    cdef Watch first

    @cython.locals(watch=Watch)
    cpdef list next_stalls(self)
    cdef int64_t wait(self) noexcept nogil

cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.worker cimport FORESEEN, Worker

cdef int64_t TICK_NS, LASTING_NS, REPEAT_NS, REACTOR_TICK_NS, NEVER

@cython.final
cdef class Probe:
    cdef Worker worker
    cdef Probe rest
    cdef int64_t began, due, tick_ns, lasting_ns, repeat_ns

    @cython.locals(began=int64_t)
    cdef int64_t earliest_due(self) noexcept nogil

@cython.final
cdef class Monitor:
    cdef Shared shared
    cdef Probe first

    @cython.locals(probe=Probe)
    cpdef list next_stalls(self)
    cdef int64_t wait(self) noexcept nogil

cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.injector cimport Injector
from wsloop._scheduler.parker cimport Parker

cdef int64_t RUNNING, COMPLETE, NOTIFIED

cdef class Job:
    cdef atomic state
    cdef public Mailbox pinned
    cdef public bint deferred
    cdef int64_t queued_ns

    cpdef bint poll(self, thread) except -1
    cpdef bint transition_to_notified(self) noexcept
    cpdef void transition_to_running(self) noexcept
    cpdef bint transition_to_idle(self) noexcept
    cpdef void transition_to_complete(self) noexcept

@cython.final
cdef class Mailbox:
    cdef Injector jobs
    cdef readonly Parker parker

    cdef int deliver(self, Job job) except -1

cimport cython

from wsloop._compat cimport must_cancel, swap_coroutine
from wsloop._native.interrupts cimport *
from wsloop._native.objects cimport *
from wsloop._native.steps cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.job cimport Job
from wsloop._scheduler.parker cimport Parker

cdef int64_t TICK_NS, GRACE_NS

cdef class Runner(Job):
    cdef Batch batch

    @cython.locals(step=Step)
    cpdef bint poll(self, thread) except -1

@cython.final
cdef class Batch:
    cdef object loop, lock, on_end
    cdef list steps, timings
    cdef set left_behind
    cdef Py_ssize_t claimed, limit, settled
    cdef int headroom
    cdef Parker home_parker

    @cython.locals(step=Step)
    cdef Step claim(self, thread)
    @cython.locals(step=Step)
    cdef close(self)
    @cython.locals(step=Step)
    cpdef open(self)
    @cython.locals(step=Step)
    cpdef abandon(self)
    cdef int pause(self) except -1
    cdef settle(self, Step step)

@cython.final
cdef class Step:
    cdef Batch batch
    cdef object task, coroutine, context, recorder, thread, outcome
    cdef list effects
    cdef unsigned long thread_ident
    cdef bint is_first, interrupted
    cdef int64_t wall_ns, cpu_ns

    cdef run(self)
    cdef restore(self)
    cdef bint is_finished(self) except -1
    cdef wait(self, coroutine)
    cdef list inject(self, exception)
    cdef interrupt(self, coroutine, exception, bint undo)
    cdef leave_behind(self)
    cdef replay(self)

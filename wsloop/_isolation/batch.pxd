cimport cython

from wsloop._cpython.compat cimport must_cancel, swap_coroutine
from wsloop._cpython.heap cimport signal_is_pending
from wsloop._cpython.objects cimport *
from wsloop._cpython.steps cimport *
from wsloop._isolation.step cimport Step
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker

cdef int64_t TICK_NS, GRACE_NS, STREAM_NS

@cython.final
cdef class Batch:
    cdef object loop, lock, on_end, bindings, others
    cdef list steps, installed
    cdef readonly list timings
    cdef set left_behind
    cdef Py_ssize_t claimed, limit, unsettled
    cdef public int64_t suspect_ns
    cdef readonly int64_t suspected_ns
    cdef int headroom
    cdef bint takes_signals
    cdef Parker home_parker

    @cython.locals(step=Step)
    cdef prepare(self, list tasks, list contexts, plan)
    @cython.locals(step=Step)
    cpdef bint open(self, list tasks, list contexts, plan) except -1
    @cython.locals(step=Step)
    cpdef work(self, thread)
    @cython.locals(step=Step)
    cdef Step claim(self, thread)
    @cython.locals(step=Step)
    cdef close(self)
    @cython.locals(step=Step, deadline=int64_t)
    cdef rewind(self, Py_ssize_t start, bint is_patient, Step current)
    cdef sleep(self, int64_t ns)
    cdef int take_signals(self, Step step) except -1
    cdef bint is_disturbed(self) except -1
    @cython.locals(began=int64_t, grace_ends=int64_t)
    cpdef finish(self, Step step)
    cdef bint attend(self, Step step, int64_t began) except -1
    cdef watch(self, Step step, int64_t began)
    cdef int64_t time_taken(self, Step step) except -1
    cpdef cancel(self, Step step)
    cdef leave_behind(self, Step step)
    cdef release(self, Step step)
    cdef settle(self, Step step)
    @cython.locals(step=Step)
    cpdef abandon(self)

cimport cython

from wsloop._core.handles cimport Handle
from wsloop._core.home cimport BUDGET, Home
from wsloop._io.driver cimport Driver
from wsloop._io.pollers cimport Poller, os_error
from wsloop._isolation.sampler cimport Sampler
from wsloop._cpython.calls cimport *
from wsloop._native.io cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.patches cimport *
from wsloop._native.system cimport *

cdef double MAX_SLEEP_SECONDS, CLOCK_RESOLUTION
cdef int SWEEP_INTERVAL
cdef object getprofile
cdef Py_ssize_t SCAN_LIMIT, VARIABLES_OFFSET
cdef int64_t HOME_PATIENCE_NS

@cython.final
cdef class Turns:
    cdef Home home
    cdef Driver driver
    cdef public Sampler sampler
    cdef bint stopping
    cdef public bint polls_for_signals, taken_by_caller
    cdef public object fatal, skip_ahead, sleep_with
    cdef long event_interval, turns_unpolled, polls_unswept

    cpdef run(self)
    @cython.locals(handle=Handle, sampler=Sampler)
    cdef take_turns(self)
    cdef void give_way(self) noexcept
    cdef raise_fatal(self)
    cdef int begin(self) except -1
    @cython.locals(now=double)
    cdef int queue_due_timers(self) except -1
    cdef bint must_poll(self) noexcept
    @cython.locals(seconds=double)
    cdef int sleep_ms(self) except -2
    @cython.locals(unlocks=bint)
    cdef int poll(self, int timeout_ms) except -1
    cdef int sleep_cooperatively(self, int timeout_ms) except -1

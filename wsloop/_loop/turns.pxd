cimport cython

from wsloop._home.handles cimport Handle
from wsloop._home.home cimport BUDGET, Home
from wsloop._io.driver cimport Driver
from wsloop._io.pollers cimport Poller, os_error
from wsloop._isolation.lookout cimport Lookout
from wsloop._native.calls cimport *
from wsloop._native.io cimport *
from wsloop._native.objects cimport *
from wsloop._native.system cimport *

cdef double MAX_SLEEP_SECONDS, CLOCK_RESOLUTION
cdef Py_ssize_t SCAN_LIMIT, VARIABLES_OFFSET
cdef int64_t HOME_PATIENCE_NS

cdef bint is_ordinary(Home home, Handle handle) noexcept

@cython.final
cdef class Turns:
    cdef Home home
    cdef Driver driver
    cdef public Lookout lookout
    cdef bint stopping
    cdef public bint polls_for_signals
    cdef public object fatal, skip_ahead
    cdef long event_interval, turns_unpolled

    cpdef run(self)
    @cython.locals(handle=Handle, lookout=Lookout)
    cdef take_turns(self)
    cdef void give_way(self) noexcept
    cdef raise_fatal(self)
    @cython.locals(now=double)
    cdef int begin(self) except -1
    cdef bint must_poll(self) noexcept
    @cython.locals(seconds=double)
    cdef int sleep_ms(self) except -2
    cdef int poll(self, int timeout_ms) except -1

cimport cython

from wsloop._races.clocks cimport advanced, merged, time_of

cdef object STATE
cdef Py_ssize_t MOST_HOLDS, numbered

@cython.final
cdef class Signal:
    cdef tuple clock, holds
    cdef dict items
    cdef Py_ssize_t count
    cdef Connection connection

@cython.final
cdef class Hold:
    cdef Signal lock
    cdef bint is_exclusive, has_ended
    cdef tuple clock

@cython.final
cdef class Connection:
    cdef Signal inbound, server

@cython.final
cdef class Span:
    cdef readonly str name
    cdef readonly Py_ssize_t actor, time, run, step
    cdef readonly tuple holds
    cdef readonly bint has_loop_lock, stays_home
    cdef readonly object thread, model
    cdef tuple clock
    cdef Connection strand

    @cython.locals(mine=Hold, theirs=Hold, is_common=bint)
    cdef bint excludes(self, Span other) except -1
    cdef bint is_as_exposed_as(self, Span other) except -1

@cython.final
cdef class Actor:
    cdef public str name
    cdef public Connection connection
    cdef public dict thread_locals
    cdef Py_ssize_t number, time
    cdef tuple clock, holds
    cdef Span span
    cdef Signal owed
    cdef bint is_task, is_main, is_spawned, is_serial, has_news

    @cython.locals(child=Actor)
    cdef Actor child(self)
    cdef tuple release(self)
    cdef int acquire(self, tuple clock) except -1
    cdef int publish(self, Signal signal) except -1
    cdef int settle(self) except -1
    @cython.locals(span=Span)
    cdef Span begin_span(self)
    cdef bint comes_after(self, Span span, Span present) except -1
    @cython.locals(hold=Hold)
    cdef int learn_from(self, Span span) except -1
    @cython.locals(hold=Hold)
    cdef Hold hold_on(self, Signal lock)
    @cython.locals(hold=Hold)
    cdef int lock(self, Signal lock, bint is_exclusive) except -1
    @cython.locals(hold=Hold)
    cdef int unlock(self, Signal lock) except -1

@cython.locals(hold=Hold)
cdef tuple lasting(tuple holds)

cimport cython

from wsloop._core.access cimport Access
from wsloop._core.handles cimport IN_STRAND, Handle, TimerHandle
from wsloop._core.home cimport Home, Router
from wsloop._core.inbox cimport Inbox
from wsloop._core.strand cimport Strand
from wsloop._core.wheel cimport Entry
from wsloop._cpython.objects cimport *
from wsloop._io.pollers cimport Poller, os_error
from wsloop._native.io cimport EINTR
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker
from wsloop._scheduler.reactor cimport Reactor
from wsloop._scheduler.thread cimport WorkerThread, current_thread, wake

cdef double MAX_SLEEP_SECONDS
cdef Py_ssize_t SCAN_LIMIT
cdef int64_t NEVER

cdef class WorkerLoop(Reactor)

cdef class PolledStrand(Strand):
    cdef Strand events
    cdef readonly WorkerLoop loop
    cdef WorkerLoop timer_loop
    cdef atomic timers

    cdef int announce(self, Handle handle) except -1
    cdef Py_ssize_t begin_turn(self) except -1
    cdef int set_timer(self, TimerHandle timer) except -1

@cython.final
cdef class Registration:
    cdef WorkerLoop loop
    cdef PolledStrand strand
    cdef Handle handle
    cdef uint64_t token
    cdef int fd, wanted, armed, pending

    cdef int want(self, int events) except -1
    @cython.locals(events=int)
    cdef int take_events(self) except -1
    cdef int follow_this_thread(self) except -1
    cdef close(self)

cdef class Timers(Access):
    cdef WorkerLoop owner

    cdef bint withdraw(self, Entry timer) except -1

cdef class WorkerLoop(Reactor):
    cdef Home home
    cdef Poller poller
    cdef Inbox bell
    cdef Timers timers
    cdef mutex guard
    cdef atomic locker, due_ns
    cdef list registrations
    cdef readonly uint64_t registered, deregistered, ready_count
    cdef int depth, found
    cdef bint closed, was_idle

    cdef void acquire(self) noexcept
    cdef void release(self) noexcept
    cdef int arm(self, Registration registration, int events) except -1
    cdef int set_timer(self, TimerHandle timer) except -1
    cdef bint has_due_timers(self) noexcept
    @cython.locals(strand=PolledStrand, now=double, timer=Entry)
    cdef int fire_timers(self, PolledStrand running) except -1
    @cython.locals(timeout_ms=int)
    cdef bint wait(self, Parker parker) except -1
    @cython.locals(seconds=double)
    cdef int sleep_ms(self) noexcept
    @cython.locals(index=int, handle=Handle)
    cdef int dispatch(self) except -1
    @cython.locals(registration=Registration, fd=Py_ssize_t)
    cdef Registration note_event(self, int index)

cdef int64_t nanoseconds(double seconds) noexcept
@cython.locals(thread=WorkerThread)
cdef WorkerLoop this_threads_loop()

cimport cython

from wsloop._compat cimport stepped_task
from wsloop._home.handles cimport Handle
from wsloop._home.home cimport Home
from wsloop._io.cork cimport Cork
from wsloop._loop.steps cimport AT_HOME, IN_TURN, Route, Steps, StepThread
from wsloop._loop.turns cimport Turns
from wsloop._native.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.job cimport Job
from wsloop._scheduler.parker cimport Parker
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.worker cimport Worker

cdef int64_t LYING_TOO_LONG_NS, OVERTAKE_AFTER_NS, SPIN_NS
cdef object CALLING_THREAD

cdef class RelayThread(StepThread):
    cdef public Relay relay

    cdef int dropping(self, bint expect_long) except -1

cdef class Offer(Job):
    cdef Relay relay

    @cython.locals(runner=RelayThread)
    cpdef bint poll(self, thread) except -1

@cython.final
cdef class Relay:
    cdef Home home
    cdef Turns turns
    cdef Steps steps
    cdef Cork cork
    cdef Shared shared
    cdef list workers
    cdef object start_workers, driver
    cdef atomic lying_since, offered
    cdef bint overtaking, recalled
    cdef readonly Parker home_parker

    cdef void put_down(self) noexcept
    cdef void pick_up(self, driver) noexcept
    cdef bint has_lain_long(self) noexcept
    cdef void pass_home(self) noexcept
    @cython.locals(offer=Offer)
    cdef int offer(self) except -1
    @cython.locals(handle=Handle, route=Route, stealable=bint)
    cdef bint drive_at_home(self) except -1
    @cython.locals(timeout=int64_t, since=int64_t, overdue=bint)
    cdef int wait_for_baton(self) except -1
    @cython.locals(worker=Worker)
    cdef bint all_are_stuck(self) except -1
    cdef int take_back(self) except -1
    cdef int drive_on_worker(self, RelayThread thread) except -1
    cdef bint has_other_work(self, RelayThread thread) except -1
    @cython.locals(handle=Handle, route=Route)
    cdef int run_next(self, RelayThread thread) except -1

cimport cython

from wsloop._core.handles cimport Handle
from wsloop._core.home cimport Home
from wsloop._core.strand cimport start_strand
from wsloop._cpython.compat cimport stepped_task
from wsloop._cpython.objects cimport *
from wsloop._io.cork cimport Cork
from wsloop._loop.turns cimport Turns
from wsloop._modes.steps cimport AT_HOME, IN_TURN, ON_WORKERS, Route, Steps, StepThread
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.worker cimport Worker

cdef int64_t LYING_TOO_LONG_NS, OVERTAKE_AFTER_NS, SPIN_NS
cdef int CALLBACKS_FOR_AN_EVENT, TURNS_ON_A_WORKER_LOOP
cdef object CALLING_THREAD

cdef class WholeAppThread(StepThread):
    cdef public LoopStrand loop_strand

    cdef int dropping(self, bint expect_long) except -1

@cython.final
cdef class LoopStrand:
    cdef Home home
    cdef Turns turns
    cdef Steps steps
    cdef Cork cork
    cdef Shared shared
    cdef list workers
    cdef object start_workers, runner
    cdef atomic lying_since, offered
    cdef int turns_taken
    cdef bint overtaking, recalled
    cdef readonly Parker home_parker

    cdef void put_down(self) noexcept
    cdef void pick_up(self, runner) noexcept
    cdef bint has_lain_long(self) noexcept
    cdef void pass_home(self) noexcept
    cdef int offer(self) except -1
    @cython.locals(me=object)
    cdef bint drive(self, WholeAppThread thread) except -1
    cdef bint may_pick_up(self, WholeAppThread thread) except -1
    cdef int pass_on(self, WholeAppThread thread) except -1
    @cython.locals(handle=Handle, route=Route, place=int, overtakes=bint)
    cdef bint run_next(self, WholeAppThread thread, bint visiting) except -1
    cpdef steal(self, WholeAppThread thread)
    cdef int visit(self, WholeAppThread thread, list handles) except -1
    @cython.locals(timeout=int64_t, since=int64_t, overdue=bint)
    cdef int wait_for_baton(self) except -1
    @cython.locals(worker=Worker)
    cdef bint all_are_stuck(self) except -1
    cdef int take_back(self) except -1
    cdef bint has_other_work(self, WholeAppThread thread) except -1

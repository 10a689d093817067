cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.deque cimport Deque
from wsloop._scheduler.job cimport Job, Mailbox
from wsloop._scheduler.reactor cimport Reactor
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.stats cimport Stats

cdef int64_t FORESEEN
cdef int64_t SPIN_BEFORE_PARKING_NS
cdef uint64_t MULTIPLIER, INCREMENT

@cython.final
cdef class Worker:
    cdef Shared shared
    cdef readonly Deque deque
    cdef readonly Stats stats
    cdef public Reactor reactor
    cdef Py_ssize_t round_left
    cdef Job slot
    cdef bint slot_allowed, slot_open
    cdef list deferred
    cdef readonly bint searching
    cdef uint64_t tick, event_interval, random_state
    cdef atomic stretch_began, thread_ident

    cpdef int schedule(self, Job job, bint to_slot) except -1
    cdef int push_back(self, Job job) except -1
    cdef Job take_slot(self)
    cdef bint wake_deferred(self) except -1
    cdef int expose(self) except -1
    cdef int poll_events(self, Mailbox mailbox) except -1
    @cython.locals(job=Job)
    cdef int give_away_jobs(self, Mailbox mailbox) except -1
    cdef int begin_round(self, Mailbox mailbox) except -1
    @cython.locals(job=Job)
    cpdef Job next_job(self, Mailbox mailbox)
    @cython.locals(job=Job, victim=Deque, start=Py_ssize_t, step=Py_ssize_t)
    cpdef Job search(self)
    cpdef int found_work(self) except -1
    cpdef int prepare_to_park(self, Mailbox mailbox) except -1
    cpdef bint should_leave_park(self, Mailbox mailbox) except -1
    @cython.locals(has_events=bint)
    cdef int park(self, Mailbox mailbox) except -1

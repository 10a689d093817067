cimport cython

from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._core.home cimport BUDGET, Home
from wsloop._cpython.objects cimport has_one_reference
from wsloop._native.system cimport *
from wsloop.sync._parking cimport Parking, new_parking, thread_parking
from wsloop.sync._resumable cimport *

cdef int PENDING, READY, CLOSED, LAGGED, FAILED
cdef uint64_t FINISHED, FRESH, STARTED, RUNNING
cdef int64_t SPINS, SPIN_NS
cdef object get_running_loop, observer

cdef class Resource:
    cdef atomic guard
    cdef Queue waiting, woken
    cdef Home home
    cdef atomic has_home
    cdef object __weakref__

    cdef int attempt(self, Wait wait) except -1
    cdef int withdraw(self, Wait wait) except -1
    cdef conclude(self, Wait wait, int outcome)
    cdef int note_outcome(self, Wait wait, int outcome) except -1
    @cython.final
    cdef int note_change(self) except -1
    @cython.final
    cdef int note_reading(self) except -1
    cdef int poll(self, Wait wait, Parking parking) except -1
    cdef int abandon(self, Wait wait) except -1
    @cython.locals(wait=Wait)
    cdef Wait start(self, int operation, str name)
    @cython.locals(wait=Wait)
    cdef Wait blank(self, int operation)
    cdef try_now(self, Wait wait)
    cdef block(self, Wait wait, sleeper)
    @cython.final
    cdef void hold(self) noexcept
    cdef void contend(self) noexcept
    @cython.final
    cdef bint is_at_home(self) noexcept
    @cython.final
    @cython.locals(wait=Wait, parking=Parking)
    cdef int let_go(self) except -1
    cdef void signal(self, Wait wait) noexcept
    cdef void signal_all(self, Queue queue) noexcept
    @cython.locals(home=Home)
    cdef Home running_home(self, GuardedThread thread)

@cython.final
cdef class Queue:
    cdef Wait first, last

    cdef int add(self, Wait wait) noexcept
    cdef void link(self, Wait wait, Wait before) noexcept

cdef class Party:
    cdef Py_ssize_t queued

@cython.final
cdef class Wait:
    cdef atomic state
    cdef Resource resource
    cdef Party party
    cdef str name
    cdef int operation
    cdef bint free, impatient, iterates, enters, has_yielded, signalled
    cdef object value, entered
    cdef int64_t wanted, held
    cdef Queue queue
    cdef Wait previous, following
    cdef Parking parking

    cdef void unlink(self) noexcept
    cdef uint64_t claim(self) except? 0
    cdef int give_up(self) except -1
    cdef Wait as_next(self)
    cdef void retire(self, Home home) noexcept

@cython.locals(thread=GuardedThread, home=Home, is_fresh=bint)
cdef resume(Wait wait, int *suspends)
@cython.locals(parking=Parking)
cdef advance(Wait wait, GuardedThread thread, Home home, bint reusable, int *suspends)
cdef bint has_budget(GuardedThread thread, Home home) noexcept
cdef void charge(GuardedThread thread, Home home) noexcept
cdef int force_yield(GuardedThread thread, Home home) except -1
cdef Wait NOTHING_TO_WAIT_FOR

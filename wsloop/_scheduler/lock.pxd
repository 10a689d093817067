cimport cython

from wsloop._cpython.interrupts cimport *
from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker

cdef int64_t LOCKED, RESERVED, SLEEPER, TURN, LOOK_AGAIN_NS, BARGE_NS, SPIN_NS, CHECK_IN_NS, LONG_WAIT_NS
cdef int64_t FIRST_LOOK_NS, THOROUGH_LOOK_NS
cdef uint64_t NOBODY, SHELVED

@cython.final
cdef class LoopLock:
    cdef atomic word, holder, stopped, stopping, acquired_ns, held_ns, waited_ns
    cdef semaphore gate
    cdef Parker waiter
    cdef public object on_long_wait

    cpdef bint held(self) noexcept
    cdef bint wanted(self) noexcept
    @cython.locals(stalled_since=int64_t)
    cpdef int64_t acquire(self, int64_t now_ns, int64_t patience_ns) noexcept
    cpdef int64_t release(self) noexcept
    cdef bint try_acquire(self, int64_t now_ns) noexcept
    @cython.locals(acquired=bint)
    cdef bint acquire_within(self, int64_t began_ns, int64_t patience_ns, int64_t limit_ns) noexcept
    cdef uint64_t running_holder(self) noexcept
    cdef int64_t still_waiting(self, int64_t since_ns) noexcept
    cdef bint overtake(self, uint64_t holder) noexcept
    cdef void hand_back(self, uint64_t holder) noexcept
    @cython.locals(word=uint64_t, give_up_at=int64_t)
    cdef bint barge(self) noexcept nogil
    @cython.locals(word=uint64_t, previous=uint64_t, first=uint64_t, limit=int64_t, spin_end=int64_t)
    cdef bint contend(self, int64_t impatient_at, int64_t limit_ns) noexcept nogil
    cdef check_in(self, uint64_t holder, double seconds)
    cdef void clear(self, int64_t flag) noexcept nogil
    cpdef bint borrow(self) except -1
    cpdef void give_back(self) noexcept
    cpdef bint unshelve(self) except -1
    cpdef void shelve(self) noexcept

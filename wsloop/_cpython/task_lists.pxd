cimport cython

from wsloop._cpython.listings cimport *
from wsloop._cpython.objects cimport into_raw
from wsloop._native.system cimport *

cdef object Task
cdef uint64_t IN_NURSERY, IN_LOOPS_RUN, UNLOCKED
cdef Py_ssize_t OFFSET, PLACE, SPINS

cdef uint64_t new_marker() except 0

@cython.final
cdef class Nursery:
    cdef atomic busy
    cdef uint64_t start, end
    cdef list unused

    @cython.locals(tries=Py_ssize_t)
    cdef void lock(self) noexcept
    cdef void unlock(self) noexcept
    @cython.locals(start=uint64_t, end=uint64_t)
    cdef int open_and_lock(self) except -1
    cdef int admit(self, task) except -1
    cdef void hand_over(self, task, uint64_t end) noexcept
    @cython.locals(marker=uint64_t)
    cdef uint64_t new_run(self) except 0

cdef Nursery nursery

@cython.locals(is_own=bint)
cdef int task_made(task) except -1
cdef void lock_changes_hands(task) noexcept

@cython.final
cdef class TaskList:
    cdef uint64_t end

    @cython.locals(place=uint64_t)
    cdef bint begin_step(self, task) except -1
    cdef void end_step(self, task) noexcept

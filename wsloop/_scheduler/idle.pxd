cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker

cdef int64_t ONE_SEARCHING, ONE_UNPARKED

@cython.final
cdef class Idle:
    cdef uint64_t workers
    cdef atomic state
    cdef mutex guard
    cdef list sleepers

    cpdef uint64_t searching(self) noexcept
    cpdef uint64_t parked(self) noexcept
    cdef bint should_wake(self) noexcept
    @cython.locals(sleeper=Parker)
    cpdef bint notify_one(self) except -1
    cpdef bint start_searching(self) noexcept
    cpdef bint stop_searching(self) noexcept
    cpdef bint join_sleepers(self, Parker parker, bint searching) except -1
    @cython.locals(found=bint)
    cpdef bint is_sleeper(self, Parker parker) noexcept
    cpdef bint leave_sleepers(self, Parker parker) noexcept
    cdef Py_ssize_t position(self, Parker parker) noexcept

cimport cython

from wsloop._cpython.objects cimport *
from wsloop._guard.rules cimport Rules
from wsloop._native.system cimport *
from wsloop._scheduler.lock cimport LoopLock

cdef int64_t SPIN_NS

cdef class Holder

@cython.final
cdef class Writes:
    cdef Holder holder
    cdef list calls

cdef class Connection:
    cdef LoopLock loop_lock
    cdef atomic taken, lent
    cdef Holder writer
    cdef list waiting

    @cython.locals(sleep_at=int64_t)
    cdef bint acquire(self) noexcept
    cdef void release(self) noexcept
    cdef bint may_write(self, Holder holder) except -1
    @cython.locals(writes=Writes)
    cdef int postpone(self, Holder holder, method, tuple args) except -1
    @cython.locals(writes=Writes)
    cdef Writes writes_of(self, Holder holder)
    @cython.locals(writes=Writes)
    cdef int end_writes(self, Holder holder) except -1

@cython.final
cdef class Holder:
    cdef LoopLock loop_lock
    cdef Rules rules
    cdef readonly object strand
    cdef object future, read_buffer
    cdef readonly Connection held
    cdef bint borrowed
    cdef list outer, outer_ways_in, writing
    cdef uint64_t way_in
    cdef tuple path

    cdef int enter(self, Connection connection) except -1
    cdef int leave(self) except -1
    cdef void swap_lock(self, Connection connection) noexcept
    cdef int enter_by(self, uint64_t way_in, Connection connection) except -1
    cdef int leave_way_in(self) except -1
    cdef void lend(self, bint lent) noexcept
    @cython.locals(connection=Connection)
    cdef int end_writes(self) except -1
    cdef int end_callback(self) except -1

cpdef Holder current_holder()
cpdef Holder set_current_holder(Holder holder)

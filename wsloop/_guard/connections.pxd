cimport cython

from wsloop._cpython.frames cimport current_frame
from wsloop._cpython.interrupts cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.threads cimport add_headroom
from wsloop._guard.rules cimport HEADROOM, Rules
from wsloop._guard.stack cimport frames_leaving
from wsloop._native.system cimport *
from wsloop._scheduler.lock cimport FIRST_LOOK_NS, THOROUGH_LOOK_NS, LoopLock

cdef int64_t SPIN_NS
cdef uint64_t OWNED, BORROWED
cdef dict sleepers

cdef class Holder

@cython.final
cdef class Writes:
    cdef Holder holder
    cdef list calls

cdef class Connection:
    cdef LoopLock loop_lock
    cdef atomic owner, lent
    cdef Holder writer
    cdef list waiting

    cdef uint64_t acquire(self, uint64_t entry) noexcept
    @cython.locals(interval=int64_t, look_at=int64_t, outcome=uint64_t, interruption=object)
    cdef uint64_t wait(self, uint64_t entry) noexcept
    @cython.locals(has_loop_lock=bint)
    cdef void sleep(self) noexcept
    cdef uint64_t blocker(self, uint64_t owner) noexcept
    @cython.locals(owner=uint64_t)
    cdef uint64_t overtake(self, uint64_t entry, int64_t waited_ns, bint thorough) except 1
    cdef void release(self) noexcept
    cdef void hand_back(self, uint64_t owner, bint lent) noexcept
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
    cdef bint borrowed, in_callback, overtaken_had_lent
    cdef list outer, outer_entries, outer_ways_in, writing
    cdef uint64_t entry, overtaken, way_in
    cdef tuple path

    cdef int enter(self, Connection connection) except -1
    cdef int enter_from(self, uint64_t entry, Connection connection) except -1
    @cython.locals(connection=Connection)
    cdef int leave(self) except -1
    cdef void swap_lock(self, Connection connection, uint64_t entry) noexcept
    cdef int enter_by(self, uint64_t way_in, Connection connection) except -1
    cdef int leave_way_in(self) except -1
    cdef void lend(self, bint lent) noexcept
    @cython.locals(connection=Connection)
    cdef int end_writes(self) except -1
    cdef int end_callback(self) except -1
    cdef int end_all_writes(self) except -1

@cython.locals(connection=Connection)
cdef uint64_t blocker_of(uint64_t holder) noexcept
@cython.locals(connection=Connection)
cdef Connection detain(uint64_t holder, uint64_t blocker)
cdef int let_go(uint64_t holder, Connection connection) except -1
cpdef Holder current_holder()
cpdef Holder set_current_holder(Holder holder)

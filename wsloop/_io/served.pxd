cimport cython

from wsloop._core.access cimport FOREIGN
from wsloop._core.home cimport Home
from wsloop._cpython.objects cimport *
from wsloop._guard.connections cimport Connection, Holder, current_holder, set_current_holder
from wsloop._guard.rules cimport CONNECTION, LIBRARY, LOCKING, Rules
from wsloop._guard.thread cimport GuardedThread, stepping_thread

cpdef enum:
    NO_LOCK, OWN_LOCK, LOOP_LOCK

@cython.locals(kind=int)
cdef int lock_for(Rules rules, protocol_class) except -1

@cython.final
cdef class Served(Connection):
    cdef Home home
    cdef Rules rules
    cdef uint64_t strand_address
    cdef int protocol_lock
    cdef bint groups_writes
    cdef public bint will_close

    cdef int set_protocol(self, protocol) except -1
    cdef Holder holder(self)
    cdef Holder required_holder(self)
    cdef bint is_own_strand(self) except -1
    cdef bint must_defer(self) except -1
    cdef int join_if_shared(self) except -1
    cdef int before_protocol(self) except -1
    cdef int enter(self, bint locked) except -1
    cdef int leave(self) except -1
    @cython.locals(thread=GuardedThread, outer=uint64_t)
    cdef perform(self, method, tuple args, bint in_order)
    @cython.locals(holder=Holder)
    cdef perform_from_outside(self, method, tuple args, bint in_order)

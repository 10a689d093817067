cimport cython

from wsloop._home.access cimport FOREIGN, Access
from wsloop._home.handles cimport Handle, TimerHandle
from wsloop._home.inbox cimport Inbox
from wsloop._native.calls cimport *
from wsloop._native.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo

cdef Py_ssize_t MAX_SPARE_HANDLES
cdef int BUDGET

cdef class Router:
    cdef bint divert(self, Handle handle) except -1
    cdef bint postpone(self, Handle handle) except -1

@cython.final
cdef class Home(Access):
    cdef readonly Fifo ready
    cdef Py_ssize_t remaining
    cdef readonly Inbox inbox
    cdef list drained, spare_handles
    cdef Router router
    cdef public object clock, ledger
    cdef double wakes_at
    cdef int budget
    cdef object spare_wait
    cdef readonly bint closed

    @cython.locals(now=double)
    cpdef double now(self) except? -1
    @cython.locals(handle=Handle)
    cdef Handle blank_handle(self)
    cpdef Handle new_handle(self, callback, tuple args, context)
    cdef Handle prepare(self, Handle handle, callback, tuple args, context)
    cdef int recycle(self, Handle handle) except -1
    cdef int keep(self, Handle handle) except -1
    cdef int schedule(self, Handle handle) except -1
    cdef int schedule_timer(self, TimerHandle timer) except -1
    cpdef int post(self, Handle handle) except -1
    cdef int admit(self, Handle handle) except -1
    cdef int drain_inbox(self) except -1
    cpdef call_from_outside(self, function, tuple args)
    cdef int run(self, Handle handle) except -1
    cdef int execute(self, Handle handle) except -1
    cdef int run_observed(self, Handle handle) except -1
    cdef int handle_failure(self, Handle handle, outcome) except -1

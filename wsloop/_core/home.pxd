cimport cython

from wsloop._core.access cimport FOREIGN, Access
from wsloop._core.handles cimport Handle, TimerHandle
from wsloop._core.inbox cimport Inbox
from wsloop._cpython.calls cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.patches cimport *
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo

cdef Py_ssize_t VARIABLES_OFFSET
cdef int BUDGET

cdef class Router:
    cdef bint admit(self, Handle handle) except -1
    cdef bint divert(self, Handle handle) except -1
    cdef bint postpone(self, Handle handle) except -1
    cpdef bint prepare_task(self, context) except -1
    cpdef int task_created(self, task) except -1
    cdef int callback_began(self) except -1
    cdef bint is_in_callback(self) except -1
    cdef int callback_ended(self) except -1
    cdef int run_events(self, list handles) except -1

@cython.final
cdef class Home(Access):
    cdef readonly Fifo ready
    cdef Py_ssize_t remaining
    cdef readonly Inbox inbox
    cdef list drained, spare_handles
    cdef Router router
    cdef public object clock, lock_times
    cdef double wakes_at
    cdef int budget
    cdef object spare_wait
    cdef readonly bint closed
    cdef bint visited

    @cython.locals(now=double, now_ns=int64_t)
    cpdef double now(self) except? -1
    cdef bint has_system_clock(self) except -1
    cdef double system_time(self) except? -1
    cdef Handle blank_handle(self)
    @cython.locals(handle=Handle, thread=GuardedThread)
    cdef Handle own_blank_handle(self)
    cpdef Handle new_handle(self, callback, tuple args, context)
    cpdef Handle new_timer(self, double when, callback, tuple args, context)
    cdef Handle prepare(self, Handle handle, callback, tuple args, context)
    cdef int recycle(self, Handle handle) except -1
    cdef Handle schedule_call(self, arguments values, Py_ssize_t count, context)
    cdef int schedule(self, Handle handle) except -1
    cdef int enqueue(self, Handle handle) except -1
    cdef int schedule_timer(self, TimerHandle timer) except -1
    cpdef int post(self, Handle handle) except -1
    cdef int admit(self, Handle handle) except -1
    cdef int drain_inbox(self) except -1
    cpdef call_from_outside(self, function, tuple args)
    cdef int run(self, Handle handle) except -1
    cpdef int run_for_caller(self, Handle handle) except -1
    cdef int execute(self, Handle handle) except -1
    cdef int run_observed(self, Handle handle) except -1
    cdef int handle_failure(self, Handle handle, outcome) except -1

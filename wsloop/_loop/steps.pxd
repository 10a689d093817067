cimport cython

from wsloop._compat cimport stepped_task
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._home.handles cimport Handle
from wsloop._home.home cimport Home, Router
from wsloop._loop.turns cimport Turns
from wsloop._native.calls cimport *
from wsloop._native.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.job cimport Job
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.thread cimport enqueue, wake

cpdef enum:
    IN_TURN, AT_HOME, ON_WORKERS

cdef object Task, GREENLET
cdef dict modules

cdef class StepThread(GuardedThread):
    cdef bint hooked, watches_greenlets
    cdef list greenlets

    cdef int watch_greenlets(self, bint in_mid_step) except -1

cdef class Route(Job):
    cdef Steps steps
    cdef readonly int place
    cdef list greenlets
    cdef Handle handle

    cdef int submit(self, Handle handle) except -1
    @cython.locals(runner=StepThread)
    cpdef bint poll(self, thread) except -1

cdef class Steps(Router):
    cdef Home home
    cdef Turns turns
    cdef Shared shared
    cdef dict routes, postponed
    cdef Py_ssize_t under_way
    cdef bint diverts, poller_is_worker
    cdef atomic spawned
    cdef public object on_spawn

    @cython.locals(route=Route)
    cdef Route new_route(self, int place)
    cpdef Route route_of(self, task)
    @cython.locals(route=Route)
    cpdef int move(self, task, int place) except -1
    cpdef forget(self, task)
    @cython.locals(route=Route)
    cdef spawn(self, coroutine, dict options)
    @cython.locals(route=Route)
    cdef bint divert(self, Handle handle) except -1
    cdef bint postpone(self, Handle handle) except -1
    cdef int run(self, StepThread thread, Handle handle, task) except -1
    cdef int update_pin(self, StepThread thread, task, Route route) except -1
    cdef int resume_postponed(self) except -1

cimport cython

from wsloop._core.handles cimport Handle, TimerHandle
from wsloop._core.home cimport Home, Router
from wsloop._core.strand cimport Strand
from wsloop._cpython.calls cimport *
from wsloop._cpython.compat cimport is_done, stepped_task
from wsloop._cpython.imports cimport Import
from wsloop._cpython.objects cimport *
from wsloop._cpython.task_lists cimport TaskList, task_made
from wsloop._cpython.threads cimport profile_hook, thread_tools
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._loop.turns cimport Turns
from wsloop._modes.pins cimport THREAD_BOUND, GreenletTracer, is_thread_bound, update_pins
from wsloop._native.system cimport *
from wsloop._scheduler.shared cimport Shared
from wsloop._scheduler.thread cimport enqueue

cpdef enum:
    IN_TURN, AT_HOME, ON_WORKERS

cdef object Task
cdef Import asgiref_import

cdef class StepThread(GuardedThread):
    cdef bint hooked
    cdef uint64_t tools
    cdef GreenletTracer greenlets
    cdef readonly Strand strand

    cdef int hook(self) except -1
    cdef void look_at_tools(self) noexcept
    @cython.locals(began=int64_t)
    cdef bint is_stuck_in_step(self, int64_t limit_ns) noexcept
    cdef int expect_exit(self, uint64_t frame) except -1

cdef class Route(Strand):
    cdef Steps steps
    cdef readonly int place

    cdef int submit(self, Handle handle) except -1
    @cython.locals(runner=StepThread, handle=Handle)
    cdef int run_next(self, thread) except -1

cdef class Steps(Router):
    cdef Home home
    cdef Turns turns
    cdef Shared shared
    cdef TaskList task_list
    cdef dict routes, postponed
    cdef readonly dict passed_on
    cdef readonly set outliving
    cdef uint64_t home_tools
    cdef readonly Py_ssize_t under_way
    cdef bint whole_app, diverts, poller_is_worker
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
    @cython.locals(is_next=bint)
    cdef bint admit(self, Handle handle) except -1
    cdef int place_of_route(self, task) except -1
    cdef int place_of(self, task, Handle step) except -1
    @cython.locals(route=Route)
    cdef bint divert(self, Handle handle) except -1
    @cython.locals(thread=StepThread, others=Py_ssize_t)
    cdef bint postpone(self, Handle handle) except -1
    @cython.locals(was_bound=bint, is_listed=bint, route=Route)
    cdef int run(self, StepThread thread, Handle handle, task, Strand strand) except -1
    cdef int pin(self, StepThread thread, Strand strand, task, list pins) except -1
    @cython.locals(thread=StepThread, step=Handle)
    cpdef int task_created(self, task) except -1
    cpdef bint has_new_tool_at_home(self) noexcept
    @cython.locals(limit_ns=int64_t, deadline=int64_t, stuck=Py_ssize_t)
    cpdef wait_for_steps(self, list_threads, double seconds)
    cdef int resume_postponed(self) except -1

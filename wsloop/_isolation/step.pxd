cimport cython

from wsloop._cpython.compat cimport enter_task, leave_task, swap_coroutine
from wsloop._cpython.heap cimport pose_as_finished
from wsloop._cpython.interrupts cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.steps cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.parker cimport Parker

cdef dict steps_by_thread

cpdef current_step()

@cython.final
cdef class Gatekeeper:
    cdef readonly set places
    cdef object disable

@cython.final
cdef class Step:
    cdef char room_to_pose[128]
    cdef object batch, lock, task, coroutine, context, decimals, recorder, thread, outcome
    cdef object request, reply, replied, failure, clock
    cdef Parker home_parker
    cdef list snapshots, outputs, effects, checks, contested, repr_guards
    cdef readonly dict queued
    cdef readonly set guessed
    cdef readonly Py_ssize_t index
    cdef readonly bint has_turn, disturbs
    cdef readonly int64_t paused_ns
    cdef Py_ssize_t emitted, reported
    cdef unsigned long thread_ident
    cdef int headroom
    cdef bint interrupted, is_doomed, holds_locks
    cdef readonly bint is_rerun
    cdef int64_t began_ns, cpu_began_ns, wall_ns, cpu_ns, waited_ns

    cdef run(self, loop, clock)
    cpdef take_turn(self)
    cpdef call_at_home(self, function, tuple args)
    cdef bint is_running(self) except -1
    cdef bint catch_up(self, list outputs) except -1
    cdef serve(self)
    cdef list inject(self, exception)
    cdef doom(self, bint at_any_cost)
    cdef undo(self)
    cdef rerun(self)
    cdef release(self)

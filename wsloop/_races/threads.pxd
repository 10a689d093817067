cimport cython
from libc.stdint cimport uint64_t

from wsloop._cpython.frames cimport ASYNC_FLAGS, caller, code_flags, current_frame
from wsloop._cpython.slots cimport thread_state_id
from wsloop._races.actors cimport Actor, Span
from wsloop._races.codes cimport MARKED_PARALLEL, SERIAL, UNSEEN, Code, code_of
from wsloop._races.shadows cimport Shadow, shadow_of, signal_of

cdef int SHARED, PARALLEL
cdef object own
cdef Thread latest
cdef uint64_t latest_id

@cython.final
cdef class Thread:
    cdef object identity, task, loop, model, actors_task
    cdef str name
    cdef Actor base, running, actor
    cdef Py_ssize_t run, step
    cdef uint64_t floor
    cdef list eager
    cdef tuple outer_jobs
    cdef bint is_ignored, keeps_lock, is_spawning, is_placed, is_unseen, has_loop_lock, stays_home

    cdef Actor current_actor(self)
    @cython.locals(actor=Actor, outer=Actor, shadow=Shadow)
    cdef Actor eager_actor(self, task)
    cdef Actor new_task_actor(self, Actor creator)
    cdef bint is_under(self, int mark) except -1
    @cython.locals(in_loop=bint, is_unseen=bint, is_serial=bint, is_marked=bint, is_async=bint, role=int)
    cdef int place(self) except -1
    cdef int apply_mode(self, int role, bint is_serial, bint is_marked) except -1
    @cython.locals(span=Span, has_loop_lock=bint)
    cdef Span current_span(self)
    cdef str describe_actor(self)

cdef bint is_stepping(task, current, Thread thread) except -1
@cython.locals(thread=Thread)
cdef Thread current_thread()
@cython.locals(thread=Thread)
cdef Thread new_thread()
cdef int adopt(Thread thread, known) except -1

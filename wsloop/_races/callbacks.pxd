cimport cython

from wsloop._cpython.frames cimport current_frame
from wsloop._races.actors cimport STATE, Actor, Signal
from wsloop._races.events cimport unmute
from wsloop._races.order cimport join_as, publish
from wsloop._races.shadows cimport shadow_of, signal_of, sweep
from wsloop._races.threads cimport Thread, current_thread

cdef object FUTURE, METHOD, stepped_task, note_completion
cdef Py_ssize_t steps

@cython.final
cdef class Callback:
    cdef object function, task, loop, model
    cdef Actor actor
    cdef tuple clock
    cdef Signal outcome

    cdef int introduce_task(self) except -1
    cdef int finish(self, Thread thread) except -1

@cython.final
cdef class Scheduling:
    cdef object method, loop, model
    cdef Py_ssize_t position

cdef int enter(Thread thread, Actor actor, task, loop, model, list eager) except -1
@cython.locals(callback=Callback)
cdef Callback wrap(function, first, loop, model)
cdef int assign_actor(Callback callback, first, bint is_done) except -1

cimport cython

from wsloop._guard.rules cimport FLAGS, HEADROOM, HOLDS, PARALLEL, PINS, WATCHED
from wsloop._guard.sites cimport awaiting_lines
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._cpython.frames cimport *
from wsloop._cpython.threads cimport add_headroom, profile_hook, replace_profile_hook
from wsloop._scheduler.thread cimport current_thread

cdef void trace_instructions(GuardedThread thread, bint wanted) noexcept
@cython.locals(wanted=bint)
cdef int watch(GuardedThread thread, uint64_t frame, frame_object) except -1
@cython.locals(role=int, flags=int)
cdef int profiled(GuardedThread thread, frame_object, int event, maybe_object detail) except -1
@cython.locals(thread=GuardedThread, other=uint64_t)
cdef int on_profile(maybe_object profiler, frame_object, int event, maybe_object detail) except -1
@cython.locals(opcode=int)
cdef bint traced(GuardedThread thread, frame_object, int event) except -1
@cython.locals(thread=GuardedThread)
cdef int on_trace(maybe_object tracer, frame_object, int event, maybe_object detail) except -1
cpdef hook_thread(GuardedThread thread)

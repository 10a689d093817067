cimport cython

from wsloop._guard.rules cimport PARALLEL, WATCHED
from wsloop._guard.sites cimport awaiting_lines
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._native.frames cimport *
from wsloop._scheduler.thread cimport current_thread

cdef void trace_instructions(GuardedThread thread, bint wanted) noexcept
@cython.locals(wanted=bint)
cdef int watch(GuardedThread thread, uint64_t frame, frame_object) except -1
cdef int on_profile(maybe_object _, frame_object, int event, maybe_object detail) except -1
@cython.locals(thread=GuardedThread, opcode=int)
cdef int on_trace(maybe_object tracer, frame_object, int event, maybe_object detail) except -1

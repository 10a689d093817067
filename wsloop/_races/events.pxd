cimport cython

from wsloop._cpython.frames cimport *
from wsloop._cpython.objects cimport address, argument, arguments, keywords, new_method
from wsloop._cpython.slots cimport set_exit_status, set_trace_hook, slot
from wsloop._races.accesses cimport perform
from wsloop._races.actors cimport STATE
from wsloop._races.codes cimport Code, Site, code_of
from wsloop._races.threads cimport current_thread

cdef object monitoring, DISABLE
cdef int tool, MOST_RUNS
cdef list muted
cdef bint is_over
cdef Code recent

@cython.locals(code=Code)
cdef Code running_code(uint64_t frame)
@cython.locals(is_plain=bint, is_own=bint)
cdef int crossed(Code code, uint64_t frame) except -1
cdef bint is_alike(Code code, Code other) except -1
@cython.locals(index=int, is_cell=bint)
cdef int follow(tuple rule, uint64_t frame, result) except -1
cdef contents(cell)
cdef bint entered(Code code, uint64_t frame) except -1
cdef int left(Code code, uint64_t frame, bint has_ended, bint has_returned, result) except -1
@cython.locals(site=Site)
cdef bint executing(uint64_t frame, int offset) except -1
cdef bint begin(uint64_t frame) except -1
cdef bint mute(Code code) except -1
cdef bint is_worth_following(Code code, uint64_t frame) except -1
@cython.locals(code=Code)
cdef int unmute() except -1
cdef int listen_in(Code code) except -1
cdef end(uint64_t frame, bint has_ended, bint has_returned, result)
cdef on_resume(_, arguments values, Py_ssize_t count, keywords names)
cdef on_start(_, arguments values, Py_ssize_t count, keywords names)
cdef on_throw(_, arguments values, Py_ssize_t count, keywords names)
cdef on_return(_, arguments values, Py_ssize_t count, keywords names)
cdef on_yield(_, arguments values, Py_ssize_t count, keywords names)
cdef on_unwind(_, arguments values, Py_ssize_t count, keywords names)
cdef on_instruction(_, arguments values, Py_ssize_t count, keywords names)
@cython.locals(raises=bint, yields=bint)
cdef int on_trace(maybe_object _, frame_object, int event, maybe_object detail) except -1

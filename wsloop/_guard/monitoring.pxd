cimport cython

from wsloop._guard.rules cimport NEUTRAL, PARALLEL, WATCHED, Rules
from wsloop._guard.sites cimport is_always_this_callee
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._native.frames cimport *
from wsloop._native.objects cimport *

cdef object DISABLE, get_local_events
cdef long CALLS, EXITS, IN_NEUTRAL_COROUTINES, IN_PARALLEL_CODE
cdef int RESUMED_AFTER_YIELD, tool
cdef list live_rules

@cython.locals(present=long)
cdef int listen_in(code, long wanted) except -1
cdef Rules rules_for(GuardedThread thread)
@cython.locals(rules=Rules)
cdef settle(code, uint64_t frame)
cdef entered(code, int offset, thrown)
cdef on_start(_, arguments values, Py_ssize_t count, keywords names)
cdef on_resume(_, arguments values, Py_ssize_t count, keywords names)
cdef on_throw(_, arguments values, Py_ssize_t count, keywords names)
cdef on_leave(_, arguments values, Py_ssize_t count, keywords names)
@cython.locals(opcode=int)
cdef on_instruction(_, arguments values, Py_ssize_t count, keywords names)
@cython.locals(offset=int, rules=Rules)
cdef on_call(_, arguments values, Py_ssize_t count, keywords names)
cdef on_compiled_return(_, arguments values, Py_ssize_t count, keywords names)
cdef bint is_coroutine_function(callee) except -1

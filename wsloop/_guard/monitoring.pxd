cimport cython

from wsloop._guard.rules cimport LIBRARY, LOCKING, NEUTRAL, PARALLEL, WATCHED, Rules, is_from_the_toolkit
from wsloop._guard.sites cimport is_always_this_callee
from wsloop._guard.table cimport AddressTable
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._native.frames cimport *
from wsloop._native.objects cimport *
from wsloop._scheduler.thread cimport current_thread_address

cdef object DISABLE
cdef long CALLS, EXITS, IN_NEUTRAL_COROUTINES, IN_PARALLEL_CODE
cdef int RESUMED_AFTER_YIELD, tool
cdef list live_rules
cdef AddressTable needed_places

cdef uint64_t place(uint64_t frame, int offset) noexcept
cdef int listen_in(uint64_t frame, long wanted) except -1
@cython.locals(rules=Rules)
cdef judge_code(uint64_t frame)
cdef bint stays_affine(GuardedThread thread, uint64_t frame) noexcept
@cython.locals(judged=bint)
cdef entered(int resumed_at, thrown)
cdef on_start(_, arguments values, Py_ssize_t count, keywords names)
cdef on_resume(_, arguments values, Py_ssize_t count, keywords names)
cdef on_throw(_, arguments values, Py_ssize_t count, keywords names)
cdef on_leave(_, arguments values, Py_ssize_t count, keywords names)
@cython.locals(opcode=int)
cdef on_instruction(_, arguments values, Py_ssize_t count, keywords names)
cdef on_call(_, arguments values, Py_ssize_t count, keywords names)
cdef calling(uint64_t frame, int offset, callee)
@cython.locals(rules=Rules)
cdef bint is_harmless_call(uint64_t frame, int offset, callee) except -1
cdef on_compiled_return(_, arguments values, Py_ssize_t count, keywords names)
cdef bint result_guards_itself(callee) except -1

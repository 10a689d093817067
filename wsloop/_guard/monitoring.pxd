cimport cython

from wsloop._guard.connections cimport Connection, Holder, current_holder
from wsloop._guard.rules cimport (
    ASYNCIO, FLAGS, FRAMEWORK, HEADROOM, HOLDS, LIBRARY, LOCKING, NEUTRAL, PARALLEL, PINS, WATCHED,
    WAY_IN, Rules, is_from_the_toolkit,
)
from wsloop._guard.sites cimport (
    calls_a_future, is_always_this_callee, may_change_a_future, remember,
)
from wsloop._guard.table cimport AddressTable
from wsloop._guard.thread cimport GuardedThread, stepping_thread
from wsloop._cpython.frames cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.threads cimport add_headroom
from wsloop._scheduler.thread cimport current_thread_address

cdef object DISABLE, Future, MAP, FILTER
cdef long CALLS, EXITS, IN_NEUTRAL_COROUTINES, IN_PARALLEL_CODE
cdef int RESUMED_AFTER_YIELD, tool
cdef uint64_t rule_changes
cdef list live_rules
cdef AddressTable needed_places

cdef uint64_t place(uint64_t frame, int offset) noexcept
cdef events_lock()
@cython.locals(number=int)
cdef int listen_in(uint64_t frame, long wanted) except -1
@cython.locals(rules=Rules, role=int, changes=uint64_t)
cdef judge_code(uint64_t frame)
cdef bint stays_affine(GuardedThread thread, uint64_t frame) noexcept
@cython.locals(judged=bint, role=int, flags=int)
cdef entered(int resumed_at, thrown)
cdef int listen_for_exit(uint64_t frame) except -1
cdef bint way_in_entered(Holder holder, GuardedThread thread, uint64_t frame) except -1
cdef int left(arguments values, bint yielded) except -1
cdef on_yield(_, arguments values, Py_ssize_t count, keywords names)
cdef on_start(_, arguments values, Py_ssize_t count, keywords names)
cdef on_resume(_, arguments values, Py_ssize_t count, keywords names)
cdef on_throw(_, arguments values, Py_ssize_t count, keywords names)
cdef on_leave(_, arguments values, Py_ssize_t count, keywords names)
@cython.locals(opcode=int)
cdef on_instruction(_, arguments values, Py_ssize_t count, keywords names)
cdef on_call(_, arguments values, Py_ssize_t count, keywords names)
cdef mapping(function)
@cython.locals(changes=uint64_t)
cdef calling(uint64_t frame, int offset, callee)
@cython.locals(rules=Rules, is_frameworks=bint)
cdef bint is_harmless_call(uint64_t frame, int offset, callee) except -1
cdef on_compiled_return(_, arguments values, Py_ssize_t count, keywords names)
cdef bint result_guards_itself(callee) except -1

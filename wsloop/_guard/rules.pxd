cimport cython

from wsloop._guard.table cimport AddressTable
from wsloop._cpython.frames cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.threads cimport add_headroom

cdef int NEUTRAL, WATCHED, LIBRARY, ASYNCIO, LOCKING, PARALLEL, PARTLY_MARKED
cdef int FRAMEWORK, CONNECTION, WAY_IN, LISTED, STAND_IN, PINS, HOLDS, FLAGS, HEADROOM
cdef Py_ssize_t MOST_KEPT
cdef frozenset NEEDS_NO_LOCK
cdef bint CURRENT_TASK_NEEDS_LOCK
cdef object CoroutineType, FunctionType, MethodType, partial, PRINT, FORK, SET_PROFILE

@cython.final
cdef class Rules:
    cdef readonly object classifier
    cdef dict files, modules, marked_code, kept, listed, paths
    cdef set holding
    cdef AddressTable code_kinds, code_roles, judged, callee_kinds, awaitable_kinds
    cdef bint has_marked_code
    cdef readonly bint frees_frameworks

    cdef int remember(self, AddressTable table, key, int kind) except -1
    cdef int role(self, uint64_t frame) except -1
    @cython.locals(kind=int, pin=int)
    cdef int role_and_pin(self, uint64_t frame) except -1
    cdef int kind_of_frame(self, uint64_t frame) except -1
    @cython.locals(kind=int, flags=int)
    cdef int look_up(self, code) except -1
    cdef connection_of(self, uint64_t frame)
    @cython.locals(kind=int)
    cdef int kind_of_callback(self, callback) except -1
    @cython.locals(kind=int)
    cdef int kind_of_file(self, filename, namespace) except -1
    cpdef int kind_of_module(self, module, filename) except -1
    cdef int role_of_callee(self, callee) except -1
    cdef int kind_of_origin(self, origin) except -1
    cdef bint guards_itself(self, awaitable) except -1

cdef bint is_from_the_toolkit(value) except -1
cdef int role_in_asyncio(name) except -1
cdef int role_on_entry(code, int role) except -1

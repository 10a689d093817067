cimport cython

from wsloop._guard.table cimport AddressTable
from wsloop._native.frames cimport *
from wsloop._native.objects cimport *

cdef int NEUTRAL, WATCHED, LIBRARY, ASYNCIO, LOCKING, PARALLEL, PARTLY_MARKED, STAND_IN
cdef Py_ssize_t MOST_KEPT
cdef frozenset NEEDS_NO_LOCK
cdef bint CURRENT_TASK_NEEDS_LOCK
cdef object CoroutineType, MethodType, partial

@cython.final
cdef class Rules:
    cdef readonly object survey
    cdef dict files, modules, marked_code, kept
    cdef AddressTable code_kinds, callee_kinds, awaitable_kinds
    cdef bint has_marked_code

    cdef int remember(self, AddressTable table, key, int kind) except -1
    cdef int role(self, uint64_t frame) except -1
    @cython.locals(kind=int)
    cdef int kind_of_file(self, filename, namespace) except -1
    cpdef int kind_of_module(self, module, filename) except -1
    cdef int role_of_callee(self, callee) except -1
    cdef int kind_of_origin(self, origin) except -1
    cdef bint guards_itself(self, awaitable) except -1

cdef bint is_from_the_toolkit(value) except -1
cdef int role_in_asyncio(name) except -1
cdef int role_on_entry(code, int role) except -1

cimport cython

from wsloop._native.frames cimport *
from wsloop._native.objects cimport *
from wsloop._native.system cimport *

cdef int NEUTRAL, WATCHED, LIBRARY, ASYNCIO, LOCKING, PARALLEL, PARTLY_MARKED
cdef uint64_t KIND_BITS
cdef frozenset NEEDS_NO_LOCK
cdef bint CURRENT_TASK_NEEDS_LOCK

@cython.final
cdef class Rules:
    cdef readonly object survey
    cdef dict files, modules, marked_code
    cdef atomic recent[1024]
    cdef bint has_marked_code

    @cython.locals(kind=int)
    cdef int role(self, code, uint64_t frame) except -1
    @cython.locals(kind=int)
    cdef int kind_of_file(self, filename, namespace) except -1
    cpdef int kind_of_module(self, module, filename) except -1
    cdef int role_of_callee(self, callee) except -1

cdef int role_in_asyncio(name) except -1
cdef int role_on_entry(code, int role) except -1

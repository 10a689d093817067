cimport cython

from wsloop._core.access cimport FOREIGN, Access
from wsloop._cpython.calls cimport *
from wsloop._cpython.objects cimport *
from wsloop._cpython.patches cimport *
from wsloop._native.system cimport *
from wsloop._core.wheel cimport Entry

cdef uint64_t PENDING, FINISHED, CANCELLED
cdef int IN_STRAND, GUARDS_ITSELF
cdef Py_ssize_t MAX_SPARES, VARIABLES_OFFSET

cdef class Handle(Entry):
    cdef Access access
    cdef call_fields call
    cdef object callback, first, second, context, variables
    cdef readonly bint _cancelled
    cdef int flags
    cdef tuple notes
    cdef object strand
    cdef object __weakref__

    cdef int fill(self, callback, tuple args, context) except -1
    cdef int empty_into(self, list spares) except -1
    cdef int add_to(self, list spares) except -1
    cdef run(self)
    cdef run_twin(self)
    cdef copy_of_context(self)
    cdef int forget(self) except -1

@cython.final
cdef class TimerHandle(Handle):
    cdef readonly double _when

cdef class ThreadSafeHandle(Handle):
    cdef atomic state

    cdef run(self)

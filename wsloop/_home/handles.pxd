cimport cython

from wsloop._home.access cimport FOREIGN, Access
from wsloop._native.calls cimport *
from wsloop._native.objects cimport *
from wsloop._native.system cimport *
from wsloop.time._wheel cimport Entry

cdef uint64_t PENDING, FINISHED, CANCELLED
cdef Py_ssize_t VARIABLES_OFFSET

cdef class Handle(Entry):
    cdef Access access
    cdef call_fields call
    cdef object callback, first, second, context, variables
    cdef readonly bint _cancelled
    cdef readonly object _source_traceback, _repr
    cdef object __weakref__

    cdef int fill(self, callback, tuple args, context) except -1
    cdef run(self)
    cdef copy_of_context(self)
    cdef int forget(self) except -1

@cython.final
cdef class TimerHandle(Handle):
    cdef readonly double _when

cdef class ThreadSafeHandle(Handle):
    cdef atomic state

    cdef run(self)

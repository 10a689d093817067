cimport cython

from wsloop._core.handles cimport Handle
from wsloop._core.home cimport Home
from wsloop._cpython.calls cimport *
from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo
from wsloop._scheduler.parker cimport Parker

cdef int64_t SPIN_NS

@cython.final
cdef class Call:
    cdef object function, future, result, error
    cdef tuple args
    cdef Handle handle

    cdef int run(self) except -1

@cython.final
cdef class Pool:
    cdef Home home
    cdef Py_ssize_t limit
    cdef int64_t keep_alive_ns
    cdef mutex guard
    cdef Fifo calls
    cdef list idle
    cdef readonly Py_ssize_t thread_count
    cdef Py_ssize_t summoned
    cdef bint closed
    cdef object threads, emptied, __weakref__

    @cython.locals(job=Call)
    cpdef int submit(self, function, tuple args, future) except -1
    @cython.locals(sleeper=Parker)
    cdef int summon_and_unlock(self) except -1
    cdef int lock_and_push(self, Call job) except -1
    cdef int deliver(self, Call job) except -1
    cdef bint wait_for_calls(self, Parker parker) except -1

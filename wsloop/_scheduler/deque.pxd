cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.injector cimport Injector

cdef uint64_t MAX_CAPACITY, LOW

cdef uint64_t packed(uint64_t steal, uint64_t real) noexcept

@cython.final
cdef class Deque:
    cdef atomic head, tail
    cdef uint64_t slots[256]
    cdef readonly uint64_t capacity, stolen

    cpdef uint64_t size(self) noexcept
    cdef uint64_t room(self) noexcept
    cdef bint push_if_room(self, job) noexcept
    cpdef bint push(self, job, Injector injector) except -1
    @cython.locals(offset=uint64_t)
    cdef int overflow(self, uint64_t tail, job, Injector injector) except -1
    @cython.locals(limit=uint64_t, share=uint64_t)
    cpdef refill(self, Injector injector, Py_ssize_t workers)
    cpdef pop(self)
    @cython.locals(offset=uint64_t)
    cpdef steal_from(self, Deque victim)

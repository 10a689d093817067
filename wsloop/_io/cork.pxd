cimport cython

from wsloop._guard.thread cimport stepping_thread
from wsloop._io.sockets cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.lock cimport LoopLock

cdef int64_t QUICK_NS
cdef int TRUSTED, DISTRUSTED

@cython.final
cdef class WritePattern:
    cdef object sock
    cdef int quick_pairs

@cython.final
cdef class Cork:
    cdef LoopLock lock
    cdef object query
    cdef WritePattern pattern
    cdef int64_t first_write_ns
    cdef bint holding

    cdef Py_ssize_t send(self, WritePattern pattern, data, Py_ssize_t *size) except? -1
    cdef Py_ssize_t send_first(self, WritePattern pattern, data, Py_ssize_t *size) except? -1
    @cython.locals(quick=bint)
    cdef void learn(self, WritePattern pattern, bint paired) noexcept
    cdef Py_ssize_t send_query(self, sock, data, Py_ssize_t *size) except? -1
    cdef take_query(self)
    cdef void pull(self) noexcept

cdef void transmit_query(sock) noexcept

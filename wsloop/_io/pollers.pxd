from wsloop._core.home cimport Home
from wsloop._native.io cimport *

cdef os_error(Py_ssize_t result)

cdef class Poller:
    cdef bint sees_changes_while_waiting

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int prepare(self) except -1
    cdef bint needs_lock_to_sleep(self, Home home) except -1
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

cdef class KernelQueue(Poller):
    cdef object storage
    cdef int fd, owner, room, highest
    cdef queue_events events

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int prepare(self) except -1
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

cdef class Epoll(KernelQueue):
    pass

cdef class Kqueue(KernelQueue):
    pass

cdef class CompletionPort(Poller):
    cdef readonly int port
    cdef packet first
    cdef public object proactor

    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1

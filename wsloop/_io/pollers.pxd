from wsloop._native.io cimport *

cdef os_error(Py_ssize_t result)

cdef class Poller:
    cdef bint sees_changes_while_waiting

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int prepare(self) except -1
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

cdef class Epoll(Poller):
    cdef object epoll
    cdef int fd, bell_fd
    cdef epoll_events events

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

cdef class Poll(Poller):
    cdef int bell_fd, size
    cdef dict watched
    cdef bint changed
    cdef object storage
    cdef poll_entries entries
    cdef list tokens

    cdef int update(self, int fd, int before, int after, uint64_t token) except 1
    cdef int prepare(self) except -1
    cdef int wait(self, int timeout_ms) noexcept nogil
    cdef int mask(self, int index) except -1
    cdef uint64_t token(self, int index) except? 0

cimport cython

from wsloop._core.handles cimport IN_STRAND, Handle
from wsloop._core.home cimport Home
from wsloop._io.cork cimport Cork
from wsloop._io.pollers cimport Poller, os_error
from wsloop._native.io cimport *
from wsloop._cpython.objects cimport *

@cython.final
cdef class Watch:
    cdef int fd, mask, muted
    cdef uint64_t token
    cdef object file
    cdef Handle reader, writer

@cython.final
cdef class Driver:
    cdef Home home
    cdef readonly Poller poller
    cdef list watches
    cdef object read_buffer
    cdef Cork cork
    cdef public object service
    cdef readonly uint64_t registered, deregistered, ready_count

    @cython.locals(fd=int, watch=Watch)
    cdef int descriptor(self, file) except -1
    cdef Watch find(self, Py_ssize_t fd)
    @cython.locals(watch=Watch)
    cpdef int add(self, file, int event, Handle handle) except -1
    @cython.locals(watch=Watch)
    cpdef bint remove(self, file, int event) except -1
    @cython.locals(after=int)
    cdef int replace(self, Watch watch, int event, Handle handle) except -1
    cdef int arm(self, Watch watch, int before, int after) except 1
    cdef int mute(self, Watch watch, int muted) except -1
    cpdef run_in_strand(self, Watch watch, int event, Handle handle)
    @cython.locals(index=int)
    cdef int queue_ready(self, int count) except -1
    cdef int queue(self, Watch watch, int event, Handle handle) except -1
    @cython.locals(watch=Watch)
    cpdef dict get_map(self)
    @cython.locals(watch=Watch)
    cpdef after_fork(self)

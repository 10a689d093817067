cimport cython

from wsloop._core.handles cimport GUARDS_ITSELF, IN_STRAND, Handle
from wsloop._guard.connections cimport current_holder
from wsloop._io.channel cimport Channel
from wsloop._io.cork cimport WritePattern
from wsloop._io.pollers cimport os_error
from wsloop._io.ring cimport SLOTS, Ring, Uring
from wsloop._io.served cimport Served
from wsloop._io.worker_loop cimport PolledStrand, Registration, WorkerLoop, this_threads_loop
from wsloop._io.sockets cimport *
from wsloop._native.io cimport READABLE, WRITABLE
from wsloop._cpython.objects cimport *

cdef Py_ssize_t LARGE_READ
cdef object READ_READY, ON_EVENTS

cpdef frozen(data, Py_ssize_t start)

cdef class Layer:
    cdef int receive(self, data) except -1
    cdef int attach(self, Channel channel) except -1

cdef class Stream(Channel):
    cdef object empty_waiter, ahead
    cdef Ring ring
    cdef WritePattern pattern
    cdef list chunks
    cdef Py_ssize_t first, skip, found_by
    cdef int expected
    cdef bint lends_buffer, layered, wrote_eof

    cpdef serve(self, PolledStrand strand, Served served, context)
    @cython.locals(registration=Registration, handle=Handle)
    cdef int enrol(self, WorkerLoop loop, PolledStrand strand, context) except -1
    cdef int follow_writer(self) except -1
    cdef spare_buffer(self)
    cdef read(self, Py_ssize_t *size)
    cdef Py_ssize_t read_into(self, buffer) except? -1
    @cython.locals(handle=Handle, stream=Stream, index=Py_ssize_t)
    cdef int read_with_others(self, Ring ring) except -1
    cdef int read_eof(self) except -1
    cdef int use_as_tcp(self) except -1
    cdef Py_ssize_t send(self, data, Py_ssize_t *size) except? -1
    cdef bint accepts_writes(self, str method, bint has_data) except -1
    @cython.locals(sent=Py_ssize_t, size=Py_ssize_t)
    cpdef write(self, data)
    cdef int enqueue(self, chunk, Py_ssize_t skip) except -1
    cdef int discard_unsent(self) except -1
    cdef bint flush(self) except -1

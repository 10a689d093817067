cimport cython

from wsloop._core.home cimport Home
from wsloop._io.channel cimport Channel
from wsloop._io.served cimport Served
from wsloop._io.stream cimport Layer, frozen
from wsloop._native.io cimport READABLE

cdef object RECORD_SIZE, SSLProtocol, WRAPPED, FLUSHING, AGAIN

cdef class Session(Layer):
    cdef Home home
    cdef Served served
    cdef Channel channel
    cdef bint direct
    cdef object decrypt, encrypt
    cdef public object _state, _incoming, _outgoing, _write_backlog
    cdef public Py_ssize_t _write_buffer_size
    cdef public bint _app_protocol_is_buffer, _app_reading_paused, _app_writing_paused
    cdef public bint _ssl_reading_paused, _ssl_writing_paused

    cdef int attach(self, Channel channel) except -1
    cdef call_app(self, method, argument)
    cdef call_asyncio(self, method, tuple args)
    cdef int receive(self, data) except -1
    cdef read_records(self)
    cdef bint read_as_bytes(self) except -1
    @cython.locals(filled=Py_ssize_t, count=Py_ssize_t, room=Py_ssize_t)
    cdef bint read_into_buffer(self) except -1
    @cython.locals(done=Py_ssize_t)
    cdef write(self, data)
    cdef send_records(self)

cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo
from wsloop.sync._channel cimport ChannelState, End, SendingEnd, admit, new_end, open_channel
from wsloop.sync._permits cimport MAX_PERMITS, Permits
from wsloop.sync._wait cimport CLOSED, PENDING, READY, Wait, observer

cdef int RECEIVE, RECEIVE_MANY, RECEIVE_OR_NONE, SEND, SEND_LAST, RESERVE

@cython.final
cdef class Pipe(ChannelState):
    cdef Fifo buffer
    cdef Permits room
    cdef int64_t capacity
    cdef bint discards

    cdef int attempt_send(self, Wait wait) except -1
    @cython.locals(count=Py_ssize_t)
    cdef int attempt_receive(self, Wait wait) except -1
    cdef refusal(self, Wait wait, int outcome)
    cdef int push(self, value) except -1
    cdef bint has_ended(self) noexcept
    cdef void rouse(self) noexcept
    cdef int discard(self) except -1

cdef class Sender(SendingEnd):
    pass

@cython.final
cdef class WeakSender:
    cdef Pipe pipe

@cython.final
cdef class SendPermit:
    cdef Pipe pipe
    cdef bint is_live

cdef class Outlet(End):
    pass

cdef class Receiver(Outlet):
    pass

cdef class OneshotSender(SendingEnd):
    pass

cdef class OneshotReceiver(Outlet):
    pass

cdef class Inlet(Outlet):
    pass

cdef offered(ChannelState channel, value)
cdef Pipe pipe_of(End end)
@cython.locals(pipe=Pipe)
cdef Pipe new_pipe(int64_t capacity)

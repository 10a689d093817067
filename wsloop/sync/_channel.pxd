cimport cython

from wsloop._native.system cimport *
from wsloop.sync._wait cimport READY, Party, Queue, Resource, Wait

cdef int UNTIL_CLOSED

cdef class ChannelState(Resource):
    cdef Py_ssize_t senders, receivers
    cdef Queue listening, awaiting_close

    cdef int attempt_transfer(self, Wait wait) except -1
    cdef int end_closed(self, End end) except -1
    cdef Py_ssize_t count_receivers(self) except -1
    cdef receive_error(self, Wait wait)
    cdef send_error(self, End end, value)

cdef class End(Party):
    cdef ChannelState channel
    cdef bint is_shut, sends
    cdef int64_t cursor
    cdef object __weakref__

    cdef Wait start(self, int operation, str name)
    cdef Wait blank(self, int operation)
    cdef int shut(self) except -1
    @cython.locals(end=End)
    cdef End sibling(self, kind)

cdef class SendingEnd(End):
    pass

@cython.locals(end=End)
cdef End new_end(kind, ChannelState channel)
cdef void admit(End end) noexcept
cdef tuple open_channel(ChannelState channel, sender_class, receiver_class)

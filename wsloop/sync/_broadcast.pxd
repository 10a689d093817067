cimport cython

from wsloop._native.system cimport *
from wsloop._scheduler.fifo cimport Fifo
from wsloop.sync._channel cimport ChannelState, End, SendingEnd, admit, new_end, open_channel
from wsloop.sync._permits cimport MAX_PERMITS
from wsloop.sync._wait cimport CLOSED, LAGGED, PENDING, READY, Wait

@cython.final
cdef class History(ChannelState):
    cdef Fifo kept
    cdef int64_t capacity, sent

    cdef End subscribe(self)

cdef class BroadcastSender(SendingEnd):
    pass

cdef class BroadcastReceiver(End):
    pass

cdef History history_of(End end)

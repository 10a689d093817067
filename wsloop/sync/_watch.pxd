cimport cython

from wsloop._native.system cimport *
from wsloop.sync._channel cimport ChannelState, End, SendingEnd, admit, new_end, open_channel
from wsloop.sync._parking cimport Parking
from wsloop.sync._wait cimport CLOSED, READY, Resource, Wait

cdef int CHANGED, TEST_PRESENT, TEST_NEXT
cdef int64_t UNSEEN

@cython.final
cdef class WatchState(ChannelState):
    cdef object value
    cdef int64_t version

    cdef read(self)
    cdef swap(self, value)

cdef class WatchSender(SendingEnd):
    @cython.locals(version=int64_t)
    cdef bint modify(self, function, bint may_decline) except -1

cdef class WatchReceiver(End):
    pass

cdef WatchState state_of(End end)

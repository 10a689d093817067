cimport cython

from wsloop._io.channel cimport Channel
from wsloop._io.datagram cimport Datagrams
from wsloop._io.sockets cimport read_slot
from wsloop._io.stream cimport Stream, frozen

cdef object CHANNEL_SLOT
cdef frozenset WRITES

@cython.locals(channel=Channel)
cdef Channel channel_of(transport)
@cython.locals(stream=Stream)
cdef Stream stream_of(transport)
@cython.locals(channel=Channel, in_order=bint)
cdef perform(transport, str method, tuple args)

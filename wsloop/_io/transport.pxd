cimport cython

from wsloop._io.stream cimport Stream, frozen

@cython.locals(stream=Stream)
cdef Stream stream_of(transport)
@cython.locals(stream=Stream)
cdef perform(transport, str method, tuple args)

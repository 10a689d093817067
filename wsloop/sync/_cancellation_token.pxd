cimport cython

from wsloop._native.system cimport *
from wsloop.sync._select cimport WITHOUT_RESULT, start_selection
from wsloop.sync._wait cimport READY, Resource, Wait

@cython.final
cdef class Flag(Resource):
    cdef atomic is_set

cdef class CancellationToken:
    cdef Flag flag
    cdef CancellationToken parent
    cdef object __weakref__

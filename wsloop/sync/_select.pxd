cimport cython

from wsloop._native.system cimport *
from wsloop.sync._mpsc cimport OneshotReceiver
from wsloop.sync._parking cimport Parking
from wsloop.sync._wait cimport FINISHED, PENDING, Resource, Wait

cdef int WITH_INDEX, WITHOUT_RESULT
cdef object getrandbits

@cython.final
cdef class Selection(Resource):
    cdef list entrants
    cdef Py_ssize_t start_at, winner

    @cython.locals(entrant=Wait)
    cdef int retire(self) except -1

@cython.locals(selection=Selection, entrant=Wait)
cdef Wait start_selection(list entrants, Py_ssize_t start_at, int operation, str name)

cimport cython

from wsloop._core.home cimport Home
from wsloop._native.system cimport *

cdef uint64_t UNARMED, ARMED, WOKEN, CANCELLED
cdef object get_running_loop

@cython.final
cdef class Parking:
    cdef atomic state
    cdef Home home
    cdef readonly object _loop
    cdef public bint _asyncio_future_blocking
    cdef object callback, context, message

    cdef int wake(self) except -1
    cdef int schedule(self) except -1

@cython.locals(parking=Parking)
cdef Parking new_parking(Home home)
@cython.locals(parking=Parking)
cdef Parking thread_parking(wake)

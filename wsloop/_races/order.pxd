cimport cython

from wsloop._cpython.objects cimport address
from wsloop._races.actors cimport STATE, Actor, Signal
from wsloop._races.shadows cimport existing_shadow, signal_of
from wsloop._races.threads cimport adopt, current_thread

cpdef publish(subject)
cpdef join(ended)
cdef int join_as(Actor actor, ended) except -1
@cython.locals(sent=Signal)
cpdef put(queue, item)
@cython.locals(sent=Signal)
cdef Signal taken(queue, item)

cimport cython
from libc.stdint cimport uint64_t

from wsloop._cpython.objects cimport address
from wsloop._cpython.slots cimport is_weakly_referable, reference_count
from wsloop._races.actors cimport STATE, Actor, Signal

cdef Py_ssize_t SWEPT_PER_STEP, credit, pinned_after_collection
cdef dict shadows
cdef list young, old, lent

@cython.final
cdef class Shadow:
    cdef uint64_t address
    cdef object keeper, whole
    cdef dict attributes, items
    cdef Signal signal
    cdef Actor actor
    cdef object note

    cdef int end(self) except -1

cdef Shadow existing_shadow(subject)
@cython.locals(shadow=Shadow, fresh=Shadow, is_pinned=bint)
cdef Shadow shadow_of(subject)
@cython.locals(signal=Signal)
cdef Signal signal_of(subject)
@cython.locals(pins=list, count=Py_ssize_t)
cdef int sweep() except -1
@cython.locals(shadow=Shadow)
cdef list without_orphans(list pins)
cdef int lend(Shadow shadow) except -1
@cython.locals(shadow=Shadow, found=Shadow, is_same=bint)
cdef int take_back() except -1

cimport cython

from wsloop._core.strand cimport Strand
from wsloop._cpython.imports cimport Import
from wsloop._scheduler.thread cimport WorkerThread

cdef object GREENLET, THREAD_BOUND, reference, greenlet_switched
cdef Import greenlet_import

@cython.final
cdef class GreenletTracer:
    cdef list entered
    cdef bint started
    cdef object other_tracer

    cdef int start(self, bint in_mid_step) except -1

cdef bint is_thread_bound(Strand strand, task) except -1
@cython.locals(pins=dict, earlier=list, holding=list)
cdef bint update_pins(WorkerThread thread, Strand strand, task, list new) except -1

cimport cython
from libc.stdint cimport uint64_t

from wsloop._cpython.frames cimport code_address, frame_code, frame_globals
from wsloop._races.actors cimport Span
from wsloop._races.shadows cimport Shadow

cdef int UNSEEN, SERIAL, MARKED_PARALLEL
cdef dict codes

@cython.final
cdef class Site:
    cdef readonly object code, positions, verdict
    cdef readonly str name
    cdef readonly int operation
    cdef bint writes, deletes, is_sole_argument
    cdef int slot, slots, arguments, runs
    cdef Span span
    cdef Shadow shadow
    cdef object key, kind
    cdef uint64_t kind_address
    cdef set rivals

@cython.final
cdef class Code:
    cdef object code, model
    cdef str module, filename
    cdef bint is_checked, constructs, is_heard, is_muted
    cdef int mark, role, runs
    cdef Py_ssize_t step
    cdef list sites, watched
    cdef tuple on_entry, on_return, on_exit

    @cython.locals(site=Site)
    cdef int refresh(self, Py_ssize_t step) except -1
    cdef int role_in(self, asked) except -1

@cython.locals(known=Code)
cdef Code code_of(uint64_t frame)
@cython.locals(known=Code)
cdef Code study(code, namespace)
@cython.locals(site=Site)
cdef list sites_in(code)

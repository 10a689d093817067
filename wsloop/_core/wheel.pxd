cimport cython

from wsloop._cpython.objects cimport *
from wsloop._native.system cimport *

cdef int LEVELS, FAR, SPAN_BITS, SWOLLEN_SIZE, UNFILED, IN_HEAP
cdef uint64_t LAST_TICK
cdef double INFINITY

cdef uint64_t tick_of(double seconds) noexcept
cdef bint precedes(Entry first, Entry second) noexcept

cdef class Entry:
    cdef double deadline
    cdef uint64_t sequence
    cdef int place, index

@cython.final
cdef class Wheel:
    cdef list slots, heap
    cdef uint64_t occupied[7]
    cdef bint swollen[385]
    cdef uint64_t elapsed, inserted
    cdef readonly Py_ssize_t size

    cpdef int insert(self, Entry entry, double deadline) except -1
    @cython.locals(last=Entry)
    cpdef int cancel(self, Entry entry) except -1
    cpdef Entry pop_due(self, double now)
    @cython.locals(entry=Entry, earliest=double)
    cpdef double next_deadline(self, Py_ssize_t scan_limit) except? -1
    @cython.locals(level=int, slot=int)
    cdef int file(self, Entry entry) except -1
    cdef borrowed entries_in(self, int slot) noexcept
    cdef void mark_empty(self, int slot) noexcept
    cdef int trim(self, int slot, empty) except -1
    @cython.locals(level=int)
    cdef int next_slot(self) noexcept
    cdef uint64_t start_of(self, int slot) noexcept
    cdef int advance(self, uint64_t tick) except -1
    cdef Entry first_in_heap(self)
    cdef int push_heap(self, Entry entry) except -1
    @cython.locals(other=Entry, sibling=Entry)
    cdef int settle(self, Entry entry, Py_ssize_t index) except -1
    cdef Py_ssize_t fill_gap(self, Py_ssize_t index, Entry entry) noexcept

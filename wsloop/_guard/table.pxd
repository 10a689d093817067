cimport cython

from wsloop._native.system cimport *

cdef uint64_t VALUE_BITS, SCATTER

@cython.final
cdef class AddressTable:
    cdef atomic entries[4096]

    cdef int get(self, uint64_t key) noexcept
    cdef void put(self, uint64_t key, int value) noexcept
    cdef void clear(self) noexcept

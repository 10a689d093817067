from wsloop._cpython.heap cimport *

cdef Py_ssize_t immortals_left, deferrals_left

cdef bint pin(value) except -1

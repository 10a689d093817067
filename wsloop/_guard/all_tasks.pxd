cimport cython

from wsloop._native.objects cimport *

cdef called(_, arguments values, Py_ssize_t count, keywords names)

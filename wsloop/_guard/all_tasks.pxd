cimport cython

from wsloop._cpython.objects cimport *

cdef called(_, arguments values, Py_ssize_t count, keywords names)

cimport cython

cdef Py_ssize_t WIDTH
cdef tuple BLANK

@cython.locals(parent=tuple)
cdef tuple node_at(tuple clock, Py_ssize_t actor)
cpdef Py_ssize_t time_of(tuple clock, Py_ssize_t actor) except -1
cpdef tuple advanced(tuple clock, Py_ssize_t actor, Py_ssize_t time)
cdef tuple replaced(tuple node, Py_ssize_t index, value)
@cython.locals(parts=list, is_second=bint, index=Py_ssize_t, best=object)
cpdef tuple merged(tuple first, tuple second)

from wsloop._cpython.objects cimport address

cdef frozenset TASK_METHODS
cdef dict _called_names, _awaiting_lines

cdef remember(dict cache, code, value)
cpdef bint is_always_this_callee(code, offset, callee) except -1
cdef bint may_change_a_future(code) except -1
cdef bint calls_a_future(code, offset) except -1
cdef awaiting_lines(code)

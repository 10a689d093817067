cdef frozenset TASK_METHODS
cdef dict _called_names, _awaiting_lines

cpdef bint is_always_this_callee(code, offset, callee) except -1
cdef awaiting_lines(code)

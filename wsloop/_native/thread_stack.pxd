cdef extern from "thread_stack.h":
    size_t own_stack_size "ws_own_stack_size"()

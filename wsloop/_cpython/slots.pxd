from libc.stdint cimport uint64_t

from wsloop._cpython.frames cimport hook

cdef extern from "slots.h":
    bint slot_is_empty "ws_slot_is_empty"(uint64_t frame, int index)
    object slot "ws_slot"(uint64_t frame, int index)
    bint is_private "ws_is_private"(uint64_t frame, int slots, object value)
    Py_ssize_t reference_count "ws_reference_count"(object value)
    bint is_weakly_referable "ws_is_weakly_referable"(object value)
    bint hashes_by_identity "ws_hashes_by_identity"(object value)
    uint64_t thread_state_id "ws_thread_state_id"()
    void set_trace_hook "ws_set_trace_hook"(hook function)
    void set_exit_status "ws_set_exit_status"(int status)
